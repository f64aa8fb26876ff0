"""Regions: the roughly Gaussian parts of a posterior, which make up the moves' mixture.

A mode has one region or, if it is bent or has parts on other scales, several.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.geometry import metric
from pmbandit.samplers.settings import BUDGET, REGIONS


class Region(NamedTuple):
    centre: np.ndarray
    """A whole position, discrete values included."""
    covariance_root: np.ndarray
    log_mass: float
    """It is known up to a constant, and is only as right as the Gaussian is."""
    starts: np.ndarray
    """Positions in the region, from which chains can start."""
    hits: int = 0
    """How many independent starts led to it."""
    non_gaussianity: float = 0.0
    """As `fisher.Fit` has it."""

    @classmethod
    def around(
        cls, positions: np.ndarray, log_densities: np.ndarray, covariance_root: np.ndarray
    ) -> "Region":
        """Return the region of a chain's positions, given their log densities and their metric."""
        continuous = len(metric.marginal_scales(covariance_root))
        centre = positions[-1].copy()
        centre[:continuous] = positions[:, :continuous].mean(axis=0)
        # A metric that is still far too wide must not lend the region mass.
        visited = np.log(np.ptp(positions[:, :continuous], axis=0) + 1e-300).sum()
        log_volume = min(metric.log_volume(covariance_root), visited)
        log_mass = float(log_densities.mean() + continuous / 2 + log_volume)
        return cls(centre, covariance_root, log_mass, positions[-1:], hits=1)

    def overlaps(self, other: "Region") -> bool:
        """Say whether one component of the mixture can serve for both."""
        ours = metric.marginal_scales(self.covariance_root)
        theirs = metric.marginal_scales(other.covariance_root)
        gaps, level_gaps = np.split(np.abs(self.centre - other.centre), [len(ours)])
        if np.any(gaps > REGIONS.apart * np.hypot(ours, theirs)):
            return False
        if not BUDGET.can_jump(len(self.centre)):
            return True
        is_alike = np.all(np.maximum(ours / theirs, theirs / ours) < REGIONS.other_scale)
        return bool(is_alike and not level_gaps.any())


def shares(log_masses: np.ndarray | Sequence[float]) -> np.ndarray:
    """Normalise masses that are given as logarithms."""
    logs = np.nan_to_num(log_masses, nan=-np.inf)
    weights = np.exp(logs / 2 - logs.max() / 2) ** 2  # Halves, whose difference cannot overflow.
    return weights / weights.sum()


def merged(distinct: Sequence[Region], others: Sequence[Region]) -> list[Region]:
    """Add `others` to regions known to be distinct, and return those that matter, largest first."""
    largest = max([*distinct, *others], key=lambda region: region.log_mass)
    least = largest.log_mass - REGIONS.negligible(len(largest.centre))
    regions = [region for region in distinct if region.log_mass >= least]
    for other in (other for other in others if other.log_mass >= least):
        for number, region in enumerate(regions):
            if region.overlaps(other):
                starts = np.concatenate([other.starts, region.starts])
                regions[number] = region._replace(starts=starts, hits=region.hits + other.hits)
                break
        else:
            regions.append(other)
    return sorted(regions, key=lambda region: -region.log_mass)
