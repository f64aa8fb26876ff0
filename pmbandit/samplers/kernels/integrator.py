"""The leapfrog integrator, in coordinates that the metric has whitened.

`root` is a metric as `samplers.metric` lays it out, under which momenta are standard normal. Only
the leading, continuous coordinates of a position move; momenta and forces are 0 in the others.
"""

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.target import GRADIENT, evaluate

_REORDER = {"reassoc", "contract"}  # Lets sums use SIMD, and keeps NaN and inf meaningful.


@inner(fastmath=_REORDER)
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inner()
def assign(target: np.ndarray, source: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] = source[index]


@inner()
def continuous_size(root: np.ndarray) -> int:
    return root.shape[1] - (root.shape[0] < root.shape[1])


@inner(fastmath=_REORDER)
def whiten_gradient(root: np.ndarray, out: np.ndarray, force: np.ndarray) -> None:
    """Set `force` from the gradient in a density's output."""
    size = continuous_size(root)
    if size == root.shape[1]:
        for row in range(size):
            total = 0.0
            for index in range(size):
                total += root[row, index] * out[GRADIENT + index]
            force[row] = total
        return
    for index in range(size):
        force[index] = root[0, index] * out[GRADIENT + index]
    for row in range(1, len(root)):
        total = 0.0
        for index in range(size):
            total += root[row, index] * force[index]
        total *= root[row, size] - 1
        for index in range(size):
            force[index] += total * root[row, index]


@inner(fastmath=_REORDER)
def drift(root: np.ndarray, position: np.ndarray, momentum: np.ndarray, step: float) -> None:
    """Move `position` by `step` times a whitened vector."""
    size = continuous_size(root)
    if size == root.shape[1]:
        for row in range(size):
            length = step * momentum[row]
            for index in range(size):
                position[index] += length * root[row, index]
        return
    for index in range(size):
        position[index] += step * root[0, index] * momentum[index]
    for row in range(1, len(root)):
        length = 0.0
        for index in range(size):
            length += root[row, index] * momentum[index]
        length *= step * (root[row, size] - 1)
        for index in range(size):
            position[index] += length * root[0, index] * root[row, index]


@inner()
def leapfrog(
    function: int,
    table: np.ndarray,
    root: np.ndarray,
    step: float,
    position: np.ndarray,
    momentum: np.ndarray,
    force: np.ndarray,
    out: np.ndarray,
) -> float:
    """Take one step in place, and return the new log density."""
    for index in range(len(momentum)):
        momentum[index] += 0.5 * step * force[index]
    drift(root, position, momentum, step)
    log_density = evaluate(function, table, position, out)
    whiten_gradient(root, out, force)
    for index in range(len(momentum)):
        momentum[index] += 0.5 * step * force[index]
    return log_density
