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
from pmbandit.samplers.geometry.extent import Extent
from pmbandit.samplers.kernels.climb import climb_each
from pmbandit.samplers.kernels.valleys import group_peaks
from pmbandit.samplers.support import scattered

_STARTS, _STARTS_IF_FEW = 6, 24
"""Draws of the prior in a round."""
_LURES_IF_FEW = 12
_POOL = 8
"""Half of those starts are the best of this many times as many draws."""
_ROUNDS_TIMES_SIZE, _FEWEST_ROUNDS = 96, 3
_MOST_LEVEL_SETS = 8
_STEPS, _LIKELIHOOD_STEPS = (300, 30, 10, 3, 0), (40, 15, 5, 0)
"""The most steps of a climb, and of its retries. A direction is all that the likelihood gives."""


class Peaks(NamedTuple):
    """Where climbs ended, highest first."""

    positions: np.ndarray
    heights: np.ndarray
    is_smooth: np.ndarray
    """Whether the gradient vanishes there. If not, it is at a wall, or in a funnel or a ridge."""
    is_summit: np.ndarray
    """Whether it is smooth or at a wall. Other ends may be as many as the climbs."""
    hits: np.ndarray
    """How many independent starts led there."""

    def taken(self, which: np.ndarray | slice) -> "Peaks":
        return Peaks(*[values[which] for values in self])


class Survey(NamedTuple):
    peaks: Peaks
    lures: np.ndarray
    """Where the likelihood alone points."""
    draws: np.ndarray
    """Draws of the prior that the rows allow, the likeliest first."""
    is_finished: bool
    work: int


class _Search:
    def __init__(self, model: CompiledModel, table: Table, root: np.ndarray) -> None:
        self.model, self.table, self.root, self.work = model, table, root, 0

    def climbed(self, starts: np.ndarray, hits: np.ndarray, *, has_prior: bool = True) -> Peaks:
        """Climb from each start that the rows allow, but not so far that round-off takes over."""
        stop_if_abandoned()
        no_rows = self.model.no_rows.addresses[: 0 if has_prior else None]
        target = self.model.density.address, self.table.addresses, no_rows, self.root
        limits = _STEPS if has_prior else _LIKELIHOOD_STEPS
        ends, heights, is_smooth, is_summit, is_kept, work = climb_each(
            *target, np.array(limits), np.ascontiguousarray(starts)
        )
        self.work += work
        return Peaks(ends, heights, is_smooth, is_summit, hits).taken(is_kept)

    def grouped(self, old: Peaks, new: Peaks) -> Peaks:
        ends = Peaks(*map(np.concatenate, zip(old, new, strict=True)))
        order = np.argsort(-ends.heights, kind="stable")
        ends, is_new = ends.taken(order), order >= len(old.hits)
        leaders, scales = np.full(len(ends.hits), -1), metric.marginal_scales(self.root)
        target = self.model.density.address, self.table.addresses, self.root
        self.work += group_peaks(*target, scales, ends.positions, ends.heights, is_new, leaders)
        hits = np.bincount(leaders, ends.hits, len(leaders))
        is_smooth = np.bincount(leaders, ends.is_smooth, len(leaders)) > 0
        is_summit = np.bincount(leaders, ends.is_summit, len(leaders)) > 0
        is_leader = leaders == np.arange(len(leaders))
        return ends._replace(hits=hits, is_smooth=is_smooth, is_summit=is_summit).taken(is_leader)


def search(
    model: CompiledModel,
    table: Table,
    extent: Extent,
    root: np.ndarray,
    known: np.ndarray,
    hits: np.ndarray,
    rng: np.random.Generator,
) -> Survey:
    """Climb from the `known` positions, one of which the rows must allow, and from new ones.

    `hits` are the known ones' so far, and `root` is a metric to climb in.
    """
    searcher, size = _Search(model, table, root), known.shape[1]
    peaks = searcher.climbed(known, hits)
    if peaks.heights.max() < CLIFF:
        higher = starts.off_cliff(model, table, peaks.positions[peaks.heights.argmax()])
        peaks = searcher.grouped(peaks, searcher.climbed(higher, np.zeros(len(higher))))
    if model.is_log_concave:
        return Survey(peaks.taken(np.argsort(-peaks.heights)[:1]), known[:0], known[:0], True, 0)
    count = _STARTS_IF_FEW if size <= FEW_PARAMETERS else _STARTS
    # Every set of discrete values has a peak of its own, so among many there is no end to those.
    is_endless = len(extent.scales) < size and (
        size > FEW_PARAMETERS or np.prod(np.ptp(extent.levels, axis=0) + 1) > _MOST_LEVEL_SETS
    )
    rounds = 1 if is_endless else max(_ROUNDS_TIMES_SIZE // max(size, 3), _FEWEST_ROUNDS)
    draws = starts.promising(model, table, extent.some_draws(_POOL * count, rng), count)
    afar = starts.overdispersed(extent, _LURES_IF_FEW * (size <= FEW_PARAMETERS), rng)
    origins = np.concatenate([peaks.positions[None, peaks.heights.argmax()], draws[:1], afar])
    # A peak that both the likelihood and then the posterior lead to from afar counts as met twice.
    lures = searcher.climbed(origins, 2 * (np.arange(len(origins)) == 1), has_prior=False)
    peaks = searcher.grouped(peaks, searcher.climbed(lures.positions, lures.hits))
    fresh, scanned, found, quiet, is_finished = draws, -np.inf, 1, 0, True
    for _ in range(rounds):
        best, summits = peaks.positions[0], peaks.positions[peaks.is_summit][:MOST_REGIONS]
        donors = np.concatenate([fresh[-1:], lures.positions, peaks.positions[1:4]])
        blends = count // 2 if found == 1 else 2 * count
        others = [
            starts.hybrids(model, root, best, donors, blends, rng),
            starts.echoes(summits, count, rng),
            starts.overdispersed(extent, count // 3, rng),
        ]
        if peaks.heights[0] > scanned + 1:
            scanned = peaks.heights[0]
            others.append(starts.beyond_valleys(model, table, extent, best, rng))
            searcher.work += len(extent.scan) * size
        everything = np.concatenate([fresh, *others])
        is_independent = np.arange(len(everything)) < len(fresh)
        peaks = searcher.grouped(peaks, searcher.climbed(everything, is_independent))
        searcher.work += _POOL * count
        total = int(peaks.is_summit.sum())
        found, quiet = max(total, found), (quiet + 1) * (total <= found)
        # The more peaks there are, the likelier that one with a small basin is still to be found.
        if quiet >= math.log2(found):
            break
        fresh = starts.promising(model, table, scattered(model, _POOL * count, rng), count)
    else:
        is_finished = quiet > 0 or bool(is_endless)
    return Survey(peaks, lures.positions, draws, is_finished, searcher.work)
