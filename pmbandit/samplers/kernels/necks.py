"""A trajectory of a hierarchy's youngest generation, on the scale that its parents now give it.

No fixed metric suits both a funnel's neck and its mouth. While the parents are held, a metric may
depend on them, as in any Gibbs block.
"""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import POSITION, WHITENED_GRADIENT, whiten_gradient
from pmbandit.samplers.kernels.slices import Hierarchy, Scratch
from pmbandit.samplers.kernels.target import GRADIENT, Target, call, evaluate
from pmbandit.samplers.kernels.trajectory import STATE, Nuts, Tree, transition

_MOST_DEPTH, _HALVINGS = 4, 2
_SD_A_SCALE = 1 / math.sqrt(2 * math.pi)
"""A conditional prior's scale is one over its density at its location."""
_PINNED = 3.0
"""A child whose prior is this many times as wide as its posterior is in no neck, and is held."""


@inner(error_model="numpy")
def move_children(
    target: Target,
    hierarchy: Hierarchy,
    axes: np.ndarray,
    stream: np.ndarray,
    log_density: float,
    tree: Tree,
    scratch: Scratch,
    covariance_root: np.ndarray,
) -> tuple[float, int]:
    """Move the tree's state. Return its log density and the evaluations made.

    `covariance_root` is room for a diagonal metric.
    """
    state, priors = tree.points[STATE], scratch.conditional_priors
    position, count = state[POSITION], 0
    if not call(hierarchy.function, position, target.table, priors):
        return log_density, 0
    for index in range(covariance_root.shape[1] - 1):
        scale, usual = priors[GRADIENT + len(position) + index], axes[index]["scale"]
        # A coordinate without parents has a scale of exactly 1.
        is_youngest = scale != 1 and not axes[index]["carry_chance"]
        is_free = is_youngest and _SD_A_SCALE * scale < _PINNED * usual
        covariance_root[0, index] = min(_SD_A_SCALE * scale, usual) * is_free
        count += is_free
    if not count:
        return log_density, 0
    log_density = evaluate(target, position)
    whiten_gradient(covariance_root, target.output, state[WHITENED_GRADIENT])
    nuts = Nuts(count**-0.25, min(_MOST_DEPTH, len(tree.subtrees) - 2), _HALVINGS)
    result = transition(target, covariance_root, nuts, stream, log_density, tree)
    return result.log_density, result.evaluations + 1
