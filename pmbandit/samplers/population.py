"""A weighted population of particles, and how rows are tempered into it (Chopin, 2002)."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.errors import ModelError, SamplerError
from pmbandit.progress import interruptible
from pmbandit.rows.table import Table
from pmbandit.samplers.kernels.sweep import new_trace
from pmbandit.samplers.kernels.target import GRADIENT, LOG_LIKELIHOOD, Target, evaluate_each
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.protocol import ImpossibleRows
from pmbandit.samplers.support import candidates, densities, find_start, impossible

_REFRESH_BELOW = 0.5
"""The share of effective particles below which the population is resampled and moved."""
_STAGE_LEAVES = 0.4
"""The share of effective particles that one tempering stage may leave."""
_FEW_SURVIVORS = 0.1
_MOST_STAGES = 300
_DECORRELATED = 0.3
_MOST_SWEEPS, _SWEEPS_A_FIT = 12, 3
_STALLED = 0.9
"""Moves have stalled if a fit's worth of sweeps leaves this share of the correlation."""
_DEPTH, _HALVINGS = 4, 3
_SCOUTS = 200
"""The particles that look for a position which hard constraints allow."""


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
    moves: Moves
    particles: np.ndarray
    weights: Weights
    duplication_variance: float = 0.0
    """What copies that have not moved apart add to a mean's variance, in posterior variances."""

    @classmethod
    def of(cls, moves: Moves, particles: np.ndarray) -> "Population":
        """Return independent draws as a population, which moves by short trajectories."""
        moves = replace(
            moves,
            regions=moves.regions[:1],
            step_size=moves.usual_step_size,
            max_treedepth=_DEPTH,
            halvings=_HALVINGS,
            may_jump=False,
            gaps=None,
        )
        return cls(moves, particles, Weights.equal(len(particles)))

    @property
    def effective_size(self) -> float:
        """How many independent draws the particles are worth."""
        return 1 / (1 / self.weights.effective_size + self.duplication_variance)

    def reweighted(self, change: Table) -> "Population | None":
        """Bring `change` in by the weights alone. Return None if no particle can explain it."""
        weights, _ = self.weights.times(self._log_likelihoods(change))
        return self._replace(weights=weights) if weights.effective_size else None

    def joined(self, position: np.ndarray, most: int) -> "Population":
        """Add a row that is an independent draw, in place of the oldest particle beyond `most`."""
        kept = self.weights.values[1 - most :]
        if not kept.any():
            return Population(self.moves, position, Weights.equal(1))
        # This weight adds exactly 1 to the effective size, which no other can exceed.
        values = np.append(kept, kept @ kept / kept.sum())
        values /= values.sum()
        particles = np.concatenate([self.particles[1 - most :], position])
        return Population(self.moves, particles, Weights(values, 1 / float(values @ values)))

    def _log_likelihoods(self, change: Table) -> np.ndarray:
        target = Target(
            self.moves.model.density_value.address, change.addresses, np.empty(GRADIENT)
        )
        return evaluate_each(target, self.particles)[:, LOG_LIKELIHOOD]

    def tempered(
        self, before: Table, change: Table, rng: np.random.Generator
    ) -> tuple["Population", float]:
        """Bring `change` in, by as many stages as keep enough particles effective.

        Also returns its log evidence. Raises `ImpossibleRows` if no particle can explain a row,
        and `SamplerError` if the stages run out.
        """
        population, count, power, log_evidence = self, len(self.particles), 0.0, 0.0
        for _ in range(_MOST_STAGES):
            log_likelihoods = population._log_likelihoods(change)
            weights, log_mean = population.weights.times((1 - power) * log_likelihoods)
            if weights.effective_size >= _REFRESH_BELOW * count:
                return population._replace(weights=weights), log_evidence + log_mean

            is_possible = np.isfinite(log_likelihoods)
            survivors, _ = population.weights.times(np.where(is_possible, 0.0, -np.inf))
            if survivors.effective_size < _FEW_SURVIVORS * count and sum(change.counts) > 1:
                # Tempering cannot soften a hard constraint, but fewer rows at a time can.
                first, second = change.halves()
                population, of_first = self.tempered(before, first, rng)
                population, of_second = population.tempered(before.joined(first), second, rng)
                return population, of_first + of_second
            if survivors.effective_size == 0:
                raise ImpossibleRows("no particle can produce it")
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
                return population, log_evidence
        raise SamplerError(f"The particles did not reach the posterior in {_MOST_STAGES} stages.")

    @interruptible("Moving the particles")
    def refreshed(self, table: Table, count: int, rng: np.random.Generator) -> "Population":
        """Resample `count` particles, and move them until they forget where they were, or stall."""
        particles = self.particles[self.weights.pick((np.arange(count) + rng.random()) / count)]
        moves, size, origin = self.moves, particles.shape[1], _standardised(particles)
        trace = np.hstack([particles, np.zeros_like(new_trace(count, 0))])
        noise, left = math.sqrt(2 * math.log(origin.shape[1]) / count), [1.0]
        for sweeps in range(_MOST_SWEEPS):
            if sweeps % _SWEEPS_A_FIT == 0:
                moves, _ = moves.refitted(
                    table, trace[rng.integers(count, size=100 + 6 * size)], 1.0
                )
            acceptance = moves.run(table, particles, trace, rng).acceptance_rate
            moves = moves.with_step_size(
                moves.step_size * math.exp(acceptance - moves.target_accept)
            )
            particles = trace[:, :size].copy()
            left.append((origin * _standardised(particles)).mean(axis=0).max() - noise)
            is_stalled = sweeps >= _SWEEPS_A_FIT and left[-1] > _STALLED * left[-1 - _SWEEPS_A_FIT]
            if (sweeps and left[-1] < _DECORRELATED) or (is_stalled and not moves.could_slice):
                break
            moves = replace(moves, uses_slices=moves.uses_slices or is_stalled or moves.has_walls)
        duplication_variance = max(left[-1], 0.0) ** 2 / self.effective_size
        return Population(moves, particles, Weights.equal(count), duplication_variance)


def allowed_positions(
    moves: Moves, before: Table, change: Table, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return some positions that both tables allow: those of `known`, if there are any.

    Hard constraints can leave a sliver that no blind draw hits, so the last resort is to let
    particles close in on it a few rows at a time.
    """
    model, table = moves.model, before.joined(change)
    is_allowed = np.isfinite(densities(model, table, known)[0])
    if is_allowed.any():
        return known[is_allowed]
    with suppress(ImpossibleRows, ModelError):
        return find_start(model, table, rng)[None]
    scouts = np.concatenate([known, *candidates(model, rng)])
    particles = scouts[np.isfinite(densities(model, before, scouts)[0])][: 4 * _SCOUTS]
    if len(particles):
        with suppress(ImpossibleRows, SamplerError):
            population = Population.of(replace(moves, uses_slices=True), particles)
            population, _ = population.refreshed(before, _SCOUTS, rng).tempered(before, change, rng)
            return population.particles[population.weights.pick(rng.random(len(known)))]
    raise impossible(table)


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


def _standardised(particles: np.ndarray) -> np.ndarray:
    """Return each coordinate and its distance from the centre, squashed so no outlier rules."""
    centred = particles - particles.mean(axis=0)
    squashed = np.tanh(centred / (2 * np.abs(centred).mean(axis=0) + np.finfo(float).tiny))
    series = np.concatenate([squashed, np.abs(squashed)], axis=1)
    series -= series.mean(axis=0)
    return series / (series.std(axis=0) + 1e-9)
