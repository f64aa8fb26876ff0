"""Measure whether draws can be trusted, and say why when they cannot."""
