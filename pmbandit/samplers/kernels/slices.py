"""Slice moves along one coordinate (Neal, 2003), which need no gradient and no step size.

A coordinate is sliced on the scale of asinh((x - centre) / scale). That is linear near the centre
and logarithmic beyond, so one interval spans a spike, a plateau and a Cauchy's tail.
"""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.density import GRADIENT, call, evaluate, is_resolved
from pmbandit.samplers.kernels.integrator import assign
from pmbandit.samplers.kernels.settings import ROUND_OFF, SLICES
from pmbandit.samplers.kernels.state import Hierarchy, Kernel, State
from pmbandit.samplers.kernels.streams import uniform


def slice_move(state: State, kernel: Kernel, log_density: float) -> float:
    """Slice each coordinate with the chances that its axis gives: alone, and with its children."""
    for index in range(len(kernel.axes)):
        axis = kernel.axes[index]
        alone = axis["slice_chance"], 0
        with_children = axis["carry_chance"], kernel.hierarchy.depth
        for chance, depth in (alone, with_children):
            if uniform(state.stream) < chance:
                carried = Hierarchy(kernel.hierarchy.function, depth)
                log_density = _slice_sample(state, carried, kernel.axes, index, log_density)
    return log_density


@inner(error_model="numpy")
def _slice_sample(
    state: State, hierarchy: Hierarchy, axes: np.ndarray, index: int, log_density: float
) -> float:
    """Move coordinate `index`, and return the log density.

    Its descendants in the hierarchy move along, as if a centred model were non-centred or the
    reverse (Yu and Meng, 2011). Give a hierarchy of depth 0 to move the coordinate alone.
    """
    density, stream, position = state.density, state.stream, state.position
    proposal, offsets, priors = state.proposal, state.spare, state.conditional_priors
    size, is_integer = len(position), index >= state.continuous_size
    centre, scale = axes[index]["centre"], axes[index]["scale"]
    # An integer stands for the unit interval above it.
    origin = math.asinh((position[index] + is_integer * uniform(stream) - centre) / scale)
    threshold = log_density + math.log(math.cosh(origin) * uniform(stream))
    if hierarchy.depth:
        if not call(hierarchy.function, position, density.table, priors):
            return log_density
        for other in range(size):
            prior_scale = priors[GRADIENT + size + other]
            offsets[other] = (position[other] - priors[GRADIENT + other]) / prior_scale
            if other != index:
                threshold += math.log(prior_scale)

    lower = origin - SLICES.width * uniform(stream)
    upper = lower + SLICES.width
    for _ in range(SLICES.most_shrinks):
        value = lower + (upper - lower) * uniform(stream)
        assign(proposal, position)
        proposal[index] = centre + scale * math.sinh(value)
        if is_integer:
            proposal[index] = np.floor(proposal[index])
        log_jacobian = _carry_children(hierarchy, density.table, index, offsets, proposal, priors)
        proposed = evaluate(density, proposal)
        margin = proposed + log_jacobian + math.log(math.cosh(value)) - threshold
        is_inside = margin > 0
        if is_inside and abs(value) > ROUND_OFF.far_slice:
            is_inside = margin < ROUND_OFF.largest_gain and is_resolved(
                density, state.continuous_size, proposal, proposed, priors[:size]
            )
        if is_inside:
            assign(position, proposal)
            return proposed
        if value < origin:
            lower = value
        else:
            upper = value
    return log_density


@inner(error_model="numpy")
def _carry_children(
    hierarchy: Hierarchy,
    table: np.ndarray,
    parent: int,
    offsets: np.ndarray,
    position: np.ndarray,
    priors: np.ndarray,
) -> float:
    """Put the other coordinates of `position` at `offsets` prior scales from their prior locations.

    Each pass settles one more generation. Returns the log Jacobian.
    """
    size, log_jacobian = len(position), 0.0
    for _ in range(hierarchy.depth):
        if not call(hierarchy.function, position, table, priors):
            return math.nan
        log_jacobian = 0.0
        for index in range(size):
            location, scale = priors[GRADIENT + index], priors[GRADIENT + size + index]
            if index != parent:
                position[index] = location + scale * offsets[index]
                log_jacobian += math.log(scale)
                # Round-off would put the children on their location, where the density is highest.
                if scale < ROUND_OFF.relative_nudge * abs(location):
                    return math.nan
    return log_jacobian
