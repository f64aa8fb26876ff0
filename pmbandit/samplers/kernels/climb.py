"""Climb to the density's peaks.

SciPy's optimisers call back into Python at every step, which costs fifty times a small model's
gradient, and a search makes thousands of climbs. This is L-BFGS (Nocedal, 1980) in whitened
coordinates, with a line search that both shortens and lengthens its step.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import inner, kernel
from pmbandit.samplers.kernels.density import GRADIENT, LOG_LIKELIHOOD, Density, evaluate
from pmbandit.samplers.kernels.integrator import assign, dot, drift, whiten_gradient
from pmbandit.samplers.kernels.settings import CLIMBS

_ARMIJO, _WOLFE = 1e-4, 0.9
"""The usual constants of a line search's two conditions."""


class Surface(NamedTuple):
    """What is climbed: the log posterior, or the log likelihood alone."""

    posterior: Density
    prior: Density
    covariance_root: np.ndarray
    has_prior: bool


@inner()
def _objective(surface: Surface, position: np.ndarray) -> float:
    """Return the value at a position, and leave its gradient in the posterior's output."""
    log_density = evaluate(surface.posterior, position)
    if surface.has_prior:
        return log_density
    evaluate(surface.prior, position)
    _add(surface.posterior.output[GRADIENT:], -1.0, surface.prior.output[GRADIENT:])
    return surface.posterior.output[LOG_LIKELIHOOD]


@inner()
def _add(total: np.ndarray, weight: float, source: np.ndarray) -> None:
    for index in range(len(total)):
        total[index] += weight * source[index]


@inner(error_model="numpy")
def _precondition(
    steps: np.ndarray, changes: np.ndarray, count: int, weights: np.ndarray, direction: np.ndarray
) -> None:
    """Multiply `direction` by the inverse curvature that the last of `count` steps imply."""
    oldest = max(count - CLIMBS.memory, 0)
    for number in range(count - 1, oldest - 1, -1):
        slot = number % CLIMBS.memory
        weights[slot] = dot(steps[slot], direction) / dot(steps[slot], changes[slot])
        _add(direction, -weights[slot], changes[slot])
    if count:
        slot = (count - 1) % CLIMBS.memory
        scale = dot(steps[slot], changes[slot]) / dot(changes[slot], changes[slot])
        for index in range(len(direction)):
            direction[index] *= scale
    for number in range(oldest, count):
        slot = number % CLIMBS.memory
        correction = dot(changes[slot], direction) / dot(steps[slot], changes[slot])
        _add(direction, weights[slot] - correction, steps[slot])


@kernel(error_model="numpy", nogil=True)
def climb(surface: Surface, most_steps: int, position: np.ndarray) -> tuple[float, bool]:
    """Move `position` uphill, in place. Return the value there, and if the gradient vanishes."""
    size, covariance_root, output = len(position), surface.covariance_root, surface.posterior.output
    steps, changes = np.zeros((CLIMBS.memory, size)), np.zeros((CLIMBS.memory, size))
    weights = np.zeros(CLIMBS.memory)
    gradient, next_gradient, direction = np.zeros(size), np.zeros(size), np.zeros(size)
    trial, best = np.zeros(size), np.zeros(size)
    remembered, was_level = np.int64(0), False

    value = _objective(surface, position)
    if not math.isfinite(value):
        return value, False
    whiten_gradient(covariance_root, output, gradient)
    for _ in range(most_steps):
        assign(direction, gradient)
        _precondition(steps, changes, remembered, weights, direction)
        slope = dot(direction, gradient)
        is_level = 0 <= slope < CLIMBS.least_gain
        if (is_level and was_level) or slope < CLIMBS.least_gain**3:
            return value, is_level
        was_level = is_level

        length, taken, reached, was_shortened = 1.0, 0.0, value, False
        for _ in range(CLIMBS.most_trials):
            assign(trial, position)
            drift(covariance_root, trial, direction, length)
            found = _objective(surface, trial)
            if not found > max(reached, value + _ARMIJO * length * slope):
                if taken:
                    break
                length, was_shortened = length / 5, True
                continue
            taken, reached = length, found
            assign(best, trial)
            whiten_gradient(covariance_root, output, next_gradient)
            if was_shortened or dot(direction, next_gradient) < _WOLFE * slope:
                break
            length *= 4
        if not taken:
            # Round-off hides a small gain. A larger one lies behind a hard bound.
            return value, is_level

        _add(gradient, -1.0, next_gradient)
        if dot(direction, gradient) > 0:
            assign(changes[remembered % CLIMBS.memory], gradient)
            for index in range(size):
                steps[remembered % CLIMBS.memory, index] = taken * direction[index]
            remembered += 1
        assign(gradient, next_gradient)
        assign(position, best)
        value = reached
    return value, False
