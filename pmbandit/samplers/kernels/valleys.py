"""Tell one peak from another: two places are of one peak if a path between them has no valley."""

import math

import numpy as np

from pmbandit.kernel import inner, kernel
from pmbandit.samplers.kernels.climb import Surface, climb
from pmbandit.samplers.kernels.target import Target, evaluate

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
    target: Target, start: np.ndarray, goal: np.ndarray, floor: float
) -> tuple[bool, int]:
    """Say whether the density falls to `floor` on a straight line. Also return the work."""
    between = np.empty(len(start))
    for number, fraction in enumerate(_FRACTIONS):
        for index in range(len(start)):
            between[index] = start[index] + fraction * (goal[index] - start[index])
        if not evaluate(target, between) > floor:
            return True, number + 1
    return False, len(_FRACTIONS)


@inner(_nrt=True, error_model="numpy")
def _has_ridge(
    surface: Surface,
    scales: np.ndarray,
    start: np.ndarray,
    goal: np.ndarray,
    floor: float,
) -> tuple[bool, int]:
    """Say whether straight legs along a bent ridge reach `goal` above `floor`, and the work.

    Climbs stall at many places on a thin ridge, and a straight line between two of them leaves it.
    Each leg aims at the goal, and ends where a climb from there comes back to the ridge.
    """
    here, share, evaluations = start, _LONGEST_LEG, 0
    for _ in range(_MOST_LEGS):
        aim = np.empty(len(start))
        for index in range(len(start)):
            aim[index] = here[index] + share * (goal[index] - here[index])
        height, _, climbed = climb(surface, _STEPS_A_LEG, aim)
        is_cut, used = _has_valley(surface.posterior, here, aim, floor)
        evaluations += climbed + used
        if is_cut or not height > floor:
            share /= 4
            if share < _SHORTEST_LEG:
                break
            continue
        if _distance(scales, aim, goal) > (1 - share / 4) * _distance(scales, here, goal):
            break
        here, share = aim, min(2 * share, _LONGEST_LEG)
        is_cut, used = _has_valley(surface.posterior, here, goal, floor)
        evaluations += used
        if not is_cut:
            return True, evaluations
    return False, evaluations


@kernel(error_model="numpy", nogil=True)
def group_peaks(
    surface: Surface,
    scales: np.ndarray,
    ends: np.ndarray,
    log_densities: np.ndarray,
    is_new: np.ndarray,
    leaders: np.ndarray,
) -> int:
    """Give each end as its leader a higher one that no valley parts it from. Return the work.

    Ends come highest first, and one that is parted from its nearest few leads itself. `scales`
    are those of the continuous coordinates; ends that differ in the others are always apart.
    A ridge is looked for only to the nearest, and only if one of the two is new.
    """
    distances, evaluations = np.empty(len(ends)), 0
    for end in range(len(ends)):
        leaders[end], floor = end, log_densities[end] - _LEAST_DIP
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
            is_cut, used = _has_valley(surface.posterior, ends[end], ends[nearest], floor)
            evaluations += used
            if not is_cut:
                leaders[end] = nearest
                break
        if leaders[end] == end != closest and (is_new[end] or is_new[closest]):
            is_joined, used = _has_ridge(surface, scales, ends[end], ends[closest], floor)
            leaders[end], evaluations = closest if is_joined else end, evaluations + used
    return evaluations
