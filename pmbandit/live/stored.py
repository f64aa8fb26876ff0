"""An experiment whose log is a file, which other processes may be writing too."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet
from pmbandit.decision import Decision
from pmbandit.errors import DataError
from pmbandit.history.log import Record
from pmbandit.history.storage import codec
from pmbandit.history.storage.database import Database, Event, Transaction
from pmbandit.history.storage.reader import NONSENSE, Reader
from pmbandit.history.storage.writer import ask_event, outcome_event, row_events
from pmbandit.live.experiment import Experiment, News
from pmbandit.model import CompiledModel
from pmbandit.rows.reader import check_complete
from pmbandit.samplers import Belief

_CHUNK = 2000
"""How many events are read at a time. Writers wait while a reader has the file open."""


class StoredExperiment(Experiment):
    """Memory holds the file's first `_length` events, and catches up before every call.

    A change is made in memory while the file is locked, and is rolled back if the commit fails.
    If a call is interrupted after its commit, the next one reads the change from the file.
    """

    def __init__(
        self, belief: Belief, seed: np.random.SeedSequence, path: Any, history: np.ndarray
    ) -> None:
        super().__init__(belief, seed)
        self.database = Database(path)
        self._length = 0
        self._action_sets: dict[int, ActionSet] = {}
        self._labels = _variable_labels(self.model)
        self._unwritten: list[Event] = []
        schema = self.model.schema
        if self.database.is_blank():
            if len(history):  # Rows that the sampler refuses must not be stored.
                belief.conditioned(
                    history[-self.window.size :] if self.window else history, self.rng
                )
            self.database.create(codec.describe(schema), row_events(schema, "history", history))
        self._check_columns(self.database.checked_columns())
        with self.database.transaction() as file:
            self._branch(2, file.length())  # Each day's restart warms up along a path of its own.
        reader = self._read()
        if len(history) and not _same_rows(np.vstack([history[:0], *reader.history]), history):
            raise DataError(
                f"The log {str(self.database.path)!r} was started with other rows than this "
                "history, and history= only seeds a new log. Pass history=[], and add new rows "
                "with observe()."
            )
        self._absorb(reader)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_process": None}

    def reseed(self, seed: np.random.SeedSequence) -> None:
        super().reseed(seed)
        self._entropy = seed.entropy
        self._process: int | None = None

    def stream(self) -> np.random.Generator:
        """Return a generator that no other process, past or present, has had from this file."""
        if self._process != os.getpid():
            with self.database.transaction(write=True) as file:
                number = file.add_stream(time.time())
            self._branch(3, number)
            self._process = os.getpid()
        return self.rng

    def mark(self) -> tuple[Any, ...]:
        mark = super().mark(), self._length, self._process
        try:
            self._absorb(self._read())
        except BaseException:
            self.roll_back(mark)
            raise
        return super().mark(), self._length, self._process

    def roll_back(self, mark: tuple[Any, ...]) -> None:
        in_memory, self._length, self._process = mark
        super().roll_back(in_memory)

    def theta(self, number: int) -> Mapping[str, Any]:
        with self.database.transaction() as file:
            stored = json.loads(file.theta(number))
        return {n: codec.read_variable(v, self._labels.get(n, ())) for n, v in stored.items()}

    def record(self, records: Sequence[Record]) -> int:
        with self._writing() as file:
            now = time.time()
            first = super().record([record._replace(time=now, theta=None) for record in records])
            for number, record in enumerate(records, first):
                assert record.theta is not None
                values = self.model.layout.values(record.theta)
                theta = {n: codec.write_variable(v, self._labels[n]) for n, v in values.items()}
                logged = self.log.records[number]
                self._unwritten.append(ask_event(self.model.schema, number, logged, theta, file))
        return first

    def tell(self, decision: Decision | int, outcome: Any) -> None:
        with self._writing():
            super().tell(decision, outcome)

    def tell_batch(self, pairs: Sequence[tuple[Decision | int, Any]]) -> None:
        with self._writing():
            super().tell_batch(pairs)

    def observe(self, rows: np.ndarray) -> None:
        with self._writing():
            super().observe(rows)
            self._unwritten += row_events(self.model.schema, "observe", rows)

    def retract(self, decision: Decision | int) -> None:
        with self._writing():
            super().retract(decision)
            self._note_status(decision)

    def _told(self, decision: Decision | int, outcome: Any) -> News | None:
        news = super()._told(decision, outcome)
        self._note_status(decision)
        return news

    def _note_status(self, decision: Decision | int) -> None:
        number = self.number(decision)
        self._unwritten.append(outcome_event(self.model.schema, number, self.log.records[number]))

    @contextmanager
    def _writing(self) -> Iterator[Transaction]:
        """Lock the file, catch up with it, and commit the events that the block leaves."""
        with self.database.transaction(write=True) as file:
            reader = Reader(self.log, self._action_sets)
            self._read_until(file.length(), reader, file)
            self._absorb(reader)
            self._unwritten = []
            yield file
            file.append(self._unwritten)
            self._length += len(self._unwritten)
            self._unwritten = []

    def _read(self) -> Reader:
        reader = Reader(self.log, self._action_sets)
        while True:
            with self.database.transaction() as file:
                length = file.length()
                self._read_until(min(length, self._length + _CHUNK), reader, file)
            if self._length == length:
                return reader

    def _read_until(self, length: int, reader: Reader, file: Transaction) -> None:
        events = file.events(self._length, length)
        if len(events) != length - self._length:
            raise self.database.error(
                "Events are missing from it. If it is an earlier backup, open it with a new Bandit."
            )
        reader.prepare(events)
        for number, event in enumerate(events, self._length + 1):
            try:
                reader.apply(event, file)
            except NONSENSE as error:
                raise self.database.error(
                    f"Event {number} does not fit the model. {error} Keep every label that the log "
                    "has used; if the model has not changed, restore the file from a backup."
                ) from error
        self._length = length

    def _absorb(self, reader: Reader) -> None:
        """Bring the posterior into step with what has been read."""
        if not reader.news and not reader.has_retracted:
            return
        rows, earlier = self._joined(reader.news)
        where = f"the log {str(self.database.path)!r}"
        check_complete(self.model.schema, rows, where)
        self.model.rows.check_indices(rows, where)
        if reader.has_retracted:
            self._relearn()
        else:
            self._learn(rows, earlier)

    def _branch(self, *key: int) -> None:
        seed = np.random.SeedSequence(self._entropy, spawn_key=key)
        self.rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    def _check_columns(self, stored: Mapping[str, Any]) -> None:
        ours = codec.describe(self.model.schema)
        for name in [*stored, *ours]:
            if stored.get(name) != ours.get(name):
                raise self.database.error(
                    f"The model's columns have changed: {name!r} is {stored.get(name, 'absent')} "
                    f"in the log, and {ours.get(name, 'absent')} in the model. Use the earlier "
                    "model, or start a new log with the old rows as its history."
                )


def _same_rows(first: np.ndarray, second: np.ndarray) -> bool:
    """Compare rows, whatever their order."""
    first, second = (rows[np.lexsort(rows.T)] for rows in (first, second))
    return np.array_equal(first, second, equal_nan=True)


def _variable_labels(model: CompiledModel) -> dict[str, codec.Labels]:
    def labels(dim: str | None, size: int) -> tuple[str, ...] | None:
        coords = model.source.coords.get(dim) or ()
        is_labelled = len(set(coords)) == size and all(isinstance(each, str) for each in coords)
        return coords if is_labelled else None

    dims = model.source.named_vars_to_dims
    return {
        slot.name: [
            labels(*axis) for axis in zip(dims.get(slot.name, ()), slot.shape, strict=False)
        ]
        for slot in model.layout.slots
    }
