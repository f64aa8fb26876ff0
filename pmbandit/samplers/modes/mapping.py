"""Give a region to each mode that has mass: by its curvature if that suffices, else by a pilot."""

from typing import NamedTuple

import numpy as np

from pmbandit.samplers.modes.appraisal import appraise
from pmbandit.samplers.modes.pilot import Start, run_pilot
from pmbandit.samplers.modes.regions import Region, merged
from pmbandit.samplers.modes.search import SearchResult
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.settings import BUDGET, PILOTS, REGIONS
from pmbandit.samplers.target import Target


class RegionMap(NamedTuple):
    regions: list[Region]
    """The one with the most mass comes first."""
    is_gaussian: bool
    """Whether the curvature at the peaks described every region, so that no pilot ran."""
    is_finished: bool
    """Whether neither the search nor the pilots were still finding more."""
    evaluations: int


def map_regions(
    moves: Moves, target: Target, found: SearchResult, own: np.ndarray, rng: np.random.Generator
) -> RegionMap:
    """`moves` has a guess of the metric, and `own` holds where any earlier chain was."""
    gaussian, skewed, rough = appraise(
        target, moves.prior_range, found.peaks, moves.covariance_root, rng
    )
    is_continuous = moves.size == moves.continuous_size
    if is_continuous and not (skewed or len(rough.hits)):
        return RegionMap(merged(gaussian, []), True, found.is_finished, 0)

    at_skewed = [Start(region.centre, region.covariance_root, region.hits) for region in skewed]
    at_rough = [Start(at, None, hits) for at, hits in zip(rough.positions, rough.hits, strict=True)]
    first = at_skewed[: PILOTS.from_peaks] + at_rough[: PILOTS.from_peaks]
    first += [Start(position, moves.covariance_root) for position in own]
    # Without slices, a pilot from far away is slow, and two in one region often seem apart.
    has_slices = BUDGET.slice_chance(moves.size) > 0
    if has_slices or target.model.hierarchy.is_centred or not (gaussian or skewed):
        first += [Start(position, None) for position in found.prior_draws[: PILOTS.from_prior]]
    pilots = [run_pilot(moves, target, start, rng) for start in first]
    evaluations = sum(pilot.evaluations for pilot in pilots)
    visited = [pilot.region for pilot in pilots if pilot.is_resolved]
    if not (visited or gaussian):
        visited = [pilot.region for pilot in pilots]
    visited.sort(key=lambda region: -region.log_mass)

    further = at_rough[PILOTS.from_peaks :]
    if BUDGET.can_jump(moves.size):  # Even a poor Gaussian then makes a fair proposal.
        visited += skewed
    else:
        further = at_skewed[PILOTS.from_peaks :] + further
    regions, idle_pilots = merged(gaussian, visited), 0
    for start in further if is_continuous and has_slices else []:
        if idle_pilots == PILOTS.from_peaks:
            break
        if len(regions) >= REGIONS.most:
            return RegionMap(regions, False, False, evaluations)
        pilot, count_before = run_pilot(moves, target, start, rng), len(regions)
        evaluations += pilot.evaluations
        if pilot.is_resolved:
            regions = merged(regions, [pilot.region])
        idle_pilots = 0 if len(regions) > count_before else idle_pilots + 1
    return RegionMap(regions, False, found.is_finished, evaluations)
