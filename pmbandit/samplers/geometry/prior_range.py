"""Where the prior lies, which bounds a search and sets the reach of wide moves."""

from typing import NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.samplers.initial import scattered
from pmbandit.samplers.settings import SEARCH
from pmbandit.samplers.target import Target

_ONE_SD = (0.16, 0.5, 0.84)
_SCAN_SHARES = np.array([0, 0.02, 0.06, 0.12, 0.22, 0.35, 0.5, 0.65, 0.78, 0.88, 0.94, 0.98, 1])
"""The quantiles of the prior at which a coordinate is scanned."""


class PriorRange(NamedTuple):
    draws: np.ndarray
    centre: np.ndarray
    scales: np.ndarray
    """About the sd of each continuous coordinate."""
    scan: np.ndarray
    """Each column has a coordinate's values across its prior, and far beyond."""
    levels: np.ndarray
    """The lowest and highest usual value of each discrete coordinate."""
    switched: np.ndarray
    """For each discrete coordinate, the one continuous coordinate that it governs, or -1."""

    @classmethod
    def of(cls, model: CompiledModel, rng: np.random.Generator) -> "PriorRange":
        start, continuous = model.parameters.start, model.parameters.position_layout.continuous_size
        no_switches = np.full(len(start) - continuous, -1)
        if model.is_log_concave:  # Nothing is searched for, and no wide move is made.
            only = start[None]
            return cls(only, start, np.ones(continuous), only, np.empty((2, 0)), no_switches)
        draws = scattered(model, SEARCH.prior_draws, rng)
        ordered = np.sort(draws, axis=0)
        lower, centre, upper = ordered[[int(share * SEARCH.prior_draws) for share in _ONE_SD]]
        scales = np.where(upper > lower, (upper - lower) / 2, 1.0)[:continuous]
        within = ordered[(_SCAN_SHARES * (SEARCH.prior_draws - 1)).astype(int)]
        beyond = centre + np.multiply.outer(SEARCH.reaches, within[[1, -2]] - centre)
        lowest, highest = ordered[[0, -1], continuous:]
        margin = np.floor(SEARCH.level_margin * (highest - lowest))
        levels = np.array([lowest - margin, highest + margin])
        return cls(draws, centre, scales, np.vstack([within, *beyond]), levels, no_switches)

    def some_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.draws[rng.permutation(len(self.draws))[:count]]

    def seen_from(self, target: Target, position: np.ndarray) -> "PriorRange":
        """Widen the range to the levels at `position`, and find what each one switches there."""
        values = position[len(self.scales) :]
        levels = np.array([np.minimum(self.levels[0], values), np.maximum(self.levels[1], values)])
        switched = [
            _switched(target, position, index, lowest, highest)
            for index, (lowest, highest) in enumerate(levels.T, len(self.scales))
        ]
        return self._replace(levels=levels, switched=np.array(switched))


def _switched(
    target: Target, position: np.ndarray, index: int, lowest: float, highest: float
) -> int:
    """Find the coordinate that the rows read at only some levels, or whose prior the level sets."""
    if not 0 < highest - lowest < SEARCH.most_switch_levels:
        return -1
    options = np.tile(position, (int(highest - lowest) + 1, 1))
    options[:, index] = np.arange(lowest, highest + 1)
    log_densities, gradients = target.with_gradients(options)
    _, prior_gradients = target.prior.with_gradients(options)
    is_allowed = np.isfinite(log_densities)
    gradients, prior_gradients = gradients[is_allowed], prior_gradients[is_allowed]
    is_unread = np.isclose(gradients, prior_gradients, rtol=1e-12, atol=0)
    differs = (is_unread != is_unread[:1]) | (prior_gradients != prior_gradients[:1])
    governed = np.flatnonzero(differs.any(axis=0))
    return int(governed[0]) if len(governed) == 1 else -1
