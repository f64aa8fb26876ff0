"""Whole transitions: a NUTS trajectory, and then whichever other moves are switched on."""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import inner, kernel
from pmbandit.samplers.kernels.integrator import (
    POSITION,
    WHITENED_GRADIENT,
    assign,
    continuous_size,
    whiten_gradient,
)
from pmbandit.samplers.kernels.jumps import Mixture, hop, jump, pick, weigh_components
from pmbandit.samplers.kernels.levels import SWITCH_COST, gibbs_step, switch
from pmbandit.samplers.kernels.necks import move_children
from pmbandit.samplers.kernels.slices import Hierarchy, Scratch, slice_sample
from pmbandit.samplers.kernels.streams import accepts, new_stream, uniform
from pmbandit.samplers.kernels.target import GRADIENT, Target, evaluate
from pmbandit.samplers.kernels.trajectory import POINTS, STATE, Nuts, Transition, Tree, transition

STATISTICS = (
    "lp",
    "energy",
    "tree_depth",
    "region",
    "acceptance",
    "n_steps",
    "diverging",
    "blocked",
)
"""The columns that follow the position in a trace. The last four are means over a row's stride."""
LP, ENERGY, DEPTH, REGION, ACCEPTANCE, EVALUATIONS, DIVERGING, IS_BLOCKED = range(
    -len(STATISTICS), 0
)

MOST_LEVELS = 10_000
"""A discrete coordinate with a wider range gets no Gibbs step, only slice moves."""
_HOPS_A_GAP, _MOST_HOPS = 4, 64
_CHEAP_LEVELS = 64
"""Beyond this many levels, a Gibbs step opens each draw and is otherwise made only now and then."""


class Kernel(NamedTuple):
    """The moves of one transition, in their order. Each leaves the posterior as it is."""

    nuts: Nuts
    mixture: Mixture
    """The regions. Without jumps, it has only the main region's metric."""
    jump_count: int
    gaps: np.ndarray
    """The differences between peaks, to hop by. There may be none."""
    axes: np.ndarray
    """An `AXIS` for each coordinate, or none."""
    hierarchy: Hierarchy


class Schedule(NamedTuple):
    stride: int
    """The number of transitions between two rows of the trace."""
    gain: float
    """The log step size follows the excess acceptance rate by this much, and less as time goes."""
    target_accept: float
    seed: int


class Run(NamedTuple):
    """The statistics of many transitions."""

    step_size: float
    """The last one."""
    acceptance_rate: float
    evaluations: int
    divergences: int
    full_trees: int
    """How many trajectories reached the greatest depth."""


def new_trace(count: int, size: int) -> np.ndarray:
    """Return room for `count` rows of `size` coordinates."""
    return np.empty((count, size + len(STATISTICS)))


@inner(error_model="numpy")
def _along_axes(
    target: Target,
    hierarchy: Hierarchy,
    axes: np.ndarray,
    continuous: int,
    opens_draw: bool,
    stream: np.ndarray,
    position: np.ndarray,
    log_density: float,
    scratch: Scratch,
) -> tuple[float, int]:
    """Move one coordinate after another. Return the log density and the evaluations made."""
    evaluations = 0
    for index in range(len(axes)):
        axis = axes[index]
        for chance, depth in (axis["slice_chance"], 0), (axis["carry_chance"], hierarchy.depth):
            if uniform(stream) < chance:
                carried = Hierarchy(hierarchy.function, depth)
                log_density, used = slice_sample(
                    target, carried, axes, index, continuous, stream, position, log_density, scratch
                )
                evaluations += used
        others = int(min(axis["highest"] - axis["lowest"], MOST_LEVELS))
        if 0 < others < MOST_LEVELS and (opens_draw or uniform(stream) * others < _CHEAP_LEVELS):
            log_density = gibbs_step(target, axes, index, stream, position, log_density)
            evaluations += others
        if axis["partner"] >= 0:
            log_density = switch(target, axes, index, stream, position, log_density, scratch)
            evaluations += SWITCH_COST
    return log_density, evaluations


