"""A leapfrog step that splits itself where the density is too steep for it.

This is the within-orbit adaptation of WALNUTS (Bou-Rabee, Carpenter, Kleppe and Liu, 2025), with a
deterministic choice: a step is cut into 1, 2, 4, ... parts until the energy stays within a
tolerance. The step counts only if the way back would be cut the same, which keeps NUTS exact.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.kernel import inner
from pmbandit.samplers.kernels.density import Density
from pmbandit.samplers.kernels.integrator import MOMENTUM, assign, dot, leapfrog
from pmbandit.samplers.kernels.settings import TRAJECTORY

TOO_STEEP = -1
"""Even the smallest parts were too long: a divergence."""
BLOCKED = -2
"""Smaller parts fail at the same place, so it has a hard bound, a cliff or a wrong gradient."""
ONE_WAY = -3
"""The way back would be cut differently."""


class Step(NamedTuple):
    log_density: float
    halvings: int
    """How often the step was halved, or else one of the negative reasons why it does not count."""


@inner()
def copy_point(copy: np.ndarray, source: np.ndarray) -> None:
    for part in range(3):
        assign(copy[part], source[part])


@inner(error_model="numpy")
def _coarsest(
    density: Density,
    covariance_root: np.ndarray,
    step_size: float,
    most_halvings: int,
    tolerance: float,
    start: np.ndarray,
    start_log_density: float,
    end: np.ndarray,
) -> Step:
    """Move `end`, a copy of `start`, by a step in as few parts as keep the energy."""
    momentum = end[MOMENTUM]
    start_energy = 0.5 * dot(start[MOMENTUM], start[MOMENTUM]) - start_log_density
    log_density, reached_before = start_log_density, 0
    for halvings in range(most_halvings + 1):
        if halvings:
            copy_point(end, start)
        parts, reached = 1 << halvings, 0
        lowest = highest = start_energy
        while reached < parts:
            log_density = leapfrog(density, covariance_root, step_size / parts, end)
            energy = 0.5 * dot(momentum, momentum) - log_density
            lowest, highest = min(lowest, energy), max(highest, energy)
            if math.isnan(energy) or highest - lowest > tolerance:
                break
            reached += 1
        if reached == parts:
            return Step(log_density, halvings)
        if reached_before >= 2 and reached // 2 == reached_before:
            return Step(log_density, BLOCKED)
        reached_before = reached
    return Step(log_density, TOO_STEEP)


@inner()
def refined_step(
    density: Density,
    covariance_root: np.ndarray,
    step_size: float,
    most_halvings: int,
    point: np.ndarray,
    log_density: float,
    spare: np.ndarray,
) -> Step:
    """Move `point` by a step that may be halved. With no halvings, that is a plain leapfrog."""
    tolerance = TRAJECTORY.step_tolerance if most_halvings else math.inf
    copy_point(spare, point)
    forth = _coarsest(
        density, covariance_root, step_size, most_halvings, tolerance, spare, log_density, point
    )
    if forth.halvings == TOO_STEEP and not math.isfinite(forth.log_density):
        return Step(forth.log_density, BLOCKED)
    if forth.halvings <= 0:
        return forth
    copy_point(spare, point)
    back = _coarsest(
        density,
        covariance_root,
        -step_size,
        forth.halvings - 1,
        tolerance,
        point,
        forth.log_density,
        spare,
    )
    halvings = forth.halvings if back.halvings == TOO_STEEP else ONE_WAY
    return Step(forth.log_density, halvings)
