"""A compiled model and rows in; θ out.

`chain.py` has the loop: discover the modes, adapt until chains agree, draw, and monitor new rows.
`docs/contributing.md` has its diagram, and `settings.py` its thresholds.
"""
