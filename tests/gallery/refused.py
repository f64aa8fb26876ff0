"""Models that are not a table of independent rows, and the recipes that their refusals give."""
