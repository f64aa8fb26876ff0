"""A table with one action a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from pmbandit.actions.base import ActionSet, Choice, Scored
from pmbandit.actions.values import (
    TOLERANCE,
    as_column,
    as_floats,
    as_value,
    check_keys,
    check_name,
    outside,
    show,
)
from pmbandit.errors import DataError
from pmbandit.optimizers.products import Factors, Levels
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.scores import any_of, best_rows
from pmbandit.rows.columns import columns_of, read_values
from pmbandit.rows.labels import Axis, axes_of, in_order, renamed, reordered
from pmbandit.rows.schema import Schema

_WHERE = "the action set"


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Finite(ActionSet):
    """A finite set of actions, one for each row of a table.

    Parameters
    ----------
    table
        A DataFrame, or a mapping of equally long columns. An entry is a number, a boolean, a
        string, or a vector or matrix of them. The table is copied, without its index or
        any wholly empty rows.

    Attributes
    ----------
    columns
        The table, as read-only arrays.
    """

    columns: Mapping[str, np.ndarray]
    _chosen: dict[int, dict[str, Any]]
    is_table: ClassVar[bool] = True

    def __init__(self, table: "pd.DataFrame | Mapping[str, Any] | Finite") -> None:
        if isinstance(table, Finite):
            vars(self).update(vars(table))
            return
        columns, axes = {}, {}
        for name, values in columns_of(table, _WHERE, blanks="warn").items():
            first = (
                next(iter(values), None) if isinstance(values, list | tuple | pd.Series) else None
            )
            found = axes_of(first) or axes_of(values if getattr(values, "ndim", 1) > 1 else None)
            if found:
                axes[name] = [Axis(), *found] if first is not None else found
                values = in_order(values, [None, *axes[name][1:]], f"Action column {name!r}")
            columns[check_name(name)] = as_column(str(name), values)
        vars(self).update(_written=axes)
        lengths = {name: len(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            raise DataError(
                f"The action columns differ in length: {lengths}. Each row is one action; for "
                "every combination of the columns, use Product."
            )
        if not columns or not all(column.size for column in columns.values()):
            raise DataError("The action set is empty. Give at least one column and one row.")
        vars(self).update(columns=MappingProxyType(columns), names=tuple(columns), _chosen={})

    def __len__(self) -> int:
        return len(self.columns[self.names[0]])

    def __repr__(self) -> str:
        columns = ", ".join(f"{name}={show(column[:7])}" for name, column in self.columns.items())
        return f"Finite({len(self)} action{'s' * (len(self) > 1)}: {columns})"

    def row(self, position: int) -> Choice:
        """Give the action at a position."""
        position, chosen = int(position), self._chosen
        if position not in chosen:
            # A view would keep the whole table alive for as long as the decision is logged.
            columns = self.columns.items()
            chosen[position] = {name: as_value(column[position, ...]) for name, column in columns}
        index = position if position >= 0 else position + len(self)
        return Choice(chosen[position].copy(), index)

    def take(self, positions: Any) -> "Finite":
        """Give the set of the rows at these positions, or of those that a boolean mask keeps."""
        positions = np.asarray(positions)
        if positions.size == 0:
            positions = positions.astype(int)
        try:
            taken = Finite({name: column[positions] for name, column in self.columns.items()})
        except IndexError as error:
            raise DataError(f"Cannot take these rows of {len(self)} actions: {error}.") from None
        vars(taken).update(_written=self._written)
        return taken

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Find the first row that equals an action, or else the nearest within round-off."""
        return self.row(matching_rows(self, action)[0])

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give every row."""
        return self.columns

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw a row uniformly."""
        return self.row(int(rng.integers(len(self))))

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        positions, value = best_rows(f, self.columns)
        return self.row(any_of(positions, rng)), value

    def _matched(self, schema: Schema) -> "Finite":
        axes, names = self._written, renamed(self.names, schema.by_name)
        columns = {}
        for name, values in self.columns.items():
            column = schema.find(names.get(name, name), _WHERE)
            if name in axes:
                what = f"Action column {name!r}"
                values = reordered(values, axes[name], [None, *column.axes], what)
            columns[column.name] = read_values(column, values, _WHERE)
        is_same = all(columns.get(name) is values for name, values in self.columns.items())
        return self if is_same else Finite(columns)

    def _factors(self) -> Factors:
        levels = Levels(len(self), lambda at: {n: rows[at] for n, rows in self.columns.items()})
        return Factors([levels], {}, [])

    def _definition(self) -> dict[str, Any]:
        return {"columns": list(self.columns.items())}

    @classmethod
    def _from_definition(cls, fields: Mapping[str, Any]) -> Self:
        return cls(dict(fields["columns"]))


def matching_rows(table: Finite, action: Mapping[str, Any]) -> np.ndarray:
    """Give the positions of the rows nearest to an action, which must be within round-off."""
    check_keys(action, table.names)
    positions = np.arange(len(table))
    distance = np.zeros(len(table))
    for name, column in table.columns.items():
        value = np.asarray(action[name], dtype=object)
        if value.shape != column.shape[1:]:
            raise outside(name, value, f"its shape is {value.shape}, not {column.shape[1:]}")
        rows = column[positions].reshape(len(positions), -1)
        if column.dtype.kind == "f":
            error = np.abs(rows - as_floats(action[name], f"The action's {name!r}").ravel())
            keep = (error <= TOLERANCE * np.abs(rows) + 1e-12 * np.abs(rows).max()).all(axis=1)
            distance = distance + error.sum(axis=1)
        else:
            keep = (rows == np.ravel(action[name])).all(axis=1)
        if not keep.any():
            others = "" if name == table.names[0] else " together with the action's other values"
            raise outside(name, value, f"no row has it{others}")
        positions, distance = positions[keep], distance[keep]
    return positions[distance == distance.min()]
