"""Where the prior lies, which bounds a search and sets the reach of wide moves."""

from typing import NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.support import densities, scattered

_DRAWS = 256
_ONE_SD = (0.16, 0.5, 0.84)
_SCAN_SHARES = np.array([0, 0.02, 0.06, 0.12, 0.22, 0.35, 0.5, 0.65, 0.78, 0.88, 0.94, 0.98, 1])
REACHES = np.array([1.5, 2.5, 5, 12])
"""Rows in conflict with the prior put a mode this many times as far out as its draws go."""
_MARGIN = 0.03
"""The share of a discrete range that is added at each end, which the draws may have missed."""
_MOST_SWITCH_LEVELS = 8


class PriorRange(NamedTuple):
    draws: np.ndarray
    centre: np.ndarray
    scales: np.ndarray
    """Of the continuous coordinates."""
    scan: np.ndarray
    """Each column has a coordinate's values across its prior, and far beyond."""
    levels: np.ndarray
    """The lowest and highest usual value of each discrete coordinate."""
    partners: np.ndarray
    """For each discrete coordinate, the one continuous coordinate that it governs, or -1."""

    @classmethod
    def of(cls, model: CompiledModel, rng: np.random.Generator) -> "PriorRange":
        start, continuous = model.parameters.start, model.parameters.position_layout.continuous_size
        no_partners = np.full(len(start) - continuous, -1)
        if model.is_log_concave:  # Nothing is searched for, and no wide move is made.
            only = start[None]
            return cls(only, start, np.ones(continuous), only, np.empty((2, 0)), no_partners)
        draws = scattered(model, _DRAWS, rng)
        ordered = np.sort(draws, axis=0)
        lower, centre, upper = ordered[[int(share * _DRAWS) for share in _ONE_SD]]
        scales = np.where(upper > lower, (upper - lower) / 2, 1.0)[:continuous]
        within = ordered[(_SCAN_SHARES * (_DRAWS - 1)).astype(int)]
        beyond = centre + REACHES[:, None, None] * (within[[1, -2]] - centre)
        lowest, highest = ordered[[0, -1], continuous:]
        margin = np.floor(_MARGIN * (highest - lowest))
        levels = np.array([lowest - margin, highest + margin])
        return cls(draws, centre, scales, np.vstack([within, *beyond]), levels, no_partners)

    def some_draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.draws[rng.permutation(len(self.draws))[:count]]

    def seen_from(self, model: CompiledModel, table: Table, position: np.ndarray) -> "PriorRange":
        """Return the range with the levels at `position` inside it, and with its partners there."""
        values = position[len(self.scales) :]
        levels = np.array([np.minimum(self.levels[0], values), np.maximum(self.levels[1], values)])
        ranges = enumerate(levels.T, len(self.scales))
        partners = [_partner(model, table, position, index, *ends) for index, ends in ranges]
        return self._replace(levels=levels, partners=np.array(partners))


def _partner(
    model: CompiledModel,
    table: Table,
    position: np.ndarray,
    index: int,
    lowest: float,
    highest: float,
) -> int:
    """Find the coordinate that the rows read at only some levels, or whose prior the level sets."""
    if not 0 < highest - lowest < _MOST_SWITCH_LEVELS:
        return -1
    options = np.tile(position, (int(highest - lowest) + 1, 1))
    options[:, index] = np.arange(lowest, highest + 1)
    log_densities, gradients = densities(model, table, options)
    is_allowed = np.isfinite(log_densities)
    of_prior = densities(model, model.no_rows, options)[1][is_allowed]
    is_unread = np.isclose(gradients[is_allowed], of_prior, rtol=1e-12, atol=0)
    differs = (is_unread != is_unread[:1]) | (of_prior != of_prior[:1])
    governed = np.flatnonzero(differs.any(axis=0))
    return int(governed[0]) if len(governed) == 1 else -1
