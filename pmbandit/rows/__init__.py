"""Users' tables in, checked rows out; and those rows compressed for the samplers."""
