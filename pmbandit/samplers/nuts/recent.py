"""A chain's latest transitions."""

from typing import NamedTuple

import numpy as np

from pmbandit.tuples import packed

KEPT_DRAWS = 256


class RecentDraws(NamedTuple):
    """A trace for each draw.

    Only the first `length` traces are this one's. Later ones append to the same list, which
    spares a copy at every draw.
    """

    traces: list[np.ndarray]
    length: int
    last: np.ndarray

    def extended(self, trace: np.ndarray) -> "RecentDraws":
        traces, length, _ = self
        if length == 2 * KEPT_DRAWS:
            traces, length = traces[KEPT_DRAWS:length], KEPT_DRAWS
        if len(traces) == length:
            traces.append(trace)
        if traces[length] is not trace:  # Another successor, perhaps in another thread, came first.
            traces = [*traces[:length], trace]
        return packed(RecentDraws, (traces, length + 1, trace))

    def of_draws(self, count: int) -> np.ndarray:
        """Return the rows of the latest `count` draws, oldest first."""
        return np.concatenate(self.traces[max(self.length - count, 0) : self.length])

    def rows(self, count: int) -> np.ndarray:
        """Return up to `count` of the latest rows, oldest first."""
        return self.of_draws(1 + count // 3)[-count:]
