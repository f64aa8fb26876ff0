"""Climb from many starts, and tell which of them reached the same mode.

Two places belong to one mode if a path between them has no valley. The path is straight, or else
follows a ridge in straight legs.
"""

from typing import NamedTuple

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.progress import stop_if_abandoned
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.kernels.climb import Surface, climb
from pmbandit.samplers.settings import SEARCH, VALLEYS
from pmbandit.samplers.target import Target


class Peaks(NamedTuple):
    """Where climbs ended. Once they are grouped, the highest comes first."""

    positions: np.ndarray
    log_densities: np.ndarray
    is_smooth: np.ndarray
    """Whether the gradient vanishes there. If not, it is at a bound, or in a funnel or a ridge."""
    is_maximum: np.ndarray
    """Whether it is smooth or at a hard bound. Other ends may be as many as the climbs."""
    hits: np.ndarray
    """How many independent starts led there."""

    def taken(self, which: np.ndarray | slice) -> "Peaks":
        return Peaks(*[values[which] for values in self])


class Climber:
    """Climbs one target in one metric, and counts its work."""

    def __init__(self, target: Target, covariance_root: np.ndarray) -> None:
        self._target, self._scales = target, metric.marginal_scales(covariance_root)
        root = np.ascontiguousarray(covariance_root)
        self._surface = Surface(target.density(), target.prior.density(), root, has_prior=True)

    @property
    def evaluations(self) -> int:
        return self._surface.posterior.evaluations.item()

    def climbed(self, starts: np.ndarray, hits: np.ndarray, *, has_prior: bool = True) -> Peaks:
        """Climb from each start that the rows allow. `hits` says which starts are independent.

        A climb is made again with fewer steps if it went down a bottomless neck, or to where
        round-off decides the density. Rows that can be fitted exactly make such a neck. Its mass is
        nil, but a residual that rounds to 0 would trap a chain.
        """
        surface, count = self._surface._replace(has_prior=has_prior), len(starts)
        ends, values = np.empty(starts.shape), np.empty(count)
        is_smooth, is_at_bound, is_resolved, is_sound = np.zeros((4, count), bool)
        for most_steps in SEARCH.steps if has_prior else SEARCH.likelihood_steps:
            (retried,) = (~is_sound).nonzero()
            if not len(retried):
                break
            ends[retried] = starts[retried]
            for number in retried:
                stop_if_abandoned()
                values[number], is_smooth[number] = climb(surface, most_steps, ends[number])
            is_resolved[retried] = is_sound[retried] = self._target.is_resolved(ends[retried])
            rough = retried[~is_smooth[retried] & np.isfinite(values[retried])]
            if len(rough):
                changes = self._changes_when_nudged(ends[rough])
                is_at_bound[rough] = np.isinf(changes).any(axis=0)
                is_sound[rough] &= ~(changes > SEARCH.neck_change).all(axis=0)

        is_kept = np.isfinite(values)
        if has_prior and (is_kept & is_sound).any():
            is_kept &= is_resolved  # A peak of round-off counts only if no climb did better.
        return Peaks(ends, values, is_smooth, is_smooth | is_at_bound, hits).taken(is_kept)

    def _changes_when_nudged(self, positions: np.ndarray) -> np.ndarray:
        """Return how far the log density moves under a nudge of each position, and its opposite."""
        nudge = SEARCH.neck_nudge * np.cos(np.arange(positions.shape[1]))
        nudge[self._target.continuous_size :] = 0.0
        nudged = np.concatenate([positions * (1 + nudge), positions * (1 - nudge)])
        log_densities = self._target.log_densities(nudged).reshape(2, -1)
        return np.abs(log_densities - self._target.log_densities(positions))

    def grouped(self, old: Peaks, new: Peaks) -> Peaks:
        """Return one peak for each mode: its highest, with the hits of them all."""
        ends = Peaks(*map(np.concatenate, zip(old, new, strict=True)))
        order = np.argsort(-ends.log_densities, kind="stable")
        ends = ends.taken(order)
        with np.errstate(over="ignore", invalid="ignore"):  # Climbs can end near the largest float.
            leaders = self._leaders(ends, is_new=order >= len(old.hits))

        def totals(values: np.ndarray) -> np.ndarray:
            return np.bincount(leaders, values, len(leaders))

        return ends._replace(
            is_smooth=totals(ends.is_smooth) > 0,
            is_maximum=totals(ends.is_maximum) > 0,
            hits=totals(ends.hits),
        ).taken(leaders == np.arange(len(leaders)))

    def _leaders(self, ends: Peaks, is_new: np.ndarray) -> np.ndarray:
        """Return for each end, of which the highest comes first, the highest end of its mode."""
        positions, floors = ends.positions, ends.log_densities - VALLEYS.least_dip
        numbers = np.arange(len(positions))
        leaders, distances = numbers.copy(), self._distances_to_higher(positions)
        untried = distances.copy()
        for _ in range(VALLEYS.neighbours):
            (lower,) = ((leaders == numbers) & (untried.min(axis=1) < np.inf)).nonzero()
            if not len(lower):
                break
            higher = untried[lower].argmin(axis=1)
            is_joined = ~self._has_valley(positions[lower], positions[higher], floors[lower])
            leaders[lower[is_joined]] = higher[is_joined]
            untried[lower, higher] = untried[:, leaders != numbers] = np.inf

        for end in numbers[leaders == numbers][1:]:
            nearest = np.where(leaders == numbers, distances[end], np.inf).argmin()
            is_worth_trying = distances[end, nearest] < np.inf and (is_new[end] or is_new[nearest])
            if is_worth_trying and self._has_ridge(positions[end], positions[nearest], floors[end]):
                leaders[end] = nearest
        for end in numbers:  # A leader is higher than its follower, and so is settled first.
            leaders[end] = leaders[leaders[end]]
        return leaders

    def _distances_to_higher(self, positions: np.ndarray) -> np.ndarray:
        """Return each position's distance to those before it with the same levels, and else inf."""
        continuous, levels = np.split(positions, [len(self._scales)], axis=1)
        distances = scipy.spatial.distance.cdist(*[continuous / self._scales] * 2)
        is_comparable = np.tri(len(positions), k=-1, dtype=bool) & np.isfinite(distances)
        is_comparable &= (levels[:, None] == levels).all(axis=2)
        return np.where(is_comparable, distances, np.inf)

    def _has_valley(self, starts: np.ndarray, goals: np.ndarray, floors: np.ndarray) -> np.ndarray:
        """Say whether the log density falls to its floor on each straight line."""
        between = starts + np.multiply.outer(VALLEYS.fractions, goals - starts)
        log_densities = self._target.log_densities(between.reshape(-1, self._target.size))
        self._surface.posterior.evaluations[0] += len(log_densities)
        return ~(log_densities.reshape(between.shape[:-1]) > floors).all(axis=0)

    def _has_ridge(self, start: np.ndarray, goal: np.ndarray, floor: np.ndarray) -> bool:
        """Say whether straight legs along a bent ridge reach `goal` without falling to `floor`.

        Climbs stall at many places on a thin ridge, and a straight line between two leaves it.
        Each leg aims at the goal, and ends where a climb from there comes back to the ridge.
        """

        def distance_left(position: np.ndarray) -> float:
            return float(np.linalg.norm((goal - position)[: len(self._scales)] / self._scales))

        here, share = start, VALLEYS.longest_leg
        for _ in range(VALLEYS.most_legs):
            aim = here + share * (goal - here)
            log_density, _ = climb(self._surface, VALLEYS.steps_a_leg, aim)
            if not log_density > floor or self._has_valley(here, aim, floor):
                share /= 4
                if share < VALLEYS.shortest_leg:
                    return False
            elif distance_left(aim) > (1 - share / 4) * distance_left(here):
                return False
            elif self._has_valley(aim, goal, floor):
                here, share = aim, min(2 * share, VALLEYS.longest_leg)
            else:
                return True
        return False
