"""Tell which peaks may hold real mass, and which of those a Gaussian describes."""

from typing import NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.checks.search import Peaks
from pmbandit.samplers.checks.thresholds import LAPLACE_ERROR, MOST_REGIONS, negligible
from pmbandit.samplers.geometry import curvature, metric
from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.geometry.regions import Region
from pmbandit.samplers.support import densities

_DRAWS = 16
_PEAKS_TIMES_SIZE = 6 * MOST_REGIONS
"""Limits the peaks whose curvature is taken."""


class Appraisal(NamedTuple):
    gaussian: list[Region]
    skewed: list[Region]
    """Peaks that have a curvature, which describes them badly."""
    unknown: Peaks
    """Peaks without one that are high enough to matter, were they as wide as the prior."""


def appraise(
    model: CompiledModel,
    table: Table,
    prior_range: PriorRange,
    peaks: Peaks,
    covariance_root: np.ndarray,
    rng: np.random.Generator,
    log_mass: float = -np.inf,
) -> Appraisal:
    """Sort the peaks that matter beside each other, and beside a known `log_mass`."""
    size = peaks.positions.shape[1]
    most = max(_PEAKS_TIMES_SIZE // max(size, 3), 1) if metric.is_dense(covariance_root) else 1
    chosen = np.flatnonzero(peaks.is_smooth)[:most]
    covariance_roots = curvature.covariance_roots_at(
        model, table, peaks.positions[chosen], covariance_root
    )
    regions = {
        int(index): Region(
            peaks.positions[index],
            found,
            peaks.log_densities[index] + metric.log_volume(found),
            peaks.positions[index, None],
            peaks.hits[index],
        )
        for index, found in zip(chosen, covariance_roots, strict=True)
        if found is not None
    }
    least = max([log_mass, *(region.log_mass for region in regions.values())]) - negligible(size)
    is_unknown = peaks.log_densities + np.log(prior_range.scales).sum() >= least
    is_unknown[list(regions)] = False
    appraisal = Appraisal([], [], peaks.taken(is_unknown))
    for index, region in regions.items():
        if region.log_mass >= least:
            draws = _gaussian_draws(model, table, region, peaks.log_densities[index], rng)
            if draws is None:
                appraisal.skewed.append(region)
            else:
                appraisal.gaussian.append(region._replace(starts=draws))
    return appraisal


def _gaussian_draws(
    model: CompiledModel, table: Table, region: Region, height: float, rng: np.random.Generator
) -> np.ndarray | None:
    """Return draws of a peak's Gaussian, if the density follows it."""
    continuous = model.parameters.position_layout.continuous_size
    whitened, draws = rng.standard_normal((_DRAWS, continuous)), np.tile(region.centre, (_DRAWS, 1))
    draws[:, :continuous] += metric.offsets(region.covariance_root, whitened)
    errors = densities(model, table, draws)[0] - height + np.vecdot(whitened, whitened) / 2
    limit = 1 + LAPLACE_ERROR * continuous
    return draws if np.abs(errors).max() < _DRAWS * limit and errors.var() < limit else None
