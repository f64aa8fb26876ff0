"""From a search's peaks to chains that agree."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.checks import doubts
from pmbandit.samplers.checks.appraisal import appraise
from pmbandit.samplers.checks.mixing import Mixing, autocorrelations
from pmbandit.samplers.checks.proper import check_proper
from pmbandit.samplers.checks.search import Peaks, SearchResult
from pmbandit.samplers.checks.thresholds import (
    FEW_PARAMETERS,
    FEWEST_CHAINS,
    MOST_CHAINS,
    MOST_EVALUATIONS,
    MOST_REGIONS,
    RUN_LENGTH,
    SOME_PARAMETERS,
    UNCONFIRMED_SHARE,
    negligible,
)
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.geometry.regions import Region, merged, shares
from pmbandit.samplers.kernels.sweep import LP, REGION, new_trace
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.nuts.explore import explored
from pmbandit.samplers.support import densities, resolved

_FIRST_ROWS, _MOST_ROWS = 32, 128
"""For each chain. Longer runs keep a row every few transitions."""
_EXPLORERS = 4
"""So many peaks of each kind get one. Further peaks do until so many in a row add no region."""
_RAW_STARTS = 2
_MOST_DISCRETE_REGIONS = 16


class WarmUp(NamedTuple):
    moves: Moves
    mixing: Mixing
    trace: np.ndarray
    """The last run of every chain. It ends where the draws are to go on from."""
    evaluations: int
    doubt: str | None


def warm_up(
    moves: Moves, table: Table, survey: SearchResult, own: np.ndarray, rng: np.random.Generator
) -> WarmUp:
    """Map the regions that matter, and run chains from all over them until they agree.

    `moves` has a guess of the metric, and `own` holds where an earlier chain was, if anywhere.
    """
    regions, are_peaks_enough, is_finished, evaluations = _mapped(moves, table, survey, own, rng)
    size, main = len(moves.prior_range.centre), regions[0]
    check_proper(moves.model, table, main.starts[0], metric.marginal_scales(main.covariance_root))
    most = MOST_REGIONS if size == len(moves.prior_range.scales) else _MOST_DISCRETE_REGIONS
    held = regions[: most if metric.is_dense(main.covariance_root) else 1]
    is_confirmed = [number < len(held) and r.hits > 1 for number, r in enumerate(regions)]
    unconfirmed = 1 - shares([region.log_mass for region in regions]) @ is_confirmed

    is_simple = are_peaks_enough and len(regions) == 1
    moves = replace(
        moves,
        prior_range=moves.prior_range.seen_from(moves.model, table, main.starts[0]),
        regions=held,
        step_size=moves.usual_step_size,
        uses_slices=size <= FEW_PARAMETERS and not is_simple,
        gaps=_gaps(survey.peaks, main) if size > FEW_PARAMETERS and len(regions) > 1 else None,
    )
    rows = _MOST_ROWS if moves.uses_slices or len(held) > 1 else _FIRST_ROWS
    is_mapped = is_finished or unconfirmed <= UNCONFIRMED_SHARE
    starts = _starts(regions, rng)
    if is_mapped:
        warm = _until_agreed(moves, table, starts, rows, RUN_LENGTH * MOST_EVALUATIONS, rng)
    else:
        warm = _unmapped(moves, table, starts, rows, len(regions) >= FEWEST_CHAINS, rng)
    return warm._replace(evaluations=warm.evaluations + evaluations + survey.evaluations)


def _gaps(peaks: Peaks, main: Region) -> np.ndarray:
    """Return the shifts from the highest peak to others that matter, the simplest first."""
    scales = metric.marginal_scales(main.covariance_root)
    is_kept = peaks.log_densities > peaks.log_densities[0] - negligible(len(main.centre))
    gaps = (peaks.positions - peaks.positions[0])[is_kept][1:]
    changed = (np.abs(gaps[:, : len(scales)]) > scales).sum(axis=1)
    return gaps[np.argsort(changed, kind="stable")[: min(2 * len(main.centre), MOST_REGIONS)]]


def _unmapped(
    moves: Moves,
    table: Table,
    starts: np.ndarray,
    length: int,
    is_varied: bool,
    rng: np.random.Generator,
) -> WarmUp:
    """Accept modes too many to map only if chains, from several of them, need no map to agree."""
    if is_varied:
        unaided = replace(moves, regions=moves.regions[:1])
        warm = _until_agreed(
            unaided, table, starts, length, 2 * MOST_EVALUATIONS, rng, may_regroup=False
        )
        if warm.doubt is None:
            return warm
    return _until_agreed(moves, table, starts, length, 0, rng)._replace(
        doubt=doubts.UNFINISHED_SEARCH
    )


class _Start(NamedTuple):
    position: np.ndarray
    covariance_root: np.ndarray | None
    hits: int


class _Map(NamedTuple):
    regions: list[Region]
    are_peaks_enough: bool
    """Whether peaks alone describe the regions."""
    is_finished: bool
    evaluations: int


def _mapped(
    moves: Moves, table: Table, survey: SearchResult, own: np.ndarray, rng: np.random.Generator
) -> _Map:
    """Where a peak says little of the mass around it, as in a funnel, chains go and see."""
    model, size = moves.model, len(moves.prior_range.centre)
    is_continuous = size == len(moves.prior_range.scales)
    gaussian, skewed, unknown = appraise(
        model, table, moves.prior_range, survey.peaks, moves.covariance_root, rng
    )
    if is_continuous and not (skewed or len(unknown.hits)):
        return _Map(merged(gaussian, []), True, survey.is_finished, 0)
    curved = [_Start(region.centre, region.covariance_root, region.hits) for region in skewed]
    rough = [
        _Start(at, None, hits) for at, hits in zip(unknown.positions, unknown.hits, strict=True)
    ]
    first = [
        *curved[:_EXPLORERS],
        *rough[:_EXPLORERS],
        *(_Start(at, moves.covariance_root, 1) for at in own),
    ]
    if size <= SOME_PARAMETERS or model.hierarchy.depth or not (gaussian or skewed):
        first += [_Start(position, None, 1) for position in survey.draws[:_RAW_STARTS]]
    as_they_are, further = (skewed, []) if size <= FEW_PARAMETERS else ([], curved[_EXPLORERS:])
    # With more parameters, two explorers of one region too often seem to be apart.
    further = further + rough[_EXPLORERS:] if is_continuous and size <= SOME_PARAMETERS else []

    visits = [_visited(moves, table, start, rng) for start in first]
    found = [region for region, _, is_sound in visits if is_sound]
    found = found if found or gaussian else [region for region, _, _ in visits]
    found.sort(key=lambda region: -region.log_mass)
    regions, evaluations, idle = merged(gaussian, found + as_they_are), sum(v[1] for v in visits), 0
    for start in further:
        if idle == _EXPLORERS:
            break
        if len(regions) >= MOST_REGIONS:
            return _Map(regions, False, False, evaluations)
        region, used, is_sound = _visited(moves, table, start, rng)
        count_before, evaluations = len(regions), evaluations + used
        regions = merged(regions, [region] if is_sound else [])
        idle = 0 if len(regions) > count_before else idle + 1
    return _Map(regions, False, survey.is_finished, evaluations)


def _visited(
    moves: Moves, table: Table, start: _Start, rng: np.random.Generator
) -> tuple[Region, int, bool]:
    """Return an explorer's region, its work, and whether the density there is above round-off."""
    region, evaluations = explored(moves, table, start.position, start.covariance_root, rng)
    is_sound = bool(resolved(moves.model, table, region.starts).all())
    return region._replace(hits=max(start.hits, 1)), evaluations, is_sound


