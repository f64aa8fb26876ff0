"""Moves of the discrete coordinates."""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.density import GRADIENT, Density, evaluate
from pmbandit.samplers.kernels.integrator import assign
from pmbandit.samplers.kernels.settings import LEVELS
from pmbandit.samplers.kernels.state import Kernel, State
from pmbandit.samplers.kernels.streams import accepts, fill_normal, student_stretch, uniform


def level_move(state: State, kernel: Kernel, log_density: float) -> float:
    """Move each discrete coordinate that is within its usual range. Slices cover the rest."""
    for index in range(state.continuous_size, len(kernel.axes)):
        axis = kernel.axes[index]
        if not axis["lowest"] <= state.position[index] <= axis["highest"]:
            continue
        other_levels = axis["highest"] - axis["lowest"]
        is_due = uniform(state.stream) * other_levels < LEVELS.levels_a_transition
        if 0 < other_levels < LEVELS.most_levels and (is_due or state.info[0]["opens_draw"]):
            log_density = _gibbs_step(state, kernel.axes, index, log_density)
        if axis["switched"] >= 0:
            log_density = _switch(state, kernel.axes, index, log_density)
    return log_density


@inner(error_model="numpy")
def _gibbs_step(state: State, axes: np.ndarray, index: int, log_density: float) -> float:
    """Draw the coordinate from all the levels in its range, by the Gumbel-max trick."""
    position, stream = state.position, state.stream
    current = chosen = position[index]
    best = log_density - math.log(-math.log(uniform(stream)))
    for level in range(int(axes[index]["lowest"]), int(axes[index]["highest"]) + 1):
        if level != current:
            position[index] = level
            proposed = evaluate(state.density, position)
            score = proposed - math.log(-math.log(uniform(stream)))
            if score > best:
                best, chosen, log_density = score, position[index], proposed
    position[index] = chosen
    return log_density


@inner(error_model="numpy")
def _switch(state: State, axes: np.ndarray, index: int, log_density: float) -> float:
    """Propose another level together with a value of the coefficient that it switches on or off.

    A coefficient that is switched off roams its prior, and would seldom be where the rows want it.
    """
    position, proposal, stream = state.position, state.proposal, state.stream
    lowest, highest = axes[index]["lowest"], axes[index]["highest"]
    coefficient, noise = axes[index]["switched"], state.spare[:1]
    assign(proposal, position)
    centre, scale = _conditional(state.density, axes, coefficient, proposal)
    log_weight = log_density - _log_student(position[coefficient], centre, scale)

    other = lowest + math.floor(uniform(stream) * (highest - lowest))
    proposal[index] = other + 1 if other >= position[index] else other
    centre, scale = _conditional(state.density, axes, coefficient, proposal)
    fill_normal(stream, noise)
    proposal[coefficient] = centre + scale * noise[0] * student_stretch(stream, LEVELS.nu)
    proposed = evaluate(state.density, proposal)
    proposed_log_weight = proposed - _log_student(proposal[coefficient], centre, scale)
    # Barker's rule. By Metropolis's, an even choice would flip every time, and so be predictable.
    if not accepts(stream, -math.log1p(math.exp(log_weight - proposed_log_weight))):
        return log_density
    assign(position, proposal)
    return proposed


@inner(error_model="numpy")
def _conditional(
    density: Density, axes: np.ndarray, index: int, probe: np.ndarray
) -> tuple[float, float]:
    """Return about the mode and sd of a continuous coordinate, whatever its value in `probe`."""
    centre, prior_scale = axes[index]["prior_centre"], axes[index]["prior_scale"]
    scale, least_curvature = 0.01 * prior_scale, 0.25 / prior_scale**2
    for _ in range(LEVELS.newton_steps):
        probe[index] = centre - scale
        evaluate(density, probe)
        below = density.output[GRADIENT + index]
        probe[index] = centre + scale
        evaluate(density, probe)
        above = density.output[GRADIENT + index]
        curvature = max((below - above) / (2 * scale), least_curvature)
        centre += 0.5 * (below + above) / curvature
        scale = curvature**-0.5
    return centre, scale


@inner(error_model="numpy")
def _log_student(value: float, centre: float, scale: float) -> float:
    squares = ((value - centre) / scale) ** 2
    return -math.log(scale) - 0.5 * (LEVELS.nu + 1) * math.log1p(squares / LEVELS.nu)
