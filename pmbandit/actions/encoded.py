"""An action set that has been checked against a model's columns, and encoded as its rows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pmbandit.actions.base import ActionSet, Choice
from pmbandit.errors import DataError
from pmbandit.rows.cells import encode, encode_one
from pmbandit.rows.schema import Column, Schema

_WHERE = "the action set"


class EncodedActions:
    def __init__(self, schema: Schema, actions: ActionSet) -> None:
        self.schema, self.set = schema, actions
        self.columns = {name: schema.find(name, _WHERE) for name in actions.names}
        self.is_filled = np.zeros(schema.width, dtype=bool)
        for name, column in self.columns.items():
            if column.is_outcome or self.is_filled[column.span].any():
                reason = (
                    "is an outcome" if column.is_outcome else "is given twice, by its parts too"
                )
                raise DataError(f"Column {name!r} {reason}. Leave it out of the action set.")
            self.is_filled[column.span] = True
        # An optimiser passes a table's own columns every round; they are encoded only once.
        self.examples = examples = actions.examples()
        self.encoded = {name: encode(c, examples[name], _WHERE) for name, c in self.columns.items()}
        self.count = len(examples[actions.names[0]])
        self.inputs = tuple(c for c in schema.columns if self.is_filled[c.span].any())
        """The model's columns that an action fills, wholly or in part."""
        self.blank = np.full(schema.width, np.nan)
        self.scored: tuple[Any, Any, Any] = None, None, None
        """The latest draws and context, and the table's rewards under them."""
        self._table_rows: dict[Any, np.ndarray] = {}

    def require_table(self, feature: str) -> Any:
        """Return the set, whose actions `feature` must be able to list."""
        if not self.set.is_table:
            raise DataError(
                f"{feature} needs a table with one action a row, not {self.set!r}. List the "
                "actions, or a grid of them such as {'price': np.linspace(1, 20, 39)}."
            )
        return self.set

    def context_row(self, context: Mapping[str, Any], read: Sequence[Column]) -> np.ndarray:
        """Return a row that holds the context, which must have the rest of the columns `read`."""
        row = self.blank.copy() if context else self.blank
        for name, value in context.items():
            column = self.schema.find(name, "the context")
            if column.is_outcome or self.is_filled[column.span].any():
                role = "an outcome" if column.is_outcome else "filled by the action set"
                raise DataError(f"Column {name!r} is {role}. Leave it out of the context.")
            row[column.cells] = encode_one(column, value, "the context")
        missing = [
            part.name
            for column in read
            for part in column.parts or (column,)
            if math.isnan(row[part.start]) and not self.is_filled[part.start]
        ]
        if missing:
            raise DataError(
                f"The reward reads {missing}, which neither the action set nor the context gives. "
                f"Add them to the action set, or pass context={{{missing[0]!r}: ...}}."
            )
        return row

    def rows(self, choice: Choice, context: np.ndarray) -> np.ndarray:
        """Return the rows that a choice makes, with NaN outcomes. They must not be changed."""
        if self.set.several:
            return self.fill(self.encode(choice.action), context)
        if not self.set.is_table or choice.index is None:
            row = context.copy()
            for name, column in self.columns.items():
                row[column.cells] = encode_one(column, choice.action[name], "the action")
            return row[None]
        if context is not self.blank:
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
        if candidates is self.examples:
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
