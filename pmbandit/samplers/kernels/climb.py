"""Climb to the density's peaks.

SciPy's optimisers call back into Python at every step, which costs fifty times a small model's
gradient, and a search makes thousands of climbs. This is L-BFGS (Nocedal, 1980) in whitened
coordinates, with a line search that both shortens and lengthens its step.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import inner, kernel
from pmbandit.samplers.kernels.integrator import (
    assign,
    continuous_size,
    dot,
    drift,
    whiten_gradient,
)
from pmbandit.samplers.kernels.target import GRADIENT, LOG_LIKELIHOOD, Target, evaluate, is_resolved

_MEMORY = 8
_LEAST_GAIN = 1e-5
"""A climb has arrived when its next step promises less than this, twice running."""
_MOST_TRIALS = 40
_NUDGE, _LEAP = 1e-5, 10.0
"""A climb is down a neck if this relative change of position, either way, moves so many nats."""


class Surface(NamedTuple):
    """What is climbed: the log posterior, or the log likelihood alone."""

    posterior: Target
    prior: Target
    covariance_root: np.ndarray
    has_prior: bool


@inner()
def _height(surface: Surface, position: np.ndarray) -> float:
    """Return the height at a position, and leave its gradient in the posterior's output."""
    log_density = evaluate(surface.posterior, position)
    if surface.has_prior:
        return log_density
    evaluate(surface.prior, position)
    _add(surface.posterior.output[GRADIENT:], -1.0, surface.prior.output[GRADIENT:])
    return surface.posterior.output[LOG_LIKELIHOOD]


@inner(fastmath={"reassoc", "contract"})
def _add(target: np.ndarray, weight: float, source: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] += weight * source[index]


@inner(error_model="numpy")
def _steer(
    moves: np.ndarray, changes: np.ndarray, count: int, weights: np.ndarray, direction: np.ndarray
) -> None:
    """Multiply `direction` by the inverse curvature that the last of `count` steps imply."""
    oldest = max(count - _MEMORY, 0)
    for step in range(count - 1, oldest - 1, -1):
        move, change = moves[step % _MEMORY], changes[step % _MEMORY]
        weights[step % _MEMORY] = dot(move, direction) / dot(move, change)
        _add(direction, -weights[step % _MEMORY], change)
    if count:
        move, change = moves[(count - 1) % _MEMORY], changes[(count - 1) % _MEMORY]
        scale = dot(move, change) / dot(change, change)
        for index in range(len(direction)):
            direction[index] *= scale
    for step in range(oldest, count):
        move, change = moves[step % _MEMORY], changes[step % _MEMORY]
        _add(direction, weights[step % _MEMORY] - dot(change, direction) / dot(move, change), move)


@inner(_nrt=True, error_model="numpy")
def climb(surface: Surface, most_steps: int, position: np.ndarray) -> tuple[float, bool, int]:
    """Move uphill, in place. Return the height, whether it is a smooth peak's, and the work."""
    size, evaluations = len(position), 1
    covariance_root, output, weights = (
        surface.covariance_root,
        surface.posterior.output,
        np.empty(_MEMORY),
    )
    moves, changes = np.zeros((_MEMORY, size)), np.zeros((_MEMORY, size))
    gradient, next_gradient, direction = np.zeros(size), np.zeros(size), np.zeros(size)
    trial, best = np.zeros(size), np.zeros(size)
    remembered, calm = np.int64(0), 0
    height = _height(surface, position)
    whiten_gradient(covariance_root, output, gradient)
    for _ in range(most_steps if math.isfinite(height) else 0):
        assign(direction, gradient)
        _steer(moves, changes, remembered, weights, direction)
        slope = dot(direction, gradient)
        calm = calm + 1 if 0 <= slope < _LEAST_GAIN else 0
        if calm == 2 or slope < _LEAST_GAIN**3:
            calm = 2 * (slope >= 0)
            break
        length, taken, reached, is_cut = 1.0, 0.0, height, False
        for _ in range(_MOST_TRIALS):
            assign(trial, position)
            drift(covariance_root, trial, direction, length)
            found = _height(surface, trial)
            evaluations += 1
            if not found > max(reached, height + 1e-4 * length * slope):
                if taken:
                    break
                length, is_cut = length / 5, True
                continue
            taken, reached = length, found
            assign(best, trial)
            whiten_gradient(covariance_root, output, next_gradient)
            if is_cut or dot(direction, next_gradient) < 0.9 * slope:
                break
            length *= 4
        if not taken:
            calm *= 2  # Round-off hides so small a gain; a larger one lies behind a wall.
            break
        _add(gradient, -1.0, next_gradient)
        if dot(direction, gradient) > 0:
            assign(changes[remembered % _MEMORY], gradient)
            for index in range(size):
                moves[remembered % _MEMORY, index] = taken * direction[index]
            remembered += 1
        assign(gradient, next_gradient)
        assign(position, best)
        height = reached
    return height, calm == 2, evaluations


@inner()
def _leaps(
    target: Target, continuous: int, position: np.ndarray, log_density: float, spare: np.ndarray
) -> tuple[float, float]:
    """Return how far the density moves if the position is nudged, one way and the other."""
    leap = other = 0.0
    for nudge in (_NUDGE, -_NUDGE):
        for index in range(len(position)):
            spare[index] = position[index] * (1 + nudge * math.cos(index) * (index < continuous))
        leap, other = other, abs(evaluate(target, spare) - log_density)
    return leap, other


@kernel(nogil=True)
def climb_each(
    surface: Surface, limits: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Return the first four fields of `checks.search.Peaks`, which climbs count, and the work.

    A climb is made again, with the next of `limits` on its steps, if it went down a bottomless neck
    or to where round-off decides the density. Rows that can be fitted exactly make such a neck. Its
    mass is nil, but a residual that rounds to 0 would trap a chain. A posterior's peak that is
    still round-off counts only if no climb did better.
    """
    count, size = starts.shape
    target, continuous, evaluations = surface.posterior, continuous_size(surface.covariance_root), 0
    ends, log_densities = np.empty((count, size)), np.empty(count)
    flags = np.empty((3, count), np.bool_)
    is_smooth, is_summit, is_kept = flags[0], flags[1], flags[2]
    spare, has_sound = np.empty(size), False
    for row in range(count):
        end = ends[row]
        for steps in limits:
            assign(end, starts[row])
            log_densities[row], is_smooth[row], used = climb(surface, steps, end)
            evaluations += used
            log_density = evaluate(target, end)
            is_kept[row] = is_resolved(target, continuous, end, log_density, spare)
            leap = other = 0.0
            if not is_smooth[row]:
                leap, other = _leaps(target, continuous, end, log_density, spare)
            is_summit[row] = is_smooth[row] or math.isinf(leap + other)
            if is_kept[row] and not (leap > _LEAP and other > _LEAP):
                has_sound |= math.isfinite(log_densities[row])
                break
    for row in range(count):
        is_excused = not (surface.has_prior and has_sound)
        is_kept[row] = math.isfinite(log_densities[row]) and (is_kept[row] or is_excused)
    return ends, log_densities, is_smooth, is_summit, is_kept, evaluations
