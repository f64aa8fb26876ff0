"""Climb to the density's peaks.

SciPy's optimisers call back into Python at every step, which costs fifty times a small model's
gradient, and a search makes thousands of climbs. This is L-BFGS (Nocedal, 1980) in whitened
coordinates, with a line search that both shortens and lengthens its step.
"""

import math

import numpy as np

from pmbandit.kernel import inner, kernel
from pmbandit.samplers.kernels.integrator import (
    assign,
    continuous_size,
    dot,
    drift,
    whiten_gradient,
)
from pmbandit.samplers.kernels.target import GRADIENT, LOG_LIKELIHOOD, evaluate, is_resolved

_MEMORY = 8
_LEAST_GAIN = 1e-5
"""A climb has arrived when its next step promises less than this, twice running."""
_MOST_TRIALS = 40
_NUDGE, _LEAP = 1e-5, 10.0
"""A climb is down a neck if this relative change of position, either way, moves so many nats."""


@inner()
def _objective(
    function: int, table: np.ndarray, no_rows: np.ndarray, position: np.ndarray, outs: np.ndarray
) -> float:
    """Return the log density, less the prior's if `no_rows` is given. Fill `outs[0]` to match."""
    density = evaluate(function, table, position, outs[0])
    if not len(no_rows):
        return density
    evaluate(function, no_rows, position, outs[1])
    _add(outs[0][GRADIENT:], -1.0, outs[1][GRADIENT:])
    return outs[0, LOG_LIKELIHOOD]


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
def climb(
    function: int,
    table: np.ndarray,
    no_rows: np.ndarray,
    root: np.ndarray,
    most_steps: int,
    position: np.ndarray,
) -> tuple[float, bool, int]:
    """Move uphill, in place. Return the height, whether it is a smooth peak's, and the work."""
    size, evaluations = len(position), 1
    outs, weights = np.empty((2, GRADIENT + size)), np.empty(_MEMORY)
    moves, changes = np.zeros((_MEMORY, size)), np.zeros((_MEMORY, size))
    vectors = np.zeros((5, size))
    force, next_force, direction, trial, best = (
        vectors[0],
        vectors[1],
        vectors[2],
        vectors[3],
        vectors[4],
    )
    remembered, calm = np.int64(0), 0
    height = _objective(function, table, no_rows, position, outs)
    whiten_gradient(root, outs[0], force)
    for _ in range(most_steps if math.isfinite(height) else 0):
        assign(direction, force)
        _steer(moves, changes, remembered, weights, direction)
        slope = dot(direction, force)
        calm = calm + 1 if 0 <= slope < _LEAST_GAIN else 0
        if calm == 2 or slope < _LEAST_GAIN**3:
            calm = 2 * (slope >= 0)
            break
        length, taken, reached, is_cut = 1.0, 0.0, height, False
        for _ in range(_MOST_TRIALS):
            assign(trial, position)
            drift(root, trial, direction, length)
            found = _objective(function, table, no_rows, trial, outs)
            evaluations += 1
            if not found > max(reached, height + 1e-4 * length * slope):
                if taken:
                    break
                length, is_cut = length / 5, True
                continue
            taken, reached = length, found
            assign(best, trial)
            whiten_gradient(root, outs[0], next_force)
            if is_cut or dot(direction, next_force) < 0.9 * slope:
                break
            length *= 4
        if not taken:
            calm *= 2  # Round-off hides so small a gain; a larger one lies behind a wall.
            break
        _add(force, -1.0, next_force)
        if dot(direction, force) > 0:
            assign(changes[remembered % _MEMORY], force)
            for index in range(size):
                moves[remembered % _MEMORY, index] = taken * direction[index]
            remembered += 1
        assign(force, next_force)
        assign(position, best)
        height = reached
    return height, calm == 2, evaluations


@inner()
def _leaps(
    function: int,
    table: np.ndarray,
    continuous: int,
    position: np.ndarray,
    density: float,
    spare: np.ndarray,
    out: np.ndarray,
) -> tuple[float, float]:
    """Return how far the density moves if the position is nudged, one way and the other."""
    leap = other = 0.0
    for nudge in (_NUDGE, -_NUDGE):
        for index in range(len(position)):
            spare[index] = position[index] * (1 + nudge * math.cos(index) * (index < continuous))
        leap, other = other, abs(evaluate(function, table, spare, out) - density)
    return leap, other


@kernel(nogil=True)
def climb_each(
    function: int,
    table: np.ndarray,
    no_rows: np.ndarray,
    root: np.ndarray,
    limits: np.ndarray,
    starts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Return the first four fields of `checks.search.Peaks`, which climbs count, and the work.

    A climb is made again, with the next of `limits` on its steps, if it went down a bottomless neck
    or to where round-off decides the density. Rows that can be fitted exactly make such a neck. Its
    mass is nil, but a residual that rounds to 0 would trap a chain. A posterior's peak that is
    still round-off counts only if no climb did better.
    """
    (count, size), continuous, work = starts.shape, continuous_size(root), 0
    ends, heights = np.empty((count, size)), np.empty(count)
    flags = np.empty((3, count), np.bool_)
    is_smooth, is_summit, is_kept = flags[0], flags[1], flags[2]
    spare, out, has_sound = np.empty(size), np.empty(GRADIENT + size), False
    for row in range(count):
        end = ends[row]
        for steps in limits:
            assign(end, starts[row])
            heights[row], is_smooth[row], used = climb(function, table, no_rows, root, steps, end)
            work += used
            place = (
                function,
                table,
                continuous,
                end,
                evaluate(function, table, end, out),
                spare,
                out,
            )
            is_kept[row] = is_resolved(*place)
            leap, other = (0.0, 0.0) if is_smooth[row] else _leaps(*place)
            is_summit[row] = is_smooth[row] or math.isinf(leap + other)
            if is_kept[row] and not (leap > _LEAP and other > _LEAP):
                has_sound |= math.isfinite(heights[row])
                break
    for row in range(count):
        is_excused = len(no_rows) > 0 or not has_sound
        is_kept[row] = math.isfinite(heights[row]) and (is_kept[row] or is_excused)
    return ends, heights, is_smooth, is_summit, is_kept, work
