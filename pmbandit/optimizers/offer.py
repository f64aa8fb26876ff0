"""An action set and a context, checked against a model and encoded as its rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions import ActionSet, Choice, Finite, as_action_set
from pmbandit.errors import DataError
from pmbandit.model import CompiledModel
from pmbandit.model.functions.reward import Reward
from pmbandit.optimizers.drawn import DrawnReward
from pmbandit.rows.cells import encode, encode_one
from pmbandit.rows.schema import Column

_WHERE = "the action set"


class Offer:
    """An action set that has been checked against a model."""

    def __init__(self, model: CompiledModel, actions: Any) -> None:
        self.model, schema = model, model.schema
        self.actions: ActionSet = as_action_set(actions, self._only_column)
        self.columns = {name: schema.find(name, _WHERE) for name in self.actions.names}
        self._is_filled = np.zeros(schema.width, dtype=bool)
        for name, column in self.columns.items():
            if column.is_outcome or self._is_filled[column.span].any():
                reason = (
                    "is an outcome" if column.is_outcome else "is given twice, by its parts too"
                )
                raise DataError(f"Column {name!r} {reason}. Leave it out of the action set.")
            self._is_filled[column.span] = True
        examples = self.actions.examples()
        encoded = {name: encode(c, examples[name], _WHERE) for name, c in self.columns.items()}
        table = getattr(self.actions, "rows", self.actions)
        # An optimiser passes a finite set's own columns every round; they are encoded only once.
        self.table = table.columns if isinstance(table, Finite) else None
        self.encoded = encoded if self.table is examples else self._encode_table()
        self.inputs = tuple(c for c in schema.columns if self._is_filled[c.span].any())
        """The model's columns that an action fills, wholly or in part."""
        self._blank = np.full(schema.width, np.nan)
        self._table_rows: dict[Any, np.ndarray] = {}
        self._needs = {model.reward: self._context_columns(model.reward)}

    def context_row(self, context: Any, reward: Reward | None = None) -> np.ndarray:
        """Return a row that holds the context, which must cover what `reward` reads."""
        reward = reward or self.model.reward
        if reward not in self._needs:
            self._needs[reward] = self._context_columns(reward)
        if context is None and not self._needs[reward]:
            return self._blank
        row = self._blank.copy()
        for name, value in read_context(context).items():
            column = self.model.schema.find(name, "the context")
            if column.is_outcome or self._is_filled[column.span].any():
                role = "an outcome" if column.is_outcome else "filled by the action set"
                raise DataError(f"Column {name!r} is {role}. Leave it out of the context.")
            row[column.cells] = encode_one(column, value, "the context")
        missing = [c.name for c in self._needs[reward] if math.isnan(row[c.start])]
        if missing:
            raise DataError(
                f"The reward reads {missing}, which neither the action set nor the context gives. "
                f"Add them to the action set, or pass context={{{missing[0]!r}: ...}}."
            )
        return row

    def objective(
        self, theta: np.ndarray, context: np.ndarray, reward: Reward | None = None
    ) -> DrawnReward:
        return DrawnReward(self, reward or self.model.reward, theta, context)

    def rows(self, choice: Choice, context: np.ndarray) -> np.ndarray:
        """Return the rows that a choice makes, with NaN outcomes. They must not be changed."""
        if self.actions.several:
            return self.fill(self.encode(choice.action), context)
        if self.table is None or choice.index is None:
            row = context.copy()
            for name, column in self.columns.items():
                row[column.cells] = encode_one(column, choice.action[name], "the action")
            return row[None]
        if context is not self._blank:
            return self._table_row(choice.index, context)
        if choice.index not in self._table_rows:
            self._table_rows[choice.index] = self._table_row(choice.index, context)
        return self._table_rows[choice.index]

    def fill(self, encoded: Mapping[str, np.ndarray], context: np.ndarray) -> np.ndarray:
        """Return a whole row for each candidate."""
        rows = np.tile(context, (len(next(iter(encoded.values()))), 1))
        for name, values in encoded.items():
            rows[:, self.columns[name].span] = values.reshape(len(rows), -1)
        return rows

    def encode(self, candidates: Mapping[str, Any]) -> Mapping[str, np.ndarray]:
        """Return a batch of candidates as arrays that compiled code can take."""
        if candidates is self.table:
            return self.encoded
        encoded = {}
        for name, column in self.columns.items():
            if name not in candidates:
                raise DataError(f"f needs the columns {list(self.columns)}, but got no {name!r}.")
            values = candidates[name]
            is_ready = type(values) is np.ndarray and values.dtype.kind == "f" and values.ndim > 0
            if is_ready and values.shape[1:] == column.shape and column.is_any_number:
                encoded[name] = np.array(values, dtype=np.float64, order="C")
            else:
                encoded[name] = encode(column, values, "the candidates")
        if len(encoded) > 1 and len({len(values) for values in encoded.values()}) > 1:
            raise DataError("The candidates' columns differ in length. Give one entry a candidate.")
        return encoded

    def _table_row(self, index: Any, context: np.ndarray) -> np.ndarray:
        row = context.copy()
        for name, column in self.columns.items():
            value = self.encoded[name][index]
            row[column.span] = value.ravel() if value.ndim > 1 else value
        return row[None]

    def _encode_table(self) -> Mapping[str, np.ndarray]:
        return {} if self.table is None else self.encode(dict(self.table))

    def _context_columns(self, reward: Reward) -> list[Column]:
        read = [part for column in reward.read for part in column.parts or (column,)]
        return [column for column in read if not self._is_filled[column.start]]

    def _only_column(self) -> str:
        others = [column for column in self.model.schema.columns if not column.is_outcome]
        names = [column.name for column in self.model.reward.read or others]
        if len(names) != 1:
            raise DataError(
                f"A bare list of actions must have just one column to fill, but there are {names}. "
                "Name it, as in {'arm': [0, 1, 2]}, where arm is a pm.Data of the model."
            )
        return names[0]


def read_context(context: Any) -> Mapping[str, Any]:
    """Return a context as a mapping from column to value."""
    if context is None:
        return {}
    if isinstance(context, pd.Series):
        return context.to_dict()
    if not isinstance(context, Mapping):
        raise DataError(
            f"The context must be a mapping from column to value, not {type(context).__name__}. "
            "For a row of a DataFrame, pass frame.iloc[i]."
        )
    return context
