"""A trajectory of a hierarchy's youngest generation, on the scale that its parents now give it.

No fixed metric suits both a funnel's neck and its mouth. While the parents are held, a metric may
depend on them, as in any Gibbs block.
"""

import math

from pmbandit.samplers.kernels.density import GRADIENT, call, evaluate
from pmbandit.samplers.kernels.integrator import WHITENED_GRADIENT, whiten_gradient
from pmbandit.samplers.kernels.settings import NECKS
from pmbandit.samplers.kernels.state import Kernel, State
from pmbandit.samplers.kernels.trajectory import CURRENT, Nuts, transition

_SD_A_SCALE = 1 / math.sqrt(2 * math.pi)
"""A conditional prior's scale is one over its density at its location."""


def neck_move(state: State, kernel: Kernel, log_density: float) -> float:
    """Move the group effects that their prior, and not the rows, holds in place."""
    density, position, priors = state.density, state.position, state.conditional_priors
    if not call(kernel.hierarchy.function, position, density.table, priors):
        return log_density
    covariance_root, free_count = state.diagonal_metric, 0
    for index in range(state.continuous_size):
        axis, scale = kernel.axes[index], priors[GRADIENT + len(position) + index]
        # A coordinate without parents has a scale of exactly 1.
        is_youngest = scale != 1 and not axis["carry_chance"]
        if is_youngest and _SD_A_SCALE * scale < NECKS.pinned_ratio * axis["scale"]:
            covariance_root[0, index] = min(_SD_A_SCALE * scale, axis["scale"])
            free_count += 1
        else:
            covariance_root[0, index] = 0.0
    if not free_count:
        return log_density

    evaluate(density, position)
    whiten_gradient(covariance_root, density.output, state.tree.points[CURRENT, WHITENED_GRADIENT])
    depth = min(NECKS.max_treedepth, kernel.nuts.max_treedepth)
    nuts = Nuts(free_count**-0.25, depth, NECKS.most_halvings)
    result = transition(density, covariance_root, nuts, state.stream, log_density, state.tree)
    return result.log_density
