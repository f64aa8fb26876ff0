"""A log in an SQLite file. With a write-ahead log, a viewer's open query blocks no writer."""

import os
import re
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from pmbandit.log.stores import connections, database
from pmbandit.log.stores.database import DAMAGED, Database, Head, Result, Transaction, head_query
from pmbandit.log.stores.tables import FORMAT, SQLITE

APPLICATION_ID = int.from_bytes(b"pmbt")
_SHORT_WAIT = 0.1
"""SQLite cannot be interrupted while it waits for a lock, so it waits this long at a time."""
_SMALLEST_PAGE = 512
_HEADER = b"SQLite format 3\0"
_FULL_FLUSH = ("synchronous = EXTRA", "fullfsync = ON", "checkpoint_fullfsync = ON")
"""On macOS a plain fsync leaves the data in the disk's own cache."""

_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
_READ_ONLY = sqlite3.SQLITE_READONLY
_REMEDIES = {
    **dict.fromkeys(_BUSY, "Another process has kept it locked. Try again once that one is done."),
    **dict.fromkeys(
        (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), DAMAGED
    ),
    sqlite3.SQLITE_CANTOPEN: "Check that it and its folder exist, and that you may write there.",
    sqlite3.SQLITE_FULL: "Free some space on the disk, and try again.",
    _READ_ONLY: "Make it and its folder writable, and try again.",
}
_OTHERWISE = "Check the disk and its free space, and try again. A network disk may lack locks."


def is_part_of_a_database(path: str | os.PathLike[str]) -> bool:
    """Say whether a path leads to an SQLite file, or to one that SQLite keeps beside it."""
    whole = Path(re.sub(r"-(wal|shm|journal)$", "", os.path.realpath(path)))
    if not whole.is_file():
        return False
    with connections.all_closed(), whole.open("rb") as file:
        return file.read(len(_HEADER)) == _HEADER


def file_uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so that of a Windows network path becomes part of the path."""
    return "file://" + "/" * (":" in path.drive) + quote(os.fsencode(path.as_posix()), safe="/:")


class SQLiteTransaction(Transaction):
    dialect = SQLITE

    def _format(self) -> int:
        if self.scalar("PRAGMA application_id") == APPLICATION_ID:
            return self.scalar("PRAGMA user_version") or -1
        return -1 if self.scalar("SELECT count(*) FROM sqlite_master") else 0

    def _set_format(self) -> None:
        self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {FORMAT}")

    def is_sound(self) -> bool:
        return self.scalar("PRAGMA quick_check(1)") == "ok"


class SQLite(Database):
    """Reading never changes the file."""

    def __init__(self, path: Any) -> None:
        self.path = Path(path).expanduser().resolve()
        self.name = repr(str(self.path))

    def is_blank(self) -> bool:
        return not os.path.exists(self.path) or super().is_blank()

    def glance(self, seen: int) -> Head | None:
        with suppress(sqlite3.Error):  # A whole transaction then meets it, and knows what to do.
            if found := connections.queried(self.path, head_query(FORMAT), seen):
                identity, length, *stamp = found[0]
                return Head(identity, length, stamp)
        return None

    def _run(self, work: Callable[[Transaction], Result], write: bool, create: bool) -> Result:
        give_up = time.monotonic() + database.PATIENCE
        while True:
            mark, is_unlocked = None, False
            if not connections.is_open(self.path):
                mark, is_unlocked = self._mark(), not write and self._is_read_only()
                self._require_usable(mark, write)
            mode = "rwc" if create else "ro&immutable=1" if is_unlocked else "rw"
            try:
                result = self._attempt(work, mode, write)
                if not is_unlocked or mark == self._mark():
                    return result
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                is_passing = code in _BUSY or (is_unlocked and mark != self._mark())
                if not is_passing or time.monotonic() > give_up:
                    problem = f"SQLite says: {error}. {_REMEDIES.get(code, _OTHERWISE)}"
                    raise self.error(problem, is_refusal=code == _READ_ONLY) from error
            if time.monotonic() > give_up + _SHORT_WAIT:
                raise self.error("It keeps changing, and you may not lock it. Make it writable.")
            time.sleep(_SHORT_WAIT / 100)

    def _attempt(self, work: Callable[[Transaction], Result], mode: str, write: bool) -> Result:
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect(
                f"{file_uri(self.path)}?mode={mode}",
                timeout=_SHORT_WAIT,
                isolation_level=None,
                check_same_thread=False,
                uri=True,
            )
            try:
                for setting in _FULL_FLUSH:
                    connection.execute(f"PRAGMA {setting}")
            except BaseException:
                connection.close()
                raise
            return connection

        def transact(connection: sqlite3.Connection) -> Result:
            if write and connection.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
                self.require_format(SQLiteTransaction(connection))
                connection.execute("PRAGMA journal_mode = WAL").fetchall()
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            self.require_format(file := SQLiteTransaction(connection))
            result = work(file)
            connection.execute("COMMIT")
            return result

        return connections.connected(self.path, connect, transact, is_commit=write)

    def _require_usable(self, mark: tuple[int, int] | None, write: bool) -> None:
        if mark and mark[0] % _SMALLEST_PAGE and not self._has_journal() and mark == self._mark():
            raise self.error(f"It does not end where a page does. {DAMAGED}")
        if write and os.path.exists(self.path) and not self._is_writable():
            raise self.error(f"It is read-only. {_REMEDIES[_READ_ONLY]}", is_refusal=True)

    def _is_read_only(self) -> bool:
        """A reader that may not write cannot make a write-ahead log, or would leave one behind."""
        return not self._is_writable() and not self._has_journal()

    def _is_writable(self) -> bool:
        ids = os.access in os.supports_effective_ids
        return all(os.access(p, os.W_OK, effective_ids=ids) for p in (self.path, self.path.parent))

    def _has_journal(self) -> bool:
        return any(os.path.exists(f"{self.path}-{kind}") for kind in ("wal", "journal"))

    def _mark(self) -> tuple[int, int] | None:
        found = self.path.stat() if os.path.isfile(self.path) else None
        return found and (found.st_size, found.st_mtime_ns)
