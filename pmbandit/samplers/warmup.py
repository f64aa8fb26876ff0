"""Run chains from all over the posterior, and adapt their moves until they agree."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.adapt import needs_slices, run_window
from pmbandit.samplers.diagnostics import doubts
from pmbandit.samplers.diagnostics.mixing import Mixing, autocorrelations
from pmbandit.samplers.diagnostics.proper import check_proper
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.modes.mapping import map_regions
from pmbandit.samplers.modes.peaks import Peaks
from pmbandit.samplers.modes.pilot import Start, run_pilot
from pmbandit.samplers.modes.regions import Region, shares
from pmbandit.samplers.modes.search import SearchResult
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.settings import BUDGET, REGIONS, WARM_UP
from pmbandit.samplers.target import Target
from pmbandit.samplers.trace import Trace


class WarmedUp(NamedTuple):
    moves: Moves
    mixing: Mixing
    trace: Trace
    """The last window of every chain, end to end. Draws go on from its last state."""
    evaluations: int
    doubt: str | None


def warm_up(
    moves: Moves, target: Target, found: SearchResult, own: np.ndarray, rng: np.random.Generator
) -> WarmedUp:
    """Map the regions that a search has found, and run chains from them until they agree.

    `moves` has a guess of the metric, and `own` holds where an earlier chain was, if anywhere.
    """
    mapped = map_regions(moves, target, found, own, rng)
    regions, main, can_jump = mapped.regions, mapped.regions[0], BUDGET.can_jump(moves.size)
    check_proper(target, main.starts[0], metric.marginal_scales(main.covariance_root))
    held = regions[: _most_regions(moves)]
    is_one_gaussian = mapped.is_gaussian and len(regions) == 1
    moves = replace(
        moves,
        prior_range=moves.prior_range.seen_from(target, main.starts[0]),
        regions=held,
        step_size=moves.usual_step_size,
        uses_slices=can_jump and not is_one_gaussian,
        differences=None if can_jump or len(regions) == 1 else _differences(found.peaks, main),
    )
    starts, evaluations = _starts(regions, rng), found.evaluations + mapped.evaluations
    length = WARM_UP.most_states if moves.uses_slices or len(held) > 1 else WARM_UP.first_length

    is_confirmed = [number < len(held) and each.hits > 1 for number, each in enumerate(regions)]
    unconfirmed = 1 - shares([region.log_mass for region in regions]) @ is_confirmed
    is_complete = mapped.is_finished or unconfirmed <= REGIONS.unconfirmed_share
    # Chains from many regions that agree without the map show that it is not needed. That saves a
    # map that is incomplete, and drops one that only splits a large model's single mode.
    if is_complete:
        is_one_mode = found.peaks.is_maximum.sum() <= 1
        may_go_unaided = is_one_mode and len(held) > 1 and not can_jump
    else:
        may_go_unaided = len(regions) >= WARM_UP.fewest_chains
    if may_go_unaided:
        budget = WARM_UP.unaided_draws * BUDGET.evaluations_a_draw
        unaided = replace(moves, regions=held[:1])
        warm = _until_agreed(unaided, target, starts, length, budget, rng, may_add_regions=False)
        evaluations += warm.evaluations
        if warm.doubt is None:
            return warm._replace(evaluations=evaluations)

    budget = WARM_UP.run_length * BUDGET.evaluations_a_draw if is_complete else 0
    warm = _until_agreed(moves, target, starts, length, budget, rng, may_add_regions=True)
    doubt = warm.doubt if is_complete else doubts.UNFINISHED_SEARCH
    return warm._replace(evaluations=evaluations + warm.evaluations, doubt=doubt)


def _most_regions(moves: Moves) -> int:
    if not metric.is_dense(moves.covariance_root):
        return 1
    return REGIONS.most if moves.size == moves.continuous_size else REGIONS.most_with_levels


def _differences(peaks: Peaks, main: Region) -> np.ndarray:
    """Return the shifts from the highest peak to others that matter, the simplest first."""
    scales, size = metric.marginal_scales(main.covariance_root), len(main.centre)
    matters = peaks.log_densities > peaks.log_densities[0] - REGIONS.negligible(size)
    differences = (peaks.positions - peaks.positions[0])[matters][1:]
    changed = (np.abs(differences[:, : len(scales)]) > scales).sum(axis=1)
    return differences[np.argsort(changed, kind="stable")[: min(2 * size, REGIONS.most)]]


def _starts(regions: list[Region], rng: np.random.Generator) -> np.ndarray:
    """Return starts in the largest regions and in some others, the largest's last."""
    largest, others = regions[: WARM_UP.fewest_chains], regions[WARM_UP.fewest_chains :]
    chosen = [*largest, *(others[n] for n in rng.permutation(len(others)))][: WARM_UP.most_chains]
    starts = []
    for chain in range(max(len(chosen), WARM_UP.fewest_chains)):
        lap, number = divmod(chain, len(chosen))
        starts.append(chosen[number].starts[lap % len(chosen[number].starts)])
    return np.array(starts[::-1])


