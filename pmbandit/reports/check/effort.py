"""How much a check simulates. Less costs some power, and raises no more false alarms."""

from typing import NamedTuple


class Effort(NamedTuple):
    draws: int
    """The number of posterior draws. Outcomes other than 0 and 1 use a quarter of them."""
    values: int
    """About how many values of each outcome are simulated."""
    rows: int
    """A longer history is sampled down to about this many rows."""


THOROUGH = Effort(draws=16, values=240_000, rows=200_000)
QUICK = Effort(draws=8, values=20_000, rows=50_000)
"""For the checks that a live bandit makes unasked."""
