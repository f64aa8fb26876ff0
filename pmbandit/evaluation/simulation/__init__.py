"""Regret by simulation: trials of policies against environments."""
