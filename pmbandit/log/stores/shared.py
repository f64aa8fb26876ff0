"""A log's events in a database, which other processes may be writing too."""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from pmbandit.errors import DataError, StorageError
from pmbandit.log.events import Asked, Event, Observed
from pmbandit.log.ledger import Log
from pmbandit.log.stores import checkpoint, columns
from pmbandit.log.stores.database import DAMAGED, FORMAT, Database, Result, Transaction
from pmbandit.log.stores.lines import NONSENSE, Lines
from pmbandit.log.stores.memory import MemoryStore
from pmbandit.model import CompiledModel

_CHUNK = 2000
"""How many events are read at a time."""
_MOST_UNARCHIVED = 200_000
_FEWEST_UNSAVED, _UNSAVED_SHARE = 2000, 0.005
"""A checkpoint is due after so many events and observed rows, and this share of those before."""
_ALWAYS_CHECKED = 200_000
"""With more events, the file's structure is checked only if they must all be read anyway."""


class SharedStore(MemoryStore):
    is_shared = True

    def __init__(self, model: CompiledModel, database: Database) -> None:
        super().__init__(model)
        self.database, self._lines = database, Lines(model, database)
        self._identity: str | None = None
        self._format, self._name = 0, ""
        self._columns: Mapping[str, Any] = {}
        self._fill: Mapping[str, Any] = {}
        self._has_new_columns = False
        self._furthest: tuple[int, list[Any]] = 0, []
        """The number and the stamp of the latest event that was read or written."""
        self._unconfirmed: dict[bytes | None, tuple[int, list[Any]]] = {}
        """The same of each commit that may have been made, by a digest of its observed rows."""
        self._unsaved = 0.0

    def open(self, history: Sequence[Observed], fill: Mapping[str, Any]) -> tuple[Log, Any]:
        """Start the log with `history` if there is none.

        Return it as far as its checkpoint has it, with whatever was saved beside that.
        """
        schema, database = self.model.schema, self.database
        empty = Log.empty(schema)

        def create(file: Transaction) -> None:
            if not file.format:  # Else another process has just done so.
                file.create(columns.describe(schema))
                file.append(self._lines.written(empty, history, 0, os.urandom(8).hex(), file), 0)

        if database.is_blank():
            database.run(create, write=True, create=True)
        self._fill = fill
        stored, self._columns = self._run(self._described)
        self._has_new_columns = stored != self._columns
        self._lines.fill = columns.fill_row(schema, self._columns)
        self._name = checkpoint.name_for(schema, self._lines.fill)
        return self._run(self._opened) or (empty, None)

    def require_fit(self, log: Log, history: np.ndarray) -> None:
        """Refuse, on opening, a history or a model that belongs to another experiment."""
        further = log.further_values(self.model.schema)
        lost = columns.lost_labels(self._columns, further) if self._format > 1 else further
        if lost:
            raise self.database.error(
                f"It uses {lost}, which the model lacks. Keep every label that the log has used, "
                "and leave the action out of the action set."
            )
        if len(history):
            observed = log.observed()
            seed = observed["rows"][observed["is_history"]]
            ours, theirs = (rows[np.lexsort(rows.T)] for rows in (history, seed))
            if not np.array_equal(ours, theirs, equal_nan=True):
                raise DataError(
                    f"The log {self.database.name} was started with other rows than this history, "
                    "and history= only seeds a new log. Pass history=[], and add new rows with "
                    "observe()."
                )

    def keep_columns(self) -> dict[str, int]:
        """Store the new columns of a model that fits. Return the first id of each late outcome."""

        def write(file: Transaction, length: int) -> None:
            _, self._columns = self._described(file, length)
            file.set_columns(self._columns)

        if self._has_new_columns:
            with suppress(StorageError):  # A read-only log is filled for this bandit alone.
                self._run(write, write=True)
        return {name: each["since"] for name, each in self._columns.items() if "since" in each}

    def _described(self, file: Transaction, _: int) -> tuple[Any, Any]:
        stored, schema = file.columns(), self.model.schema
        return stored, columns.reconciled(
            self.database, stored, schema, self._fill, file.decisions()
        )

    def read(self, log: Log) -> Log:
        def chunk(file: Transaction, length: int) -> tuple[Log, int]:
            return self._read_until(min(length, _length(log) + _CHUNK), log, file), length

        while True:
            log, length = self._run(chunk)
            if _length(log) == length:
                return log
            if len(log.asked) + len(log.updated) > _MOST_UNARCHIVED:
                log = log.archived()

    def append(
        self, log: Log, events: Sequence[Event], may_follow: Callable[[Log], bool] | None
    ) -> Log | None:
        token, digest, written = os.urandom(8).hex(), _digest(events), list[Log]()

        def add(file: Transaction, length: int) -> Log | None:
            current = self._read_until(length, log, file)
            if current is not log and may_follow and not may_follow(current):
                return None
            file.append([*self._lines.written(log, events, current.decisions, token, file)], length)
            self._unconfirmed[digest] = length + len(events), [events[-1].time, token]
            written.append(current)
            return current

        try:
            before = self._run(add, write=True)
        except StorageError:
            before = None
            with suppress(StorageError):  # The commit may have been made, and only its reply lost.
                before = written[-1] if written and self._is_confirmed(digest) else None
            if before is None:
                raise
        if before is not None:
            self._furthest = self._unconfirmed.pop(digest)
            self._unsaved += sum(1 if e.rows is None else len(e.rows) for e in events)
        return before

    def has_landed(self, events: Sequence[Event]) -> bool:
        digest = _digest(events) if self._unconfirmed else None
        if digest is None or digest not in self._unconfirmed:
            return False
        is_confirmed = self._is_confirmed(digest)
        del self._unconfirmed[digest]
        return is_confirmed

    def held(self, event: Event) -> Event:
        return event._replace(theta=None, chances=None) if isinstance(event, Asked) else event

    def theta(self, log: Log, decision: int) -> Mapping[str, Any]:
        return self._run(lambda file, _: self._lines.theta(file.theta(decision)))

    def chances(self, log: Log, ids: range) -> list[np.ndarray | None]:
        def read(file: Transaction, _: int) -> list[np.ndarray | None]:
            return [np.array(json.loads(t), float) if t else None for t in file.chances(ids)]

        return self._run(read)

    def new_stream(self) -> int:
        return self._run(lambda file, _: file.add_stream(time.time()), write=True)

    def wants_checkpoint(self, log: Log) -> bool:
        saved = log.archive.decisions + log.archive.updates + len(log.archive.observed)
        return self._format == FORMAT and self._unsaved >= max(
            _FEWEST_UNSAVED, _UNSAVED_SHARE * saved
        )

    def doubt_checkpoint(self) -> None:
        """Ask for the checkpoint to be written again: it is damaged, or suits another model."""
        self._unsaved = math.inf

    def save(self, log: Log, since: int, extra: Callable[[], Any]) -> None:
        """Store an archived log, with what `extra` gives, unless one after event `since` is there.

        It is only a cache, so a failure is passed over.
        """

        def is_wanted(file: Transaction, _: int) -> bool:
            return is_doubted or file.checkpoint_number(self._name) <= since

        def write(file: Transaction, _: int) -> None:
            parts = checkpoint.packed_parts(plain | {"stamp": file.stamp(_length(log))})
            file.set_checkpoint(self._name, _length(log), parts)

        is_doubted, self._unsaved = self._unsaved == math.inf, 0
        with suppress(StorageError):
            if self._run(is_wanted):
                plain = checkpoint.as_plain(
                    self.model.schema, log, self._lines.set_numbers.__getitem__
                )
                plain["extra"] = extra()
                self._run(write, write=True)

    def _opened(self, file: Transaction, length: int) -> tuple[Log, Any] | None:
        found = self._restored(file)
        if (not found or length <= _ALWAYS_CHECKED) and not file.is_sound():
            raise self.database.error(DAMAGED)
        if not found and file.format > 1 and file.checkpoint_number(self._name):
            self.doubt_checkpoint()
        return found

    def _restored(self, file: Transaction) -> tuple[Log, Any] | None:
        with suppress(*NONSENSE):
            plain = checkpoint.unpacked(file.checkpoint(self._name))
            sets = partial(self._lines.action_set, file=file)
            log = checkpoint.as_log(self.model.schema, plain, sets)
            if file.stamp(_length(log)) == plain["stamp"]:
                self._furthest = _length(log), plain["stamp"]
                return log, plain["extra"]
        return None

    def _is_confirmed(self, digest: bytes | None) -> bool:
        """Look under the writers' lock, which a commit holds until it has been made or undone."""
        number, stamp = self._unconfirmed[digest]
        return self._run(lambda file, _: file.stamp(number) == stamp, write=True)

    def _run(self, work: Callable[[Transaction, int], Result], *, write: bool = False) -> Result:
        """Give `work` the number of events, once it is sure that they are the ones seen before."""

        def checked(file: Transaction) -> Result:
            identity, length = file.head() if file.format else (None, 0)
            self._identity, (number, stamp) = self._identity or identity, self._furthest
            if identity is None or identity != self._identity:
                problem = "It was replaced, edited or removed. Open it with a new Bandit."
                raise self.database.error(problem if self._identity else DAMAGED)
            if number and file.stamp(number) != stamp:
                raise self.database.error(
                    "Events that this bandit has seen are missing from it. If it was restored from "
                    "a backup, open it with a new Bandit."
                )
            if write and file.format < FORMAT:
                file.upgrade()
            try:
                return work(file, length)
            except DataError:
                raise
            except NONSENSE as error:
                raise self.database.error(DAMAGED) from error
            finally:
                self._format = file.format

        return self.database.run(checked, write=write)

    def _read_until(self, length: int, log: Log, file: Transaction) -> Log:
        if length == _length(log):
            return log
        lines = file.lines(_length(log), length)
        if len(lines) != length - _length(log):
            raise self.database.error("Events are missing from it. Restore it from a backup.")
        after = self._lines.applied(log, lines, file)
        if length > self._furthest[0]:
            batches = (u for u in after.updates_since(log.updates) if isinstance(u, Observed))
            self._unsaved += length - self._furthest[0] + sum(len(u.rows) for u in batches)
            self._furthest = length, [lines[-1].time, lines[-1].token]
        return after


def _length(log: Log) -> int:
    return log.decisions + log.updates


def _digest(events: Sequence[Event]) -> bytes | None:
    """Only rows without a key could count twice."""
    if not events or not isinstance(events[0], Observed) or events[0].key is not None:
        return None
    return hashlib.sha256(b"".join(event.rows.tobytes() for event in events)).digest()
