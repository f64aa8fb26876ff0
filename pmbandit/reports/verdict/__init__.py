"""Whether an experiment can stop, and with which action."""
