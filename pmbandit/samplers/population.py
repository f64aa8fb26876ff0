"""A weighted population of particles, and how it is refreshed."""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.history.table import Table
from pmbandit.model import CompiledModel
from pmbandit.samplers import metric
from pmbandit.samplers.kernels.moves import sweep
from pmbandit.samplers.kernels.target import GRADIENT, LOG_LIKELIHOOD, evaluate_each
from pmbandit.samplers.protocol import seed_from
from pmbandit.samplers.support import densities

_TARGET_ACCEPT = 0.7
_DECORRELATED = 0.3
_MOST_SWEEPS = 30
_PARTICLES_A_LEVEL = 20
"""With fewer than this, a population may lack a level that later rows favour."""
_MOST_LEVELS = 10_000


class Weights(NamedTuple):
    """Normalised importance weights."""

    values: np.ndarray
    effective_size: float

    @classmethod
    def equal(cls, count: int) -> "Weights":
        return cls(np.full(count, 1 / count), float(count))

    def times(self, log_factors: np.ndarray) -> tuple["Weights", float]:
        """Return the reweighted weights, and the log of the factors' weighted mean."""
        largest = log_factors.max()
        if largest == -math.inf:
            return Weights(self.values, 0.0), -math.inf
        values = self.values * np.exp(log_factors - largest)
        total = values.sum()
        if total == 0:
            return Weights(self.values, 0.0), -math.inf
        values /= total
        return Weights(values, 1 / float(values @ values)), largest + math.log(total)

    def pick(self, quantiles: np.ndarray | float) -> np.ndarray:
        """Return the particle at each quantile. One without weight is never picked."""
        cumulative = self.values.cumsum()
        return cumulative.searchsorted(quantiles * cumulative[-1], side="right")


class Population(NamedTuple):
    model: CompiledModel
    particles: np.ndarray
    weights: Weights
    factor: np.ndarray
    levels: np.ndarray
    """The lowest and highest usual value of each discrete coordinate."""
    step: float
    sweeps: int = 3
    """How many sweeps the last refresh needed."""

    @classmethod
    def of(cls, model: CompiledModel, particles: np.ndarray) -> "Population":
        continuous = model.parameters.position_layout.continuous_size
        lower, upper = np.quantile(particles[:, :continuous], [0.16, 0.84], axis=0)
        factor = metric.diagonal_factor(np.where(upper > lower, (upper - lower) / 2, 1.0))
        discrete = particles[:, continuous:]
        levels = np.array([discrete.min(axis=0), discrete.max(axis=0)])
        step = max(continuous, 1) ** -0.25
        return cls(model, particles, Weights.equal(len(particles)), factor, levels, step)

    def log_likelihoods(self, table: Table) -> np.ndarray:
        """Return each particle's log likelihood, with -inf in place of NaN."""
        function = self.model.density_value.address
        return evaluate_each(function, table.addresses, self.particles, GRADIENT)[:, LOG_LIKELIHOOD]

    def moved(
        self, particles: np.ndarray, table: Table, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, float]:
        """Apply `count` sweeps to `particles` in place; return log densities and acceptance."""
        functions = (self.model.density.address, self.model.density_value.address)
        state = (self.particles, self.factor, self.levels, self.step)
        return sweep(*functions, table.addresses, particles, *state, count, seed_from(rng))

    def redraw_levels(self, particles: np.ndarray, table: Table, rng: np.random.Generator) -> None:
        """Give each coordinate that has many levels a Gibbs step, in place."""
        function = self.model.density_value.address
        for index, (lowest, highest) in enumerate(self.levels.T.tolist(), self.factor.shape[1]):
            if not len(self.particles) / _PARTICLES_A_LEVEL < highest - lowest <= _MOST_LEVELS:
                continue
            # The prior's draws may have missed the ends of the range too.
            margin = math.ceil(_PARTICLES_A_LEVEL * (highest - lowest) / len(self.particles))
            levels = np.arange(lowest - margin, highest + margin + 1)
            for particle in (p for p in particles if levels[0] <= p[index] <= levels[-1]):
                options = np.tile(particle, (len(levels), 1))
                options[:, index] = levels
                parts = evaluate_each(function, table.addresses, options, GRADIENT)
                weights, _ = Weights.equal(len(levels)).times(parts.sum(axis=1))
                particle[index] = levels[weights.pick(rng.random())]

    def refreshed(self, table: Table, count: int, rng: np.random.Generator) -> "Population":
        """Resample `count` particles, and move them until they have forgotten where they were."""
        particles = self.particles[self.weights.pick((np.arange(count) + rng.random()) / count)]
        population = self._replace(particles=particles, weights=Weights.equal(count))
        population = population._refitted(table, rng)
        origin = _standardised(particles)
        margin = _DECORRELATED + math.sqrt(2 * math.log(origin.shape[1]) / count)
        correlations = [1.0]
        for sweeps in range(1, _MOST_SWEEPS + 1):
            particles = particles.copy()
            _, acceptance = population.moved(particles, table, 1, rng)
            step = min(population.step * math.exp(1.5 * (acceptance - _TARGET_ACCEPT)), 1.5)
            # Without a useful gradient no step is accepted, and the jumps do the work.
            population = population._replace(particles=particles, step=max(step, 1e-3))
            correlations.append((origin * _standardised(particles)).mean(axis=0).max())
            is_stalled = sweeps >= 8 and correlations[-5] - correlations[-1] < 0.02
            if sweeps >= 2 and (correlations[-1] < margin or is_stalled):
                break
            if sweeps % 5 == 0:
                population = population._refitted(table, rng)
        return population._replace(sweeps=sweeps)

    def _refitted(self, table: Table, rng: np.random.Generator) -> "Population":
        continuous = self.factor.shape[1]
        if not continuous:
            return self
        some = self.particles[rng.integers(len(self.particles), size=100 + 6 * continuous)]
        _, gradients = densities(self.model, table, some)
        fit = metric.refit(self.factor, some[:, :continuous], gradients, 0.05)
        return self._replace(factor=fit.factor)


def _standardised(particles: np.ndarray) -> np.ndarray:
    """Return each coordinate and its distance from the centre, squashed so no outlier rules."""
    centred = particles - particles.mean(axis=0)
    squashed = np.tanh(centred / (2 * np.abs(centred).mean(axis=0) + np.finfo(float).tiny))
    series = np.concatenate([squashed, np.abs(squashed)], axis=1)
    series -= series.mean(axis=0)
    return series / (series.std(axis=0) + 1e-9)
