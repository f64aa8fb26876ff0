"""Many draws that follow the posterior by reweighting, for as long as that can be trusted.

Weights cannot show a region in which no draw lies. So draws are reweighted only while the checked
chain knows of one region and has not searched again; otherwise new rows mean new draws.

A *rough* pool is for a rule that needs only moments, and needs them at every round. Its draws need
not be independent, and with several regions it lasts until the chain turns up where it has too few.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pmbandit.rows.compression import GrowingRows
from pmbandit.rows.table import Table
from pmbandit.samplers.antithetic import weighted_pairs
from pmbandit.samplers.checks.search import Peaks
from pmbandit.samplers.kernels.target import LOG_LIKELIHOOD, evaluate_each
from pmbandit.samplers.lanes import positions_side_by_side
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.population import Weights
from pmbandit.samplers.support import target_of

FEWEST_DRAWS = 100
"""A smaller pool could not tell when its weights had degenerated."""
USES = 2
"""How often a pool's draws may be picked over by one run of a rule, or by reports."""
_AUDITS, _HEAVIEST = 3, 8.0
"""So many fresh draws test a rough pool. None may deserve this many times the mean weight."""


class Pool(NamedTuple):
    thetas: np.ndarray
    weights: Weights
    rows: Any
    """The rows that the weights account for."""
    born: float
    """The round in which the draws were made."""
    doubt: str | None = None
    positions: np.ndarray | None = None
    search: Peaks | None = None
    """What the latest search had found when the draws were made. None bars reweighting."""
    first_rows: Any = None
    """Of a rough pool alone, the rows that the draws were made for."""
    log_evidence: float = 0.0
    """Of the rows since then."""

    @classmethod
    def from_chain(
        cls,
        chain: NutsChain,
        rows: Any,
        size: int,
        round: float,
        rng: np.random.Generator,
        is_rough: bool,
    ) -> "Pool":
        chain, draw = chain.draw(rows.table, rng)
        table, weights = rows.table, Weights.equal(size)
        if not is_rough:
            positions = positions_side_by_side(chain, table, size, rng)
        elif found := weighted_pairs(chain, table, size, rng):
            positions, weights = found
        else:
            positions = chain.positions(table, size, rng, is_rough)
        thetas = np.array([*map(chain.model.constrain, positions)])
        return cls(
            thetas=thetas,
            weights=weights,
            rows=rows,
            born=round,
            doubt=draw.doubt,
            positions=positions,
            search=chain.watch.peaks,
            first_rows=rows if is_rough else None,
        )

    @property
    def is_rough(self) -> bool:
        return self.first_rows is not None

    def can_serve(self, size: int, round: float, *, is_rough: bool) -> bool:
        """Say whether it is large, young and exact enough, whatever its weights have become."""
        is_young = round < self.born + len(self.thetas)
        return size <= len(self.thetas) and is_young and (is_rough or not self.is_rough)

    def following(
        self, rows: Any, chain: NutsChain | None, rng: np.random.Generator
    ) -> "Pool | None":
        """Return the pool for later rows and their chain, or None if it must be drawn anew."""
        if rows is self.rows:
            return self
        is_steady = chain and chain.watch.peaks is self.search and isinstance(rows, GrowingRows)
        if not (chain and is_steady and (chain.is_simple or self.is_rough)):
            return None
        found = _log_likelihoods(chain, rows.since(self.rows), self.positions)
        weights, gain = self.weights.times(found)
        pool = self._replace(weights=weights, rows=rows, log_evidence=self.log_evidence + gain)
        return pool if chain.is_simple else pool._audited(chain, rng)

    def _audited(self, chain: NutsChain, rng: np.random.Generator) -> "Pool | None":
        """A region that has gained mass shows in the weight that a draw from it would have."""
        since, doubt = self.rows.since(self.first_rows), self.doubt
        for _ in range(_AUDITS):
            chain, draw = chain.draw(self.rows.table, rng)
            found = _log_likelihoods(chain, since, chain.position.copy())
            if found.item() > self.log_evidence + math.log(_HEAVIEST):
                return None
            doubt = doubt or draw.doubt
        return self._replace(doubt=doubt)

    def picks(self, count: int, rng: np.random.Generator | None) -> np.ndarray:
        """Resample by strata, in random order; or without `rng`, the same way each time."""
        if rng is None:
            return self.weights.pick(np.arange(0.5, count) / count)
        return self.weights.pick((rng.permutation(count) + rng.random(count)) / count)


def _log_likelihoods(chain: NutsChain, table: Table, positions: Any) -> np.ndarray:
    return evaluate_each(target_of(chain.model, table), positions)[:, LOG_LIKELIHOOD]
