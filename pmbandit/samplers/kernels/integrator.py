"""The leapfrog integrator, in coordinates that the metric has whitened.

The metric is a matrix `factor` with `factor.T @ factor` near the posterior covariance, or a
single row that holds the diagonal of such a matrix. Momenta are then standard normal. Only the
leading, continuous coordinates of a position move.
"""

import numpy as np
from numba import njit

from pmbandit.samplers.kernels.target import GRADIENT, evaluate

_REORDER = {"reassoc", "contract"}  # Lets sums use SIMD, and keeps NaN and inf meaningful.


@njit(cache=True, _nrt=False, fastmath=_REORDER)
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@njit(cache=True, _nrt=False)
def assign(target: np.ndarray, source: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@njit(cache=True, _nrt=False, fastmath=_REORDER)
def whiten_gradient(factor: np.ndarray, out: np.ndarray, force: np.ndarray) -> None:
    """Set `force` from the gradient in a density's output."""
    size = len(force)
    if len(factor) < size:
        for index in range(size):
            force[index] = factor[0, index] * out[GRADIENT + index]
        return
    for row in range(size):
        total = 0.0
        for index in range(size):
            total += factor[row, index] * out[GRADIENT + index]
        force[row] = total


@njit(cache=True, _nrt=False, fastmath=_REORDER)
def drift(factor: np.ndarray, position: np.ndarray, momentum: np.ndarray, step: float) -> None:
    size = len(momentum)
    if len(factor) < size:
        for index in range(size):
            position[index] += step * factor[0, index] * momentum[index]
        return
    for row in range(size):
        length = step * momentum[row]
        for index in range(size):
            position[index] += length * factor[row, index]


@njit(cache=True, _nrt=False)
def leapfrog(
    function: int,
    table: np.ndarray,
    factor: np.ndarray,
    step: float,
    position: np.ndarray,
    momentum: np.ndarray,
    force: np.ndarray,
    out: np.ndarray,
) -> float:
    """Take one step in place, and return the new log density."""
    for index in range(len(momentum)):
        momentum[index] += 0.5 * step * force[index]
    drift(factor, position, momentum, step)
    log_density = evaluate(function, table, position, out)
    whiten_gradient(factor, out, force)
    for index in range(len(momentum)):
        momentum[index] += 0.5 * step * force[index]
    return log_density
