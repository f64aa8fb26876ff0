"""What the closed-form policies share: they see features and a payoff, and no PyMC posterior."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pmbandit.actions import ActionSet, Choice, maximize
from pmbandit.errors import DataError
from pmbandit.optimizers.scores import Score, best_of, require_defined
from pmbandit.policies.payoffs import OfColumns, Payoffs, named_columns
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rounds import RoundReader
from pmbandit.rows.schema import Column

Scorer = Callable[[np.ndarray], np.ndarray]


class Rule(Protocol):
    def scorer(self, round: int) -> Scorer:
        """Return the function of a matrix of features to maximise. Rounds count from 1."""

    def update(self, features: np.ndarray, payoff: float) -> None:
        """Learn from one row."""


@dataclass(frozen=True, kw_only=True, eq=False)
class FormulaPolicy:
    payoff: str | OfColumns | None = None


class FormulaPlayer:
    """Plays a rule, which `start` makes once the number of features is known.

    The default features are the columns that an action fills, with an index one-hot coded.
    """

    def __init__(
        self,
        policy: FormulaPolicy,
        features: OfColumns | None,
        start: Callable[[int], Rule],
        setting: Setting,
        rng: np.random.Generator,
    ) -> None:
        self._reader = RoundReader(setting.model)
        self._payoffs = Payoffs(policy.payoff, setting.model)
        self._function, self._start, self._setting, self._rng = features, start, setting, rng
        self._inputs: Sequence[Column] = ()
        self._round = 0
        self._latest: tuple[Any, Any] = (None, None)
        self._table: np.ndarray
        self._rule: Rule

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice | int:
        _, encoded, _, context_row, _ = self._reader.problem(actions, context)

        def features_of(candidates: Mapping[str, Any]) -> np.ndarray:
            return self._features(encoded.fill(encoded.encode(candidates), context_row))

        if not self._round:
            self._inputs = encoded.inputs
            self._rule = self._start(features_of(actions.examples()).shape[1])
            if self._setting.history:
                self._update(self._reader.history(self._setting.history))
        self._round += 1
        scorer = self._rule.scorer(self._round)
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
            self._rule.update(self._table[index], float(payoff))  # Spares building the row.
        else:
            self._update(self._reader.rows(observation))

    def _update(self, rows: np.ndarray) -> None:
        for features, payoff in zip(self._features(rows), self._payoffs(rows), strict=True):
            if not math.isnan(payoff):  # The outcome that it needs may not have been revealed.
                self._rule.update(features, payoff)

    def _features(self, rows: np.ndarray) -> np.ndarray:
        if self._function is None:
            features = np.hstack([_coded(column, rows) for column in self._inputs])
        else:
            columns = named_columns(self._reader.model.schema, rows)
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


@dataclass(frozen=True)
class FiniteOnly:
    """A player whose formula has a meaning only on a list of actions."""

    player: Player
    policy: FormulaPolicy

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Any:
        if not actions.is_table and not actions.several:
            raise DataError(
                f"{type(self.policy).__name__} needs a finite set of actions, not {actions}. "
                "Pass a grid, as in {'x': np.linspace(0, 1, 101)}."
            )
        return self.player.choose(actions, context)

    def learn(self, observation: Observation, /) -> None:
        self.player.learn(observation)
