"""Run chains: each transition makes every move of the kernel in turn."""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import kernel
from pmbandit.samplers.kernels.calling import call_move
from pmbandit.samplers.kernels.density import Density, evaluate
from pmbandit.samplers.kernels.integrator import assign, continuous_size
from pmbandit.samplers.kernels.state import Kernel, new_state

STATISTICS = 9
"""How many columns follow the position in a trace. They are counted from the end."""
LOG_DENSITY, ENERGY, TREE_DEPTH, REGION, IS_START = range(-STATISTICS, -4)
"""These describe a recorded state. The last is 1 for the first state of a chain."""
ACCEPTANCE_RATE, EVALUATIONS, DIVERGING, BLOCKED = range(-4, 0)
"""These are means over the transitions that led from the state before."""


class Schedule(NamedTuple):
    thinning: int
    """The number of transitions between two recorded states."""
    step_gain: float
    """The log step size follows the excess acceptance rate by this much at first, and then less."""
    target_accept: float
    seed: int


class Totals(NamedTuple):
    """The statistics of all the transitions of a run."""

    last_step_size: float
    acceptance_rate: float
    divergences: int
    full_trees: int
    """How many trajectories reached the greatest depth."""


@kernel(error_model="numpy", nogil=True)
def run_transitions(
    density: Density, kernel: Kernel, schedule: Schedule, starts: np.ndarray, trace: np.ndarray
) -> Totals:
    """Fill `trace[chain, state]` from each of `starts`, whose densities must be finite."""
    continuous = continuous_size(kernel.mixture.covariance_roots[0])
    state = new_state(density, kernel, continuous, schedule.seed)
    info = state.info[0]
    info["step_size"], info["region"] = kernel.nuts.step_size, 0
    transitions = divergences = full_trees = 0
    accepted = 0.0
    for chain in range(len(starts)):
        assign(state.position, starts[chain])
        log_density = evaluate(density, state.position)
        info["has_gradient"], info["opens_draw"] = False, len(starts) == 1
        for number in range(trace.shape[1]):
            record = trace[chain, number]
            record[ACCEPTANCE_RATE] = record[DIVERGING] = record[BLOCKED] = 0.0
            evaluations_before = density.evaluations[0]
            for _ in range(schedule.thinning):
                for move in kernel.moves:
                    log_density = call_move(move, state, kernel, log_density)
                # The first move is NUTS, and the others do not keep the gradient up to date.
                info["has_gradient"], info["opens_draw"] = len(kernel.moves) == 1, False

                record[ACCEPTANCE_RATE] += info["acceptance_rate"] / schedule.thinning
                record[DIVERGING] += info["is_diverging"] / schedule.thinning
                record[BLOCKED] += info["is_blocked"] / schedule.thinning
                accepted += info["acceptance_rate"]
                divergences += info["is_diverging"]
                full_trees += info["tree_depth"] == kernel.nuts.max_treedepth

                excess = info["acceptance_rate"] - schedule.target_accept
                info["step_size"] *= math.exp(schedule.step_gain * excess / (1 + transitions / 4))
                transitions += 1
            assign(record[:-STATISTICS], state.position)
            record[LOG_DENSITY], record[ENERGY] = log_density, info["energy"]
            record[TREE_DEPTH], record[REGION] = info["tree_depth"], info["region"]
            record[IS_START] = number == 0
            record[EVALUATIONS] = (density.evaluations[0] - evaluations_before) / schedule.thinning
    return Totals(info["step_size"], accepted / transitions, divergences, full_trees)
