"""Tell one peak from another: two places are of one peak if a path between them has no valley."""

import math

import numpy as np

from pmbandit.kernel import inner, kernel
from pmbandit.samplers.kernels.climb import climb
from pmbandit.samplers.kernels.target import GRADIENT, evaluate

_FRACTIONS = (0.503, 0.271, 0.743, 0.097, 0.019, 0.887, 0.003)
"""Where to look for a valley, from the lower end. Uneven, so that no period fits them all."""
_LEAST_DIP = 0.01
_NEIGHBOURS = 3
_MOST_LEGS, _STEPS_A_LEG = 32, np.int64(30)
_LONGEST_LEG, _SHORTEST_LEG = 0.5, 0.005
"""As shares of the way that is left."""


@inner(error_model="numpy")
def _distance(scales: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        gap = first[index] - second[index]
        if gap:
            total += (gap / scales[index]) ** 2 if index < len(scales) else math.inf
    return math.sqrt(total)


@inner(_nrt=True)
def _has_valley(
    function: int, table: np.ndarray, start: np.ndarray, goal: np.ndarray, floor: float
) -> tuple[bool, int]:
    """Say whether the density falls to `floor` on a straight line. Also return the work."""
    out, between = np.empty(GRADIENT + len(start)), np.empty(len(start))
    for number, fraction in enumerate(_FRACTIONS):
        for index in range(len(start)):
            between[index] = start[index] + fraction * (goal[index] - start[index])
        if not evaluate(function, table, between, out) > floor:
            return True, number + 1
    return False, len(_FRACTIONS)


@inner(_nrt=True, error_model="numpy")
def _has_ridge(
    function: int,
    table: np.ndarray,
    root: np.ndarray,
    scales: np.ndarray,
    start: np.ndarray,
    goal: np.ndarray,
    floor: float,
) -> tuple[bool, int]:
    """Say whether straight legs along a bent ridge reach `goal` above `floor`, and the work.

    Climbs stall at many places on a thin ridge, and a straight line between two of them leaves it.
    Each leg aims at the goal, and ends where a climb from there comes back to the ridge.
    """
    here, share, work = start, _LONGEST_LEG, 0
    for _ in range(_MOST_LEGS):
        aim = np.empty(len(start))
        for index in range(len(start)):
            aim[index] = here[index] + share * (goal[index] - here[index])
        height, _, climbed = climb(function, table, table[:0], root, _STEPS_A_LEG, aim)
        is_cut, used = _has_valley(function, table, here, aim, floor)
        work += climbed + used
        if is_cut or not height > floor:
            share /= 4
            if share < _SHORTEST_LEG:
                break
            continue
        if _distance(scales, aim, goal) > (1 - share / 4) * _distance(scales, here, goal):
            break
        here, share = aim, min(2 * share, _LONGEST_LEG)
        is_cut, used = _has_valley(function, table, here, goal, floor)
        work += used
        if not is_cut:
            return True, work
    return False, work


@kernel(error_model="numpy", nogil=True)
def group_peaks(
    function: int,
    table: np.ndarray,
    root: np.ndarray,
    scales: np.ndarray,
    ends: np.ndarray,
    heights: np.ndarray,
    is_new: np.ndarray,
    leaders: np.ndarray,
) -> int:
    """Give each end as its leader a higher one that no valley parts it from. Return the work.

    Ends come highest first, and one that is parted from its nearest few leads itself. `scales`
    are those of the continuous coordinates; ends that differ in the others are always apart.
    A ridge is looked for only to the nearest, and only if one of the two is new.
    """
    distances, work = np.empty(len(ends)), 0
    for end in range(len(ends)):
        leaders[end], floor = end, heights[end] - _LEAST_DIP
        for other in range(end):
            is_leader = leaders[other] == other
            distances[other] = _distance(scales, ends[end], ends[other]) if is_leader else math.inf
        closest = end
        for rank in range(min(_NEIGHBOURS, end)):
            nearest = 0
            for other in range(end):
                nearest = other if distances[other] < distances[nearest] else nearest
            if not distances[nearest] < math.inf:
                break
            closest, distances[nearest] = closest if rank else nearest, math.inf
            is_cut, used = _has_valley(function, table, ends[end], ends[nearest], floor)
            work += used
            if not is_cut:
                leaders[end] = nearest
                break
        if leaders[end] == end != closest and (is_new[end] or is_new[closest]):
            is_joined, used = _has_ridge(
                function, table, root, scales, ends[end], ends[closest], floor
            )
            leaders[end], work = closest if is_joined else end, work + used
    return work
