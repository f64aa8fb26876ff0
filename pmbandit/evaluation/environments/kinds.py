"""The truth of one trial: what each action is worth, and what comes of taking it."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol

import numpy as np

from pmbandit.actions import ActionSet, Choice
from pmbandit.actions.covering import Scope
from pmbandit.errors import DataError
from pmbandit.log.steps import Hazard
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Objective
from pmbandit.optimizers.scores import Score, one_row
from pmbandit.policies.rounds import RoundReader
from pmbandit.posterior import Posterior
from pmbandit.rules.safety.constraints import Constraints
from pmbandit.rules.safety.limits import Limits
from pmbandit.truth import ColumnFunction, Columns, Truths

Played = tuple[ActionSet, Mapping[str, Any], Choice]
Outcomes = Mapping[str, np.ndarray]


class Environment(Protocol):
    truth: Mapping[str, Any]

    @property
    def changes(self) -> bool:
        """Whether an action's worth depends on the round, as far as the rounds so far show."""

    def begin(self, round: int, context_position: int) -> None:
        """Start a round. `context_position` is that of its context, if it is from a table."""

    def objective(self, actions: ActionSet, context: Mapping[str, Any]) -> Objective:
        """Return the expected reward as a function of a batch of actions."""

    def outcomes(self, played: Played, repeats: int, rng: np.random.Generator) -> Outcomes:
        """Draw outcomes for each row of a choice, or `repeats` times for a choice of one row."""


def draw_truth(
    model: CompiledModel,
    history: Mapping[str, Any],
    scopes: Iterable[Scope],
    rng: np.random.Generator,
) -> tuple[np.ndarray, str | None]:
    """Return flat θ from the model given the history, and any doubt about the draw.

    Only a Gaussian process reads the `scopes`, which say where the truth will be evaluated.
    """
    if model.prior.only_restricts and not (history or model.source.potentials or model.processes):
        for count in (1, 100):  # Draws that break a restriction, such as an order, are dropped.
            for position in model.prior.positions(count, rng):
                return model.constrain(position), None
    posterior = Posterior.of(model, "auto").conditioned(
        model.rows.read(history, "the history"), rng
    )
    _, (theta, _, doubt) = posterior.covering(scopes).drawn(rng)
    return theta, doubt


def require_simulable(model: CompiledModel, rows: np.ndarray) -> None:
    """Refuse rows for which outcomes cannot be drawn."""
    for block in model.schema.blocks:
        for column in block.columns:
            if not column.is_outcome and np.isnan(rows[:, column.span]).any():
                raise DataError(
                    f"Outcomes cannot be simulated without column {column.name!r}, which the "
                    "likelihood reads. Add it to the action set or to contexts=."
                )
    model.rows.check_indices(rows, "this round")


class ModelEnvironment:
    """A PyMC model under a truth. With a `hazard`, each outcome comes with its step's number."""

    def __init__(self, model: CompiledModel, truths: Truths, hazard: Hazard | None = None) -> None:
        self.truth: Mapping[str, Any] = truths.values
        self.is_truth_by_round = truths.is_listed
        self._model, self._truths, self._reader = model, truths, RoundReader(model)
        self._hazard, self._round = hazard, 0

    @property
    def changes(self) -> bool:
        return self._truths.changes

    def begin(self, round: int, context_position: int) -> None:
        self._round = round
        for function in self._truths[round].functions.values():
            function.require_no_state()

    def objective(self, actions: ActionSet, context: Mapping[str, Any]) -> Objective:
        problem = self._reader.problem(actions, context)
        return self._truths[self._round].objective(problem, self._round)

    def limits(self, actions: ActionSet, context: Any, constraints: Constraints) -> Limits:
        """Return what truly keeps some constraints."""
        truth = self._truths[self._round]
        if not truth.is_theta:
            raise DataError(
                "To judge constraints, the truth must give every free variable a value. Do that, "
                "or pass constraints=[] to simulate, and the policies' own go unjudged."
            )
        return Limits(self._reader.problem(actions, context), constraints, truth.theta[None])

    def outcomes(self, played: Played, repeats: int, rng: np.random.Generator) -> Outcomes:
        actions, context, choice = played
        rows = self._reader.problem(actions, context).rows(choice).repeat(repeats, axis=0)
        hazard, steps = self._hazard, {}
        if hazard and actions.several:
            raise DataError("A model's steps can time only a choice of one row.")
        rows = hazard.at_each_step(rows) if hazard else rows
        require_simulable(self._model, rows)
        rows = self._truths[self._round].with_outcomes(rows, self._round, rng)
        if hazard:
            rows, came = hazard.first_outcomes(rows)
            steps = {hazard.steps.column.name: came.max(axis=1)}
        return steps | outcomes_of(self._model, rows)


def outcomes_of(model: CompiledModel, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return the outcomes of some rows, by column, as a user would tell them."""
    return {
        column.name: column.as_given(column.of(rows).astype(int if column.is_integer else float))
        for column in model.schema.outcomes
    }


class FunctionEnvironment:
    """A function `(columns, rng)` that returns a batch's expected rewards and its outcomes."""

    def __init__(self, function: Callable[..., Any], model: CompiledModel) -> None:
        self.truth: Mapping[str, Any] = {}
        self._function, self._model = function, model
        self._expected = ColumnFunction(self._expected_rewards, "The environment")
        self._unused_rng, self._round = np.random.default_rng(0), 0
        self._unused_state = self._unused_rng.bit_generator.state

    @property
    def changes(self) -> bool:
        return self._expected.reads_round

    def begin(self, round: int, context_position: int) -> None:
        self._round = round
        self._expected.require_no_state()

    def objective(self, actions: ActionSet, context: Mapping[str, Any]) -> Objective:
        return Score(lambda columns: self._expected(_with_context(columns, context), self._round))

    def outcomes(self, played: Played, repeats: int, rng: np.random.Generator) -> Outcomes:
        actions, context, choice = played
        batch = choice.action if actions.several else one_row(choice.action)
        columns = {name: np.repeat(values, repeats, axis=0) for name, values in batch.items()}
        rows = self._expected.in_round(_with_context(columns, context), self._round)
        expected, outcomes = self._call(rows, rng)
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

    def _expected_rewards(self, columns: Columns) -> np.ndarray:
        # The same random numbers every time, in case the expected rewards are estimated with them.
        self._unused_rng.bit_generator.state = self._unused_state
        return self._call(columns, self._unused_rng)[0]

    def _call(self, columns: Columns, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        count, answer = len(next(iter(columns.values()))), self._function(columns, rng)
        if not isinstance(answer, tuple) or len(answer) != 2 or np.shape(answer[0]) != (count,):
            raise DataError(
                "The environment must return a pair (expected rewards, outcomes), each with one "
                f"entry for each of the {count} rows that it is given."
            )
        return np.asarray(answer[0], dtype=float), answer[1]


def _with_context(columns: Mapping[str, Any], context: Mapping[str, Any]) -> dict[str, Any]:
    count = len(next(iter(columns.values())))
    return {n: np.broadcast_to(v, (count, *np.shape(v))) for n, v in context.items()} | dict(
        columns
    )


def only_outcome(model: CompiledModel) -> str:
    """Return the column that an environment's unnamed outcomes belong to."""
    names = [column.name for column in model.schema.outcomes]
    if len(names) > 1:
        raise DataError(
            f"The model has the outcomes {names}, so the environment must name those that it gives."
        )
    return names[0]
