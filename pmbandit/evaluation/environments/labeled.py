"""A data set as a bandit problem."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions import ActionSet
from pmbandit.errors import DataError
from pmbandit.evaluation.environments.kinds import Outcomes, Played, only_outcome
from pmbandit.evaluation.environments.sources import ContextTable, read_only_column
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Objective
from pmbandit.optimizers.scores import Score
from pmbandit.rows.columns import columns_of, require_lined_up


class LabeledTable:
    """An environment for `simulate` in which each round shows a random row of a data set.

    The action set must have a single column, whose values are the labels or the keys below.

    Parameters
    ----------
    contexts
        What the policies see: a DataFrame or a mapping of columns.
    labels
        Each row's class. The action that equals it pays 1 and any other 0.
    rewards
        In place of `labels`: for each action, its expected reward in every row, or one number for
        all. A DataFrame with a column for each action serves.
    outcomes
        For each action that reveals anything, a mapping from outcome column to its value in every
        row. By default an action reveals its reward, as the model's one outcome.
    """

    def __init__(
        self,
        contexts: Any,
        *,
        labels: Any = None,
        rewards: Mapping[Any, Any] | pd.DataFrame | None = None,
        outcomes: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> None:
        if (labels is None) == (rewards is None):
            raise DataError("A LabeledTable takes either labels= or rewards=. Give one of them.")
        if rewards is not None and not isinstance(rewards, Mapping | pd.DataFrame):
            raise DataError("rewards must map each action to its rewards, as in {'eat': values}.")
        is_nested = isinstance(outcomes, Mapping) and all(
            isinstance(columns, Mapping | pd.DataFrame) for columns in outcomes.values()
        )
        if outcomes is not None and not is_nested:
            raise DataError("outcomes must map actions to columns, as in {'eat': {'y': values}}.")
        self._contexts, self._labels = contexts, labels
        self._rewards, self._outcomes = rewards, outcomes


class TableEnvironment:
    """A checked `LabeledTable`. The trial draws its contexts from `contexts`."""

    def __init__(self, table: LabeledTable, model: CompiledModel) -> None:
        self.truth: Mapping[str, Any] = {}
        self.contexts = ContextTable(table._contexts, model.schema)
        self._given = columns_of(table._contexts, "the contexts", (), "keep").values()
        self._position = 0
        self._has_labels = table._rewards is None
        rewards: Any = table._rewards
        if self._has_labels:
            labels = self._column(table._labels, "labels", is_complete=True)
            rewards = {label: labels == label for label in np.unique(labels).tolist()}
        self._rewards = {
            action: self._column(values, f"rewards of {action!r}", is_complete=True)
            for action, values in rewards.items()
        }
        for action, values in self._rewards.items():
            if values.dtype.kind not in "biuf" or values.ndim > 1:
                raise DataError(f"The rewards of {action!r} must be numbers, one for each row.")
        self._paid = only_outcome(model) if table._outcomes is None else None
        self._outcomes = {
            action: {n: self._column(v, f"outcomes {n!r}") for n, v in columns.items()}
            for action, columns in (table._outcomes or {}).items()
        }
        for action in self._outcomes.keys() - self._rewards.keys():
            raise self._unknown(action)

    @property
    def changes(self) -> bool:
        return False

    def begin(self, round: int, context_position: int) -> None:
        self._position = context_position

    def objective(self, actions: ActionSet, context: Mapping[str, Any]) -> Objective:
        if len(actions.names) > 1:
            raise DataError(
                f"A LabeledTable needs actions with one column, but these have {actions.names}."
            )
        return Score(lambda columns: self._pay(columns[actions.names[0]]))

    def outcomes(self, played: Played, repeats: int, rng: np.random.Generator) -> Outcomes:
        actions, _, choice = played
        taken = np.ravel(choice.action[actions.names[0]])
        if self._paid is not None:
            return {self._paid: self._pay(taken)}
        shown = [self._outcomes.get(action, {}) for action in taken.tolist()]
        return {
            name: np.array([c[name][self._position] if name in c else np.nan for c in shown])
            for name in dict.fromkeys(name for columns in shown for name in columns)
        }

    def _pay(self, taken: Any) -> np.ndarray:
        try:
            return np.array([self._rewards[a][self._position] for a in taken.tolist()], dtype=float)
        except KeyError as error:
            raise self._unknown(error.args[0]) from None

    def _unknown(self, action: Any) -> DataError:
        kind = "labels" if self._has_labels else "rewards"
        return DataError(
            f"The action {action!r} is not among the table's {kind}, {list(self._rewards)[:20]}. "
            "Write the actions as the table does."
        )

    def _column(self, values: Any, what: str, *, is_complete: bool = False) -> np.ndarray:
        if is_complete and np.any(pd.isna(values)):
            raise DataError(f"Some of the {what} are missing. Leave those rows out of the table.")
        require_lined_up([*self._given, values], "the LabeledTable")
        length = self.contexts.length
        array = read_only_column(
            what,
            values if np.iterable(values) and not isinstance(values, str) else [values] * length,
        )
        if len(array) != length:
            raise DataError(
                f"There are {len(array)} {what} for {length} contexts. Give one for each row."
            )
        return array
