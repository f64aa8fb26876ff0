"""The truth of one trial: what each action is worth, and what comes of taking it."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from pmbandit.actions import ActionSet, Choice
from pmbandit.errors import DataError
from pmbandit.log.steps import Hazard
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Objective
from pmbandit.optimizers.scores import Score, one_row
from pmbandit.policies.rounds import RoundReader
from pmbandit.posterior import Posterior
from pmbandit.rules.safety.constraints import Constraints
from pmbandit.rules.safety.limits import Limits

Played = tuple[ActionSet, Mapping[str, Any], Choice]
Outcomes = Mapping[str, np.ndarray]


class Environment(Protocol):
    truth: Mapping[str, Any]

    def objective(self, actions: ActionSet, context: Mapping[str, Any]) -> Objective:
        """Return the expected reward as a function of a batch of actions."""

    def outcomes(self, played: Played, repeats: int, rng: np.random.Generator) -> Outcomes:
        """Draw outcomes for each row of a choice, or `repeats` times for a choice of one row."""


def draw_truth(
    model: CompiledModel, history: Mapping[str, Any], rng: np.random.Generator
) -> tuple[np.ndarray, str | None]:
    """Return flat θ from the model given the history, and any doubt about the draw."""
    if not history and model.prior.only_restricts and not model.source.potentials:
        for count in (1, 100):  # Draws that break a restriction, such as an order, are dropped.
            for position in model.prior.positions(count, rng):
                return model.constrain(position), None
    posterior = Posterior.of(model, "auto").conditioned(
        model.rows.read(history, "the history"), rng
    )
    _, (theta, _, doubt) = posterior.drawn(rng)
    return theta, doubt


def with_outcomes(
    model: CompiledModel, theta: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a copy of some rows, with outcomes drawn under θ."""
    for block in model.schema.blocks:
        for column in block.columns:
            if not column.is_outcome and np.isnan(rows[:, column.span]).any():
                raise DataError(
                    f"Outcomes cannot be simulated without column {column.name!r}, which the "
                    "likelihood reads. Add it to the action set or to contexts=."
                )
    model.rows.check_indices(rows, "this round")
    return model.draw_outcomes(theta, rows, rng)


class ModelEnvironment:
    """A PyMC model at one θ. With a `hazard`, each outcome comes with the number of its step."""

    def __init__(
        self, model: CompiledModel, theta: np.ndarray, hazard: Hazard | None = None
    ) -> None:
        self.truth: Mapping[str, Any] = model.layout.values(theta)
        self._model, self._theta, self._reader = model, theta, RoundReader(model)
        self._hazard = hazard

    def objective(self, actions: ActionSet, context: Mapping[str, Any]) -> Objective:
        return self._reader.problem(actions, context).objective(self._theta)

    def limits(self, actions: ActionSet, context: Any, constraints: Constraints) -> Limits:
        """Return what truly keeps some constraints."""
        return Limits(self._reader.problem(actions, context), constraints, self._theta[None])

    def outcomes(self, played: Played, repeats: int, rng: np.random.Generator) -> Outcomes:
        actions, context, choice = played
        rows = self._reader.problem(actions, context).rows(choice).repeat(repeats, axis=0)
        hazard, steps = self._hazard, {}
        if hazard and actions.several:
            raise DataError("A model's steps can time only a choice of one row.")
        rows = hazard.at_each_step(rows) if hazard else rows
        rows = with_outcomes(self._model, self._theta, rows, rng)
        if hazard:
            rows, came = hazard.first_outcomes(rows)
            steps = {hazard.steps.column.name: came.max(axis=1)}
        return steps | {
            c.name: c.as_given(c.of(rows).astype(int if c.is_integer else float))
            for c in self._model.schema.outcomes
        }


class FunctionEnvironment:
    """A function `(columns, rng)` that returns a batch's expected rewards and its outcomes."""

    def __init__(self, function: Callable[..., Any], model: CompiledModel) -> None:
        self.truth: Mapping[str, Any] = {}
        self._function, self._model = function, model
        self._unused_rng = np.random.default_rng(0)

    def objective(self, actions: ActionSet, context: Mapping[str, Any]) -> Objective:
        return Score(lambda columns: self._call(columns, context, self._unused_rng)[0])

    def outcomes(self, played: Played, repeats: int, rng: np.random.Generator) -> Outcomes:
        actions, context, choice = played
        batch = choice.action if actions.several else one_row(choice.action)
        columns = {name: np.repeat(values, repeats, axis=0) for name, values in batch.items()}
        expected, outcomes = self._call(columns, context, rng)
        if not isinstance(outcomes, Mapping):
            outcomes = {only_outcome(self._model): outcomes}
        arrays = {name: np.asarray(values) for name, values in outcomes.items()}
        for name, values in arrays.items():
            if values.shape[:1] != expected.shape:
                raise DataError(
                    f"The environment gave {name!r} the shape {values.shape} for {len(expected)} "
                    "rows. Draw one outcome for each row."
                )
        return arrays

    def _call(
        self, columns: Mapping[str, Any], context: Mapping[str, Any], rng: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        count = len(next(iter(columns.values())))
        repeated = {n: np.broadcast_to(v, (count, *np.shape(v))) for n, v in context.items()}
        answer = self._function({**repeated, **columns}, rng)
        if not isinstance(answer, tuple) or len(answer) != 2 or np.shape(answer[0]) != (count,):
            raise DataError(
                "The environment must return a pair (expected rewards, outcomes), each with one "
                f"entry for each of the {count} rows that it is given."
            )
        return np.asarray(answer[0], dtype=float), answer[1]


def only_outcome(model: CompiledModel) -> str:
    """Return the column that an environment's unnamed outcomes belong to."""
    names = [column.name for column in model.schema.outcomes]
    if len(names) > 1:
        raise DataError(
            f"The model has the outcomes {names}, so the environment must name those that it gives."
        )
    return names[0]
