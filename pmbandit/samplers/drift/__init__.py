"""Posteriors that forget old rows, so as to follow a world that changes."""
