"""Moves of one discrete coordinate."""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import assign
from pmbandit.samplers.kernels.slices import Scratch
from pmbandit.samplers.kernels.streams import accepts, fill_normal, student_stretch, uniform
from pmbandit.samplers.kernels.target import GRADIENT, Target, evaluate

_NEWTON_STEPS = 3
_NU = 4
"""The degrees of freedom of the proposal for a switched coordinate."""

SWITCH_COST = 4 * _NEWTON_STEPS + 1
"""The number of evaluations that a `switch` makes."""


@inner()
def _is_in_range(axes: np.ndarray, index: int, position: np.ndarray) -> bool:
    return axes[index]["lowest"] <= position[index] <= axes[index]["highest"]


@inner(error_model="numpy")
def gibbs_step(
    target: Target,
    axes: np.ndarray,
    index: int,
    stream: np.ndarray,
    position: np.ndarray,
    log_density: float,
) -> float:
    """Make a Gibbs step over every level in the coordinate's range. Return the log density."""
    if not _is_in_range(axes, index, position):
        return log_density
    current = chosen = position[index]
    best = log_density - math.log(-math.log(uniform(stream)))  # The Gumbel-max trick.
    for level in range(int(axes[index]["lowest"]), int(axes[index]["highest"]) + 1):
        if level != current:
            position[index] = level
            proposed = evaluate(target, position)
            score = proposed - math.log(-math.log(uniform(stream)))
            if score > best:
                best, chosen, log_density = score, position[index], proposed
    position[index] = chosen
    return log_density


@inner(error_model="numpy")
def _conditional(
    target: Target,
    axes: np.ndarray,
    index: int,
    probe: np.ndarray,
) -> tuple[float, float]:
    """Return about the mode and sd of a continuous coordinate, whatever its value in `probe`."""
    centre, widest = axes[index]["prior_centre"], axes[index]["prior_scale"]
    scale = 0.01 * widest
    for _ in range(_NEWTON_STEPS):
        probe[index] = centre - scale
        evaluate(target, probe)
        below = target.output[GRADIENT + index]
        probe[index] = centre + scale
        evaluate(target, probe)
        curvature = max((below - target.output[GRADIENT + index]) / (2 * scale), 0.25 / widest**2)
        centre += 0.5 * (below + target.output[GRADIENT + index]) / curvature
        scale = curvature**-0.5
    return centre, scale


@inner(error_model="numpy")
def _log_student(value: float, centre: float, scale: float) -> float:
    squares = ((value - centre) / scale) ** 2
    return -math.log(scale) - 0.5 * (_NU + 1) * math.log1p(squares / _NU)


@inner(error_model="numpy")
def switch(
    target: Target,
    axes: np.ndarray,
    index: int,
    stream: np.ndarray,
    position: np.ndarray,
    log_density: float,
    scratch: Scratch,
) -> float:
    """Propose another level together with a value of the coordinate that it switches on or off.

    A coefficient that is switched off roams its prior, and would seldom be where the rows want it.
    """
    lowest, highest = axes[index]["lowest"], axes[index]["highest"]
    if not _is_in_range(axes, index, position):
        return log_density
    partner, proposal, noise = axes[index]["partner"], scratch.proposal, scratch.spare[:1]
    assign(proposal, position)
    centre, scale = _conditional(target, axes, partner, proposal)
    weight = log_density - _log_student(position[partner], centre, scale)
    other = lowest + math.floor(uniform(stream) * (highest - lowest))
    proposal[index] = other + (other >= position[index])
    centre, scale = _conditional(target, axes, partner, proposal)
    fill_normal(stream, noise)
    proposal[partner] = centre + scale * noise[0] * student_stretch(stream, np.int64(_NU))
    proposed = evaluate(target, proposal)
    if not accepts(stream, proposed - _log_student(proposal[partner], centre, scale) - weight):
        return log_density
    assign(position, proposal)
    return proposed
