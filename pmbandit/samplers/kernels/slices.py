"""Slice moves along one coordinate (Neal, 2003), which need no gradient and no step size.

A coordinate is sliced on the scale of asinh((x - centre) / scale). That is linear near the centre
and logarithmic beyond, so one interval spans a spike, a plateau and a Cauchy's tail.
"""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import assign
from pmbandit.samplers.kernels.streams import uniform
from pmbandit.samplers.kernels.target import GRADIENT, WINDFALL, call, evaluate, is_resolved

ROWS = 9
CENTRE, SCALE, SLIDE, CARRY, LOWEST, HIGHEST, PARTNER, PRIOR_CENTRE, PRIOR_SCALE = range(ROWS)
"""The rows of `axes`, which has a column for each coordinate.

`SLIDE` and `CARRY` are the chances of a slice move in a transition, without and with the
coordinate's children. The rest is for `levels`.
"""

_WIDTH, _FAR = 8.0, 2.5
_MOST_SHRINKS = 100
_RESOLUTION = 1e-13


@inner(error_model="numpy")
def _carry_children(
    frames: int,
    depth: int,
    table: np.ndarray,
    parent: int,
    offsets: np.ndarray,
    position: np.ndarray,
    frame: np.ndarray,
) -> float:
    """Put each other coordinate `offsets` prior scales from its prior location, in place.

    Each pass settles one more generation. Returns the log Jacobian.
    """
    size, log_jacobian = len(position), 0.0
    for _ in range(depth):
        if not call(frames, position, table, frame):
            return math.nan
        log_jacobian = 0.0
        for index in range(size):
            location, scale = frame[GRADIENT + index], frame[GRADIENT + size + index]
            if index != parent:
                position[index] = location + scale * offsets[index]
                log_jacobian += math.log(scale)
                # Round-off would put the children on their location, where the density is highest.
                if scale < _RESOLUTION * abs(location):
                    return math.nan
    return log_jacobian


@inner(error_model="numpy")
def slide(
    function: int,
    table: np.ndarray,
    frames: int,
    depth: int,
    axes: np.ndarray,
    index: int,
    continuous: int,
    stream: np.ndarray,
    position: np.ndarray,
    density: float,
    work: np.ndarray,
    frame: np.ndarray,
    out: np.ndarray,
) -> tuple[float, int]:
    """Move coordinate `index` in place. Return the log density and the evaluations made.

    With a `depth`, its descendants in a hierarchy move along, as if the model were non-centred
    (Yu and Meng, 2011). `frames` is the C function that gives their locations and scales.
    """
    size, proposal, offsets, is_integer = len(position), work[0], work[1], index >= continuous
    centre, scale = axes[CENTRE, index], axes[SCALE, index]
    # An integer stands for the unit interval above it.
    origin = math.asinh((position[index] + is_integer * uniform(stream) - centre) / scale)
    height = density + math.log(math.cosh(origin) * uniform(stream))
    if depth:
        if not call(frames, position, table, frame):
            return density, 0
        for other in range(size):
            spread = frame[GRADIENT + size + other]
            offsets[other] = (position[other] - frame[GRADIENT + other]) / spread
            height += math.log(spread) * (other != index)
    lower = origin - _WIDTH * uniform(stream)
    upper = lower + _WIDTH
    for attempt in range(_MOST_SHRINKS):
        value = lower + (upper - lower) * uniform(stream)
        assign(proposal, position)
        proposal[index] = centre + scale * math.sinh(value)
        if is_integer:
            proposal[index] = np.floor(proposal[index])
        log_jacobian = _carry_children(frames, depth, table, index, offsets, proposal, frame)
        proposed = evaluate(function, table, proposal, out)
        margin = proposed + log_jacobian + math.log(math.cosh(value)) - height
        is_inside = margin > 0
        if is_inside and abs(value) > _FAR:
            is_inside = margin < WINDFALL and is_resolved(
                function, table, continuous, proposal, proposed, frame[:size], out
            )
        if is_inside:
            assign(position, proposal)
            return proposed, attempt + 1
        lower, upper = (value, upper) if value < origin else (lower, value)
    return density, _MOST_SHRINKS
