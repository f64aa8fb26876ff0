"""Sequential Monte Carlo: weighted particles, and a chain that is kept in step with them.

Particles cannot show a region that none of them lies in, and a chain does not know the evidence.
So the particles give the chain's searches further starts, and the chain checks the particles.
A draw is a particle, picked by weight and moved by the chain's transitions.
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
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.forward import ForwardChain
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.nuts import NUTS, first_chain, opened, prior_moves
from pmbandit.samplers.particles import Particles
from pmbandit.samplers.protocol import Draw, Draws, ImpossibleRows
from pmbandit.samplers.settings import REUSE
from pmbandit.samplers.target import Target
from pmbandit.samplers.tempering import Population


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
        potentials = Table(table.arrays, [0] * (len(table.counts) - 1) + table.counts[-1:])
        state = self._at_prior(model, potentials, rng)
        rows = Table(table.arrays, [*table.counts[:-1], 0])
        return state.condition(potentials, rows, rng) if len(rows) else state

    def _at_prior(self, model: CompiledModel, table: Table, rng: np.random.Generator) -> "SmcChain":
        _, positions = model.prior.exact(self.particles, rng)
        chain: Chain | ForwardChain
        if len(positions) == self.particles:
            chain, moves = opened(NUTS(), model, table, rng), prior_moves(NUTS(), model, rng)
        else:
            chain = first_chain(NUTS(), model, table, rng, None)
            positions, moves = chain.positions(table, self.particles, rng), chain.tuning.moves
        # A draw that underflows has no position, and next to no likelihood.
        positions = positions[np.isfinite(positions).all(axis=1)]
        share = len(positions) / self.particles
        if share < REUSE.trusted_share:
            return SmcChain(self, chain)
        return SmcChain(
            self, chain, *Population.of(Particles.equal(positions, math.log(share)), moves)
        )


class SmcChain(NamedTuple):
    settings: SMC
    chain: ForwardChain | Chain
    particles: Particles | None = None
    moves: Moves | None = None
    """What moves particles that were tempered from the prior, and so know the evidence.

    It is None once those have been found wanting, and after a hand-over from NUTS. Any particles
    are then earlier draws of the chain, which are reweighted and never moved.
    """
    has_new_rows: bool = False
    """Whether rows have come since the last draw."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "SmcChain":
        if self.particles is None or self.moves is None:
            chain, particles = self.chain.condition(before, change, rng), None
            # Weights cannot show a region that a search has just found.
            if self.particles and not self._has_searched(chain):
                particles = self.particles.reweighted(Target(chain.model, change))
            return SmcChain(self.settings, chain, particles, has_new_rows=True)

        population, hints = None, None
        with suppress(ImpossibleRows, SamplerError):  # The chain's search may yet get there.
            population = Population(self.particles, self.moves).tempered(before, change, rng)
            hints = population.particles.sampled(REUSE.hints, rng)
        chain = self.chain.condition(before, change, rng, hints)
        if population is None:
            return SmcChain(self.settings, chain, has_new_rows=True)

        particles = population.particles
        if particles.positions is not self.particles.positions or self._has_searched(chain):
            table = before.joined(change)
            if not _agree(particles, chain, table, rng):
                chain = chain.rediscovered(table, chain.model.no_rows, rng, hints, True)
                if not _agree(particles, chain, table, rng):
                    return SmcChain(self.settings, chain, has_new_rows=True)
        return SmcChain(self.settings, chain, particles, population.moves, has_new_rows=True)

    def _has_searched(self, chain: Chain) -> bool:
        return isinstance(self.chain, ForwardChain) or chain.peaks is not self.chain.peaks

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["SmcChain", Draw]:
        chain, particles = self.chain, self.particles
        if isinstance(chain, ForwardChain):
            chain, draw = chain.draw(table, rng)
        elif self.has_new_rows and len(table) > REUSE.long_history and chain.is_simple:
            # A transition reads every row, so an unmoved particle keeps a round's cost flat.
            if particles and self._has(
                REUSE.trusted_share if self.moves else REUSE.topped_up_share
            ):
                draw = Draw(chain.model.constrain(particles.sampled(1, rng)[0]), {})
            else:
                chain, draw = chain.draw(table, rng)
                particles = particles if self.moves else self._topped_up(chain)
        elif particles and self.moves and self._has(REUSE.trusted_share):
            chain, draw = chain.draw(table, rng, start=particles.sampled(1, rng))
        else:
            chain, draw = chain.draw(table, rng)
        state = SmcChain(self.settings, chain, particles, self.moves)
        diagnostics = {
            **draw.diagnostics,
            "log_marginal_likelihood": state.log_evidence,
            "effective_particles": particles.effective_size if particles else 0.0,
        }
        return state, draw._replace(diagnostics=diagnostics)

    def _has(self, share: float) -> bool:
        """Say whether that share of the wanted number of particles is effective."""
        effective_size = self.particles.effective_size if self.particles else 0.0
        return effective_size >= share * self.settings.particles

    def _topped_up(self, chain: Chain) -> Particles | None:
        """Add the chain's latest draw. A whole population at once would stall one round."""
        if not chain.is_simple:
            return None
        if self.particles is None:
            return Particles.equal(chain.position.copy())
        return self.particles.with_draw(chain.position, self.settings.particles)

    @property
    def log_evidence(self) -> float:
        return self.particles.log_evidence if self.particles and self.moves else math.nan

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        theta, statistics, doubt = self.chain.sample(table, draws, rng)
        evidence = np.full(theta.shape[:2], self.log_evidence)
        return Draws(theta, {**statistics, "log_marginal_likelihood": evidence}, doubt)


def _agree(particles: Particles, chain: Chain, table: Table, rng: np.random.Generator) -> bool:
    return particles.agree_with(chain.positions(table, REUSE.compared_draws, rng))
