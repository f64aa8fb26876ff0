"""Slice moves along one coordinate (Neal, 2003), which need no gradient and no step size.

A coordinate is sliced on the scale of asinh((x - centre) / scale). That is linear near the centre
and logarithmic beyond, so one interval spans a spike, a plateau and a Cauchy's tail.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import assign
from pmbandit.samplers.kernels.streams import uniform
from pmbandit.samplers.kernels.target import (
    GRADIENT,
    LARGEST_REAL_GAIN,
    Target,
    call,
    evaluate,
    is_resolved,
)

AXIS = np.dtype(
    [
        ("centre", float),  # The posterior's, as is the scale.
        ("scale", float),
        ("slice_chance", float),  # The chance of a slice move in a transition.
        ("carry_chance", float),  # The chance of one that takes the coordinate's children along.
        ("lowest", float),  # A discrete coordinate's usual range of levels.
        ("highest", float),
        ("partner", np.int64),  # The continuous coordinate that it switches on or off, or -1.
        ("prior_centre", float),
        ("prior_scale", float),
    ]
)
"""What the moves of one coordinate know about it."""

_WIDTH, _FAR = 8.0, 2.5
"""On the asinh scale, the first interval's width, and where a point is checked for round-off."""
_MOST_SHRINKS = 100
_RESOLUTION = 1e-13
"""A child's prior scale is lost in round-off below this share of its prior location."""


class Hierarchy(NamedTuple):
    function: int
    """The address of the code that gives each coordinate's prior location and scale."""
    depth: int
    """The number of generations below the top, which is 0 in a model without a hierarchy."""


class Scratch(NamedTuple):
    """Arrays that a move may overwrite, since it cannot allocate its own."""

    proposal: np.ndarray
    spare: np.ndarray
    conditional_priors: np.ndarray
    """The output of `Hierarchy.function`: from `GRADIENT` on, the locations and then the scales."""


@inner(error_model="numpy")
def _carry_children(
    target: Target, hierarchy: Hierarchy, parent: int, offsets: np.ndarray, scratch: Scratch
) -> float:
    """Put the proposal's other coordinates `offsets` prior scales from their prior locations.

    Each pass settles one more generation. Returns the log Jacobian.
    """
    position, priors = scratch.proposal, scratch.conditional_priors
    size, log_jacobian = len(position), 0.0
    for _ in range(hierarchy.depth):
        if not call(hierarchy.function, position, target.table, priors):
            return math.nan
        log_jacobian = 0.0
        for index in range(size):
            location, scale = priors[GRADIENT + index], priors[GRADIENT + size + index]
            if index != parent:
                position[index] = location + scale * offsets[index]
                log_jacobian += math.log(scale)
                # Round-off would put the children on their location, where the density is highest.
                if scale < _RESOLUTION * abs(location):
                    return math.nan
    return log_jacobian


@inner(error_model="numpy")
def slice_sample(
    target: Target,
    hierarchy: Hierarchy,
    axes: np.ndarray,
    index: int,
    continuous: int,
    stream: np.ndarray,
    position: np.ndarray,
    log_density: float,
    scratch: Scratch,
) -> tuple[float, int]:
    """Move coordinate `index` in place. Return the log density and the evaluations made.

    Its descendants in the hierarchy move along, as if the model were non-centred (Yu and Meng,
    2011). Give a hierarchy of depth 0 to move the coordinate alone.
    """
    proposal, offsets, priors = scratch.proposal, scratch.spare, scratch.conditional_priors
    size, is_integer = len(position), index >= continuous
    centre, scale = axes[index]["centre"], axes[index]["scale"]
    # An integer stands for the unit interval above it.
    origin = math.asinh((position[index] + is_integer * uniform(stream) - centre) / scale)
    height = log_density + math.log(math.cosh(origin) * uniform(stream))
    if hierarchy.depth:
        if not call(hierarchy.function, position, target.table, priors):
            return log_density, 0
        for other in range(size):
            prior_scale = priors[GRADIENT + size + other]
            offsets[other] = (position[other] - priors[GRADIENT + other]) / prior_scale
            height += math.log(prior_scale) * (other != index)
    lower = origin - _WIDTH * uniform(stream)
    upper = lower + _WIDTH
    for attempt in range(_MOST_SHRINKS):
        value = lower + (upper - lower) * uniform(stream)
        assign(proposal, position)
        proposal[index] = centre + scale * math.sinh(value)
        if is_integer:
            proposal[index] = np.floor(proposal[index])
        log_jacobian = _carry_children(target, hierarchy, index, offsets, scratch)
        proposed = evaluate(target, proposal)
        margin = proposed + log_jacobian + math.log(math.cosh(value)) - height
        is_inside = margin > 0
        if is_inside and abs(value) > _FAR:
            is_inside = margin < LARGEST_REAL_GAIN and is_resolved(
                target, continuous, proposal, proposed, priors[:size]
            )
        if is_inside:
            assign(position, proposal)
            return proposed, attempt + 1
        lower, upper = (value, upper) if value < origin else (lower, value)
    return log_density, _MOST_SHRINKS
