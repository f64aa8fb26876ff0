"""Decide how many transitions it takes a chain to forget its last draw.

On a Gaussian, autocorrelation falls geometrically, so that of one transition gives the answer.
Elsewhere it falls more slowly, since the chain lingers in tails and funnels. The count therefore
grows with the target's distance from a Gaussian, and again if successive draws prove correlated.
"""

import math
from typing import NamedTuple

import numpy as np

_TOLERATED = 0.035
"""The autocorrelation that may remain between one draw and the next."""

_FEWEST, _MOST = 3, 64
_FREE_MISFIT, _MISFIT_COST = 0.05, 6.0
"""Set from the autocorrelation of draws on banana-shaped, hierarchical and horseshoe posteriors."""


class Average(NamedTuple):
    """A running mean that forgets all but about the last 2,000 values."""

    value: np.ndarray | float = 0.0
    weight: float = 0.0

    def including(self, value: np.ndarray | float, count: int) -> "Average":
        total = min(self.weight + count, 2000)
        return Average(self.value + (value - self.value) * count / total, total)

    def surely(self, caution: float) -> float:
        """Return the largest of some autocorrelations, less what noise adds to a largest."""
        noise = math.sqrt((2 * math.log(np.size(self.value)) + caution) / self.weight)
        return float(np.max(self.value)) - noise


class Stickiness(NamedTuple):
    of_transitions: Average = Average(0.5, 20.0)
    of_draws: Average = Average()
    misfit: Average = Average()
    boost: float = 1.0

    def after_transitions(self, positions: np.ndarray, log_densities: np.ndarray) -> "Stickiness":
        """Take in consecutive states of the chain."""
        newest = _autocorrelations(positions, log_densities)
        return self._replace(of_transitions=self.of_transitions.including(newest, len(positions)))

    def after_draws(self, positions: np.ndarray, log_densities: np.ndarray) -> "Stickiness":
        """Take in consecutive draws from a target that has barely changed."""
        newest = _autocorrelations(positions, log_densities)
        of_draws = self.of_draws.including(newest, len(positions))
        if of_draws.surely(3.0) < _TOLERATED:
            return self._replace(of_draws=of_draws)
        return self._replace(of_draws=Average(), boost=min(1.6 * self.boost, _MOST))

    def after_fit(self, misfit: float, has_moved: bool) -> "Stickiness":
        """Take in a fit's distance from a Gaussian. A target that has moved may have got easier."""
        average = Average(self.misfit.value, min(self.misfit.weight, 5)).including(misfit, 1)
        return self._replace(misfit=average, boost=self.boost**0.9 if has_moved else self.boost)

    def transitions(self) -> int:
        of_density = float(np.ravel(self.of_transitions.value)[0])
        worst = min(max(of_density, self.of_transitions.surely(0.0), 0.01), 0.99)
        geometric = max(math.log(_TOLERATED) / math.log(worst), _FEWEST)
        misfit = max(float(self.misfit.value) - _FREE_MISFIT, 0.0)
        count = geometric * self.boost * (1 + _MISFIT_COST * misfit)
        return min(int(count + 0.7), _MOST)


def _autocorrelations(positions: np.ndarray, log_densities: np.ndarray) -> np.ndarray:
    """Return the lag-1 autocorrelation of the log density, each coordinate and its distance."""
    shares = np.full(len(positions), 1 / len(positions))
    distances = np.abs(positions - shares @ positions)
    series = np.concatenate([log_densities[:, None], positions, distances], axis=1)
    variances = shares @ (series - shares @ series) ** 2 + 1e-300
    jumps = shares[1:] @ (series[1:] - series[:-1]) ** 2 / (1 - shares[0])
    found = 1 - 0.5 * jumps / variances
    return found + (1 + 2 * np.maximum(found, 0)) / len(series)  # A short series looks less sticky.
