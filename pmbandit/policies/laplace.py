"""Thompson sampling from a Laplace approximation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Choice, maximize
from pmbandit.errors import ModelError
from pmbandit.model import CompiledModel
from pmbandit.options import require_number
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rounds import RoundReader
from pmbandit.policies.ruled import ModelPolicy
from pmbandit.rows.compression import CompressedRows
from pmbandit.rows.table import Table
from pmbandit.samplers.initial import find_start
from pmbandit.samplers.target import Target

_TOLERANCE = 1e-2
"""How near the mode is near enough, in posterior sds."""
_NUDGE = 1e-4
_REFITS = 50
_STEPS_A_REFIT = 8


@dataclass(frozen=True, kw_only=True, eq=False)
class Laplace(ModelPolicy):
    """Thompson sampling from a normal at the posterior's mode, with the curvature there.

    The fit is to all the rows so far, on the unconstrained scale, and is renewed when rows arrive.

    Parameters
    ----------
    model, reward, optimizer
        As for `Thompson`. Every free variable must be continuous.
    scale
        Multiplies the normal's standard deviations. At 0 the policy is greedy at the mode.
    """

    scale: float = 1.0

    def __post_init__(self) -> None:
        require_number("scale", self.scale, or_zero=True)
        super().__post_init__()

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        return _LaplacePlayer(self, setting, rng)


class _LaplacePlayer:
    def __init__(self, policy: Laplace, setting: Setting, rng: np.random.Generator) -> None:
        model = self._model = policy._model_in(setting)
        for slot in (slot for slot in model.layout.slots if slot.is_discrete):
            raise ModelError(
                f"{slot.name!r} is discrete, and a Laplace approximation needs gradients. Give "
                "the policy a continuous model of its own."
            )
        self.doubts: list[str] = []
        self._reader, self._rows = RoundReader(model), CompressedRows(model.schema)
        self._optimizer, self._scale = policy.optimizer or setting.optimizer, policy.scale
        self._rng, self._is_stale = rng, True
        self._rows.add(self._reader.history(setting.history))
        self._mode = find_start(Target(model, self._rows.table), rng)
        self._factor = np.eye(len(self._mode))

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        model, table, rng = self._model, self._rows.table, self._rng
        if self._is_stale:
            self._mode, self._factor, is_mode = fit_normal(
                model, table, self._mode, self._factor, rng
            )
            self._is_stale = False
            if not is_mode:
                self.doubts.append("The Laplace approximation found no smooth mode.")
        position = self._mode + self._scale * self._factor @ rng.standard_normal(len(self._mode))
        f = self._reader.problem(actions, context).objective(model.constrain(position))
        return maximize(f, actions, rng, optimizer=self._optimizer)[0]

    def learn(self, observation: Observation, /) -> None:
        self._rows.add(self._reader.rows(observation))
        self._is_stale = True


def fit_normal(
    model: CompiledModel,
    table: Table,
    position: np.ndarray,
    factor: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the mode, a square root of the inverse curvature, and whether the search converged.

    This is Newton's method. A Hessian costs a gradient for each parameter, so one serves for
    several steps, starting with `factor` from the previous fit.
    """

    def evaluate(position: np.ndarray) -> tuple[float, np.ndarray]:
        values, gradients = Target(model, table).with_gradients(position[None])
        return values[0], gradients[0]

    value, gradient = evaluate(position)
    if not np.isfinite(value):
        position = find_start(Target(model, table), rng)
        value, gradient = evaluate(position)
    for refit in range(_REFITS):
        before = value
        for _ in range(_STEPS_A_REFIT):
            slope = gradient @ factor
            if slope @ slope < (_TOLERANCE / 2) ** 2:
                break
            for length in 0.5 ** np.arange(40):
                moved = position + length * (factor @ slope)
                moved_value, moved_gradient = evaluate(moved)
                if moved_value > value + 0.25 * length * (slope @ slope):
                    position, value, gradient = moved, moved_value, moved_gradient
                    break
        _, nearby = Target(model, table).with_gradients(position + _NUDGE * factor.T)
        curvature = (gradient - nearby) @ factor / _NUDGE
        if not np.isfinite(curvature).all():
            break
        strengths, directions = np.linalg.eigh((curvature + curvature.T) / 2)
        # Away from a mode the curvature may be negative or nil; its size still sets a fair step.
        factor = factor @ directions / np.sqrt(np.maximum(np.abs(strengths), 1e-4))
        if strengths[0] > 1e-4 and np.linalg.norm(gradient @ factor) < _TOLERANCE:
            return position, factor, True
        if refit > 1 and value == before:
            break
    return position, factor, False
