"""Fit the metric to positions and their gradients.

The fit minimises the Fisher divergence between the whitened target and a standard normal
(Seyboldt, Carlson and Carpenter's method in nutpie): the covariance Σ solves
Σ Cov(gradient) Σ = Cov(position). On a Gaussian target that is exact wherever the positions
lie, so positions from before the newest rows serve, once their gradients are taken afresh.
"""

from typing import NamedTuple

import numpy as np

LARGEST_DENSE = 128
"""Beyond this many parameters the metric is diagonal, since a dense fit costs their cube."""


class Fit(NamedTuple):
    factor: np.ndarray
    change: float
    """The largest ratio by which the fit rescaled any direction."""
    misfit: float
    """0 on a Gaussian, and towards 1 where gradients are no linear function of positions."""


def diagonal_factor(scales: np.ndarray) -> np.ndarray:
    return np.diag(scales) if len(scales) <= LARGEST_DENSE else scales[None, :].copy()


def marginal_scales(factor: np.ndarray) -> np.ndarray:
    return np.sqrt((factor**2).sum(axis=0))


def refit(factor: np.ndarray, positions: np.ndarray, gradients: np.ndarray, inertia: float) -> Fit:
    """Fit a new factor.

    Both covariances are shrunk by `inertia` towards what the old factor implies, which smooths
    the fit on other targets, and keeps directions that the positions do not span as they were.
    """
    is_dense = len(factor) == factor.shape[1]
    centred = positions - positions.mean(axis=0)
    whitened = np.linalg.solve(factor.T, centred.T).T if is_dense else centred / factor
    forces = gradients @ factor.T if is_dense else gradients * factor
    # A point stranded by new rows, or deep in a funnel, would decide the fit alone.
    strength = np.abs(forces - np.median(forces, axis=0)).max(axis=1)
    is_usual = strength <= 20 * max(np.median(strength), 1.0)
    whitened, forces = whitened[is_usual], forces[is_usual]
    whitened, forces = whitened - whitened.mean(axis=0), forces - forces.mean(axis=0)
    if is_dense:
        scales, directions = _dense_fit(whitened, forces, inertia)
        rescaling = (directions * scales) @ directions.T
        new_factor = rescaling @ factor
        whitened, forces = whitened @ (directions / scales) @ directions.T, forces @ rescaling
    else:
        scales = ((whitened.var(axis=0) + inertia) / (forces.var(axis=0) + inertia)) ** 0.25
        new_factor = factor * scales
    norms = np.sqrt((whitened**2).sum(axis=0) * (forces**2).sum(axis=0)) + np.finfo(float).tiny
    misfit = 1 + float(((whitened * forces).sum(axis=0) / norms).max())
    return Fit(new_factor, max(scales.max(), 1 / scales.min()), min(misfit, 1.0))


def _dense_fit(
    whitened: np.ndarray, forces: np.ndarray, inertia: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sds of Σ along its axes, and those axes as columns."""
    count, size = whitened.shape
    variances, axes = np.linalg.eigh(forces.T @ forces / count)
    root = axes * np.sqrt(np.maximum(variances, 0) + inertia)
    spread = whitened.T @ whitened / count + inertia * np.eye(size)
    middle, rotation = np.linalg.eigh(root.T @ spread @ root)
    # Σ = half @ half.T, since root.T @ Σ @ root is the square root of the middle matrix.
    half = (axes / np.sqrt(np.maximum(variances, 0) + inertia)) @ (
        rotation * np.maximum(middle, inertia**2) ** 0.25
    )
    squares, directions = np.linalg.eigh(half @ half.T)
    # Round-off hides a rescaling beyond this; the next fit takes the rest.
    return np.sqrt(np.maximum(squares, 1e-12 * squares[-1])), directions
