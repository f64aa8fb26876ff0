"""What a `Bandit` delegates to: its state, the options on a choice, and its reports."""
