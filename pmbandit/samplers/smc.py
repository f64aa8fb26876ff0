"""Sequential Monte Carlo over the arriving rows (Chopin, 2002), with adaptive tempering."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.errors import ModelError, SamplerError
from pmbandit.history.table import Table
from pmbandit.model import CompiledModel
from pmbandit.options import require_count
from pmbandit.samplers.population import Population, Weights
from pmbandit.samplers.protocol import Draw, Draws, ImpossibleRows
from pmbandit.samplers.support import candidates, densities, impossible

_REFRESH_BELOW = 0.5
"""The share of effective particles below which the population is resampled and moved."""
_STAGE_LEAVES = 0.4
"""The share of effective particles that one tempering stage may leave."""
_MOST_STAGES = 2000
_LONG_HISTORY = 256
"""Beyond this many distinct rows, the first draw after new rows is not moved."""
_CHAINS = 4


@dataclass(frozen=True, kw_only=True)
class SMC:
    """Settings for sequential Monte Carlo, which takes discrete variables and several modes.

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
        rows = Table(table.arrays, [*table.counts[:-1], 0])
        chain = SmcChain(self, _from_prior(model, self.particles, rng), 0.0)
        try:
            if model.parameters.log_potentials is not None:
                chain = chain._tempered(model.no_rows, potentials, rng)._replace(log_evidence=0.0)
        except ImpossibleRows:
            raise impossible(potentials) from None
        return chain._tempered(potentials, rows, rng) if len(rows) else chain


def _from_prior(model: CompiledModel, count: int, rng: np.random.Generator) -> Population:
    """Draw a population from the prior without its Potentials."""

    def allowed(positions: np.ndarray) -> np.ndarray:
        return positions[np.isfinite(densities(model, model.no_rows, positions)[0])]

    particles = allowed(model.prior.positions(count, rng))
    if model.prior.only_restricts and len(particles) > count / 30:
        while len(particles) < count:
            particles = np.concatenate([particles, allowed(model.prior.positions(count, rng))])
        return Population.of(model, particles[:count])
    # Forward draws are missing or are not the prior, so a long run of moves must find it.
    for positions in candidates(model, rng):
        particles = np.concatenate([particles, allowed(positions)])
        if len(particles) >= 100:
            break
    if not len(particles):
        raise impossible(model.no_rows)
    population = Population.of(model, particles)
    for _ in range(20):
        population = population.refreshed(model.no_rows, count, rng)
    return population._replace(levels=Population.of(model, population.particles).levels)


class SmcChain(NamedTuple):
    settings: SMC
    population: Population
    log_evidence: float
    has_drawn: bool = False
    """Whether a draw was made since the last rows came."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "SmcChain":
        try:
            return self._tempered(before, change, rng)
        except ImpossibleRows:  # Fresh particles may yet explain what these could not.
            return self.settings.start(self.population.model, before.joined(change), rng)

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["SmcChain", Draw]:
        population = self.population
        particle = population.particles[population.weights.pick(rng.random()), None].copy()
        diagnostics = {
            "log_marginal_likelihood": self.log_evidence,
            "effective_particles": population.weights.effective_size,
        }
        population.redraw_levels(particle, table, rng)
        # A move reads every row. Skipping it keeps a round's cost flat on a long history.
        if self.has_drawn or len(table) <= _LONG_HISTORY:
            population.moved(particle, table, population.sweeps + 1, rng)
        draw = Draw(population.model.constrain(particle[0]), diagnostics)
        return SmcChain(self.settings, population, self.log_evidence, True), draw

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        population = self.population
        particles = population.particles[population.weights.pick(rng.random(_CHAINS * draws))]
        population.redraw_levels(particles, table, rng)
        log_densities, _ = population.moved(particles, table, population.sweeps + 1, rng)
        theta = np.array([population.model.constrain(particle) for particle in particles])
        statistics = {
            "lp": log_densities.reshape(_CHAINS, draws),
            "log_marginal_likelihood": np.full((_CHAINS, draws), self.log_evidence),
        }
        return Draws(theta.reshape(_CHAINS, draws, -1), statistics)

    def _tempered(self, before: Table, change: Table, rng: np.random.Generator) -> "SmcChain":
        """Bring `change` in, by as many stages as keep enough particles effective."""
        population, log_evidence = self.population, self.log_evidence
        count, power = self.settings.particles, 0.0
        for _ in range(_MOST_STAGES):
            log_likelihoods = population.log_likelihoods(change)
            weights, log_mean = population.weights.times((1 - power) * log_likelihoods)
            if weights.effective_size >= _REFRESH_BELOW * count:
                population = population._replace(weights=weights)
                return SmcChain(self.settings, population, log_evidence + log_mean)

            is_possible = np.isfinite(log_likelihoods)
            survivors, _ = population.weights.times(np.where(is_possible, 0.0, -np.inf))
            if survivors.effective_size < 0.1 * count and sum(change.counts) > 1:
                # Tempering cannot soften a hard constraint, but fewer rows at a time can.
                first, second = change.halves()
                halfway = self._tempered(before, first, rng)
                return halfway._tempered(before.joined(first), second, rng)
            if survivors.effective_size == 0:
                raise impossible(change)
            goal = (
                _STAGE_LEAVES * count * survivors.effective_size / population.weights.effective_size
            )
            increment = 1 - power
            if weights.effective_size < goal:
                increment = _increment(population.weights, log_likelihoods, increment, goal)
                weights, log_mean = population.weights.times(increment * log_likelihoods)
            is_last, power = increment == 1 - power, power + increment
            log_evidence += log_mean
            table = before.joined(change, power)
            population = population._replace(weights=weights).refreshed(table, count, rng)
            if is_last:
                return SmcChain(self.settings, population, log_evidence)
        raise SamplerError(
            f"SMC could not reach the posterior in {_MOST_STAGES} stages, because the rows lie "
            "far from anything that the prior allows. Check their scale, or widen the prior."
        )


def _increment(weights: Weights, log_likelihoods: np.ndarray, most: float, goal: float) -> float:
    """Return the power of the likelihood that leaves `goal` effective particles."""

    def excess(log_power: float) -> float:
        return weights.times(math.exp(log_power) * log_likelihoods)[0].effective_size - goal

    smallest = -700.0
    return math.exp(
        scipy.optimize.brentq(excess, smallest, math.log(most), xtol=0.02)
        if excess(smallest) > 0
        else smallest
    )
