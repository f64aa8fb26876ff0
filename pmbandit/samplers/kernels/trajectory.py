"""The multinomial No-U-Turn transition (Hoffman and Gelman, 2014; Betancourt, 2017).

The tree is built by a loop instead of by recursion. A subtree is summarised by its
first momentum, its last momentum and the sum of its momenta; finished subtrees wait on a stack,
one for each size, and are merged like the digits of a binary counter. Every merge makes Stan's
three U-turn checks: over the whole, and over each half extended by one point of the other.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.density import Density
from pmbandit.samplers.kernels.integrator import (
    MOMENTUM,
    POSITION,
    WHITENED_GRADIENT,
    assign,
    continuous_size,
    dot,
)
from pmbandit.samplers.kernels.refinement import BLOCKED, TOO_STEEP, copy_point, refined_step
from pmbandit.samplers.kernels.settings import TRAJECTORY
from pmbandit.samplers.kernels.streams import fill_normal, uniform

POINTS = 5
CURRENT, _CANDIDATE, _BACKWARD_END, _FORWARD_END, _SPARE = range(POINTS)
"""The points in phase space that a transition works with."""

_FIRST, _LAST, _SUM = 0, 1, 2
"""The momenta that summarise a subtree."""


class Nuts(NamedTuple):
    step_size: float
    max_treedepth: int
    most_halvings: int


class Tree(NamedTuple):
    """The memory in which trajectories are built."""

    points: np.ndarray
    subtrees: np.ndarray
    """A stack with a place for each depth, then the whole tree and the subtree being built."""


class Transition(NamedTuple):
    log_density: float
    energy: float
    acceptance_rate: float
    """It counts only steps of full size as accepted."""
    tree_depth: int
    is_diverging: bool
    is_blocked: bool
    """Whether the trajectory ended at a hard bound."""


@inner(fastmath={"reassoc", "contract"})
def _merge(subtrees: np.ndarray, earlier: int, later: int) -> bool:
    """Extend the subtree `later` back over `earlier`, and say whether the result has turned."""
    whole_first = whole_last = left_first = left_last = right_first = right_last = 0.0
    for index in range(subtrees.shape[2]):
        first, inner_left = subtrees[earlier, _FIRST, index], subtrees[earlier, _LAST, index]
        inner_right, last = subtrees[later, _FIRST, index], subtrees[later, _LAST, index]
        left, right = subtrees[earlier, _SUM, index], subtrees[later, _SUM, index]
        whole_first += (left + right) * first
        whole_last += (left + right) * last
        left_first += (left + inner_right) * first
        left_last += (left + inner_right) * inner_right
        right_first += (inner_left + right) * inner_left
        right_last += (inner_left + right) * last
        subtrees[later, _FIRST, index] = first
        subtrees[later, _SUM, index] = left + right
    return min(whole_first, whole_last, left_first, left_last, right_first, right_last) <= 0


@inner()
def _copy_subtree(subtrees: np.ndarray, place: int, source: int) -> None:
    for part in range(3):
        for index in range(subtrees.shape[2]):
            subtrees[place, part, index] = subtrees[source, part, index]


@inner()
def _start_subtree(subtrees: np.ndarray, place: int, momentum: np.ndarray) -> None:
    for part in range(3):
        for index in range(len(momentum)):
            subtrees[place, part, index] = momentum[index]


@inner(error_model="numpy")
def transition(
    density: Density,
    covariance_root: np.ndarray,
    nuts: Nuts,
    stream: np.ndarray,
    log_density: float,
    tree: Tree,
) -> Transition:
    """Replace `tree.points[CURRENT]`, whose gradient must be up to date, by the next state."""
    points, subtrees = tree.points, tree.subtrees
    state, candidate = points[CURRENT], points[_CANDIDATE]
    whole, newest = nuts.max_treedepth, nuts.max_treedepth + 1
    fill_normal(stream, state[MOMENTUM][: continuous_size(covariance_root)])
    copy_point(points[_BACKWARD_END], state)
    copy_point(points[_FORWARD_END], state)
    _start_subtree(subtrees, whole, state[MOMENTUM])
    energy = 0.5 * dot(state[MOMENTUM], state[MOMENTUM]) - log_density
    largest_error = (
        TRAJECTORY.largest_drift if nuts.most_halvings else TRAJECTORY.divergence_threshold
    )
    total_weight, accepted = 1.0, 0.0
    steps = depth = halvings = 0
    backward_log_density = forward_log_density = log_density
    # Length counts the small steps between a subtree's points, so it is the same from any of them.
    length, longest = 0, (1 << nuts.max_treedepth) - 1
    is_stopped = was_forward = False

    while length < longest and not is_stopped:
        is_forward = uniform(stream) < 0.5
        edge = points[_FORWARD_END if is_forward else _BACKWARD_END]
        edge_log_density = forward_log_density if is_forward else backward_log_density
        step_size = nuts.step_size if is_forward else -nuts.step_size
        subtree_weight, candidate_log_density, subtree_length = 0.0, log_density, 0
        for leaf in range(1 << depth):
            step = refined_step(
                density,
                covariance_root,
                step_size,
                nuts.most_halvings,
                edge,
                edge_log_density,
                points[_SPARE],
            )
            edge_log_density, halvings = step.log_density, step.halvings
            steps += 1
            error = 0.5 * dot(edge[MOMENTUM], edge[MOMENTUM]) - edge_log_density - energy
            if halvings >= 0 and not error < largest_error:
                is_plain_divergence = math.isfinite(edge_log_density) and not nuts.most_halvings
                halvings = TOO_STEEP if is_plain_divergence else BLOCKED
            if halvings < 0:
                is_stopped = True
                break
            length += 1 << halvings
            if leaf > 0:
                subtree_length += 1 << halvings
            weight = math.exp(min(-error, 500.0))  # Reached only far from equilibrium.
            if halvings == 0:
                accepted += min(weight, 1.0)
            subtree_weight += weight
            if uniform(stream) * subtree_weight < weight:
                assign(candidate[POSITION], edge[POSITION])
                assign(candidate[WHITENED_GRADIENT], edge[WHITENED_GRADIENT])
                candidate_log_density = edge_log_density
            _start_subtree(subtrees, newest, edge[MOMENTUM])
            height, is_stopped = np.int64(0), subtree_length >= longest
            while (leaf >> height) & 1 and not is_stopped:
                is_stopped = _merge(subtrees, height, newest)
                height += 1
            if is_stopped:
                break
            _copy_subtree(subtrees, height, newest)
        if is_stopped:
            break

        if uniform(stream) * total_weight < subtree_weight:
            assign(state[POSITION], candidate[POSITION])
            assign(state[WHITENED_GRADIENT], candidate[WHITENED_GRADIENT])
            log_density = candidate_log_density
        total_weight += subtree_weight
        if is_forward:
            forward_log_density = edge_log_density
        else:
            backward_log_density = edge_log_density
        if is_forward != was_forward:  # Make the whole end where the new subtree begins.
            for index in range(subtrees.shape[2]):
                first = subtrees[whole, _FIRST, index]
                subtrees[whole, _FIRST, index] = subtrees[whole, _LAST, index]
                subtrees[whole, _LAST, index] = first
        is_stopped = _merge(subtrees, whole, newest)
        _copy_subtree(subtrees, whole, newest)
        was_forward = is_forward
        depth += 1
    return Transition(
        log_density=log_density,
        energy=energy,
        acceptance_rate=accepted / steps,
        tree_depth=depth,
        is_diverging=halvings == TOO_STEEP,
        is_blocked=halvings == BLOCKED,
    )
