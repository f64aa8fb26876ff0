"""Fit the metric to positions and their gradients.

The fit minimises the Fisher divergence between the whitened target and a standard normal
(Seyboldt, Carlson and Carpenter's method in nutpie): the covariance Σ solves
Σ Cov(gradient) Σ = Cov(position). On a Gaussian target that is exact wherever the positions
lie, so positions from before the newest rows serve, once their gradients are taken afresh.
Unlike nutpie's, a low-rank fit corrects the metric that it is given instead of replacing it, so a
metric can hold more directions than a fit has points.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.geometry import metric
from pmbandit.samplers.settings import METRICS

_EXACT = 1e-6
"""Whitened gradients this near to minus the positions show a Gaussian whose metric is right."""
_TINY = np.finfo(float).tiny


class Fit(NamedTuple):
    covariance_root: np.ndarray
    change: float
    """The largest ratio by which the fit rescaled any direction."""
    non_gaussianity: float
    """It is 0 on a Gaussian, and up to 1 where gradients are not linear in positions."""


def points_needed(size: int) -> int:
    """Return how many positions a fit should have."""
    is_dense = size <= METRICS.largest_dense
    return METRICS.dense_points + 2 * size if is_dense else METRICS.low_rank_points


def refit(
    covariance_root: np.ndarray,
    positions: np.ndarray,
    gradients: np.ndarray | None,
    shrinkage: float,
) -> Fit:
    """Fit a new root; without `gradients`, which know nothing of hard bounds, to the covariance.

    Both covariances are shrunk by `shrinkage` towards what the old root implies, which smooths the
    fit on other targets, and keeps directions that the positions do not span as they were.
    """
    if not positions.size:
        return Fit(covariance_root, 1.0, 0.0)
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            if gradients is None:
                return _covariance_fit(
                    covariance_root,
                    metric.whiten(covariance_root, positions - positions.mean(axis=0)),
                    shrinkage,
                )
            whitened_gradients = metric.whitened_gradients(covariance_root, gradients)
            # A point stranded by new rows, or deep in a funnel, would decide the fit alone.
            strengths = np.vecdot(whitened_gradients, whitened_gradients)
            limit = METRICS.most_influence * (
                np.sort(strengths)[len(whitened_gradients) // 2] + METRICS.most_influence
            )
            weights = limit / np.maximum(strengths, limit)
            shares, sizes = weights / weights.sum(), np.sqrt(weights)[:, None]
            whitened = metric.whiten(covariance_root, positions - shares @ positions) * sizes
            whitened_gradients = (whitened_gradients - shares @ whitened_gradients) * sizes
            if np.abs(whitened + whitened_gradients).max() < _EXACT:
                return Fit(covariance_root, 1.0, 0.0)
            fit = _dense_fit if metric.is_dense(covariance_root) else _low_rank_fit
            return fit(covariance_root, whitened, whitened_gradients, shrinkage)
    except (FloatingPointError, np.linalg.LinAlgError):
        return Fit(covariance_root, math.inf, 1.0)


def _change(*ratios: np.ndarray) -> float:
    return math.exp(max(np.abs(np.log(ratio)).max(initial=0.0) for ratio in ratios))


def _non_gaussianity(whitened: np.ndarray, whitened_gradients: np.ndarray) -> float:
    position_squares = np.vecdot(whitened.T, whitened.T)
    gradient_squares = np.vecdot(whitened_gradients.T, whitened_gradients.T)
    norms = np.sqrt(position_squares * gradient_squares) + _TINY
    return min(1 + float((np.vecdot(whitened.T, whitened_gradients.T) / norms).max()), 1.0)


def _covariance_fit(covariance_root: np.ndarray, whitened: np.ndarray, shrinkage: float) -> Fit:
    if metric.is_dense(covariance_root):
        variances, axes = np.linalg.eigh(whitened.T @ whitened / len(whitened))
        sds = np.sqrt((np.maximum(variances, 0) + shrinkage) / (1 + shrinkage))
        return Fit((axes * sds) @ axes.T @ covariance_root, _change(sds), 1.0)
    sds = np.sqrt(
        (np.mean(whitened**2, axis=0) + METRICS.most_low_rank_shrinkage)
        / (1 + METRICS.most_low_rank_shrinkage)
    )
    return Fit(_corrected(covariance_root, sds, whitened[:0], sds[:0]), _change(sds), 1.0)


def _dense_fit(
    covariance_root: np.ndarray,
    whitened: np.ndarray,
    whitened_gradients: np.ndarray,
    shrinkage: float,
) -> Fit:
    sds, axes = _solve(whitened, whitened_gradients, shrinkage)
    rescaling = (axes * sds) @ axes.T
    non_gaussianity = _non_gaussianity(
        whitened @ (axes / sds) @ axes.T, whitened_gradients @ rescaling
    )
    return Fit(rescaling @ covariance_root, max(sds[-1], 1 / sds[0]), non_gaussianity)


def _solve(
    whitened: np.ndarray, whitened_gradients: np.ndarray, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sds of Σ along its axes, smallest first, and those axes as columns."""
    count, size = whitened.shape
    variances, axes = np.linalg.eigh(whitened_gradients.T @ whitened_gradients / count)
    sds = np.sqrt(np.maximum(variances, 0) + shrinkage)
    gradient_root = axes * sds
    spread = whitened.T @ whitened / count
    spread.flat[:: size + 1] += shrinkage
    middle, rotation = np.linalg.eigh(gradient_root.T @ spread @ gradient_root)
    # Σ = half @ half.T, since gradient_root.T @ Σ @ gradient_root is the square root of `middle`.
    half = (axes / sds) @ (rotation * np.maximum(middle, shrinkage**2) ** 0.25)
    squares, directions = np.linalg.eigh(half @ half.T)
    # Round-off hides a rescaling beyond this; the next fit takes the rest.
    return np.sqrt(np.maximum(squares, 1e-12 * squares.max(initial=0.0))), directions


