"""The states that chains have recorded, with the statistics of their transitions."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pmbandit.samplers.kernels import sweep
from pmbandit.samplers.settings import INDEPENDENCE, MONITORING


def _column(place: int) -> property:
    return property(lambda trace: trace.values[..., place])


@dataclass(frozen=True, slots=True)
class Trace:
    """States by their order, or by chain and then order. It is indexed as an array of them is."""

    values: np.ndarray
    """The last axis has a position and then its statistics, as `kernels.sweep` lays them out."""

    log_densities = _column(sweep.LOG_DENSITY)
    energies = _column(sweep.ENERGY)
    tree_depths = _column(sweep.TREE_DEPTH)
    regions = _column(sweep.REGION)
    is_start = _column(sweep.IS_START)
    acceptance_rates = _column(sweep.ACCEPTANCE_RATE)
    evaluations = _column(sweep.EVALUATIONS)
    divergent_shares = _column(sweep.DIVERGING)
    blocked_shares = _column(sweep.BLOCKED)

    @classmethod
    def of_positions(cls, positions: np.ndarray) -> "Trace":
        """Return states of the first region that no transition has led to."""
        return cls(np.pad(positions, [(0, 0), (0, sweep.STATISTICS)]))

    @property
    def positions(self) -> np.ndarray:
        return self.values[..., : -sweep.STATISTICS]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, which: Any) -> "Trace":
        return Trace(self.values[which])

    def end_to_end(self) -> "Trace":
        """Return the states of all chains in one series."""
        return Trace(self.values.reshape(-1, self.values.shape[-1]))

    def series(self) -> np.ndarray:
        """Return what mixing is measured on: the log density, each coordinate, and the region."""
        size = self.positions.shape[-1]
        return self.values[..., [sweep.LOG_DENSITY, *range(size), sweep.REGION]]


class RecentDraws(NamedTuple):
    """The states that a chain recorded during its latest draws."""

    traces: tuple[np.ndarray, ...]
    """The values of each draw's trace, oldest first."""

    @property
    def position(self) -> np.ndarray:
        """Where the chain is, as a matrix of one row."""
        return self.traces[-1][-1:, : -sweep.STATISTICS]

    def extended(self, trace: Trace) -> "RecentDraws":
        return RecentDraws((*self.traces[-MONITORING.longest_interval :], trace.values))

    def of_draws(self, count: int) -> Trace:
        """Return the states of the latest `count` draws, oldest first."""
        return Trace(np.concatenate(self.traces[-count:]) if count else self.traces[-1][:0])

    def states(self, count: int) -> Trace:
        """Return up to `count` of the latest states, oldest first."""
        draws = 1 + count // INDEPENDENCE.fewest_transitions
        return Trace(np.concatenate(self.traces[-draws:])[-count:])
