"""A log's events in an SQLite file, which other processes may be writing too."""

import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, from_plain
from pmbandit.actions.values import read_only
from pmbandit.errors import DataError
from pmbandit.log import codec
from pmbandit.log.calls import decision_id, observed
from pmbandit.log.database import Database, Line, Transaction
from pmbandit.log.events import Asked, Event, Log, Observed, Reported, apply
from pmbandit.log.store import MemoryStore
from pmbandit.model import CompiledModel
from pmbandit.rows.reader import check_complete

_CHUNK = 2000
"""How many events are read at a time. Writers wait while a reader has the file open."""
_NONSENSE = (AttributeError, LookupError, TypeError, ValueError)


class SQLiteStore(MemoryStore):
    is_shared = True

    def __init__(self, model: CompiledModel, path: Any) -> None:
        super().__init__(model)
        self.database = Database(path)
        self._action_sets: dict[int, ActionSet] = {}
        self._labels = {
            slot.name: [
                [*map(str, axis.names)] if len(axis.names) == size else None
                for axis, size in zip(slot.axes, slot.shape, strict=False)
            ]
            for slot in model.layout.slots
        }

    def open(self, history: np.ndarray) -> Log:
        """Start the file with `history` if it is blank, and return the whole log."""
        schema, database = self.model.schema, self.database
        ours = codec.describe(schema)
        if database.is_blank():
            database.create(ours, self._lines(observed("history", history), 0, None))
        stored = database.checked_columns()
        for name in [*stored, *ours]:
            if stored.get(name) != ours.get(name):
                raise database.error(
                    f"The model's columns have changed: {name!r} is {stored.get(name, 'absent')} "
                    f"in the log, and {ours.get(name, 'absent')} in the model. Use the earlier "
                    "model, or start a new log with the old rows as its history."
                )
        log = self.read(Log.empty(schema))
        seed = [u.rows for u in log.updated if isinstance(u, Observed) and u.kind == "history"]
        given, held = (t[np.lexsort(t.T)] for t in (history, np.vstack([history[:0], *seed])))
        if len(history) and not np.array_equal(given, held, equal_nan=True):
            raise DataError(
                f"The log {str(database.path)!r} was started with other rows than this history, "
                "and history= only seeds a new log. Pass history=[], and add new rows with "
                "observe()."
            )
        return log

    def read(self, log: Log) -> Log:
        first = log
        while True:
            with self.database.transaction() as file:
                length = file.length()
                log = self._read_until(min(length, log.decisions + log.updates + _CHUNK), log, file)
            if log.decisions + log.updates == length:
                break
        if log.updates > first.updates:
            rows, _ = log.news(first) or (log.rows(), None)
            where = f"the log {str(self.database.path)!r}"
            check_complete(self.model.schema, rows, where)
            self.model.rows.check_indices(rows, where)
        return log

    def append(
        self, log: Log, events: Sequence[Event], may_follow: Callable[[Log], bool] | None
    ) -> Log | None:
        with self.database.transaction(write=True) as file:
            current = self._read_until(file.length(), log, file)
            if current is not log and may_follow and not may_follow(current):
                return None
            file.append(list(self._lines(events, current.decisions, file)))
        return current

    def held(self, event: Event) -> Event:
        return event._replace(theta=None) if isinstance(event, Asked) else event

    def theta(self, log: Log, decision: int) -> Mapping[str, Any]:
        with self.database.transaction() as file:
            stored = json.loads(file.theta(decision))
        return {n: codec.read_variable(v, self._labels.get(n, ())) for n, v in stored.items()}

    def new_stream(self) -> int:
        with self.database.transaction(write=True) as file:
            return file.add_stream(time.time())

    def _lines(self, events: Sequence[Event], first_id: int, file: Any) -> Iterator[Line]:
        schema = self.model.schema
        for number, event in enumerate(events, first_id):
            data = None if event.rows is None else codec.write_rows(schema, event.rows)
            if not isinstance(event, Asked):
                yield Line(time.time(), event.kind, getattr(event, "decision", None), data)
                continue
            theta = self.model.layout.values(event.theta)  # type: ignore[arg-type]
            yield Line(
                event.time,
                "ask",
                number,
                data,
                codec.write_rows(schema, event.context[None]),
                file.add_action_set(*codec.write_actions(schema, event.actions)),
                codec.dumps(np.asarray(event.position).tolist()),
                event.value,
                event.is_doubtful,
                event.propensity,
                codec.dumps(
                    {n: codec.write_variable(v, self._labels[n]) for n, v in theta.items()}
                ),
            )

    def _read_until(self, length: int, log: Log, file: Transaction) -> Log:
        start, schema = log.decisions + log.updates, self.model.schema
        lines = file.lines(start, length)
        if len(lines) != length - start:
            raise self.database.error(
                "Events are missing from it. If it is an earlier backup, open it with a new Bandit."
            )
        # Parsing rows together is several times as fast, and equal rows then share an array.
        texts = list({text for line in lines for text in (line.data, line.context) if text})
        parsed: dict[str, np.ndarray] = {}
        with suppress(*_NONSENSE):  # The loop then finds the event at fault.
            parsed = dict(zip(texts, codec.read_rows(schema, texts), strict=True))

        def rows(text: str) -> np.ndarray:
            return parsed[text] if text in parsed else codec.read_rows(schema, [text])[0]

        context = lru_cache(None)(lambda text: rows(text)[0])
        for number, line in enumerate(lines, start + 1):
            try:
                log = apply(log, self._event(line, log, file, rows, context))
            except _NONSENSE as error:
                raise self.database.error(
                    f"Event {number} does not fit the model. {error} Keep every label that the log "
                    "has used; if the model has not changed, restore the file from a backup."
                ) from error
        return log

    def _event(self, line: Line, log: Log, file: Transaction, rows: Any, context: Any) -> Event:
        if line.kind in ("history", "observe"):
            return Observed(line.kind, rows(line.data))
        if line.kind in ("tell", "close", "retract"):
            told = rows(line.data) if line.kind == "tell" else None
            return Reported(line.kind, decision_id(log, line.decision), told)
        if line.kind != "ask" or line.decision != log.decisions:
            raise ValueError(f"An event of the kind {line.kind!r} is out of place.")
        if line.action_set not in self._action_sets:
            definition = json.loads(file.action_set(line.action_set))
            self._action_sets[line.action_set] = from_plain(definition)
        return Asked(
            rows(line.data),
            context(line.context),
            self._action_sets[line.action_set],
            _position(line.position),
            None,
            float(line.value),
            bool(line.doubtful),
            line.propensity,
            float(line.time),
        )


@lru_cache(4096)
def _position(text: str) -> Any:
    position = json.loads(text)
    return read_only(np.array(position)) if isinstance(position, list) else position
