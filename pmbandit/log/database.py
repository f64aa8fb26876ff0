"""The SQLite file: its format, and transactions on it.

Each transaction opens the file anew, and the file keeps SQLite's rollback journal. So between
calls nothing is held that a fork, a pickle or a copy of the file could break.
"""

import json
import os
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pmbandit.errors import DataError, StorageError

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"pmbt")
PATIENCE = 120.0
"""How many seconds a call waits for other processes to release the file."""

_TABLES = (
    "CREATE TABLE log (identity TEXT NOT NULL, columns TEXT NOT NULL)",
    "CREATE TABLE streams (id INTEGER PRIMARY KEY, time REAL NOT NULL)",
    """CREATE TABLE action_sets (
        id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, definition TEXT NOT NULL)""",
    """CREATE TABLE events (
        number INTEGER PRIMARY KEY, time REAL NOT NULL, kind TEXT NOT NULL, decision INTEGER,
        data TEXT, context TEXT, action_set INTEGER REFERENCES action_sets, position TEXT,
        value REAL, doubtful INTEGER, propensity REAL, theta TEXT)""",
    "CREATE UNIQUE INDEX asks ON events (decision) WHERE kind = 'ask'",
)

_DAMAGED = "It is damaged, or is not a pmbandit log. Restore it from a backup, or use another path."
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another process has kept it locked. Try again once that one is done.",
    sqlite3.SQLITE_CANTOPEN: "Check that it and its folder exist, and that you may write there.",
    sqlite3.SQLITE_FULL: "Free some space on the disk, and try again.",
    sqlite3.SQLITE_IOERR: "Check the disk and its free space, and try again.",
    sqlite3.SQLITE_READONLY: "Make it and its folder writable, and try again.",
}


class Line(NamedTuple):
    """A line of the table `events`, without its number."""

    time: float
    kind: Any
    decision: Any = None
    data: Any = None
    context: Any = None
    action_set: Any = None
    position: Any = None
    value: Any = None
    doubtful: Any = None
    propensity: float | None = None
    theta: str | None = None


class Transaction:
    """The queries that can be made while the file is open."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def scalar(self, query: str, *values: Any) -> Any:
        return (self._connection.execute(query, values).fetchone() or (None,))[0]

    def length(self) -> int:
        return self.scalar("SELECT max(number) FROM events") or 0

    def lines(self, after: int, until: int) -> list[Line]:
        """Return a run of events, without their θ."""
        fields = ", ".join([*Line._fields[:-1], "NULL"])
        query = f"SELECT {fields} FROM events WHERE number > ? AND number <= ? ORDER BY number"
        return list(map(Line._make, self._connection.execute(query, (after, until))))

    def append(self, events: Iterable[Line]) -> None:
        query = f"INSERT INTO events VALUES (NULL{', ?' * len(Line._fields)})"
        self._connection.executemany(query, events)

    def theta(self, decision: int) -> str:
        return self.scalar("SELECT theta FROM events WHERE kind = 'ask' AND decision = ?", decision)

    def action_set(self, number: int) -> str:
        return self.scalar("SELECT definition FROM action_sets WHERE id = ?", number)

    def add_action_set(self, digest: str, definition: str) -> int:
        """Return the id of a set, which is stored unless it already was."""
        known = self.scalar("SELECT id FROM action_sets WHERE digest = ?", digest)
        return known or self._insert("action_sets", digest, definition)

    def add_stream(self, time: float) -> int:
        return self._insert("streams", time)

    def _insert(self, table: str, *values: Any) -> int:
        query = f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})"
        return self._connection.execute(query, values).lastrowid or 0


class Database:
    """The path of a log. Opening never changes a file that has anything in it."""

    def __init__(self, path: Any) -> None:
        if not isinstance(path, str | os.PathLike) or path in ("", ":memory:"):
            raise DataError(
                f"storage must be the path of a file, such as 'run.db', not {path!r}. Leave it out "
                "to keep the log in memory."
            )
        self.path = Path(path).expanduser().resolve()
        self._identity: str | None = None

    def is_blank(self) -> bool:
        if not self.path.exists():
            return True
        with self._connected("rw", "BEGIN") as connection:
            return self._is_blank(connection)

    def create(self, columns: Any, events: Iterable[Line]) -> None:
        """Start the log with `events`, unless another process has just started it."""
        with self._connected("rwc", "BEGIN IMMEDIATE") as connection:
            if self._is_blank(connection):
                connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {FORMAT}")
                for statement in _TABLES:
                    connection.execute(statement)
                values = (uuid.uuid4().hex, json.dumps(columns))
                connection.execute("INSERT INTO log VALUES (?, ?)", values)
                Transaction(connection).append(events)

    def checked_columns(self) -> Any:
        """Check the whole file for damage, and return its description of the columns."""
        with self.transaction() as file:
            try:
                if file.scalar("PRAGMA quick_check(1)") == "ok":
                    return dict(json.loads(file.scalar("SELECT columns FROM log")))
            except (TypeError, ValueError):
                pass
        raise self.error(_DAMAGED)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[Transaction]:
        """Open the file. What was written is on the disk when the block ends, or is undone."""
        with self._connected("rw", "BEGIN IMMEDIATE" if write else "BEGIN") as connection:
            file = Transaction(connection)
            if file.scalar("PRAGMA application_id") != APPLICATION_ID:
                raise self.error("It is not a pmbandit log. Use another path.")
            if (version := file.scalar("PRAGMA user_version")) > FORMAT:
                raise self.error(
                    f"It has format {version}, and this pmbandit reads up to {FORMAT}. Upgrade it."
                )
            identity = file.scalar("SELECT identity FROM log")
            self._identity = self._identity or identity
            if identity != self._identity:
                raise self.error("Another log has replaced it. Open that with a new Bandit.")
            yield file

    def error(self, problem: str) -> StorageError:
        return StorageError(f"Cannot use the log {str(self.path)!r}. {problem}")

    def _is_blank(self, connection: sqlite3.Connection) -> bool:
        # The first read locks the file, and undoes a creation that was killed halfway.
        connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
        return self.path.stat().st_size == 0

    @contextmanager
    def _connected(self, mode: str, begin: str) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.as_uri()}?mode={mode}"
        try:
            connection = sqlite3.connect(address, PATIENCE, isolation_level=None, uri=True)
            with closing(connection):
                # FULL would leave the journal's removal, which is the commit, unsynced.
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute(begin)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.Error as error:
            remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, _DAMAGED)
            raise self.error(f"SQLite says: {error}. {remedy}") from error
