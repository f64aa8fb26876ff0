"""A checked log of past rounds, as `replay` walks through it."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError, near_match
from pmbandit.model import CompiledModel
from pmbandit.rows.cells import decode, encode
from pmbandit.rows.columns import read_values
from pmbandit.rows.labels import renamed
from pmbandit.rows.reader import as_columns
from pmbandit.rows.schema import Column

_WHERE = "the log"


class LoggedRounds:
    """Each round's action, context, outcome, payoff and propensity."""

    def __init__(
        self,
        model: CompiledModel,
        actions: EncodedActions,
        table: Any,
        propensity: Any,
        payoff: str,
    ) -> None:
        schema, rows = model.schema, model.rows.read(table, _WHERE)
        if not len(rows):
            raise DataError("The log has no rows. Give a table with one past round a row.")
        given = as_columns(schema, table, _WHERE)
        self.payoffs = _numbers(given, payoff, "payoff", len(rows))
        if isinstance(propensity, numbers.Real):
            self.propensities = np.full(len(rows), float(propensity))
        else:
            self.propensities = _numbers(given, propensity, "propensity", len(rows))
        for row in np.flatnonzero(~((self.propensities > 0) & (self.propensities <= 1)))[:1]:
            raise DataError(
                f"The propensity in row {row} of the log is {self.propensities[row]}. It is the "
                "chance that the logged action had, so it must be above 0 and at most 1."
            )

        offered = actions.fill(actions.encoded, actions.blank)
        is_action = ~np.isnan(offered[0])
        if np.isnan(rows[:, is_action]).any():
            raise DataError(f"Every row of the log needs its action, {list(actions.columns)}.")
        self.offered, self.logged = _keys(offered[:, is_action]), _keys(rows[:, is_action])
        """Equal actions have equal keys."""
        others = [
            part
            for column in schema.columns
            for part in (column.parts if is_action[column.span].any() else (column,))
            if not is_action[part.start]
        ]
        self._rows = rows
        self._contexts = [column for column in others if not column.is_outcome]
        self._outcomes = [column for column in others if column.is_outcome]
        self._values = {column: decode(column, rows).tolist() for column in others}

    def context(self, row: int) -> dict[str, Any]:
        return self._known(self._contexts, row)

    def outcome(self, row: int) -> dict[str, Any]:
        return self._known(self._outcomes, row)

    def _known(self, columns: Sequence[Column], row: int) -> dict[str, Any]:
        return {c.name: self._values[c][row] for c in columns if pd.notna(self._rows[row, c.start])}


def _keys(cells: np.ndarray) -> list[str]:
    # Thirteen digits forgive what a trip through a CSV file does to a float.
    return [" ".join(f"{cell + 0.0:.13g}" for cell in row) for row in cells.tolist()]


def _numbers(given: Mapping[str, Any], name: Any, option: str, length: int) -> np.ndarray:
    name = renamed([name], given).get(name, name) if isinstance(name, str) else name
    if not isinstance(name, str) or name not in given:
        raise DataError(
            f"{option}= must name a column of the log, which has {list(given)[:20]}, but is "
            f"{name!r}.{near_match(name, given)}"
        )
    column = Column(name, 0)
    values = encode(column, read_values(column, given[name], _WHERE), _WHERE)
    if len(values) != length:
        raise DataError(f"Column {name!r} has {len(values)} rows, and the log has {length}.")
    return values
