"""The shape of a posterior as the moves see it: its metric, and the range of its prior."""
