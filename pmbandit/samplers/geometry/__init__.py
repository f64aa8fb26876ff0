"""The shape of a posterior as the moves see it: its metric, its regions and the prior's range."""
