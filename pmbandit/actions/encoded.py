"""An action set that has been checked against a model's columns, and encoded as its rows."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy  # It loads each subpackage at first use.

from pmbandit.actions.base import ActionSet, Choice
from pmbandit.actions.values import TOLERANCE, show
from pmbandit.errors import DataError
from pmbandit.rows.cells import decode, encode, encode_one, plain_values
from pmbandit.rows.columns import read_values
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

    @cached_property
    def cells(self) -> np.ndarray:
        """The cells that each action of a table fills, by action."""
        return self.fill(self.encoded, self.blank)[:, self.is_filled]

    @cached_property
    def firsts(self) -> np.ndarray:
        """For each row of a table, the position of the first that is the same action."""
        _, first, group = np.unique(
            self.cells + 0.0, axis=0, return_index=True, return_inverse=True
        )
        return first[group.ravel()]

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Find each whole row's action in a table, forgiving single precision. -1 is not there."""
        table, given = self.cells, rows[:, self.is_filled]
        gaps = np.diff(np.sort(table, axis=0), axis=0)
        sizes = np.abs(table).max(axis=0)
        is_apart = gaps > 1e-12 * sizes
        least = np.where(is_apart, gaps, np.inf).min(axis=0, initial=np.inf)
        tolerances = np.minimum(TOLERANCE * sizes, least / 100) + 1e-12 * (sizes == 0)
        found, is_known = np.full(len(rows), -1), ~np.isnan(given).any(axis=1)
        distinct, group = np.unique(given[is_known], axis=0, return_inverse=True)
        distances, nearest = scipy.spatial.KDTree(table / tolerances).query(
            distinct / tolerances, p=np.inf
        )
        found[is_known] = np.where(distances <= 1, self.firsts[nearest], -1)[group.ravel()]
        return found

    def row_of(self, action: Any, what: str) -> np.ndarray:
        """Read an action that a user names, by a mapping or by its values, as a row."""
        row, action = self.blank.copy(), self._by_column(action, what)
        for name, column in self.columns.items():
            if column.numerals and np.asarray(self.examples[name]).dtype.kind in "OUT":
                read_values(
                    column, [action[name]], what
                )  # The set does not show what numbers mean.
            row[column.cells] = encode_one(column, action[name], what)
        return row

    def position(self, action: Any, what: str) -> int:
        """Find such an action in a table. If one number cannot be an action, it is a position."""
        if self.is_place(action) and 0 <= action < self.count:
            return self.firsts.item(action)
        if (found := self.positions(self.row_of(action, what)[None]).item()) < 0:
            raise DataError(
                f"The action {show(action)} in {what} is not in {self.set!r}. Name one that is."
            )
        return found

    def is_place(self, action: Any) -> bool:
        """Say whether an action is named only by its position in the table."""
        return isinstance(action, int | np.integer) and self.is_filled.sum() > 1

    def fixed(self, action: Any, what: str) -> Any:
        """Return the action at a place, so that another table cannot change it; else `action`."""
        is_place = self.set.is_table and self.is_place(action)
        return self.located(action, what).action if is_place else action

    def refuse_place(self, action: Any, what: str) -> None:
        if self.is_place(action):
            raise DataError(
                f"{action} in {what} is only a place, and each round brings its own table. Name "
                f"the action by its values of {list(self.columns)}."
            )

    def positions_of(self, index: pd.Index, what: str) -> np.ndarray:
        """Find the action for each label of a Series. A default index means the table's order."""
        if not index.equals(pd.RangeIndex(self.count)):
            return np.array([self.position(label, what) for label in index], dtype=int)
        try:
            by_label = [self.position(label, what) for label in index]
        except DataError:
            return self.firsts
        if not np.array_equal(by_label, self.firsts):
            raise DataError(
                f"The index 0, 1, ... of {what} could name the actions, or their places in "
                f"{self.set!r}. Give a mapping by action, or a list in the table's order."
            )
        return self.firsts

    def located(self, action: Any, what: str) -> Choice:
        """Find such an action in any set, whether the set has labels or their positions."""
        if self.set.is_table:
            return self.set.row(self.position(action, what))  # type: ignore[attr-defined]
        spelt = {}
        for name, values in self._values_of(action, what).items():
            column, is_text = (
                self.columns[name],
                np.asarray(self.examples[name]).dtype.kind in "OUT",
            )
            own = np.array(plain_values(column, values)) if is_text else column.as_given(values)
            spelt[name] = own if self.set.several else own[0]
        return self.set.locate(spelt)

    def named(self, action: Any, what: str) -> dict[str, Any]:
        """Write such an action as JSON values that go by its columns' names and labels."""
        found = self._values_of(self.located(action, what).action, what)
        named = {name: plain_values(self.columns[name], found[name]) for name in sorted(found)}
        return named if self.set.several else {name: value for name, (value,) in named.items()}

    def labels(self, feature: str) -> pd.Index:
        """Name a table's actions by their values and labels, or by position if one is an array."""
        self.require_table(feature)
        if any(column.shape for column in self.columns.values()):
            return pd.RangeIndex(self.count, name="index")
        rows = self.fill(self.encoded, self.blank)
        values = {name: decode(column, rows) for name, column in self.columns.items()}
        return pd.DataFrame(values).set_index(list(values)).index

    def context_row(self, context: Mapping[str, Any], read: Sequence[Column]) -> np.ndarray:
        """Return a row that holds the context, which must have the rest of the columns `read`."""
        row = self.blank.copy() if context else self.blank
        for name, value in context.items():
            column = self.schema.find(name, "the context")
            if column.is_outcome or self.is_filled[column.span].any():
                role = "an outcome" if column.is_outcome else "filled by the action set"
                raise DataError(f"Column {name!r} is {role}. Leave it out of the context.")
            row[column.cells] = encode_one(column, value, "the context")
        self.require_given(row, read, "The reward")
        return row

    def require_given(self, row: np.ndarray, read: Sequence[Column], reader: str) -> None:
        missing = [
            part.name
            for column in read
            for part in column.parts or (column,)
            if math.isnan(row[part.start]) and not self.is_filled[part.start]
        ]
        if missing:
            raise DataError(
                f"{reader} reads {missing}, which neither the action set nor the context gives. "
                f"Add them to the action set, or pass context={{{missing[0]!r}: ...}}, which in "
                "simulate and play is a table, contexts=."
            )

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

    def _by_column(self, action: Any, what: str) -> Any:
        if not isinstance(action, Mapping | pd.Series):
            values = action if len(self.columns) > 1 and isinstance(action, tuple) else (action,)
            action = dict(zip(self.columns, values, strict=False))
        if set(action.keys()) != self.columns.keys():
            raise DataError(
                f"The action {show(dict(action))} in {what} must have a value for each of "
                f"{list(self.columns)}, and for nothing else."
            )
        return action

    def _values_of(self, action: Any, what: str) -> dict[str, np.ndarray]:
        """Encode an action by column, with a leading axis of its rows."""
        action, several = self._by_column(action, what), self.set.several
        return {
            name: encode(column, action[name] if several else [action[name]], what)
            for name, column in self.columns.items()
        }

    def _table_row(self, index: Any, context: np.ndarray) -> np.ndarray:
        row = context.copy()
        for name, column in self.columns.items():
            value = self.encoded[name][index]
            row[column.span] = value.ravel() if value.ndim > 1 else value
        return row[None]
