"""The parts of a posterior, each of which is roughly a Gaussian."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.checks.thresholds import APART, FEW_PARAMETERS, OTHER_SCALE, negligible
from pmbandit.samplers.geometry import metric


class Region(NamedTuple):
    centre: np.ndarray
    """A whole position, discrete values included."""
    covariance_root: np.ndarray
    log_mass: float
    """Up to a constant, and only as right as the Gaussian is."""
    starts: np.ndarray
    """Positions in it from which chains can start."""
    hits: int = 0
    """How many independent starts led to it."""
    misfit: float = 0.0
    """How far it is from a Gaussian, as `fisher.Fit` has it."""

    @classmethod
    def around(
        cls, positions: np.ndarray, log_densities: np.ndarray, covariance_root: np.ndarray
    ) -> "Region":
        """Return the region of a chain's positions, given their log densities and their metric."""
        continuous = len(metric.marginal_scales(covariance_root))
        centre = np.concatenate(
            [positions[:, :continuous].mean(axis=0), positions[-1, continuous:]]
        )
        # A metric that is still far too wide must not lend the region mass.
        widest = np.log(np.ptp(positions[:, :continuous], axis=0) + 1e-300).sum()
        log_mass = (
            log_densities.mean() + continuous / 2 + min(metric.log_volume(covariance_root), widest)
        )
        return cls(centre, covariance_root, float(log_mass), positions[-1:], 1)

    def overlaps(self, other: "Region") -> bool:
        ours, theirs = (
            metric.marginal_scales(self.covariance_root),
            metric.marginal_scales(other.covariance_root),
        )
        gaps = np.abs(self.centre - other.centre)
        if np.any(gaps[: len(ours)] > APART * np.hypot(ours, theirs)):
            return False
        if len(gaps) > FEW_PARAMETERS:
            return True
        is_alike = np.all(np.maximum(ours / theirs, theirs / ours) < OTHER_SCALE)
        return bool(is_alike and not gaps[len(ours) :].any())


def shares(log_masses: np.ndarray | Sequence[float]) -> np.ndarray:
    logs = np.nan_to_num(log_masses, nan=-np.inf)
    weights = np.exp(logs / 2 - logs.max() / 2) ** 2  # Halves, whose difference cannot overflow.
    return weights / weights.sum()


def merged(distinct: Sequence[Region], others: Sequence[Region]) -> list[Region]:
    """Add `others` to regions known to be distinct, and return those that matter, largest first."""
    largest = max([*distinct, *others], key=lambda region: region.log_mass)
    least = largest.log_mass - negligible(len(largest.centre))
    regions = [region for region in distinct if region.log_mass >= least]
    for other in (other for other in others if other.log_mass >= least):
        same = next((n for n, region in enumerate(regions) if region.overlaps(other)), None)
        if same is None:
            regions.append(other)
        else:
            starts = np.concatenate([other.starts, regions[same].starts])
            regions[same] = regions[same]._replace(
                starts=starts, hits=regions[same].hits + other.hits
            )
    return sorted(regions, key=lambda region: -region.log_mass)
