"""Measure how hard new rows pull on a chain."""

import numpy as np
from numba import njit

from pmbandit.samplers.kernels.integrator import dot, whiten_gradient
from pmbandit.samplers.kernels.target import GRADIENT, LOG_LIKELIHOOD, evaluate


@njit(cache=True, error_model="numpy", nogil=True)
def add_pull(
    function: int,
    change: np.ndarray,
    no_rows: np.ndarray,
    trace: np.ndarray,
    factor: np.ndarray,
    pull: np.ndarray,
) -> float:
    """Add the rows in `change` to `pull`, and return the shock that it amounts to.

    `pull` holds the log likelihood and its gradient, of all rows since the last transition, at
    the first and the last point of `trace`. The shock is the mean squared whitened gradient plus
    the squared gap between the two values: about the square of how many posterior sds the rows
    move the posterior. Two points, since one may by luck fit the new rows perfectly. The shock
    is not finite if the rows rule either point out.
    """
    size = factor.shape[1]
    with_rows, without = np.empty(GRADIENT + size), np.empty(GRADIENT + size)
    force = np.empty(size)
    shock = 0.0
    for probe in range(2):
        position = trace[probe * (len(trace) - 1)][:size]
        evaluate(function, change, position, with_rows)
        evaluate(function, no_rows, position, without)
        for index in range(GRADIENT + size):
            pull[probe, index] += with_rows[index] - without[index]
        whiten_gradient(factor, pull[probe], force)
        shock += 0.5 * dot(force, force)
    return shock + 0.5 * (pull[0, LOG_LIKELIHOOD] - pull[1, LOG_LIKELIHOOD]) ** 2
