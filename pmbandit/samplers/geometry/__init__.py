"""The shape of a posterior as the moves see it: its metric, its extent and its regions."""
