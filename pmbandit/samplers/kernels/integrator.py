"""The leapfrog integrator, in coordinates that the metric has whitened.

`covariance_root` is a square root of the inverse mass matrix, as `geometry.metric` lays it out, so
momenta are standard normal. Only the leading, continuous coordinates of a position move; momenta
and gradients are 0 in the others.
"""

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.density import GRADIENT, Density, evaluate

POSITION, MOMENTUM, WHITENED_GRADIENT = 0, 1, 2
"""The rows of a point in phase space."""

_REORDER = {"reassoc", "contract"}  # Lets sums use SIMD, and keeps NaN and inf meaningful.


@inner(fastmath=_REORDER)
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inner()
def assign(copy: np.ndarray, source: np.ndarray) -> None:
    for index in range(len(copy)):
        copy[index] = source[index]


@inner()
def continuous_size(covariance_root: np.ndarray) -> int:
    is_low_rank = covariance_root.shape[0] < covariance_root.shape[1]
    return covariance_root.shape[1] - 1 if is_low_rank else covariance_root.shape[1]


@inner(fastmath=_REORDER)
def whiten_gradient(covariance_root: np.ndarray, out: np.ndarray, whitened: np.ndarray) -> None:
    """Set `whitened` from the gradient in a density's output."""
    size = continuous_size(covariance_root)
    if size == covariance_root.shape[1]:
        for row in range(size):
            total = 0.0
            for index in range(size):
                total += covariance_root[row, index] * out[GRADIENT + index]
            whitened[row] = total
        return
    for index in range(size):
        whitened[index] = covariance_root[0, index] * out[GRADIENT + index]
    for row in range(1, len(covariance_root)):
        total = 0.0
        for index in range(size):
            total += covariance_root[row, index] * whitened[index]
        total *= covariance_root[row, size] - 1
        for index in range(size):
            whitened[index] += total * covariance_root[row, index]


@inner(fastmath=_REORDER)
def drift(
    covariance_root: np.ndarray, position: np.ndarray, momentum: np.ndarray, step_size: float
) -> None:
    """Move `position` by `step_size` times a whitened vector."""
    size = continuous_size(covariance_root)
    if size == covariance_root.shape[1]:
        for row in range(size):
            length = step_size * momentum[row]
            for index in range(size):
                position[index] += length * covariance_root[row, index]
        return
    for index in range(size):
        position[index] += step_size * covariance_root[0, index] * momentum[index]
    for row in range(1, len(covariance_root)):
        length = 0.0
        for index in range(size):
            length += covariance_root[row, index] * momentum[index]
        length *= step_size * (covariance_root[row, size] - 1)
        for index in range(size):
            position[index] += length * covariance_root[0, index] * covariance_root[row, index]


@inner()
def leapfrog(
    density: Density, covariance_root: np.ndarray, step_size: float, point: np.ndarray
) -> float:
    """Move a point by one step, in place, and return the new log density."""
    position, momentum, gradient = point[POSITION], point[MOMENTUM], point[WHITENED_GRADIENT]
    for index in range(len(momentum)):
        momentum[index] += 0.5 * step_size * gradient[index]
    drift(covariance_root, position, momentum, step_size)
    log_density = evaluate(density, position)
    whiten_gradient(covariance_root, density.output, gradient)
    for index in range(len(momentum)):
        momentum[index] += 0.5 * step_size * gradient[index]
    return log_density
