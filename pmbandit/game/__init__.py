"""A bandit problem for a person to play: its rules, its plot and its buttons."""
