"""Discover where the posterior has mass: search for its peaks, and map them as regions."""
