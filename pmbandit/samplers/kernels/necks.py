"""A trajectory of a hierarchy's youngest generation, on the scale that its parents now give it.

No fixed metric suits both a funnel's neck and its mouth. While the parents are held, a metric may
depend on them, as in any Gibbs block.
"""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import whiten_gradient
from pmbandit.samplers.kernels.refinement import FORCE, POSITION
from pmbandit.samplers.kernels.slices import CARRY, SCALE
from pmbandit.samplers.kernels.target import GRADIENT, call, evaluate
from pmbandit.samplers.kernels.trajectory import transition

_MOST_DEPTH, _HALVINGS = 4, 2
_SD_A_FRAME = 1 / math.sqrt(2 * math.pi)
_PINNED = 3.0
"""A child whose prior is this many times as wide as its posterior is in no neck, and is held."""


@inner(error_model="numpy")
def move_children(
    function: int,
    table: np.ndarray,
    frames: int,
    axes: np.ndarray,
    stream: np.ndarray,
    density: float,
    root: np.ndarray,
    points: np.ndarray,
    stretches: np.ndarray,
    frame: np.ndarray,
    out: np.ndarray,
) -> tuple[float, int]:
    """Move `points[0]`, with `root` as room for a diagonal metric. Return its density, and work."""
    position, count = points[0, POSITION], 0
    if not call(frames, position, table, frame):
        return density, 0
    for index in range(root.shape[1] - 1):
        scale, usual = frame[GRADIENT + len(position) + index], axes[SCALE, index]
        # A coordinate without a frame has a scale of exactly 1.
        is_free = not axes[CARRY, index] and scale != 1 and _SD_A_FRAME * scale < _PINNED * usual
        root[0, index] = min(_SD_A_FRAME * scale, usual) * is_free
        count += is_free
    if not count:
        return density, 0
    density = evaluate(function, table, position, out)
    whiten_gradient(root, out, points[0, FORCE])
    density, _, _, evaluations, _, _ = transition(
        function, table, root, count**-0.25, np.int64(_HALVINGS), stream, density, points,
        stretches[: _MOST_DEPTH + 2], out,
    )  # fmt: skip
    return density, evaluations + 1
