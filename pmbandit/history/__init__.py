"""Rows: their columns, validation, compression, and the log of decisions."""
