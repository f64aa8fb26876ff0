"""A log's events in a database, which other processes may be writing too."""

import hashlib
import math
import os
import struct
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet
from pmbandit.errors import DataError, StorageError
from pmbandit.log.events import Asked, Event, Observed
from pmbandit.log.ledger import Log, Mark
from pmbandit.log.stores import checkpoint, codec, columns, migrations
from pmbandit.log.stores.damage import stored_numbers
from pmbandit.log.stores.database import DAMAGED, Database, Head, Result, Transaction, WriteRefused
from pmbandit.log.stores.lines import Lines, read_key
from pmbandit.log.stores.protocol import Details, Passed
from pmbandit.log.stores.tables import FORMAT
from pmbandit.model import CompiledModel

_CHUNK = 2000
"""How many events are read at a time."""
_PASS = struct.Struct("<2d")
_MOST_UNARCHIVED = 200_000
_FEWEST_UNSAVED, _UNSAVED_SHARE = 2000, 0.005
"""A checkpoint is due after so many events and observed rows, and this share of those before."""
_ALWAYS_CHECKED = 200_000
"""With more events, the file's structure is checked only if they must all be read anyway."""


class SharedStore:
    """A `Store` in a database."""

    def __init__(self, model: CompiledModel, database: Database) -> None:
        self.model, self.database, self._lines = model, database, Lines(model, database)
        self._identity: str | None = None
        self._format, self._name = 0, ""
        self._columns: Mapping[str, Any] = {}
        self._fill: Mapping[str, Any] = {}
        self._has_new_columns = False
        self._unrecorded_actions: ActionSet | None = None
        """The bandit's usual set, until the log has it."""
        self._furthest: tuple[int, list[Any]] = 0, []
        """The number and the stamp of the latest event that was read or written."""
        self._unconfirmed: dict[bytes | None, tuple[int, list[Any]]] = {}
        """The same of each commit that may have been made, by a digest of its observed rows."""
        self._unsaved = 0.0

    def create(self, events: Sequence[Event], usual: ActionSet | None) -> None:
        """Start the log with some events, unless another process has just started it."""

        def create(file: Transaction) -> None:
            if not file.format:
                file.create(columns.describe(schema))
                token = os.urandom(8).hex()
                file.append(self._lines.written(schema, events, range(0), token, file), 0)
                if usual is not None:
                    file.set_usual_actions(self._lines.add_action_set(usual, file))

        schema = self.model.schema
        self.database.run(create, write=True, create=True)

    def open(self, fill: Mapping[str, Any]) -> tuple[Log, Any]:
        """Return the log as far as its checkpoint has it, with whatever was saved beside that."""
        schema = self.model.schema
        self._fill = fill
        stored, self._columns = self._run(self._described)
        self._has_new_columns = stored != self._columns
        self._lines.fill = columns.fill_row(schema, self._columns)
        self._name = checkpoint.name_for(schema, self._lines.fill)
        return self._run(self._opened) or (Log(schema), None)

    def require_fit(self, log: Log, history: np.ndarray) -> None:
        """Refuse, on opening, a history or a model that belongs to another experiment."""
        further = log.further_values(self.model.schema)
        needs_all = migrations.needs_every_label(self._format)
        if lost := further if needs_all else columns.lost_labels(self._columns, further):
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
            with suppress(WriteRefused):  # A read-only log is filled for this bandit alone.
                self._run(write, write=True)
        return {name: each["since"] for name, each in self._columns.items() if "since" in each}

    def usual_actions(self) -> ActionSet | None:
        """Return the set that a bandit was last opened with. Old logs show it only by its use."""

        def read(file: Transaction, _: int) -> ActionSet | None:
            number = file.usual_actions() or (None if file.settings() else file.commonest_actions())
            return None if number is None else self._lines.action_set(number, file)

        return self._run(read)

    def keep_actions(self, actions: ActionSet) -> None:
        """Record a bandit's usual set: at once, unless that would be an old log's first write."""
        digest, _ = codec.write_actions(self.model.schema, actions)
        if self._run(lambda file, _: file.digest_of(file.usual_actions())) == digest:
            return
        self._unrecorded_actions = actions
        if self._format == FORMAT:
            with suppress(WriteRefused):
                self._run(lambda file, _: None, write=True)

    def time(self) -> float | None:
        """Return the time by the database's own clock, if it has one."""
        return self._run(lambda file, _: file.time())

    def _described(self, file: Transaction, _: int) -> tuple[Any, Any]:
        stored, schema = file.columns(), self.model.schema
        return stored, columns.reconciled(
            self.database, stored, schema, self._fill, file.decisions()
        )

    def read(self, log: Log) -> Log:
        def chunk(file: Transaction, length: int) -> int:
            log.roll_back(start)
            self._read_until(min(length, log.length + _CHUNK), log, file)
            return length

        seen, stamp = self._furthest
        if self.database.glance(seen) == Head(self._identity, log.length, stamp):
            return log
        while True:
            start = log.mark()
            if self._run(chunk) == log.length:
                return log
            if len(log.asked) + len(log.updated) > _MOST_UNARCHIVED:
                log = log.archived()

    def append(
        self,
        log: Log,
        start: Mark,
        events: Sequence[Event],
        token: bytes,
        may_follow: Callable[[], bool],
    ) -> Mark | None:
        digest, written = _digest(events), list[Mark]()

        def add(file: Transaction, length: int) -> Mark | None:
            before = start
            if length != start.decisions + start.updates:
                log.roll_back(start)
                self._read_until(length, log, file)
                if not may_follow():
                    return None
                before = log.mark()
            ids = range(start.decisions, before.decisions)
            lines = [*self._lines.written(start.schema, events, ids, token.hex(), file)]
            file.append(lines, length)
            self._unconfirmed[digest] = length + len(events), [events[-1].time, token.hex()]
            written.append(before)
            return before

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
            self._unsaved += sum(len(e.rows) if isinstance(e, Observed) else 1 for e in events)
        return before

    def require_writable(self) -> None:
        self.database.require_writable()

    def has_landed(self, events: Sequence[Event]) -> bool:
        digest = _digest(events) if self._unconfirmed else None
        if digest is None or digest not in self._unconfirmed:
            return False
        is_confirmed = self._is_confirmed(digest)
        del self._unconfirmed[digest]
        return is_confirmed

    def held(self, event: Event) -> Event:
        return event._replace(theta=None, chances=None) if isinstance(event, Asked) else event

    def details(self, log: Log, ids: Sequence[int]) -> list[Details]:
        def read(file: Transaction, _: int) -> dict[int, Details]:
            found = file.asks(("decision", "theta", "chances", "key"), "decision", ids)
            return {
                number: Details(self._lines.theta(theta), _chances(chances), read_key(key))
                for number, theta, chances, key in found
            }

        return [*map(self._run(read).__getitem__, ids)]

    def theta(self, log: Log, decision: int) -> Mapping[str, Any]:
        return self.details(log, [decision])[0].theta

    def chances(self, log: Log, ids: range) -> list[np.ndarray | None]:
        return self._run(lambda file, _: [*map(_chances, file.chances(ids))])

    def keys(self, log: Log, ids: Sequence[int] | None = None) -> dict[int, str]:
        def read(file: Transaction, _: int) -> dict[int, Any]:
            found = file.keys() if ids is None else file.asks(("decision", "key"), "decision", ids)
            return {number: read_key(key) for number, key in found if key is not None}

        return self._run(read)

    def find(self, log: Log, keys: Sequence[str]) -> dict[str, int]:
        """The keys of the archive's decisions are only in the database, which has an index."""

        def read(file: Transaction, _: int) -> dict[Any, int]:
            stored = file.asks(("key", "decision"), "key", [*map(codec.dumps, others)])
            return {read_key(key): number for key, number in stored if number < log.decisions}

        found = {key: log.ids[key] for key in keys if key in log.ids}
        others = [key for key in keys if key not in found]
        return found | self._run(read) if others and log.archive.decisions else found

    def new_stream(self) -> int:
        return self._run(lambda file, _: file.add_stream(time.time()), write=True)

    def keep_pass(self, log: Log, passed: Passed) -> None:
        if log.archive.updates and migrations.has_checkpoints(self._format):
            with suppress(StorageError):  # Like the checkpoint, it is only a cache.
                content = _PASS.pack(*passed)
                self._run(lambda file, _: file.set_note(self._name, content), write=True)

    def last_pass(self) -> Passed | None:
        content = self._run(lambda file, _: file.note(self._name))
        is_whole = isinstance(content, bytes) and len(content) == _PASS.size
        return Passed(*_PASS.unpack(content)) if is_whole else None

    def wants_checkpoint(self, log: Log) -> bool:
        saved = log.archive.decisions + log.archive.updates + len(log.archive.observed)
        is_due = self._unsaved >= max(_FEWEST_UNSAVED, _UNSAVED_SHARE * saved)
        return is_due and migrations.has_checkpoints(self._format) and not log.suspected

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
            parts = checkpoint.packed_parts(plain | {"stamp": file.stamp(log.length)})
            file.set_checkpoint(self._name, log.length, parts)

        is_doubted, self._unsaved = self._unsaved == math.inf, 0
        with suppress(StorageError):
            if not self.database.is_read_only and self._run(is_wanted):
                plain = checkpoint.as_plain(
                    self.model.schema, log, self._lines.set_numbers.__getitem__
                )
                plain["extra"] = extra()
                self._run(write, write=True)

    def _opened(self, file: Transaction, length: int) -> tuple[Log, Any] | None:
        found = None
        if migrations.has_checkpoints(file.format) and file.checkpoint_number(self._name):
            found = self._restored(file)
            if not found:
                self.doubt_checkpoint()
        if (not found or length <= _ALWAYS_CHECKED) and not file.is_sound():
            raise self.database.error(DAMAGED)
        return found

    def _restored(self, file: Transaction) -> tuple[Log, Any] | None:
        if (plain := checkpoint.unpacked(file.checkpoint(self._name))) is None:
            return None
        sets = partial(self._lines.action_set, file=file)
        log = checkpoint.as_log(self.model.schema, plain, sets)
        if file.stamp(log.length) != plain["stamp"]:
            return None
        self._furthest = log.length, plain["stamp"]
        return log, plain["extra"]

    def _is_confirmed(self, digest: bytes | None) -> bool:
        """Look under the writers' lock, which a commit holds until it has been made or undone."""
        number, stamp = self._unconfirmed[digest]
        return self._run(lambda file, _: file.stamp(number) == stamp, write=True)

    def _run(self, work: Callable[[Transaction, int], Result], *, write: bool = False) -> Result:
        """Give `work` the number of events, once it is sure that they are the ones seen before."""

        def checked(file: Transaction) -> Result:
            seen, stamp = self._furthest
            head = file.head(seen) if file.format else None
            if head is None or not head.identity or self._identity not in (None, head.identity):
                problem = "It was replaced, edited or removed. Open it with a new Bandit."
                raise self.database.error(problem if self._identity else DAMAGED)
            if seen and head.stamp != stamp:
                raise self.database.error(
                    "Events that this bandit has seen are missing from it. If it was restored from "
                    "a backup, open it with a new Bandit."
                )
            if write and file.format < FORMAT:
                file.upgrade()
            if write and self._unrecorded_actions is not None:
                file.set_usual_actions(self._lines.add_action_set(self._unrecorded_actions, file))
            self._identity, self._format = head.identity, file.format
            return work(file, head.length)

        result = self.database.run(checked, write=write)
        if write:
            self._unrecorded_actions = None
        return result

    def _read_until(self, length: int, log: Log, file: Transaction) -> None:
        if length == log.length:
            return
        lines, updates = file.lines(log.length, length), log.updates
        if len(lines) != length - log.length:
            raise self.database.error("Events are missing from it. Restore it from a backup.")
        self._lines.apply(log, lines, file)
        if length > self._furthest[0]:
            batches = (u for u in log.updates_since(updates) if isinstance(u, Observed))
            self._unsaved += length - self._furthest[0] + sum(len(u.rows) for u in batches)
            self._furthest = length, [lines[-1].time, lines[-1].token]


def _chances(text: str | None) -> np.ndarray | None:
    return None if text is None else stored_numbers(text, "list of chances").astype(float)


def _digest(events: Sequence[Event]) -> bytes | None:
    """Only rows without a key could count twice."""
    batches = [event.rows for event in events if isinstance(event, Observed) and event.key is None]
    return hashlib.sha256(b"".join(map(np.ndarray.tobytes, batches))).digest() if batches else None
