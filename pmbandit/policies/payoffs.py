"""The realised rewards from which the closed-form policies learn."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.rows.schema import Schema

OfColumns = Callable[[Mapping[str, np.ndarray]], Any]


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
        payoffs = np.asarray(self._function(named_columns(self._schema, rows)), dtype=float)
        if payoffs.shape != (len(rows),):
            raise DataError(f"payoff must give one number a row, not the shape {payoffs.shape}.")
        return payoffs.tolist()


def named_columns(schema: Schema, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Return each column of flat rows, with labels as positions and unknown values as NaN."""
    columns = {}
    for name, column in schema.by_name.items():
        values = column.of(rows)
        is_whole = column.is_integer and not np.isnan(values).any()
        columns[name] = values.astype(int) if is_whole else values
    return columns