def _until_agreed(
    moves: Moves,
    target: Target,
    starts: np.ndarray,
    length: int,
    budget: int,
    rng: np.random.Generator,
    *,
    may_add_regions: bool,
) -> WarmedUp:
    """Double the window, and strengthen the moves, until the chains forget their starts.

    They give up after a window in which each has made `budget` evaluations.
    """
    evaluations = 0
    while True:
        window = run_window(moves, target, starts, length, rng)
        moves, trace, starts = window.moves, window.trace.end_to_end(), window.ends
        evaluations += window.evaluations
        states = len(trace) // len(starts)
        chains = np.arange(len(starts)).repeat(states)
        lags = autocorrelations(
            trace.series(), chains, moves.continuous_size, window.thinning, longest=states // 2
        )
        mixing = Mixing(lags, window.fit.non_gaussianity)

        needed = mixing.needed()
        has_mixture = BUDGET.can_jump(moves.size) and len(moves.regions) > 1
        is_out_of_work = window.evaluations >= budget * len(starts)
        # A small model's mixture gains regions as it runs, so it is held to the stricter length.
        wanted = mixing.with_margin(moves.size) if has_mixture and not is_out_of_work else needed
        if moves.slice_chance and not moves.uses_slices and needs_slices(moves, trace, needed):
            moves = replace(moves, uses_slices=True)
        elif WARM_UP.run_length * wanted <= length:
            return WarmedUp(moves, mixing, trace, evaluations, None)
        if is_out_of_work:
            best_last = window.trace[np.argsort(window.trace.log_densities.mean(axis=1))]
            doubt = doubts.DISAGREEMENT if mixing.is_stuck() else doubts.SLOW_MIXING
            return WarmedUp(moves, mixing, best_last.end_to_end(), evaluations, doubt)
        if may_add_regions and (has_mixture or mixing.is_stuck()) and length >= WARM_UP.most_states:
            moves, starts = _with_regions_for_chains(moves, target, window.trace[:, -1], rng)
        length *= 2


def _with_regions_for_chains(
    moves: Moves, target: Target, ends: Trace, rng: np.random.Generator
) -> tuple[Moves, np.ndarray]:
    """Add a region where each chain ended, and return the chains' next starts.

    Chains linger where the mixture is too thin, so that is where they tend to end. One whose
    region has no mass starts again from the best.
    """
    regions = []
    for position, number in zip(ends.positions, ends.regions, strict=True):
        start = Start(position, moves.regions[int(number)].covariance_root)
        regions.append(run_pilot(moves, target, start, rng).region._replace(starts=position[None]))
    best = max(regions, key=lambda region: region.log_mass)
    least = best.log_mass - REGIONS.negligible(moves.size)
    regions = [region if region.log_mass > least else best for region in regions]
    if metric.is_dense(moves.covariance_root):
        # Their masses are on another footing than those that visits have given the old regions.
        usual = max(region.log_mass for region in moves.regions)
        added = [region._replace(log_mass=usual) for region in regions]
        moves = replace(moves, regions=[*moves.regions, *added])
    return moves, np.concatenate([region.starts for region in regions])
