"""Many draws that follow the posterior by reweighting, for as long as that can be trusted.

Weights cannot show a region in which no draw lies. So draws are reweighted only while the checked
chain knows of one region and has not searched again; otherwise new rows mean new draws.
"""

from typing import Any, NamedTuple

import numpy as np

from pmbandit.rows.compression import GrowingRows
from pmbandit.samplers.kernels.target import GRADIENT, LOG_LIKELIHOOD, evaluate_each
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.population import Weights

FEWEST_DRAWS = 100
"""A smaller pool could not tell when its weights had degenerated."""
USES = 2
"""How often a pool's draws may be picked over by one run of a rule, or by reports."""


class Pool(NamedTuple):
    thetas: np.ndarray
    weights: Weights
    rows: Any
    """The rows that the weights account for."""
    born: float
    """The round in which the draws were made."""
    doubt: str | None = None
    positions: np.ndarray | None = None
    search: Any = None
    """What the latest search had found when the draws were made. None bars reweighting."""

    @classmethod
    def from_chain(
        cls, chain: NutsChain, rows: Any, size: int, round: float, rng: np.random.Generator
    ) -> "Pool":
        chain, draw = chain.draw(rows.table, rng)
        positions = chain.positions(rows.table, size, rng)
        thetas = np.array([*map(chain.model.constrain, positions)])
        return cls(
            thetas, Weights.equal(size), rows, round, draw.doubt, positions, chain.watch.peaks
        )

    def following(self, rows: Any, chain: NutsChain | None) -> "Pool | None":
        """Return the pool for later rows and their chain, or None if it must be drawn anew."""
        if rows is self.rows:
            return self
        is_steady = chain and chain.is_simple and chain.watch.peaks is self.search
        if not (chain and is_steady and isinstance(rows, GrowingRows)):
            return None
        change, width = rows.since(self.rows), GRADIENT + chain.position.shape[1]
        found = evaluate_each(chain.model.density.address, change.addresses, self.positions, width)
        weights, _ = self.weights.times(found[:, LOG_LIKELIHOOD])
        return Pool(self.thetas, weights, rows, *self[3:])

    def picks(self, count: int, rng: np.random.Generator | None) -> np.ndarray:
        """Resample by strata, in random order; or without `rng`, the same way each time."""
        if rng is None:
            return self.weights.pick(np.arange(0.5, count) / count)
        return self.weights.pick((rng.permutation(count) + rng.random(count)) / count)