@inner(error_model="numpy")
def _trajectory(
    target: Target,
    nuts: Nuts,
    mixture: Mixture,
    axes: np.ndarray,
    stream: np.ndarray,
    log_density: float,
    tree: Tree,
    start: np.ndarray,
    shares: np.ndarray,
) -> tuple[float, Transition]:
    """Make a NUTS transition, and return the log density where the chain then is.

    `log_density` is NaN if it, or the state's gradient, is out of date. With several regions the
    trajectory takes the metric of one, drawn by its share of the mixture at the start. A Metropolis
    step corrects for its share at the end.
    """
    position, region, share = tree.points[STATE, POSITION], 0, 1.0
    if len(shares) > 1:
        weigh_components(mixture, axes, position, shares)
        region = pick(stream, shares)
        share = shares[region]
        assign(start, position)
    covariance_root = mixture.covariance_roots[region]
    if math.isnan(log_density):
        log_density = evaluate(target, position)
        whiten_gradient(covariance_root, target.output, tree.points[STATE, WHITENED_GRADIENT])
    if not continuous_size(covariance_root):
        return log_density, Transition(
            log_density=log_density,
            energy=-log_density,
            acceptance_rate=1.0,
            evaluations=0,
            tree_depth=0,
            is_diverging=False,
            is_blocked=False,
        )
    result = transition(target, covariance_root, nuts, stream, log_density, tree)
    if len(shares) > 1:
        weigh_components(mixture, axes, position, shares)
        if not accepts(stream, math.log(shares[region] / share)):
            assign(position, start)
            return log_density, result
    return result.log_density, result


@inner()
def _likeliest_region(
    mixture: Mixture, axes: np.ndarray, position: np.ndarray, shares: np.ndarray
) -> int:
    best = 0
    if len(shares) > 1:
        weigh_components(mixture, axes, position, shares)
        for region in range(len(shares)):
            best = region if shares[region] > shares[best] else best
    return best


@kernel(error_model="numpy", nogil=True)
def run_transitions(
    target: Target, moves: Kernel, schedule: Schedule, starts: np.ndarray, trace: np.ndarray
) -> Run:
    """Fill equal parts of `trace` from each of `starts`, whose densities must be finite."""
    nuts, mixture, axes, hierarchy = moves.nuts, moves.mixture, moves.axes, moves.hierarchy
    size, continuous = starts.shape[1], continuous_size(mixture.covariance_roots[0])
    stride, rows_a_chain = schedule.stride, len(trace) // len(starts)
    hop_count = min(_HOPS_A_GAP * len(moves.gaps), _MOST_HOPS)
    is_nuts_alone = moves.jump_count + hop_count + len(axes) == 0

    tree = Tree(np.zeros((POINTS, 3, size)), np.empty((nuts.max_treedepth + 2, 3, size)))
    scratch = Scratch(np.empty(size), np.empty(size), np.empty(GRADIENT + 2 * size))
    shares, diagonal = np.empty(max(len(mixture.centres), 2)), np.empty((1, continuous + 1))
    region_shares = shares[:-1]
    stream, position = new_stream(schedule.seed), tree.points[STATE, POSITION]

    log_density = accepted = 0.0
    all_evaluations = divergences = full_trees = 0
    for number in range(len(trace)):
        row, is_first = trace[number], number % rows_a_chain == 0
        row[ACCEPTANCE] = row[EVALUATIONS] = row[DIVERGING] = row[IS_BLOCKED] = 0.0
        if is_first:
            assign(position, starts[number // rows_a_chain])
        for turn in range(stride):
            known = log_density if is_nuts_alone and not is_first else math.nan
            log_density, result = _trajectory(
                target, nuts, mixture, axes, stream, known, tree, scratch.proposal, region_shares
            )
            evaluations = result.evaluations + moves.jump_count + hop_count
            if moves.jump_count:
                count = moves.jump_count
                log_density = jump(
                    target, mixture, axes, count, stream, position, log_density, scratch, shares
                )
            if hop_count:
                log_density = hop(
                    target, moves.gaps, hop_count, stream, position, log_density, scratch.proposal
                )
            if len(axes):
                opens_draw = is_first and len(starts) == 1
                log_density, used = _along_axes(
                    target,
                    hierarchy,
                    axes,
                    continuous,
                    opens_draw,
                    stream,
                    position,
                    log_density,
                    scratch,
                )
                evaluations += used
            if hierarchy.depth:
                log_density, used = move_children(
                    target, hierarchy, axes, stream, log_density, tree, scratch, diagonal
                )
                evaluations += used

            is_first = False
            row[ENERGY], row[DEPTH] = result.energy, result.tree_depth
            row[ACCEPTANCE] += result.acceptance_rate / stride
            row[EVALUATIONS] += evaluations / stride
            row[DIVERGING] += result.is_diverging / stride
            row[IS_BLOCKED] += result.is_blocked / stride
            all_evaluations += evaluations
            divergences += result.is_diverging
            full_trees += result.tree_depth == nuts.max_treedepth
            if schedule.gain:
                excess, done = (
                    result.acceptance_rate - schedule.target_accept,
                    number * stride + turn,
                )
                step_size = nuts.step_size * math.exp(schedule.gain * excess / (1 + done / 4))
                nuts = Nuts(step_size, nuts.max_treedepth, nuts.most_halvings)
        assign(row[:size], position)
        row[LP] = log_density
        row[REGION] = _likeliest_region(mixture, axes, position, region_shares)
        accepted += row[ACCEPTANCE]
    return Run(nuts.step_size, accepted / len(trace), all_evaluations, divergences, full_trees)
