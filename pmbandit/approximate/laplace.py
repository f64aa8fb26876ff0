"""Draws from a normal at the posterior's mode."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pmbandit.options import require_number
from pmbandit.samplers.functions import LogPosterior

_TOLERANCE = 1e-2
"""How near the mode is near enough, in posterior sds."""
_NUDGE = 1e-4
"""The step of the Hessian's finite differences, in sds."""
_LEAST_CURVATURE = 1e-4
_MOST_HESSIANS, _STEPS_A_HESSIAN = 50, 8


@dataclass(frozen=True, kw_only=True)
class Laplace:
    """Draw from a normal at the posterior's mode, with the curvature there.

    Parameters
    ----------
    scale
        Multiplies the normal's standard deviations. At 0, every draw is the mode.
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        require_number("scale", self.scale, or_zero=True)

    def __call__(
        self, target: LogPosterior, position: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        mode, factor, is_at_mode = normal_at_mode(target, position)
        if not is_at_mode:
            target.doubt = "The Laplace approximation found no smooth mode."
        return mode + self.scale * factor @ rng.standard_normal(target.size)


class Normal(NamedTuple):
    mean: np.ndarray
    factor: np.ndarray
    """The covariance is this times its transpose."""
    is_at_mode: bool


def normal_at_mode(target: LogPosterior, start: np.ndarray) -> Normal:
    """Return the Laplace approximation, which is fitted once for each set of rows."""
    if Normal not in target.cache:
        target.cache[Normal] = _newton(target, start)
    return target.cache[Normal]


def _newton(target: LogPosterior, position: np.ndarray) -> Normal:
    """A Hessian costs a gradient for each parameter, so each one serves for several steps."""
    value, gradient = target.logp_and_grad(position)
    if not np.isfinite(value):
        position = target.allowed_position()
        value, gradient = target.logp_and_grad(position)
    factor = np.eye(target.size)
    for number in range(_MOST_HESSIANS):
        nearby = np.array([target.logp_and_grad(position + _NUDGE * axis)[1] for axis in factor.T])
        curvature = np.clip((gradient - nearby) @ factor, -1e200, 1e200) / _NUDGE
        strengths, directions = np.linalg.eigh((curvature + curvature.T) / 2)
        # Away from a mode the curvature may be negative or nil. Its size still sets a fair step.
        factor = factor @ directions / np.sqrt(np.maximum(np.abs(strengths), _LEAST_CURVATURE))
        if number and strengths[0] > _LEAST_CURVATURE and _length(gradient @ factor) < _TOLERANCE:
            return Normal(position, factor, True)

        before = value
        for _ in range(_STEPS_A_HESSIAN):
            slope = gradient @ factor
            if _length(slope) < _TOLERANCE / 2:
                break
            for share in (0.5**halvings for halvings in range(40)):
                moved = position + share * (factor @ slope)
                moved_value, moved_gradient = target.logp_and_grad(moved)
                if moved_value > value + 0.25 * share * _length(slope) * _length(slope):
                    position, value, gradient = moved, moved_value, moved_gradient
                    break
        if number > 2 and value == before:
            break
    return Normal(position, factor, False)


def _length(vector: np.ndarray) -> float:
    return float(np.hypot.reduce(vector))
