"""The multinomial No-U-Turn transition (Hoffman and Gelman, 2014; Betancourt, 2017).

The tree is built by a loop instead of by recursion. A stretch of trajectory is summarised by its
first momentum, its last momentum and the sum of its momenta; finished stretches wait on a stack,
one for each size, and are merged like the digits of a binary counter. Every merge makes Stan's
three U-turn checks: over the whole, and over each half extended by one point of the other.
"""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import assign, continuous_size, dot
from pmbandit.samplers.kernels.refinement import (
    BLOCKED,
    FORCE,
    MOMENTUM,
    POSITION,
    TOO_STEEP,
    copy_point,
    refined_step,
)
from pmbandit.samplers.kernels.streams import fill_normal, uniform

POINTS = 5
"""A transition's work space: the state, a candidate, the trajectory's two ends, and a spare."""

_DIVERGENCE = 1000.0
_DRIFT = 30.0
"""Refined steps each keep the energy. If they lose this much in all, the gradient is wrong."""
_FIRST, _LAST, _SUM = 0, 1, 2


@inner(fastmath={"reassoc", "contract"})
def _merge(stretches: np.ndarray, earlier: int, later: int) -> bool:
    """Extend the stretch `later` back over `earlier`, and say whether the result has turned."""
    whole_first = whole_last = left_first = left_last = right_first = right_last = 0.0
    for index in range(stretches.shape[2]):
        first, inner_left = stretches[earlier, _FIRST, index], stretches[earlier, _LAST, index]
        inner_right, last = stretches[later, _FIRST, index], stretches[later, _LAST, index]
        left, right = stretches[earlier, _SUM, index], stretches[later, _SUM, index]
        whole_first += (left + right) * first
        whole_last += (left + right) * last
        left_first += (left + inner_right) * first
        left_last += (left + inner_right) * inner_right
        right_first += (inner_left + right) * inner_left
        right_last += (inner_left + right) * last
        stretches[later, _FIRST, index] = first
        stretches[later, _SUM, index] = left + right
    return min(whole_first, whole_last, left_first, left_last, right_first, right_last) <= 0


@inner()
def _copy_stretch(stretches: np.ndarray, target: int, source: int) -> None:
    for part in range(3):
        for index in range(stretches.shape[2]):
            stretches[target, part, index] = stretches[source, part, index]


@inner()
def _start_stretch(stretches: np.ndarray, target: int, momentum: np.ndarray) -> None:
    for part in range(3):
        for index in range(len(momentum)):
            stretches[target, part, index] = momentum[index]


@inner(error_model="numpy")
def transition(
    function: int,
    table: np.ndarray,
    root: np.ndarray,
    step: float,
    halvings: int,
    stream: np.ndarray,
    log_density: float,
    points: np.ndarray,
    stretches: np.ndarray,
    out: np.ndarray,
) -> tuple[float, float, float, int, int, int]:
    """Replace `points[0]` by the next state.

    The last two of `stretches` are the whole trajectory and the stretch being built; the rest is
    the stack. Returns the log density, the energy, the acceptance rate of steps at full size, the
    number of gradients, the depth, and `refined_step`'s verdict on the last step.
    """
    state, candidate = points[0], points[1]
    max_depth = len(stretches) - 2
    whole, newest = max_depth, max_depth + 1
    fill_normal(stream, state[MOMENTUM][: continuous_size(root)])
    copy_point(points[2], state)
    copy_point(points[3], state)
    _start_stretch(stretches, whole, state[MOMENTUM])
    energy = 0.5 * dot(state[MOMENTUM], state[MOMENTUM]) - log_density
    total_weight, accepted, steps, gradients, depth, level = 1.0, 0.0, 0, 0, 0, 0
    backward_density = forward_density = log_density
    # Length counts the small steps between a stretch's points, so it is the same from any of them.
    length, longest = 0, (1 << max_depth) - 1
    is_stopped = was_forward = False

    while length < longest and not is_stopped:
        is_forward = uniform(stream) < 0.5
        edge = points[2 + is_forward]
        density = forward_density if is_forward else backward_density
        signed_step = step if is_forward else -step
        subtree_weight, candidate_density, subtree_length = 0.0, log_density, 0
        for leaf in range(1 << depth):
            density, level, work = refined_step(
                function, table, root, signed_step, halvings, edge, density, points[4], out
            )
            steps += 1
            gradients += work
            error = 0.5 * dot(edge[MOMENTUM], edge[MOMENTUM]) - density - energy
            if level >= 0 and not error < (_DRIFT if halvings else _DIVERGENCE):
                level = TOO_STEEP if math.isfinite(density) and not halvings else BLOCKED
            if level < 0:
                is_stopped = True
                break
            length += 1 << level
            subtree_length += (1 << level) * (leaf > 0)
            weight = math.exp(min(-error, 500.0))  # Reached only far from equilibrium.
            accepted += min(weight, 1.0) * (level == 0)
            subtree_weight += weight
            if uniform(stream) * subtree_weight < weight:
                assign(candidate[POSITION], edge[POSITION])
                assign(candidate[FORCE], edge[FORCE])
                candidate_density = density
            _start_stretch(stretches, newest, edge[MOMENTUM])
            height, is_stopped = np.int64(0), subtree_length >= longest
            while (leaf >> height) & 1 and not is_stopped:
                is_stopped = _merge(stretches, height, newest)
                height += 1
            if is_stopped:
                break
            _copy_stretch(stretches, height, newest)
        if is_stopped:
            break

        if uniform(stream) * total_weight < subtree_weight:
            assign(state[POSITION], candidate[POSITION])
            assign(state[FORCE], candidate[FORCE])
            log_density = candidate_density
        total_weight += subtree_weight
        forward_density = density if is_forward else forward_density
        backward_density = backward_density if is_forward else density
        if is_forward != was_forward:  # Make the whole end where the new subtree begins.
            for index in range(stretches.shape[2]):
                first = stretches[whole, _FIRST, index]
                stretches[whole, _FIRST, index] = stretches[whole, _LAST, index]
                stretches[whole, _LAST, index] = first
        is_stopped = _merge(stretches, whole, newest)
        _copy_stretch(stretches, whole, newest)
        was_forward = is_forward
        depth += 1
    return log_density, energy, accepted / steps, gradients, depth, level
