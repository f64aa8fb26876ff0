"""Decide how many transitions it takes a chain to forget its last draw."""

import math
from typing import NamedTuple

import numpy as np

_TOLERATED = 0.035
"""The autocorrelation that may remain between one draw and the next."""

_FEWEST, _MOST = 3, 40
_MEMORY = 2000


class Stickiness(NamedTuple):
    """Lag-1 autocorrelations of the log density, each coordinate, and each one's square."""

    autocorrelations: np.ndarray | float = 0.5
    count: float = 20.0
    """The number of transitions behind the estimate; at first, the weight of a cautious guess."""

    def updated(self, positions: np.ndarray, log_densities: np.ndarray) -> "Stickiness":
        """Take in consecutive states of the chain."""
        centred = positions - positions.mean(axis=0)
        series = np.column_stack([log_densities, centred, np.abs(centred)])
        variances = series.var(axis=0) + np.finfo(float).tiny
        newest = 1 - 0.5 * (np.diff(series, axis=0) ** 2).mean(axis=0) / variances
        newest += 2 * np.maximum(newest, 0) / len(series)  # A short series looks less sticky.
        count = min(self.count + len(series), _MEMORY)
        change = (newest - self.autocorrelations) * len(series) / count
        return Stickiness(self.autocorrelations + change, count)

    def transitions(self) -> int:
        overall, *each = np.atleast_1d(self.autocorrelations)
        # The largest of many noisy estimates is too large by about this much.
        noise = math.sqrt(2 * math.log(max(len(each), 1)) / self.count)
        worst = min(max(overall, max(each, default=0.0) - noise, 0.01), 0.99)
        return min(max(math.ceil(math.log(_TOLERATED) / math.log(worst)), _FEWEST), _MOST)
