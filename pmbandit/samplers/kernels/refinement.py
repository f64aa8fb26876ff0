"""A leapfrog step that splits itself where the density is too steep for it.

This is the within-orbit adaptation of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025), with a
deterministic choice: a step is cut into 1, 2, 4, ... parts until the energy stays within a
tolerance. The step counts only if the way back would be cut the same, which keeps NUTS exact.
"""

import math

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.integrator import assign, dot, leapfrog

POSITION, MOMENTUM, FORCE = 0, 1, 2
"""The rows of a point."""

TOO_STEEP = -1
"""Even the smallest parts were too long: a divergence."""
BLOCKED = -2
"""Smaller parts fail at the same place, so it has a wall, a cliff or a wrong gradient."""
ONE_WAY = -3
"""The way back would be cut differently."""

_TOLERANCE = 2.5
"""How far the energy may range within a step. A Gaussian's steps seldom reach it."""


@inner()
def copy_point(target: np.ndarray, source: np.ndarray) -> None:
    for part in range(3):
        assign(target[part], source[part])


@inner(error_model="numpy")
def _coarsest(
    function: int,
    table: np.ndarray,
    root: np.ndarray,
    step: float,
    halvings: int,
    tolerance: float,
    start: np.ndarray,
    start_density: float,
    end: np.ndarray,
    out: np.ndarray,
) -> tuple[float, int, int]:
    """Step `end`, a copy of `start`, in as few parts as keep the energy. See `refined_step`."""
    position, momentum, force = end[POSITION], end[MOMENTUM], end[FORCE]
    start_energy = 0.5 * dot(start[MOMENTUM], start[MOMENTUM]) - start_density
    density, gradients, reached_before = start_density, 0, 0
    for level in range(halvings + 1):
        if level:
            copy_point(end, start)
        parts, reached = 1 << level, 0
        lowest = highest = start_energy
        while reached < parts:
            density = leapfrog(function, table, root, step / parts, position, momentum, force, out)
            gradients += 1
            energy = 0.5 * dot(momentum, momentum) - density
            lowest, highest = min(lowest, energy), max(highest, energy)
            if math.isnan(energy) or highest - lowest > tolerance:
                break
            reached += 1
        if reached == parts:
            return density, level, gradients
        if reached_before >= 2 and reached // 2 == reached_before:
            return density, BLOCKED, gradients
        reached_before = reached
    return density, TOO_STEEP, gradients


@inner()
def refined_step(
    function: int,
    table: np.ndarray,
    root: np.ndarray,
    step: float,
    halvings: int,
    point: np.ndarray,
    density: float,
    spare: np.ndarray,
    out: np.ndarray,
) -> tuple[float, int, int]:
    """Move `point` by a step that may be halved `halvings` times; with none, by a plain leapfrog.

    Returns the new log density, the number of halvings or else why the step does not count, and
    the number of gradients taken.
    """
    tolerance = _TOLERANCE if halvings else math.inf
    copy_point(spare, point)
    density, level, gradients = _coarsest(
        function, table, root, step, halvings, tolerance, spare, density, point, out
    )
    if level == TOO_STEEP and not math.isfinite(density):
        level = BLOCKED
    if level <= 0:
        return density, level, gradients
    copy_point(spare, point)
    _, back, more = _coarsest(
        function, table, root, -step, level - 1, tolerance, point, density, spare, out
    )
    return density, level if back == TOO_STEEP else ONE_WAY, gradients + more
