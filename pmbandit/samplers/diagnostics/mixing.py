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

from pmbandit.samplers.settings import INDEPENDENCE, WARM_UP

_CONSTANT = 1e-20
"""A standardised series with less variance than this has never changed."""
_MOST_CORRELATION = 0.999


class Lag(NamedTuple):
    correlations: np.ndarray
    """One for each series."""
    pairs: float
    """How many pairs of states they rest on."""

    def including(self, other: "Lag") -> "Lag":
        pairs = min(self.pairs + other.pairs, max(INDEPENDENCE.remembered_pairs, other.pairs))
        change = (other.correlations - self.correlations) * other.pairs / pairs
        return Lag(self.correlations + change, pairs)


def autocorrelations(
    series: np.ndarray, chains: np.ndarray, continuous_size: int, thinning: int, longest: int
) -> dict[int, Lag]:
    """Return the autocorrelations at lags of up to `longest` states, by their lag in transitions.

    `series` has a row for each state, and `chains` says which chain that is from. The first column
    is like the log density. The `continuous_size` after it are stuck if they never change, whereas
    the rest, being discrete, may be certain.
    """
    centred = series - series.mean(axis=0)
    # The values are squashed, so that one trip into a heavy tail does not decide everything.
    squashed = np.arcsinh(centred / (np.abs(centred).mean(axis=0) + 1e-300))
    values = np.hstack([squashed, np.abs(squashed[:, 1:])])
    variances = values.var(axis=0, ddof=1)
    if_constant = np.zeros(len(variances))
    if_constant[1 : 1 + continuous_size] = 1.0

    lags = {}
    for lag in (2**power for power in range(longest.bit_length())):
        steps = (values[lag:] - values[:-lag])[chains[lag:] == chains[:-lag]]
        if len(steps) >= INDEPENDENCE.fewest_pairs:
            mean_squares = np.einsum("ij,ij->j", steps, steps) / len(steps)
            correlations = 1 - mean_squares / (2 * np.maximum(variances, _CONSTANT))
            correlations = np.where(variances > _CONSTANT, correlations, if_constant)
            lags[lag * thinning] = Lag(correlations, len(steps))
    return lags


@dataclass(frozen=True)
class Mixing:
    lags: dict[int, Lag]
    non_gaussianity: float = 0.0

    def aged(self, factor: float) -> "Mixing":
        """Return what was measured with less weight, since the target has moved."""
        lags = {lag: Lag(old.correlations, old.pairs * factor) for lag, old in self.lags.items()}
        return Mixing(lags, self.non_gaussianity)

    def including(self, lags: dict[int, Lag]) -> "Mixing":
        """Take in newer measurements. The lags that they lack fade away."""
        kept = self.aged(INDEPENDENCE.fading).lags
        for lag, new in lags.items():
            kept[lag] = self.lags[lag].including(new) if lag in self.lags else new
        kept = {
            lag: kept[lag] for lag in sorted(kept) if kept[lag].pairs >= INDEPENDENCE.fewest_pairs
        }
        return Mixing(kept, self.non_gaussianity)

    @cached_property
    def largest(self) -> dict[int, float]:
        """The largest autocorrelation at each lag, less what noise adds to a largest."""
        found: dict[int, float] = {}
        lowest = None
        for lag, (correlations, pairs) in self.lags.items():
            # It falls with the lag, so a rise is a coincidence of rare events.
            lowest = correlations if lowest is None else np.minimum(lowest, correlations)
            noise = math.sqrt((2 * math.log(len(lowest)) + 3) / pairs)
            lower_bound = 1 - (1 - float(lowest.max())) * (1 + noise)
            # The log density is as a rule the slowest, so at first it is taken at its word.
            found[lag] = lower_bound if found else max(lower_bound, float(lowest[0]))
        return found

    def needed(self) -> float:
        """Return the transitions that leave the tolerated autocorrelation, by extrapolation."""
        counts = [
            lag * math.log(INDEPENDENCE.autocorrelation) / math.log(min(left, _MOST_CORRELATION))
            for lag, left in self.largest.items()
            if left > INDEPENDENCE.autocorrelation
        ]
        # Shorter lags are not seen. Taking a little less than the shortest lets the stride fall.
        return max([0.7 * min(self.lags, default=1), *counts])

    def roughly_needed(self) -> int:
        """Return the transitions that leave 1/e of the slowest series, and far less of most."""
        return max(
            round(self.needed() / -math.log(INDEPENDENCE.autocorrelation)),
            INDEPENDENCE.fewest_transitions,
        )

    def is_stuck(self) -> bool:
        """Say whether much is left even at the longest lag."""
        return self.largest[max(self.lags)] > WARM_UP.stuck

    def with_margin(self, size: int) -> float:
        """Return the transitions of a draw, allowing for tails that short lags do not show."""
        excess = max(self.non_gaussianity - INDEPENDENCE.gaussian_enough, 0.0)
        margin = 1 + INDEPENDENCE.margin_slope * excess
        if size > INDEPENDENCE.full_margin_size:
            margin = min(margin, INDEPENDENCE.most_margin)
        return max(margin * self.needed(), INDEPENDENCE.fewest_transitions)
