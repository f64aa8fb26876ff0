"""Bring rows into particles gradually, and resample and move them on the way (Chopin, 2002)."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.errors import ModelError, SamplerError
from pmbandit.progress import interruptible
from pmbandit.rows.table import Table
from pmbandit.samplers.adapt import refitted, run_window
from pmbandit.samplers.initial import candidates, find_start, impossible
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.particles import Particles
from pmbandit.samplers.protocol import ImpossibleRows
from pmbandit.samplers.settings import TEMPERING
from pmbandit.samplers.target import Target
from pmbandit.samplers.trace import Trace


class Population(NamedTuple):
    """Particles, with the moves that are fitted to them."""

    particles: Particles
    moves: Moves

    @classmethod
    def of(cls, particles: Particles, moves: Moves) -> "Population":
        """Give particles short trajectories in the main region's metric."""
        moves = replace(
            moves,
            regions=moves.regions[:1],
            step_size=moves.usual_step_size,
            max_treedepth=TEMPERING.max_treedepth,
            most_halvings=TEMPERING.halvings,
            jumps_from_prior=False,
            differences=None,
        )
        return cls(particles, moves)

    def tempered(self, before: Table, change: Table, rng: np.random.Generator) -> "Population":
        """Bring `change` in, by as many stages as keep enough particles effective.

        Raises `ImpossibleRows` if no particle can explain a row, and `SamplerError` if the stages
        run out.
        """
        population, model, power = self, self.moves.model, 0.0
        count = len(self.particles.weights)
        for _ in range(TEMPERING.most_stages):
            particles = population.particles
            log_likelihoods = Target(model, change).log_likelihoods(particles.positions)
            weighted = particles.times((1 - power) * log_likelihoods)
            if weighted.weights_effective_size >= TEMPERING.resample_below * count:
                return population._replace(particles=weighted)

            is_possible = np.isfinite(log_likelihoods)
            survivors = particles.times(np.where(is_possible, 0.0, -np.inf)).weights_effective_size
            if survivors < TEMPERING.few_survivors * count and sum(change.counts) > 1:
                # Tempering cannot soften a hard constraint, but fewer rows at a time can.
                first, second = change.halves()
                return self.tempered(before, first, rng).tempered(before.joined(first), second, rng)
            if survivors == 0:
                raise ImpossibleRows("no particle can produce it")

            goal = TEMPERING.stage_leaves * count * survivors / particles.weights_effective_size
            is_last = weighted.weights_effective_size >= goal
            increment = 1 - power
            if not is_last:
                increment = _increment(particles, log_likelihoods, increment, goal)
                weighted = particles.times(increment * log_likelihoods)
            power += increment
            target = Target(model, before.joined(change, power))
            population = population._replace(particles=weighted).moved(target, count, rng)
            if is_last or power >= 1:
                return population
        stages = TEMPERING.most_stages
        raise SamplerError(f"The particles did not reach the posterior in {stages} stages.")

    @interruptible("Moving the particles")
    def moved(self, target: Target, count: int, rng: np.random.Generator) -> "Population":
        """Resample `count` particles, and move them until they forget where they were, or stall."""
        copies = self.particles.resampled(count, rng)
        positions, origins = copies.positions, _standardised(copies.positions)
        moves, _ = refitted(self.moves, target, Trace.of_positions(positions))
        noise = math.sqrt(2 * math.log(origins.shape[1]) / count)
        correlation = 1.0
        for _ in range(TEMPERING.most_windows):
            window = run_window(moves, target, positions, TEMPERING.transitions_a_window, rng)
            moves, positions, previous = window.moves, window.ends.copy(), correlation
            correlation = float((origins * _standardised(positions)).mean(axis=0).max()) - noise
            has_stalled = correlation > TEMPERING.stalled * previous
            could_slice = moves.slice_chance > 0 and not moves.uses_slices
            if correlation < TEMPERING.decorrelated or (has_stalled and not could_slice):
                break
            if has_stalled or moves.has_hard_bounds:
                moves = replace(moves, uses_slices=True)
        variance = max(correlation, 0.0) ** 2 / self.particles.effective_size
        return Population(
            copies._replace(positions=positions, duplication_variance=variance), moves
        )


def allowed_positions(
    moves: Moves, before: Table, change: Table, known: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return some positions that both tables allow: those of `known`, if there are any.

    Hard constraints can leave a sliver that no blind draw hits, so the last resort is to let
    particles close in on it a few rows at a time.
    """
    earlier, target = Target(moves.model, before), Target(moves.model, before.joined(change))
    is_allowed = target.allows(known)
    if is_allowed.any():
        return known[is_allowed]
    with suppress(ImpossibleRows, ModelError):
        return find_start(target, rng)[None]
    scouts = np.concatenate([known, *candidates(moves.model, rng)])
    scouts = scouts[earlier.allows(scouts)][: 4 * TEMPERING.scouts]
    if len(scouts):
        with suppress(ImpossibleRows, SamplerError):
            population = Population.of(Particles.equal(scouts), replace(moves, uses_slices=True))
            population = population.moved(earlier, TEMPERING.scouts, rng)
            return population.tempered(before, change, rng).particles.sampled(len(known), rng)
    raise impossible(target.table)


def _increment(
    particles: Particles, log_likelihoods: np.ndarray, most: float, goal: float
) -> float:
    """Return the power of the likelihood that leaves `goal` effective particles."""

    def excess(log_power: float) -> float:
        return particles.times(math.exp(log_power) * log_likelihoods).weights_effective_size - goal

    smallest = -700.0
    if excess(smallest) <= 0:
        return math.exp(smallest)
    return math.exp(scipy.optimize.brentq(excess, smallest, math.log(most), xtol=0.02))


def _standardised(positions: np.ndarray) -> np.ndarray:
    """Return each coordinate and its distance from the centre, squashed so no outlier rules."""
    centred = positions - positions.mean(axis=0)
    squashed = np.tanh(centred / (2 * np.abs(centred).mean(axis=0) + np.finfo(float).tiny))
    series = np.concatenate([squashed, np.abs(squashed)], axis=1)
    series -= series.mean(axis=0)
    return series / (series.std(axis=0) + 1e-9)
