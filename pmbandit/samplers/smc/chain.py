"""A population of particles and a checked chain, kept in step with the same rows.

Particles cannot show a region that none of them lies in, and a chain does not know the evidence.
So the particles give the chain's searches further starts, and the chain checks the particles.
"""

import math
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
_PATIENCE = 0.1
"""Particles are drawn anew from the chain once it has stood in for this share of their number."""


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
            return SmcChain(self, chain, drawn_from(chain, prior, self.particles, rng), 0.0)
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
    """None once it has been found wanting, and the evidence is then NaN for good."""
    log_evidence: float
    has_drawn: bool = True
    """Whether a draw was made since the last rows came."""
    stand_ins: int = 0
    """How many draws the chain has made for want of a trusted particle."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "SmcChain":
        population, log_evidence, hints = None, math.nan, None
        if self.population is not None:
            try:
                population, gain = self.population.tempered(before, change, rng)
                log_evidence = self.log_evidence + gain
                hints = population.particles[population.weights.pick(rng.random(_HINTS))]
            except (ImpossibleRows, SamplerError):
                pass  # The chain's search may yet get where the particles could not.
        chain = self.chain.condition(before, change, rng, hints)
        if population is not None and self._has_news(chain, population):
            table = before.joined(change)
            if not _agree(population, chain, table, rng):
                chain = chain.warmed(table, rng, hints)
                if not _agree(population, chain, table, rng):
                    population, log_evidence = None, math.nan
        return SmcChain(self.settings, chain, population, log_evidence, False, self.stand_ins)

    def _has_news(self, chain: NutsChain, population: Population) -> bool:
        """Say whether the chain has searched, or the particles have moved, for the newest rows."""
        if self.population is None or isinstance(self.chain, ForwardChain):
            return True
        has_searched = chain.watch.peaks is not self.chain.watch.peaks
        return has_searched or population.particles is not self.population.particles

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["SmcChain", Draw]:
        settings, chain, population, log_evidence, has_drawn, stand_ins = self
        # A chain's draw reads every row. A particle keeps a round's cost flat on a long history.
        is_quick = not has_drawn and len(table) > _LONG_HISTORY
        if is_quick and isinstance(chain, NutsChain) and chain.is_simple:
            least = TRUSTED_PARTICLES * settings.particles
            stand_ins = stand_ins + 1 if not population or population.effective_size < least else 0
            if stand_ins > _PATIENCE * settings.particles:
                population, stand_ins = drawn_from(chain, table, settings.particles, rng), 0
            if population and not stand_ins:
                particle = population.particles[population.weights.pick(rng.random())]
                state = SmcChain(settings, chain, population, log_evidence)
                return state, Draw(chain.model.constrain(particle), state._diagnostics())
        chain, draw = chain.draw(table, rng)
        state = SmcChain(settings, chain, population, log_evidence, True, stand_ins)
        return state, draw._replace(diagnostics={**draw.diagnostics, **state._diagnostics()})

    def _diagnostics(self) -> dict[str, float]:
        return {
            "log_marginal_likelihood": self.log_evidence,
            "effective_particles": self.population.effective_size if self.population else 0.0,
        }

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        theta, statistics, doubt = self.chain.sample(table, draws, rng)
        evidence = np.full(theta.shape[:2], self.log_evidence)
        return Draws(theta, {**statistics, "log_marginal_likelihood": evidence}, doubt)


def drawn_from(chain: NutsChain, table: Table, count: int, rng: np.random.Generator) -> Population:
    return Population.of(chain.tuning.moves, chain.positions(table, count, rng))


def _agree(
    population: Population, chain: NutsChain, table: Table, rng: np.random.Generator
) -> bool:
    draws = chain.positions(table, DRAWS, rng)
    return agrees(population.particles, population.weights.values, population.effective_size, draws)