def _low_rank_fit(
    covariance_root: np.ndarray,
    whitened: np.ndarray,
    whitened_gradients: np.ndarray,
    shrinkage: float,
) -> Fit:
    """Correct the known stretches, then each coordinate, then any direction that stands out."""
    shrinkage = min(shrinkage, METRICS.most_low_rank_shrinkage)

    def ratios(along: np.ndarray, against: np.ndarray) -> np.ndarray:
        spread, stiffness = np.mean(along**2, axis=0), np.mean(against**2, axis=0)
        return ((spread + shrinkage) / (stiffness + shrinkage)) ** 0.25

    covariance_root, known = covariance_root.copy(), metric.parts(covariance_root).directions
    factors = ratios(whitened @ known.T, whitened_gradients @ known.T)
    covariance_root[1:, -1] *= factors
    whitened = metric.stretched(whitened, known, 1 / factors)
    whitened_gradients = metric.stretched(whitened_gradients, known, factors)
    scales = ratios(whitened, whitened_gradients)
    whitened, whitened_gradients = whitened / scales, whitened_gradients * scales
    basis = _orthonormal(np.vstack([_outstanding(whitened), _outstanding(whitened_gradients)]))
    stretches, axes = _solve(whitened @ basis.T, whitened_gradients @ basis.T, shrinkage**2)
    directions = axes.T @ basis
    non_gaussianity = _non_gaussianity(
        metric.stretched(whitened, directions, 1 / stretches),
        metric.stretched(whitened_gradients, directions, stretches),
    )
    corrected = _corrected(covariance_root, scales, directions, stretches)
    return Fit(corrected, _change(factors, scales, stretches), non_gaussianity)


def _outstanding(values: np.ndarray) -> np.ndarray:
    """Return the directions in which `values` vary twice as much as white noise would in any."""
    count, size = values.shape
    variances, weights = np.linalg.eigh(values @ values.T / count)
    noise = max(np.median(variances) * count / size, 1.0) * (1 + math.sqrt(size / count)) ** 2
    return weights[:, variances > 2 * noise].T @ values


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    return np.linalg.qr(vectors.T)[0].T


def _corrected(
    covariance_root: np.ndarray, scales: np.ndarray, directions: np.ndarray, stretches: np.ndarray
) -> np.ndarray:
    """Return the low-rank root that stretches and scales a vector before the given one."""
    old_scales, old_directions, old_stretches = metric.parts(covariance_root)
    # Apart from the product of the scales, the whole map is the identity outside this span.
    basis = _orthonormal(np.vstack([directions, old_directions * scales, old_directions / scales]))
    images = metric.stretched(basis, directions, stretches) * scales
    images = metric.stretched(images, old_directions, old_stretches) / scales
    _, sizes, axes = np.linalg.svd(images @ basis.T)
    return metric.low_rank(old_scales * scales, axes @ basis, sizes)
