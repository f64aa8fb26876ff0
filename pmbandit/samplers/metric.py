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

_TINY = np.finfo(float).tiny


class Fit(NamedTuple):
    factor: np.ndarray
    change: float
    """The largest ratio by which the fit rescaled any direction."""
    whitened: np.ndarray
    forces: np.ndarray
    """The centred positions and gradients, in the coordinates of the old factor."""
    rescaling: np.ndarray | None
    """The symmetric map from a dense factor's old coordinates to its new ones."""

    def misfit(self) -> float:
        """Return 0 on a Gaussian, and up to 1 where gradients are not linear in positions."""
        whitened, forces = self.whitened, self.forces
        if self.rescaling is not None:
            whitened, forces = whitened @ np.linalg.inv(self.rescaling), forces @ self.rescaling
        norms = np.sqrt(np.vecdot(whitened.T, whitened.T) * np.vecdot(forces.T, forces.T)) + _TINY
        return min(1 + float((np.vecdot(whitened.T, forces.T) / norms).max()), 1.0)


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
    forces = gradients @ factor.T if is_dense else gradients * factor
    # A point stranded by new rows, or deep in a funnel, would decide the fit alone.
    strengths = np.vecdot(forces, forces)
    ordered = np.sort(strengths)
    limit = 400 * max(ordered[len(ordered) // 2], factor.shape[1] ** 0.5)
    if ordered[-1] > limit:
        positions, forces = positions[strengths <= limit], forces[strengths <= limit]
    shares = np.full(len(forces), 1 / len(forces))
    centred, forces = positions - shares @ positions, forces - shares @ forces
    if not is_dense:
        whitened = centred / factor
        scales = ((shares @ whitened**2 + inertia) / (shares @ forces**2 + inertia)) ** 0.25
        return Fit(factor * scales, max(scales.max(), 1 / scales.min()), whitened, forces, None)
    whitened = centred @ np.linalg.inv(factor)
    scales, directions = _dense_fit(whitened, forces, inertia)
    rescaling = (directions * scales) @ directions.T
    return Fit(rescaling @ factor, max(scales[-1], 1 / scales[0]), whitened, forces, rescaling)


def _dense_fit(
    whitened: np.ndarray, forces: np.ndarray, inertia: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sds of Σ along its axes, smallest first, and those axes as columns."""
    count, size = whitened.shape
    variances, axes = np.linalg.eigh(forces.T @ forces / count)
    sds = np.sqrt(np.maximum(variances, 0) + inertia)
    root = axes * sds
    spread = whitened.T @ whitened / count
    spread.flat[:: size + 1] += inertia
    middle, rotation = np.linalg.eigh(root.T @ spread @ root)
    # Σ = half @ half.T, since root.T @ Σ @ root is the square root of the middle matrix.
    half = (axes / sds) @ (rotation * np.maximum(middle, inertia**2) ** 0.25)
    squares, directions = np.linalg.eigh(half @ half.T)
    # Round-off hides a rescaling beyond this; the next fit takes the rest.
    return np.sqrt(np.maximum(squares, 1e-12 * squares[-1])), directions
