"""Moves between modes: shifts by the difference between two peaks, and independence proposals."""

import math

from pmbandit.samplers.kernels.density import evaluate, is_resolved
from pmbandit.samplers.kernels.integrator import assign, drift
from pmbandit.samplers.kernels.mixture import pick, weigh_components
from pmbandit.samplers.kernels.settings import ROUND_OFF
from pmbandit.samplers.kernels.state import Kernel, State
from pmbandit.samplers.kernels.streams import accepts, fill_normal, student_stretch, uniform


def difference_move(state: State, kernel: Kernel, log_density: float) -> float:
    """Make Metropolis steps that add or subtract the difference between two peaks.

    If each of k arms has two modes, k differences join all 2^k of the posterior's, which no
    mixture could.
    """
    position, proposal, stream = state.position, state.proposal, state.stream
    for _ in range(kernel.difference_count):
        difference = kernel.differences[int(uniform(stream) * len(kernel.differences))]
        sign = 1 if uniform(stream) < 0.5 else -1
        for index in range(len(position)):
            proposal[index] = position[index] + sign * difference[index]
        proposed = evaluate(state.density, proposal)
        if accepts(stream, proposed - log_density):
            assign(position, proposal)
            log_density = proposed
    return log_density


def jump_move(state: State, kernel: Kernel, log_density: float) -> float:
    """Make independence Metropolis steps from the mixture, and note the region that they end in."""
    position, proposal, stream = state.position, state.proposal, state.stream
    mixture, axes, shares = kernel.mixture, kernel.axes, state.shares
    continuous, widest = state.continuous_size, len(shares) - 1
    noise = state.spare[:continuous]
    log_weight = log_density - weigh_components(mixture, axes, position, shares)
    for _ in range(kernel.jump_count):
        number = pick(stream, mixture.components["weight"])
        component = mixture.components[number]
        assign(proposal, mixture.centres[number])
        fill_normal(stream, noise)
        stretch = student_stretch(stream, int(component["nu"]))
        drift(mixture.covariance_roots[number], proposal, noise, stretch * component["spread"])
        for index in range(continuous, len(position)):
            if uniform(stream) < component["redraw_chance"]:
                lowest, highest = axes[index]["lowest"], axes[index]["highest"]
                proposal[index] = lowest + math.floor(uniform(stream) * (highest - lowest + 1))

        proposed = evaluate(state.density, proposal)
        proposed_log_weight = proposed - weigh_components(mixture, axes, proposal, shares)
        log_ratio = proposed_log_weight - log_weight
        is_accepted = accepts(stream, log_ratio)
        if is_accepted and (stretch > ROUND_OFF.far_jump or number == widest):
            is_accepted = log_ratio < ROUND_OFF.largest_gain and is_resolved(
                state.density, continuous, proposal, proposed, state.spare
            )
        if is_accepted:
            assign(position, proposal)
            log_density, log_weight = proposed, proposed_log_weight

    likeliest = 0
    if widest > 1:
        weigh_components(mixture, axes, position, shares[:widest])
        for region in range(widest):
            if shares[region] > shares[likeliest]:
                likeliest = region
    state.info[0]["region"] = likeliest
    return log_density
