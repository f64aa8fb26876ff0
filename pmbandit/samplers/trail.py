"""A NUTS chain's latest transitions."""

from typing import NamedTuple

import numpy as np

from pmbandit.samplers.warmup import memory_length

_KEPT_DRAWS = 128


class Trail(NamedTuple):
    """A trace for each draw, whose rows begin with positions.

    Only the first `length` traces are this trail's. Later trails append to the same list, which
    spares a copy at every draw.
    """

    traces: list[np.ndarray]
    length: int
    position: np.ndarray
    """Where the last transition ended."""

    def extended(self, trace: np.ndarray) -> "Trail":
        traces, length, position = self
        if len(traces) != length or length == 2 * _KEPT_DRAWS:
            traces = self._latest(_KEPT_DRAWS)
        traces.append(trace)
        return Trail(traces, len(traces), trace[-1, : len(position)])

    def transitions(self) -> np.ndarray:
        """Return as many of the latest positions as a fit of the metric uses, oldest first."""
        size = len(self.position)
        count = memory_length(size)
        return np.concatenate(self._latest(1 + count // 3))[-count:, :size].copy()

    def draws(self, count: int) -> np.ndarray:
        """Return the positions of up to `count` of the latest draws, oldest first."""
        traces = self._latest(min(count, _KEPT_DRAWS))
        return np.array([trace[-1, : len(self.position)] for trace in traces])

    def _latest(self, count: int) -> list[np.ndarray]:
        return self.traces[max(self.length - count, 0) : self.length]
