"""A population of particles and a checked chain, kept in step with the same rows.

Particles cannot show a region that none of them lies in, and a chain does not know the evidence.
So the particles give the chain's searches further starts, and the chain checks the particles.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmbandit.errors import ModelError, SamplerError
from pmbandit.model import CompiledModel
from pmbandit.options import require_count
from pmbandit.rows.table import Table
from pmbandit.samplers.checks.particles import DRAWS, agrees
from pmbandit.samplers.checks.thresholds import TRUSTED_PARTICLES
from pmbandit.samplers.nuts.chain import NutsChain
from pmbandit.samplers.nuts.forward import ForwardChain
from pmbandit.samplers.nuts.settings import NUTS, first_moves, opened, warmed
from pmbandit.samplers.population import Population
from pmbandit.samplers.protocol import Draw, Draws, ImpossibleRows

_LONG_HISTORY = 256
"""Beyond this many distinct rows, a trusted particle serves as the first draw after new rows."""
_HINTS = 8
_TOPPED_UP = 0.5
"""Particles that come from the chain are added to while less than this share is effective."""


@dataclass(frozen=True, kw_only=True)
class SMC:
    """Settings for sequential Monte Carlo, which takes discrete variables and gives the evidence.

    Parameters
    ----------
    particles
        The size of the population. Each row costs one likelihood a particle.
    """

    particles: int = 1000

    def __post_init__(self) -> None:
        require_count("particles", self.particles, 20, 10**6)

    def start(self, model: CompiledModel, table: Table, rng: np.random.Generator) -> "SmcChain":
        """Return the sampler's state for the rows of `table`. A bandit calls this itself."""
        for name in model.prior.improper:
            raise ModelError(
                f"{name!r} has a flat prior, and SMC starts from draws of the prior. Give it a "
                "proper prior, or use sampler='nuts'."
            )
        prior = Table(table.arrays, [0] * (len(table.counts) - 1) + table.counts[-1:])
        state = self._at_prior(model, prior, rng)
        rows = Table(table.arrays, [*table.counts[:-1], 0])
        return state.condition(prior, rows, rng) if len(rows) else state

    def _at_prior(self, model: CompiledModel, prior: Table, rng: np.random.Generator) -> "SmcChain":
        _, particles = model.prior.exact(self.particles, rng)
        if len(particles) < self.particles:
            chain = warmed(NUTS(), model, prior, rng, None)
            particles = chain.positions(prior, self.particles, rng)
            return SmcChain(self, chain, Population.of(chain.tuning.moves, particles), 0.0)
        # A draw that underflows has no position, and next to no likelihood.
        particles, forward = (
            particles[np.isfinite(particles).all(axis=1)],
            opened(NUTS(), model, prior, rng),
        )
        share = len(particles) / self.particles
        if share < TRUSTED_PARTICLES:
            return SmcChain(self, forward, None, math.nan)
        return SmcChain(
            self,
            forward,
            Population.of(first_moves(NUTS(), model, rng), particles),
            math.log(share),
        )


class SmcChain(NamedTuple):
    settings: SMC
    chain: ForwardChain | NutsChain
    population: Population | None
    log_evidence: float
    """NaN for good once the particles have been found wanting. Later ones come from the chain."""
    has_drawn: bool = True
    """Whether a draw was made since the last rows came."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "SmcChain":
        if self.population is None or math.isnan(self.log_evidence):
            chain = self.chain.condition(before, change, rng)
            # Weights cannot show a region that a search has just found.
            kept = None if self._has_searched(chain) else self.population
            return SmcChain(self.settings, chain, kept and kept.reweighted(change), math.nan, False)
        population, log_evidence, hints = None, math.nan, None
        with suppress(ImpossibleRows, SamplerError):  # The chain's search may yet get there.
            population, gain = self.population.tempered(before, change, rng)
            log_evidence = self.log_evidence + gain
            hints = population.particles[population.weights.pick(rng.random(_HINTS))]
        chain = self.chain.condition(before, change, rng, hints)
        has_moved = population and population.particles is not self.population.particles
        if population and (has_moved or self._has_searched(chain)):
            table = before.joined(change)
            if not _agree(population, chain, table, rng):
                chain = chain.warmed(table, rng, hints)
                if not _agree(population, chain, table, rng):
                    population, log_evidence = None, math.nan
        return SmcChain(self.settings, chain, population, log_evidence, False)

    def _has_searched(self, chain: NutsChain) -> bool:
        earlier = self.chain
        return isinstance(earlier, ForwardChain) or chain.watch.peaks is not earlier.watch.peaks

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["SmcChain", Draw]:
        settings, chain, population = self.settings, self.chain, self.population
        # A chain's draw reads every row. A particle keeps a round's cost flat on a long history.
        is_quick = not self.has_drawn and len(table) > _LONG_HISTORY
        if is_quick and isinstance(chain, NutsChain) and chain.is_simple:
            worth = population.effective_size / settings.particles if population else 0.0
            if math.isnan(self.log_evidence) and worth < _TOPPED_UP:
                chain, population = self._topped_up(chain, table, rng)
            if population and worth >= TRUSTED_PARTICLES:
                particle = population.particles[population.weights.pick(rng.random())]
                state = self._replace(chain=chain, population=population, has_drawn=True)
                return state, Draw(chain.model.constrain(particle), state._diagnostics())
        chain, draw = chain.draw(table, rng)
        state = self._replace(chain=chain, population=population, has_drawn=True)
        return state, draw._replace(diagnostics={**draw.diagnostics, **state._diagnostics()})

    def _topped_up(
        self, chain: NutsChain, table: Table, rng: np.random.Generator
    ) -> tuple[NutsChain, Population | None]:
        """Add one draw a round, since a whole population at once would stall that round."""
        chain, draw = chain.draw(table, rng)
        if draw.doubt:
            return chain, None
        if self.population is None:
            return chain, Population.of(chain.tuning.moves, chain.position.copy())
        return chain, self.population.joined(chain.position.copy(), self.settings.particles)

    def _diagnostics(self) -> dict[str, float]:
        return {
            "log_marginal_likelihood": self.log_evidence,
            "effective_particles": self.population.effective_size if self.population else 0.0,
        }

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        theta, statistics, doubt = self.chain.sample(table, draws, rng)
        evidence = np.full(theta.shape[:2], self.log_evidence)
        return Draws(theta, {**statistics, "log_marginal_likelihood": evidence}, doubt)


def _agree(
    population: Population, chain: NutsChain, table: Table, rng: np.random.Generator
) -> bool:
    draws = chain.positions(table, DRAWS, rng)
    return agrees(population.particles, population.weights.values, population.effective_size, draws)
