"""The history that a simulation shows to functions which react to it."""

from collections.abc import Iterator, Mapping

import numpy as np

from pmbandit.actions.values import read_only
from pmbandit.policies import Observation
from pmbandit.rows.schema import Schema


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
            return read_only(self._buffers[name][: self._count])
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
