"""Measure how many transitions a chain takes to forget where it was.

Autocorrelation is taken at lags of 1, 2, 4, ... transitions, of each coordinate, of its distance
from the centre, and of two summaries. Each lag at which some is clearly left is extrapolated
geometrically, and the longest answer stands. Given several chains, the variance is pooled over
them, so chains that disagree show as an autocorrelation that no lag removes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.checks.thresholds import (
    AUTOCORRELATION,
    FEWEST_TRANSITIONS,
    MISFIT_COST,
    MISFIT_FREE,
    STUCK,
)
from pmbandit.samplers.kernels.lags import correlations_at

_MEMORY = 4000
"""An average forgets all but about this many rows."""
_FADING = 0.8
_MOST_CORRELATION = 0.999


class Lag(NamedTuple):
    correlations: np.ndarray
    pairs: float

    def including(self, other: "Lag") -> "Lag":
        pairs = min(self.pairs + other.pairs, max(_MEMORY, other.pairs))
        change = (other.correlations - self.correlations) * other.pairs / pairs
        return Lag(self.correlations + change, pairs)


def autocorrelations(
    traces: np.ndarray, continuous: int, stride: int, longest: int
) -> dict[int, Lag]:
    """Return the autocorrelations at lags of up to `longest` rows, by their lag in transitions.

    `traces` has the shape (chain, row, series). The first series is like the log density, and the
    `continuous` after it are stuck if they never change, whereas the rest may be sure.
    """
    chains, rows, _ = traces.shape
    lags = [1 << power for power in range(longest.bit_length())]
    found = correlations_at(np.ascontiguousarray(traces), continuous, len(lags))
    pairs = zip(lags, found, strict=True)
    return {lag * stride: Lag(values, chains * (rows - lag)) for lag, values in pairs}


@dataclass(frozen=True)
class Mixing:
    lags: dict[int, Lag]
    misfit: float = 0.0

    def aged(self, factor: float) -> "Mixing":
        """Return what was measured with less weight, since the target has moved."""
        lags = {lag: Lag(old.correlations, old.pairs * factor) for lag, old in self.lags.items()}
        return Mixing(lags, self.misfit)

    def including(self, lags: dict[int, Lag]) -> "Mixing":
        """Take in newer measurements. The lags that they lack fade away."""
        kept = self.aged(_FADING).lags
        for lag, new in lags.items():
            kept[lag] = self.lags[lag].including(new) if lag in self.lags else new
        return Mixing({lag: kept[lag] for lag in sorted(kept) if kept[lag].pairs > 10}, self.misfit)

    @cached_property
    def left(self) -> dict[int, float]:
        """The largest autocorrelation at each lag, less what noise adds to a largest."""
        largest: dict[int, float] = {}
        lowest = None
        for lag, (correlations, pairs) in self.lags.items():
            # It falls with the lag, so a rise is a coincidence of rare events.
            lowest = correlations if lowest is None else np.minimum(lowest, correlations)
            noise = math.sqrt((2 * math.log(len(lowest)) + 3) / pairs)
            surely = 1 - (1 - float(lowest.max())) * (1 + noise)
            # The log density is as a rule the slowest, so at first it is taken at its word.
            largest[lag] = max(surely, float(lowest[0])) if not largest else surely
        return largest

    def needed(self) -> float:
        """Return the transitions that leave the tolerated autocorrelation, by extrapolation."""
        counts = [
            lag * math.log(AUTOCORRELATION) / math.log(min(left, _MOST_CORRELATION))
            for lag, left in self.left.items()
            if left > AUTOCORRELATION
        ]
        # Shorter lags are not seen. Taking a little less than the shortest lets the stride fall.
        return max([0.7 * min(self.lags, default=1), *counts])

    def roughly_needed(self) -> int:
        """Return the transitions that leave 1/e of the slowest series, and far less of most."""
        return max(round(self.needed() / -math.log(AUTOCORRELATION)), FEWEST_TRANSITIONS)

    def is_stuck(self) -> bool:
        """Say whether much is left even at the longest lag."""
        return self.left[max(self.lags)] > STUCK

    def with_margin(self) -> float:
        margin = 1 + MISFIT_COST * max(self.misfit - MISFIT_FREE, 0.0)
        return max(margin * self.needed(), FEWEST_TRANSITIONS)
