"""The many draws behind reports, guardrails and rules: particles, and how long they may serve.

Weights cannot show a region in which no draw lies. So draws are reweighted only while the chain
knows of one region and has not searched again. Otherwise new rows mean new draws.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pmbandit.rows.compression import GrowingRows
from pmbandit.rows.points import Points
from pmbandit.rows.table import Table
from pmbandit.samplers.antithetic import weighted_pairs
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.drift.discount import Discounted
from pmbandit.samplers.drift.window import Window
from pmbandit.samplers.lanes import positions_side_by_side
from pmbandit.samplers.modes.peaks import Peaks
from pmbandit.samplers.particles import Particles
from pmbandit.samplers.settings import BUDGET, REUSE
from pmbandit.samplers.target import Target
from pmbandit.samplers.tuning import Tuning

Rows = GrowingRows | Window | Discounted


class Quality(IntEnum):
    """What a pool's draws must be. A pool serves any use that asks for less than it has."""

    ROUGH = 0
    """For a rule that needs only moments, and needs them at every round. With several regions such
    a pool lasts until the chain turns up where it has too few draws."""
    CORRELATED = 1
    """For reports, guardrails and propensities. The draws are at least one autocorrelation time of
    the slowest series apart, so that about half of them are effective at worst."""
    INDEPENDENT = 2
    """For the draws that a batch shares."""


class Pool(NamedTuple):
    thetas: np.ndarray
    """The particles on the natural scale."""
    particles: Particles
    rows: Rows
    """The rows that the weights account for."""
    first_rows: Rows
    """The rows that the draws were made for."""
    born: float
    """The round in which the draws were made."""
    quality: Quality
    doubt: str | None
    peaks: Peaks | None = None
    """What the latest search had found when the draws were made. None bars reweighting."""
    points: Points | None = None
    """What the draws of a Gaussian process were made for."""

    @classmethod
    def of(
        cls, particles: Particles, chain: Chain, rows: Rows, round: float, quality: Quality
    ) -> "Pool":
        thetas = np.array([*map(chain.model.constrain, particles.positions)])
        particles, doubt = particles._replace(log_evidence=0.0), chain.doubt or chain.tuning.doubt
        return cls(thetas, particles, rows, rows, round, quality, doubt, chain.peaks)

    @classmethod
    def from_chain(
        cls,
        chain: Chain,
        rows: Rows,
        size: int,
        round: float,
        rng: np.random.Generator,
        quality: Quality,
    ) -> "Pool":
        chain, draw = chain.draw(rows.table, rng)
        spacing, particles = _spacing(chain.tuning, rows.table, quality), None
        is_long = len(rows.table) > REUSE.long_history
        if quality == Quality.ROUGH or (quality == Quality.CORRELATED and is_long):
            particles = weighted_pairs(chain, rows.table, size, rng)
        if particles is None:
            positions = positions_side_by_side(chain, rows.table, size, rng, spacing)
            particles = Particles.equal(positions)
        return cls.of(particles, chain, rows, round, quality)._replace(doubt=draw.doubt)

    def can_serve(self, size: int, round: float, quality: Quality) -> bool:
        """Say whether it is large, young and exact enough, whatever its weights have become."""
        is_young = round < self.born + len(self.thetas)
        return size <= len(self.thetas) and is_young and quality <= self.quality

    def following(self, rows: Rows, chain: Chain | None, rng: np.random.Generator) -> "Pool | None":
        """Return the pool for later rows and their chain, or None if it must be drawn anew."""
        if rows is self.rows:
            return self
        if chain is None or chain.peaks is not self.peaks:
            return None
        if not (chain.is_simple or self.quality == Quality.ROUGH):
            return None
        earlier, first = self.rows, self.first_rows
        if not (
            isinstance(rows, GrowingRows)
            and isinstance(earlier, GrowingRows)
            and isinstance(first, GrowingRows)
        ):
            return None
        particles = self.particles.reweighted(Target(chain.model, rows.since(earlier)))
        pool = self._replace(particles=particles, rows=rows)
        if chain.is_simple:
            return pool
        return pool._audited(chain, Target(chain.model, rows.since(first)), rng)

    def _audited(self, chain: Chain, new_rows: Target, rng: np.random.Generator) -> "Pool | None":
        """A region that has gained mass shows in the weight that a draw from it would have."""
        heaviest, doubt = self.particles.log_evidence + math.log(REUSE.heaviest_audit), self.doubt
        for _ in range(REUSE.audits):
            chain, draw = chain.draw(self.rows.table, rng)
            if new_rows.log_likelihoods(chain.position).item() > heaviest:
                return None
            doubt = doubt or draw.doubt
        return self._replace(doubt=doubt)

    def picks(self, count: int, rng: np.random.Generator | None) -> np.ndarray:
        """Resample by strata, in random order; or without `rng`, the same way each time."""
        if rng is None:
            return self.particles.pick(np.arange(0.5, count) / count)
        return self.particles.pick((rng.permutation(count) + rng.random(count)) / count)


def _spacing(tuning: Tuning, table: Table, quality: Quality) -> int:
    """Return the number of transitions from one of a pool's draws to the next."""
    independent, spacing = tuning.transitions_a_draw, tuning.mixing.roughly_needed()
    if quality == Quality.INDEPENDENT:
        return independent
    if quality == Quality.CORRELATED:
        affordable = independent * BUDGET.pooled_work / tuning.work_of_a_draw(table)
        spacing = max(spacing, int(affordable))
    return min(spacing, independent)
