"""A checked model as functions that can be called."""
