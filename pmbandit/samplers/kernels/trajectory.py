"""The multinomial No-U-Turn transition (Hoffman and Gelman, 2014; Betancourt, 2017).

The tree is built by a loop instead of by recursion. A stretch of trajectory is summarised by its
first momentum, its last momentum and the sum of its momenta; finished stretches wait on a stack,
one for each size, and are merged like the digits of a binary counter. Every merge makes Stan's
three U-turn checks: over the whole, and over each half extended by one point of the other.
"""

import math

import numpy as np
from numba import njit

from pmbandit.samplers.kernels.integrator import assign, dot, leapfrog, whiten_gradient
from pmbandit.samplers.kernels.streams import fill_normal, new_stream, uniform
from pmbandit.samplers.kernels.target import GRADIENT, evaluate

STATISTICS = ("lp", "energy", "acceptance_rate", "n_steps", "tree_depth", "diverging", "step_size")
"""The columns that follow the position in each row of a trace."""

_DIVERGENCE = 1000.0
_FIRST, _LAST, _SUM = 0, 1, 2
_POSITION, _MOMENTUM, _FORCE = 0, 1, 2


@njit(cache=True, _nrt=False, fastmath={"reassoc", "contract"})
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


@njit(cache=True, _nrt=False)
def _copy_stretch(stretches: np.ndarray, target: int, source: int) -> None:
    for part in range(3):
        for index in range(stretches.shape[2]):
            stretches[target, part, index] = stretches[source, part, index]


@njit(cache=True, _nrt=False)
def _start_stretch(stretches: np.ndarray, target: int, momentum: np.ndarray) -> None:
    for part in range(3):
        for index in range(len(momentum)):
            stretches[target, part, index] = momentum[index]


@njit(cache=True, _nrt=False, error_model="numpy")
def _transition(
    function: int,
    table: np.ndarray,
    factor: np.ndarray,
    step: float,
    stream: np.ndarray,
    log_density: float,
    points: np.ndarray,
    stretches: np.ndarray,
    out: np.ndarray,
) -> tuple[float, float, float, int, int, bool]:
    """Replace `points[0]` by the next state, and return the transition's statistics.

    `points` holds the state, the subtree's candidate, and the trajectory's two ends. The last two
    of `stretches` are the whole trajectory and the stretch being built; the rest is the stack.
    """
    state, candidate = points[0], points[1]
    max_depth = len(stretches) - 2
    whole, newest = max_depth, max_depth + 1
    fill_normal(stream, state[_MOMENTUM])
    for end in (2, 3):
        for part in range(3):
            assign(points[end, part], state[part])
    _start_stretch(stretches, whole, state[_MOMENTUM])
    energy = 0.5 * dot(state[_MOMENTUM], state[_MOMENTUM]) - log_density
    total_weight, accepted, steps, depth = 1.0, 0.0, 0, 0
    is_divergent = is_stopped = was_forward = False

    while depth < max_depth and not is_stopped:
        is_forward = uniform(stream) < 0.5
        edge = points[2 + is_forward]
        position, momentum, force = edge[_POSITION], edge[_MOMENTUM], edge[_FORCE]
        signed_step = step if is_forward else -step
        subtree_weight, candidate_density = 0.0, log_density
        for leaf in range(1 << depth):
            density = leapfrog(function, table, factor, signed_step, position, momentum, force, out)
            steps += 1
            error = 0.5 * dot(momentum, momentum) - density - energy
            if not error < _DIVERGENCE:
                # Leaving the support ends a trajectory too, but is no fault of the integrator.
                is_divergent, is_stopped = math.isfinite(density), True
                break
            weight = math.exp(min(-error, 500.0))  # Reached only far from equilibrium.
            accepted += min(weight, 1.0)
            subtree_weight += weight
            if uniform(stream) * subtree_weight < weight:
                assign(candidate[_POSITION], position)
                assign(candidate[_FORCE], force)
                candidate_density = density
            _start_stretch(stretches, newest, momentum)
            level = 0
            while (leaf >> level) & 1 and not is_stopped:
                is_stopped = _merge(stretches, level, newest)
                level += 1
            if is_stopped:
                break
            _copy_stretch(stretches, level, newest)
        if is_stopped:
            break

        if uniform(stream) * total_weight < subtree_weight:
            assign(state[_POSITION], candidate[_POSITION])
            assign(state[_FORCE], candidate[_FORCE])
            log_density = candidate_density
        total_weight += subtree_weight
        if is_forward != was_forward:  # Make the whole end where the new subtree begins.
            for index in range(len(momentum)):
                first = stretches[whole, _FIRST, index]
                stretches[whole, _FIRST, index] = stretches[whole, _LAST, index]
                stretches[whole, _LAST, index] = first
        is_stopped = _merge(stretches, whole, newest)
        _copy_stretch(stretches, whole, newest)
        was_forward = is_forward
        depth += 1
    return log_density, energy, accepted / steps, steps, depth, is_divergent


def new_trace(count: int, size: int) -> np.ndarray:
    """Return room for `count` transitions of `size` coordinates."""
    return np.empty((count, size + len(STATISTICS)))


@njit(cache=True, error_model="numpy", nogil=True)
def advance(
    function: int,
    table: np.ndarray,
    start: np.ndarray,
    factor: np.ndarray,
    step: float,
    max_depth: int,
    target_accept: float,
    gain: float,
    seed: int,
    trace: np.ndarray,
) -> tuple[float, float, int, int, int]:
    """Fill `trace` with transitions from `start`, whose density must be finite.

    After each, the log step size moves by `gain` times the acceptance rate's excess over its
    target; the gain falls as transitions go by. Returns the last step size, the mean
    acceptance rate, and the numbers of steps, divergences and trees that reached `max_depth`.
    """
    size, count = len(start), len(trace)
    stream = new_stream(seed)
    points = np.empty((4, 3, size))
    stretches = np.empty((max_depth + 2, 3, size))
    out = np.empty(GRADIENT + size)
    assign(points[0, _POSITION], start)
    log_density = evaluate(function, table, start, out)
    whiten_gradient(factor, out, points[0, _FORCE])
    accepted, all_steps, divergences, saturated = 0.0, 0, 0, 0
    for number in range(count):
        log_density, energy, acceptance, steps, depth, is_divergent = _transition(
            function, table, factor, step, stream, log_density, points, stretches, out
        )
        row = trace[number]
        assign(row[:size], points[0, _POSITION])
        row[size], row[size + 1], row[size + 2] = log_density, energy, acceptance
        row[size + 3], row[size + 4] = steps, depth
        row[size + 5], row[size + 6] = is_divergent, step
        accepted += acceptance
        all_steps += steps
        divergences += is_divergent
        saturated += depth == max_depth
        step *= math.exp(gain * (acceptance - target_accept) / (1 + number / 4))
    return step, accepted / count, all_steps, divergences, saturated
