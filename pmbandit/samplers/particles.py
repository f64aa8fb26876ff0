"""Weighted draws of θ, which follow new rows by importance sampling.

They are SMC's population, the draws that keep a long history's rounds cheap, and the pool behind
reports and guardrails.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.settings import REUSE
from pmbandit.samplers.target import Target


class Particles(NamedTuple):
    positions: np.ndarray
    weights: np.ndarray
    """They add up to 1, or are all 0 if no particle can explain the rows."""
    log_evidence: float = 0.0
    """The log marginal likelihood of the rows that were weighted in since these were drawn."""
    duplication_variance: float = 0.0
    """What copies that have not moved apart add to a mean's variance, in posterior variances."""

    @classmethod
    def equal(cls, positions: np.ndarray, log_evidence: float = 0.0) -> "Particles":
        return cls(positions, np.full(len(positions), 1 / len(positions)), log_evidence)

    @property
    def weights_effective_size(self) -> float:
        """Kish's effective sample size, which counts copies as if they were distinct."""
        squares = float(self.weights @ self.weights)
        return 1 / squares if squares else 0.0

    @property
    def effective_size(self) -> float:
        """How many independent draws the particles are worth."""
        size = self.weights_effective_size
        return size / (1 + size * self.duplication_variance)

    def reweighted(self, new_rows: Target) -> "Particles":
        return self.times(new_rows.log_likelihoods(self.positions))

    def times(self, log_factors: np.ndarray) -> "Particles":
        """Multiply each weight by a factor, and the evidence by the factors' weighted mean."""
        largest = float(log_factors.max())
        weights = self.weights * (np.exp(log_factors - largest) if largest > -math.inf else 0.0)
        total = weights.sum()
        if total == 0:
            return self._replace(weights=weights, log_evidence=-math.inf)
        log_evidence = self.log_evidence + largest + math.log(total)
        return self._replace(weights=weights / total, log_evidence=log_evidence)

    def pick(self, quantiles: np.ndarray) -> np.ndarray:
        """Return the index of the particle at each quantile. One without weight is never picked."""
        cumulative = self.weights.cumsum()
        return cumulative.searchsorted(quantiles * cumulative[-1], side="right")

    def sampled(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` positions, each picked independently by weight."""
        return self.positions[self.pick(rng.random(count))]

    def resampled(self, count: int, rng: np.random.Generator) -> "Particles":
        """Return `count` particles of equal weight, by systematic resampling, in random order."""
        picks = rng.permutation(self.pick((np.arange(count) + rng.random()) / count))
        shares = np.bincount(picks) / count
        variance = self.duplication_variance + float(shares @ shares) - 1 / count
        copies = Particles.equal(self.positions[picks], self.log_evidence)
        return copies._replace(duplication_variance=variance)

    def with_draw(self, position: np.ndarray, most: int) -> "Particles":
        """Add an independent draw, given as one row, in place of the oldest beyond `most`."""
        kept = self.weights[1 - most :]
        if not kept.any():
            return Particles.equal(position.copy())
        # This weight adds exactly 1 to the effective size, which no other can exceed.
        weights = np.append(kept, kept @ kept / kept.sum())
        positions = np.concatenate([self.positions[1 - most :], position])
        return Particles(positions, weights / weights.sum())

    def agree_with(self, draws: np.ndarray) -> bool:
        """Say whether each coordinate falls about the quartiles of independent draws as they do."""
        quartiles = [len(draws) * quarter // 4 for quarter in (1, 2, 3)]
        cuts = np.sort(draws, axis=0)[quartiles, None]
        gaps = self.weights @ (self.positions <= cuts) - (draws <= cuts).mean(axis=1)
        # A share's sd is at most a half, over the root of the number of draws.
        error = 0.5 * math.sqrt(1 / len(draws) + 1 / self.effective_size)
        most_errors = math.sqrt(REUSE.disagreement**2 + 2 * math.log(gaps.size))
        return bool(np.abs(gaps).max() < most_errors * error)
