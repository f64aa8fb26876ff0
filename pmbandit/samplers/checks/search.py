"""Look for the posterior's peaks, by climbing from starts that owe nothing to the chain.

The first starts are where the likelihood alone points. Then each round has draws of the prior, and
variations on the peaks so far: see `starts`. Rounds go on while they find new peaks.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.progress import stop_if_abandoned
from pmbandit.rows.table import Table
from pmbandit.samplers.checks import starts
from pmbandit.samplers.checks.thresholds import CLIFF, FEW_PARAMETERS, MOST_REGIONS
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.kernels.climb import Surface, climb_each
from pmbandit.samplers.kernels.valleys import group_peaks
from pmbandit.samplers.support import scattered, target_of

_STARTS, _STARTS_IF_FEW = 6, 24
"""Draws of the prior in a round."""
_LIKELIHOOD_STARTS_IF_FEW = 12
_POOL = 8
"""Half of those starts are the best of this many times as many draws."""
_ROUNDS_TIMES_SIZE, _FEWEST_ROUNDS = 96, 3
_MOST_LEVEL_SETS = 8
_STEPS, _LIKELIHOOD_STEPS = (300, 30, 10, 3, 0), (40, 15, 5, 0)
"""The most steps of a climb, and of its retries. A direction is all that the likelihood gives."""


class Peaks(NamedTuple):
    """Where climbs ended, highest first."""

    positions: np.ndarray
    log_densities: np.ndarray
    is_smooth: np.ndarray
    """Whether the gradient vanishes there. If not, it is at a wall, or in a funnel or a ridge."""
    is_summit: np.ndarray
    """Whether it is smooth or at a wall. Other ends may be as many as the climbs."""
    hits: np.ndarray
    """How many independent starts led there."""

    def taken(self, which: np.ndarray | slice) -> "Peaks":
        return Peaks(*[values[which] for values in self])


class SearchResult(NamedTuple):
    peaks: Peaks
    likelihood_peaks: np.ndarray
    """Where the likelihood alone points."""
    draws: np.ndarray
    """Draws of the prior that the rows allow, the likeliest first."""
    is_finished: bool
    evaluations: int


class _Search:
    def __init__(self, model: CompiledModel, table: Table, covariance_root: np.ndarray) -> None:
        self.target, self.prior = target_of(model, table), target_of(model, model.no_rows)
        self.covariance_root, self.evaluations = covariance_root, 0

    def climbed(self, starts: np.ndarray, hits: np.ndarray, *, has_prior: bool = True) -> Peaks:
        """Climb from each start that the rows allow, but not so far that round-off takes over."""
        stop_if_abandoned()
        ends, log_densities, is_smooth, is_summit, is_kept, evaluations = climb_each(
            Surface(self.target, self.prior, self.covariance_root, has_prior),
            np.array(_STEPS if has_prior else _LIKELIHOOD_STEPS),
            np.ascontiguousarray(starts),
        )
        self.evaluations += evaluations
        return Peaks(ends, log_densities, is_smooth, is_summit, hits).taken(is_kept)

    def grouped(self, old: Peaks, new: Peaks) -> Peaks:
        ends = Peaks(*map(np.concatenate, zip(old, new, strict=True)))
        order = np.argsort(-ends.log_densities, kind="stable")
        ends, is_new = ends.taken(order), order >= len(old.hits)
        leaders, scales = np.full(len(ends.hits), -1), metric.marginal_scales(self.covariance_root)
        surface = Surface(self.target, self.prior, self.covariance_root, has_prior=True)
        self.evaluations += group_peaks(
            surface, scales, ends.positions, ends.log_densities, is_new, leaders
        )
        hits = np.bincount(leaders, ends.hits, len(leaders))
        is_smooth = np.bincount(leaders, ends.is_smooth, len(leaders)) > 0
        is_summit = np.bincount(leaders, ends.is_summit, len(leaders)) > 0
        is_leader = leaders == np.arange(len(leaders))
        return ends._replace(hits=hits, is_smooth=is_smooth, is_summit=is_summit).taken(is_leader)


def search(
    model: CompiledModel,
    table: Table,
    prior_range: PriorRange,
    covariance_root: np.ndarray,
    known: np.ndarray,
    hits: np.ndarray,
    rng: np.random.Generator,
) -> SearchResult:
    """Climb from the `known` positions, one of which the rows must allow, and from new ones.

    `hits` are the known ones' so far, and `covariance_root` is a metric to climb in.
    """
    searcher, size = _Search(model, table, covariance_root), known.shape[1]
    peaks = searcher.climbed(known, hits)
    if peaks.log_densities.max() < CLIFF:
        higher = starts.off_cliff(model, table, peaks.positions[peaks.log_densities.argmax()])
        peaks = searcher.grouped(peaks, searcher.climbed(higher, np.zeros(len(higher))))
    if model.is_log_concave:
        return SearchResult(
            peaks.taken(np.argsort(-peaks.log_densities)[:1]), known[:0], known[:0], True, 0
        )
    count = _STARTS_IF_FEW if size <= FEW_PARAMETERS else _STARTS
    # Every set of discrete values has a peak of its own, so among many there is no end to those.
    is_endless = len(prior_range.scales) < size and (
        size > FEW_PARAMETERS or np.prod(np.ptp(prior_range.levels, axis=0) + 1) > _MOST_LEVEL_SETS
    )
    rounds = 1 if is_endless else max(_ROUNDS_TIMES_SIZE // max(size, 3), _FEWEST_ROUNDS)
    draws = starts.promising(model, table, prior_range.some_draws(_POOL * count, rng), count)
    afar = starts.overdispersed(
        prior_range, _LIKELIHOOD_STARTS_IF_FEW * (size <= FEW_PARAMETERS), rng
    )
    origins = np.concatenate([peaks.positions[None, peaks.log_densities.argmax()], draws[:1], afar])
    # A peak that both the likelihood and then the posterior lead to from afar counts as met twice.
    likelihood_peaks = searcher.climbed(
        origins, 2 * (np.arange(len(origins)) == 1), has_prior=False
    )
    peaks = searcher.grouped(
        peaks, searcher.climbed(likelihood_peaks.positions, likelihood_peaks.hits)
    )
    fresh, scanned, found, quiet, is_finished = draws, -np.inf, 1, 0, True
    for _ in range(rounds):
        best, summits = peaks.positions[0], peaks.positions[peaks.is_summit][:MOST_REGIONS]
        donors = np.concatenate([fresh[-1:], likelihood_peaks.positions, peaks.positions[1:4]])
        blends = count // 2 if found == 1 else 2 * count
        others = [
            starts.crossovers(model, covariance_root, best, donors, blends, rng),
            starts.shifted_peaks(summits, count, rng),
            starts.overdispersed(prior_range, count // 3, rng),
        ]
        if peaks.log_densities[0] > scanned + 1:
            scanned = peaks.log_densities[0]
            others.append(starts.beyond_valleys(model, table, prior_range, best, rng))
            searcher.evaluations += len(prior_range.scan) * size
        everything = np.concatenate([fresh, *others])
        is_independent = np.arange(len(everything)) < len(fresh)
        peaks = searcher.grouped(peaks, searcher.climbed(everything, is_independent))
        searcher.evaluations += _POOL * count
        total = int(peaks.is_summit.sum())
        quiet = 0 if total > found else quiet + 1
        found = max(total, found)
        # The more peaks there are, the likelier that one with a small basin is still to be found.
        if quiet >= math.log2(found):
            break
        fresh = starts.promising(model, table, scattered(model, _POOL * count, rng), count)
    else:
        is_finished = quiet > 0 or bool(is_endless)
    return SearchResult(peaks, likelihood_peaks.positions, draws, is_finished, searcher.evaluations)
