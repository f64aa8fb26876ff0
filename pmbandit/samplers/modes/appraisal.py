"""Tell which peaks may hold real mass, and which of those a Gaussian describes."""

from typing import NamedTuple

import numpy as np

from pmbandit.samplers.geometry import curvature, metric
from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.modes.peaks import Peaks
from pmbandit.samplers.modes.regions import Region
from pmbandit.samplers.modes.search import SearchResult
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.settings import BUDGET, REGIONS
from pmbandit.samplers.target import Target


class Appraisal(NamedTuple):
    gaussian: list[Region]
    skewed: list[Region]
    """Peaks that have a curvature, which describes them badly."""
    rough: Peaks
    """Peaks without one that are high enough to matter, were they as wide as the prior."""


def appraise(
    target: Target,
    prior_range: PriorRange,
    peaks: Peaks,
    covariance_root: np.ndarray,
    rng: np.random.Generator,
    known_log_mass: float = -np.inf,
) -> Appraisal:
    """Sort the peaks that matter beside each other, and beside a mass that is known."""
    most = BUDGET.curvature_coordinates // target.size if metric.is_dense(covariance_root) else 1
    chosen = np.flatnonzero(peaks.is_smooth)[: max(most, 1)]
    roots = curvature.covariance_roots_at(target, peaks.positions[chosen], covariance_root)
    regions = {
        number: Region(
            centre=peaks.positions[number],
            covariance_root=root,
            log_mass=peaks.log_densities[number] + metric.log_volume(root),
            starts=peaks.positions[number, None],
            hits=peaks.hits[number],
        )
        for number, root in zip(chosen.tolist(), roots, strict=True)
        if root is not None
    }
    largest = max([known_log_mass, *(region.log_mass for region in regions.values())])
    least = largest - REGIONS.negligible(target.size)
    is_rough = peaks.log_densities + np.log(prior_range.scales).sum() >= least
    is_rough[list(regions)] = False
    appraisal = Appraisal([], [], peaks.taken(is_rough))
    for number, region in regions.items():
        if region.log_mass >= least:
            draws = _gaussian_draws(target, region, peaks.log_densities[number], rng)
            if draws is None:
                appraisal.skewed.append(region)
            else:
                appraisal.gaussian.append(region._replace(starts=draws))
    return appraisal


def is_only_mode(
    target: Target, moves: Moves, found: SearchResult, own: np.ndarray, rng: np.random.Generator
) -> bool:
    """Say whether the only peak that matters is the one around a chain's `own` positions."""
    if len(found.peaks.hits) == 1:
        return True
    log_densities = target.log_densities(own)
    is_allowed = np.isfinite(log_densities)
    ours = Region.around(own[is_allowed], log_densities[is_allowed], moves.covariance_root)
    gaussian, skewed, rough = appraise(
        target, moves.prior_range, found.peaks, moves.covariance_root, rng, ours.log_mass
    )
    regions = gaussian + skewed
    is_single = len(regions) == 1 and not len(rough.hits)
    return is_single and found.is_finished and regions[0].overlaps(ours)


def _gaussian_draws(
    target: Target, region: Region, log_peak: float, rng: np.random.Generator
) -> np.ndarray | None:
    """Return draws of a peak's Gaussian, if the density follows it."""
    count, continuous = REGIONS.laplace_draws, target.continuous_size
    whitened, draws = rng.standard_normal((count, continuous)), np.tile(region.centre, (count, 1))
    draws[:, :continuous] += metric.offsets(region.covariance_root, whitened)
    errors = target.log_densities(draws) - log_peak + np.vecdot(whitened, whitened) / 2
    limit = 1 + REGIONS.laplace_error * continuous
    return draws if np.abs(errors).max() < count * limit and errors.var() < limit else None
