"""What the closed-form policies share: they see features and a payoff, and no PyMC posterior."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pmbandit.actions import ActionSet, Choice, maximize
from pmbandit.errors import DataError
from pmbandit.optimizers.scores import Score, best_of, require_defined
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rounds import RoundReader
from pmbandit.rows.schema import Column, Schema

Scorer = Callable[[np.ndarray], np.ndarray]
OfColumns = Callable[[Mapping[str, np.ndarray]], Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaPolicy(ABC):
    """A belief that takes in one row at a time, and a formula that scores features under it."""

    payoff: str | OfColumns | None = None
    _needs_list: ClassVar[bool] = False
    """Whether the formula has a meaning only on a list of actions."""

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        return _FormulaPlayer(self, setting, rng)

    @abstractmethod
    def _prior(self, size: int) -> Any:
        """Return a fresh belief about `size` features, which has `update(features, payoff)`."""

    @abstractmethod
    def _scorer(self, belief: Any, round: int, rng: np.random.Generator) -> Scorer:
        """Return the function of a matrix of features to maximise. Rounds count from 1."""


class _FormulaPlayer:
    """The default features are the columns that an action fills, with an index one-hot coded."""

    def __init__(self, policy: FormulaPolicy, setting: Setting, rng: np.random.Generator) -> None:
        self._policy, self._setting, self._rng = policy, setting, rng
        self._reader = RoundReader(setting._compiled)
        self._payoffs = Payoffs(policy.payoff, setting._compiled)
        self._function: OfColumns | None = getattr(policy, "features", None)
        self._inputs: Sequence[Column] = ()
        self._round = 0
        self._latest: tuple[Any, Any] = (None, None)
        self._table: np.ndarray
        self._belief: Any

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice | int:
        if self._policy._needs_list and not actions.is_table and not actions.several:
            raise DataError(
                f"{type(self._policy).__name__} needs a finite set of actions, not {actions}. "
                "Pass a grid, as in {'x': np.linspace(0, 1, 101)}."
            )
        _, encoded, _, context_row, _ = self._reader.problem(actions, context)

        def features_of(candidates: Mapping[str, Any]) -> np.ndarray:
            return self._features(encoded.fill(encoded.encode(candidates), context_row))

        if not self._round:
            self._inputs = encoded.inputs
            self._belief = self._policy._prior(features_of(actions.examples()).shape[1])
            if self._setting.history:
                self._update(self._reader.history(self._setting.history))
        self._round += 1
        scorer = self._policy._scorer(self._belief, self._round, self._rng)
        if not actions.is_table:
            score = Score(lambda candidates: scorer(features_of(candidates)))
            return maximize(score, actions, self._rng)[0]
        if self._latest[0] is not actions or self._latest[1] is not context:
            self._table, self._latest = features_of(actions.examples()), (actions, context)
        return best_of(require_defined(scorer(self._table), actions.examples()), self._rng)

    def learn(self, observation: Observation, /) -> None:
        actions, _, index, context, outcome = observation
        payoff = outcome.get(self._payoffs.name)
        is_latest = self._latest[0] is actions and self._latest[1] is context
        if is_latest and isinstance(payoff, float | int) and math.isfinite(payoff):
            self._belief.update(self._table[index], float(payoff))  # Spares building the row.
        else:
            self._update(self._reader.rows(observation))

    def _update(self, rows: np.ndarray) -> None:
        for features, payoff in zip(self._features(rows), self._payoffs(rows), strict=True):
            if not math.isnan(payoff):  # The outcome that it needs may not have been revealed.
                self._belief.update(features, payoff)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        if self._function is None:
            features = np.hstack([_coded(column, rows) for column in self._inputs])
        else:
            columns = _named_columns(self._reader.model.schema, rows)
            features = np.asarray(self._function(columns), dtype=float)
        if features.ndim != 2 or len(features) != len(rows) or not np.isfinite(features).all():
            raise DataError(
                f"features must be a finite matrix with a line for each of {len(rows)} rows, but "
                f"has shape {features.shape}. Build it from the action's and context's columns."
            )
        return np.array(features, order="C")


def _coded(column: Column, rows: np.ndarray) -> np.ndarray:
    values = rows[:, column.span]
    if column.levels is None:
        return values
    return (values[..., None] == np.arange(column.levels)).reshape(len(rows), -1).astype(float)


class Payoffs:
    """The reward that rows realised: the one outcome, a named one, or a function of the columns."""

    def __init__(self, payoff: str | OfColumns | None, model: Any) -> None:
        self._schema: Schema = model.schema
        if payoff is None and (model.given_reward is not None or len(model.schema.outcomes) > 1):
            raise DataError(
                "This policy learns from realised rewards, which here need not be the outcome. "
                "Give it payoff=: an outcome column's name, or a function of the columns, as in "
                "lambda columns: columns['price'] * columns['sold']."
            )
        self._function = payoff if callable(payoff) else None
        self.name = ""
        """The column that holds the payoff, if one does."""
        if not callable(payoff):
            self._column = self._schema.find(payoff or self._schema.outcomes[0].name, "payoff=")
            self.name = self._column.name
            if self._column.width != 1:
                raise DataError(f"{self._column.name!r} is a vector. Give payoff= a function.")

    def __call__(self, rows: np.ndarray) -> list[float]:
        if self._function is None:
            return rows[:, self._column.start].tolist()
        payoffs = np.asarray(self._function(_named_columns(self._schema, rows)), dtype=float)
        if payoffs.shape != (len(rows),):
            raise DataError(f"payoff must give one number a row, not the shape {payoffs.shape}.")
        return payoffs.tolist()


def _named_columns(schema: Schema, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return each column of flat rows, with labels as positions and unknown values as NaN."""
    columns = {}
    for name, column in schema.by_name.items():
        values = column.of(rows)
        is_whole = column.is_integer and not np.isnan(values).any()
        columns[name] = values.astype(int) if is_whole else values
    return columns
