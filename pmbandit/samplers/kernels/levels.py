"""Moves of one discrete coordinate."""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import assign
from pmbandit.samplers.kernels.slices import HIGHEST, LOWEST, PARTNER, PRIOR_CENTRE, PRIOR_SCALE
from pmbandit.samplers.kernels.streams import accepts, fill_normal, student_stretch, uniform
from pmbandit.samplers.kernels.target import GRADIENT, evaluate

_NEWTON_STEPS = 3
_FREEDOM = 4

SWITCH_COST = 4 * _NEWTON_STEPS + 1


@inner()
def _is_in_range(axes: np.ndarray, index: int, position: np.ndarray) -> bool:
    return axes[LOWEST, index] <= position[index] <= axes[HIGHEST, index]


@inner(error_model="numpy")
def redraw(
    function: int,
    table: np.ndarray,
    axes: np.ndarray,
    index: int,
    stream: np.ndarray,
    position: np.ndarray,
    density: float,
    out: np.ndarray,
) -> float:
    """Make a Gibbs step over every level in the coordinate's range. Return the log density."""
    if not _is_in_range(axes, index, position):
        return density
    current = chosen = position[index]
    best = density - math.log(-math.log(uniform(stream)))  # The Gumbel-max trick.
    for level in range(int(axes[LOWEST, index]), int(axes[HIGHEST, index]) + 1):
        if level != current:
            position[index] = level
            proposed = evaluate(function, table, position, out)
            score = proposed - math.log(-math.log(uniform(stream)))
            if score > best:
                best, chosen, density = score, position[index], proposed
    position[index] = chosen
    return density


@inner(error_model="numpy")
def _conditional(
    function: int,
    table: np.ndarray,
    axes: np.ndarray,
    index: int,
    probe: np.ndarray,
    out: np.ndarray,
) -> tuple[float, float]:
    """Return about the mode and sd of a continuous coordinate, whatever its value in `probe`."""
    centre, widest = axes[PRIOR_CENTRE, index], axes[PRIOR_SCALE, index]
    scale = 0.01 * widest
    for _ in range(_NEWTON_STEPS):
        probe[index] = centre - scale
        evaluate(function, table, probe, out)
        below = out[GRADIENT + index]
        probe[index] = centre + scale
        evaluate(function, table, probe, out)
        curvature = max((below - out[GRADIENT + index]) / (2 * scale), 0.25 / widest**2)
        centre += 0.5 * (below + out[GRADIENT + index]) / curvature
        scale = curvature**-0.5
    return centre, scale


@inner(error_model="numpy")
def _log_student(value: float, centre: float, scale: float) -> float:
    squares = ((value - centre) / scale) ** 2
    return -math.log(scale) - 0.5 * (_FREEDOM + 1) * math.log1p(squares / _FREEDOM)


@inner(error_model="numpy")
def switch(
    function: int,
    table: np.ndarray,
    axes: np.ndarray,
    index: int,
    stream: np.ndarray,
    position: np.ndarray,
    density: float,
    work: np.ndarray,
    out: np.ndarray,
) -> float:
    """Propose another level together with a value of the coordinate that it switches on or off.

    A coefficient that is switched off roams its prior, and would seldom be where the rows want it.
    """
    lowest, highest = axes[LOWEST, index], axes[HIGHEST, index]
    if not _is_in_range(axes, index, position):
        return density
    partner, proposal, noise = int(axes[PARTNER, index]), work[0], work[1][:1]
    assign(proposal, position)
    centre, scale = _conditional(function, table, axes, partner, proposal, out)
    weight = density - _log_student(position[partner], centre, scale)
    other = lowest + math.floor(uniform(stream) * (highest - lowest))
    proposal[index] = other + (other >= position[index])
    centre, scale = _conditional(function, table, axes, partner, proposal, out)
    fill_normal(stream, noise)
    proposal[partner] = centre + scale * noise[0] * student_stretch(stream, np.int64(_FREEDOM))
    proposed = evaluate(function, table, proposal, out)
    if not accepts(stream, proposed - _log_student(proposal[partner], centre, scale) - weight):
        return density
    assign(position, proposal)
    return proposed
