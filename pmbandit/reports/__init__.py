"""What a bandit says of its posterior and its log."""
