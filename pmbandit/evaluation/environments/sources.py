"""Where each round's action set and context come from."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions.values import show
from pmbandit.errors import DataError
from pmbandit.rows.cells import encode
from pmbandit.rows.columns import read_columns
from pmbandit.rows.schema import Schema


@dataclass(frozen=True)
class PerTrial:
    draw: Callable[[np.random.Generator], Any]


def per_trial(draw: Callable[[np.random.Generator], Any], /) -> PerTrial:
    """Mark an argument of `simulate` as drawn once for each trial.

    Parameters
    ----------
    draw
        A function of a Generator that returns what `actions`, `contexts`, `truth` or
        `environment` would otherwise be. Each policy gets the same draw.
    """
    if not callable(draw):
        raise DataError(f"per_trial takes a function, as in lambda rng: ..., not {draw!r}.")
    return PerTrial(draw)


def for_trial(value: Any, rng: np.random.Generator) -> Any:
    return value.draw(rng) if isinstance(value, PerTrial) else value


def require_each_round(function: Callable[..., Any], name: str) -> None:
    """Catch a function that was meant for `per_trial`."""
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        raise DataError(
            f"A function given as {name}= is called every round with (rng, history). To draw "
            "once for each trial, write pb.per_trial(lambda rng: ...)."
        ) from None


class ContextTable:
    """Rows from which contexts are drawn with replacement."""

    def __init__(self, table: Any, schema: Schema) -> None:
        self.columns: dict[str, np.ndarray] = {}
        for name, values in read_columns(schema, table, "the contexts").items():
            if name in schema.by_name:
                encode(schema.by_name[name], values, "the contexts")
            self.columns[str(name)] = as_array(values)
        lengths = {name: len(c) if c.ndim else 0 for name, c in self.columns.items()}
        if len(set(lengths.values())) != 1 or not all(lengths.values()):
            raise DataError(
                f"The columns of the contexts must be equally long and not empty: {lengths}."
            )
        self.length = max(lengths.values())

    def row(self, position: int) -> dict[str, Any]:
        return {name: entry(column, position) for name, column in self.columns.items()}


def as_array(values: Any) -> np.ndarray:
    """Return a column as a read-only plain array, even if it came as a Series of vectors."""
    try:
        array = np.asarray(values)
        array = np.array(array.tolist()) if array.dtype == object else array.view()
    except ValueError:
        raise DataError(f"The column {show(values)} is ragged. Give its rows one shape.") from None
    array.flags.writeable = False
    return array


def entry(column: np.ndarray, position: int) -> Any:
    return column.item(position) if column.ndim == 1 else column[position]
