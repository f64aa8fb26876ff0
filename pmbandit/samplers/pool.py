"""Many draws that follow the posterior by reweighting, for as long as that can be trusted.

Weights cannot show a region in which no draw lies. So draws are reweighted only while the checked
chain knows of one region and has not searched again; otherwise new rows mean new draws.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from pmbandit.rows.compression import GrowingRows
from pmbandit.rows.table import Table
from pmbandit.samplers.antithetic import weighted_pairs
from pmbandit.samplers.checks.search import Peaks
from pmbandit.samplers.kernels.target import LOG_LIKELIHOOD, evaluate_each
from pmbandit.samplers.lanes import positions_side_by_side
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.nuts.tuning import Tuning
from pmbandit.samplers.population import Weights
from pmbandit.samplers.support import target_of

FEWEST_DRAWS = 100
"""A smaller pool could not tell when its weights had degenerated."""
USES = 2
"""How often a pool's draws may be picked over by one run of a rule, or by reports."""
_AUDITS, _HEAVIEST = 3, 8.0
"""So many fresh draws test a rough pool. None may deserve this many times the mean weight."""
_CHEAP_SPACING = 8
"""Reports' draws are independent if that takes no more transitions than this."""


class Quality(IntEnum):
    """What a pool's draws must be. A pool serves any use that asks for less than it has."""

    ROUGH = 0
    """For a rule that needs only moments, and needs them at every round. With several regions such
    a pool lasts until the chain turns up where it has too few draws."""
    CORRELATED = 1
    """For reports. The draws are at least one autocorrelation time of the slowest series apart."""
    INDEPENDENT = 2
    """For guardrails, propensities and the draws that a batch shares."""


class Pool(NamedTuple):
    thetas: np.ndarray
    weights: Weights
    rows: Any
    """The rows that the weights account for."""
    born: float
    """The round in which the draws were made."""
    doubt: str | None = None
    quality: Quality = Quality.INDEPENDENT
    positions: np.ndarray | None = None
    search: Peaks | None = None
    """What the latest search had found when the draws were made. None bars reweighting."""
    first_rows: Any = None
    """The rows that the draws were made for."""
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
        quality: Quality,
    ) -> "Pool":
        chain, draw = chain.draw(rows.table, rng)
        table, weights = rows.table, Weights.equal(size)
        spacing = _spacing(chain.tuning, quality)
        if quality != Quality.ROUGH:
            positions = positions_side_by_side(chain, table, size, rng, spacing)
        elif found := weighted_pairs(chain, table, size, rng):
            positions, weights = found
        else:
            positions = chain.positions(table, size, rng, spacing)
        thetas = np.array([*map(chain.model.constrain, positions)])
        return cls(
            thetas=thetas,
            weights=weights,
            rows=rows,
            born=round,
            doubt=draw.doubt,
            quality=quality,
            positions=positions,
            search=chain.watch.peaks,
            first_rows=rows,
        )

    @property
    def is_rough(self) -> bool:
        return self.quality == Quality.ROUGH

    def can_serve(self, size: int, round: float, quality: Quality) -> bool:
        """Say whether it is large, young and exact enough, whatever its weights have become."""
        is_young = round < self.born + len(self.thetas)
        return size <= len(self.thetas) and is_young and quality <= self.quality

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


def _spacing(tuning: Tuning, quality: Quality) -> int:
    """Return the number of transitions from one of a pool's draws to the next."""
    independent, correlated = tuning.transitions_a_draw, tuning.mixing.roughly_needed()
    if quality == Quality.ROUGH:
        return min(independent, correlated)
    if quality == Quality.CORRELATED:
        return min(independent, max(correlated, _CHEAP_SPACING))
    return independent


def _log_likelihoods(chain: NutsChain, table: Table, positions: Any) -> np.ndarray:
    return evaluate_each(target_of(chain.model, table), positions)[:, LOG_LIKELIHOOD]