def _starts(regions: list[Region], rng: np.random.Generator) -> np.ndarray:
    """Return starts in the largest regions and in some others, the largest's last."""
    chosen = [
        *regions[:FEWEST_CHAINS],
        *(regions[n] for n in rng.permutation(len(regions)) if n >= FEWEST_CHAINS),
    ]
    chosen = chosen[:MOST_CHAINS]
    turns = range(max(len(chosen), FEWEST_CHAINS))
    places = [divmod(turn, len(chosen)) for turn in reversed(turns)]
    return np.array([chosen[n].starts[lap % len(chosen[n].starts)] for lap, n in places])


def _until_agreed(
    moves: Moves,
    table: Table,
    starts: np.ndarray,
    length: int,
    most_work: int,
    rng: np.random.Generator,
    may_regroup: bool = True,
) -> WarmUp:
    """Double the chains' run, and strengthen their moves, until they forget their starts.

    They give up after a run in which each has done `most_work`.
    """
    size, continuous, evaluations = starts.shape[1], len(moves.prior_range.scales), 0
    while True:
        rows, stride = min(length, _MOST_ROWS), max(length // _MOST_ROWS, 1)
        trace = new_trace(len(starts) * rows // 4, size)
        burn_in = moves.run(table, starts, trace, rng, stride, gain=0.6)
        starts = trace.reshape(len(starts), rows // 4, -1)[:, -1, :size].copy()
        moves, trace = moves.with_step_size(burn_in.step_size), new_trace(len(starts) * rows, size)
        run = moves.run(table, starts, trace, rng, stride)
        moves = moves.with_step_size(
            moves.step_size * math.exp(run.acceptance_rate - moves.target_accept)
        )
        evaluations += burn_in.evaluations + run.evaluations
        traces = trace.reshape(len(starts), rows, -1)
        starts = traces[:, -1, :size].copy()

        moves, fit = moves.refitted(table, trace, 1.0)
        series = traces[..., [LP, *range(size), REGION]]
        mixing = Mixing(autocorrelations(series, continuous, stride, rows // 2), fit.misfit)
        needed = mixing.needed()
        if moves.could_slice and moves.wants_slices(trace, needed):
            moves = replace(moves, uses_slices=True)
        elif RUN_LENGTH * needed <= length:
            return WarmUp(moves, mixing, trace, evaluations, None)
        is_stuck = mixing.is_stuck()
        if run.evaluations >= most_work * len(starts):
            best = traces[np.argsort(traces[..., LP].mean(axis=1))].reshape(trace.shape)
            return WarmUp(
                moves,
                mixing,
                best,
                evaluations,
                doubts.DISAGREEMENT if is_stuck else doubts.SLOW_MIXING,
            )
        if is_stuck and may_regroup and length >= _MOST_ROWS:
            moves, starts = _regrouped(moves, table, traces)
        length *= 2


def _regrouped(moves: Moves, table: Table, traces: np.ndarray) -> tuple[Moves, np.ndarray]:
    """Give each chain's place a region to jump to. Restart those whose place has no mass."""
    size, continuous, places = len(moves.prior_range.centre), len(moves.prior_range.scales), []
    for trace in traces:
        positions = trace[:, :size]
        covariance_root = moves.regions[int(trace[-1, REGION])].covariance_root
        gradients = None if moves.has_walls else densities(moves.model, table, positions)[1]
        fit = fisher.refit(
            covariance_root, positions[:, :continuous], gradients, 0.1 * size / len(trace)
        )
        places.append(Region.around(positions, trace[:, LP], fit.covariance_root))
    best = max(places, key=lambda place: place.log_mass)
    places = [p if p.log_mass > best.log_mass - negligible(size) else best for p in places]
    if metric.is_dense(moves.covariance_root):
        # Their masses are on another footing than those that visits have given the regions.
        usual = max(region.log_mass for region in moves.regions)
        added = [place._replace(log_mass=usual) for place in places]
        moves = replace(moves, regions=[*moves.regions, *added])
    return moves, np.concatenate([place.starts for place in places])
