"""A quicker way to make the named tuples of which a round makes over a dozen."""

packed = tuple.__new__
"""`packed(Kind, fields)` takes every field, in order, at half the cost of `Kind(*fields)`."""
