"""Where each round's action set and context come from."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.values import show
from pmbandit.errors import DataError
from pmbandit.history.schema import Schema
from pmbandit.history.values import encode
from pmbandit.policies import Observation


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
        if isinstance(table, list) and all(isinstance(row, Mapping) for row in table):
            table = pd.DataFrame(table)
        if not isinstance(table, Mapping | pd.DataFrame):
            raise DataError(
                "contexts must be a DataFrame, a mapping of columns, a list of mappings or a "
                f"function (rng, history), not {type(table).__name__}."
            )
        self.columns: dict[str, np.ndarray] = {}
        for name, values in table.items():
            if name in self.columns:
                raise DataError(f"The contexts have two columns named {name!r}. Drop one.")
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


class Past(Mapping[str, np.ndarray]):
    """A trial's columns so far, as read-only arrays with an entry for each row.

    Before the first round any name gives an empty array. A value that a round lacks is NaN.
    """

    def __init__(self, schema: Schema) -> None:
        self._shapes = {name: column.shape for name, column in schema.by_name.items()}
        self._names = [column.name for column in schema.columns]
        self._buffers: dict[str, np.ndarray] = {}
        self._count = 0

    def __getitem__(self, name: str) -> np.ndarray:
        if name in self._buffers:
            return as_array(self._buffers[name][: self._count])
        if self._count and name not in self._shapes:
            raise KeyError(f"{name!r} is not among the trial's columns, {list(self)}.")
        return np.full((self._count, *self._shapes.get(name, ())), np.nan)

    def __iter__(self) -> Iterator[str]:
        return iter(self._buffers or self._names)

    def __len__(self) -> int:
        return len(self._buffers or self._names)

    def add(self, observation: Observation) -> None:
        actions, action, _, context, outcome = observation
        values = {name: np.asarray(value)[None] for name, value in context.items()}
        for name, value in (*action.items(), *outcome.items()):
            values[name] = np.asarray(value) if actions.several else np.asarray(value)[None]
        start, self._count = self._count, self._count + len(values[actions.names[0]])
        for name in {**self._buffers, **values}:
            new = values.get(name, np.array(np.nan))
            buffer = self._buffers.get(name)
            if buffer is None:
                shape = (start, *new.shape[1:])
                buffer = np.full(shape, np.nan) if start else np.empty(shape, new.dtype)
            dtype = np.result_type(buffer, new)
            if len(buffer) < self._count or dtype != buffer.dtype:
                grown = np.empty((2 * self._count, *buffer.shape[1:]), dtype)
                grown[:start] = buffer[:start]
                buffer = grown
            buffer[start : self._count] = new
            self._buffers[name] = buffer
