"""A chain's latest transitions."""

from typing import NamedTuple

import numpy as np

KEPT_DRAWS = 256


class RecentDraws(NamedTuple):
    traces: tuple[np.ndarray, ...]
    """The trace of each of the latest draws, oldest first."""
    last: np.ndarray
    """The part of the newest trace that one draw accounts for."""

    def extended(self, trace: np.ndarray) -> "RecentDraws":
        return RecentDraws((*self.traces[-KEPT_DRAWS:], trace), trace)

    def of_draws(self, count: int) -> np.ndarray:
        """Return the rows of the latest `count` draws, oldest first."""
        return np.concatenate(self.traces[-count:])

    def rows(self, count: int) -> np.ndarray:
        """Return up to `count` of the latest rows, oldest first."""
        return self.of_draws(1 + count // 3)[-count:]
