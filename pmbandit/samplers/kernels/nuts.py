"""The first move of every transition: a NUTS trajectory of the continuous coordinates."""

import math

from pmbandit.samplers.kernels.density import evaluate
from pmbandit.samplers.kernels.integrator import WHITENED_GRADIENT, assign, whiten_gradient
from pmbandit.samplers.kernels.mixture import pick, weigh_components
from pmbandit.samplers.kernels.state import Kernel, State
from pmbandit.samplers.kernels.streams import accepts
from pmbandit.samplers.kernels.trajectory import CURRENT, Nuts, transition


def nuts_move(state: State, kernel: Kernel, log_density: float) -> float:
    """Make a NUTS transition, and describe it in `state.info`.

    With several regions the trajectory takes the metric of one, drawn by its share of the mixture
    at the start. A Metropolis step corrects for its share at the end.
    """
    info, mixture, position = state.info[0], kernel.mixture, state.position
    if not state.continuous_size:
        info["energy"], info["acceptance_rate"], info["tree_depth"] = -log_density, 1.0, 0
        info["is_diverging"] = info["is_blocked"] = False
        return log_density

    shares, start = state.shares[:-1], state.proposal
    region, share_at_start = 0, 1.0
    if len(shares) > 1:
        weigh_components(mixture, kernel.axes, position, shares)
        region = pick(state.stream, shares)
        share_at_start = shares[region]
        assign(start, position)
    covariance_root = mixture.covariance_roots[region]
    if not info["has_gradient"]:
        evaluate(state.density, position)
        gradient = state.tree.points[CURRENT, WHITENED_GRADIENT]
        whiten_gradient(covariance_root, state.density.output, gradient)

    nuts = Nuts(info["step_size"], kernel.nuts.max_treedepth, kernel.nuts.most_halvings)
    result = transition(state.density, covariance_root, nuts, state.stream, log_density, state.tree)
    info["energy"], info["tree_depth"] = result.energy, result.tree_depth
    info["acceptance_rate"] = result.acceptance_rate
    info["is_diverging"], info["is_blocked"] = result.is_diverging, result.is_blocked

    if len(shares) > 1:
        weigh_components(mixture, kernel.axes, position, shares)
        if not accepts(state.stream, math.log(shares[region] / share_at_start)):
            assign(position, start)
            return log_density
    return result.log_density
