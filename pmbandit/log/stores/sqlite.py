"""A log in an SQLite file.

Each transaction opens the file anew, so between calls nothing is held that a fork, a pickle or a
copy of the file could break. With a write-ahead log, a viewer's open query blocks no writer.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import quote

from pmbandit.log.stores import database
from pmbandit.log.stores.database import DAMAGED, FORMAT, Database, Result, Transaction

APPLICATION_ID = int.from_bytes(b"pmbt")
_SHORT_WAIT = 0.1
"""SQLite cannot be interrupted while it waits for a lock, so it waits this long at a time."""
_SMALLEST_PAGE = 512

_TYPES = {"whole": "INTEGER", "real": "REAL", "bytes": "BLOB"}
_TRIGGERS = [
    f"""CREATE TRIGGER on_{change.lower()} AFTER {change} ON events BEGIN
        DELETE FROM checkpoints; UPDATE log SET identity = hex(randomblob(16)); END"""
    for change in ("UPDATE", "DELETE")
]
"""An edit by hand voids all that was worked out from the events, in the file or in a worker."""
_FROM_FORMAT_1 = (
    *(f"ALTER TABLE events ADD COLUMN {name} TEXT" for name in ("chances", "key", "token")),
    database.CHECKPOINTS,
)
_BUSY = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL)
_REMEDIES = {
    **dict.fromkeys(_BUSY, "Another process has kept it locked. Try again once that one is done."),
    **dict.fromkeys(
        (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB), DAMAGED
    ),
    sqlite3.SQLITE_CANTOPEN: "Check that it and its folder exist, and that you may write there.",
    sqlite3.SQLITE_FULL: "Free some space on the disk, and try again.",
    sqlite3.SQLITE_READONLY: "Make it and its folder writable, and try again.",
}
_OTHERWISE = "Check the disk and its free space, and try again. A network disk may lack locks."

# SQLite keeps its locks in the process's memory, so a child would inherit one for good.
_IN_USE = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_IN_USE.acquire, after_in_parent=_IN_USE.release, after_in_child=_IN_USE.release
    )


def file_uri(path: PurePath) -> str:
    """SQLite takes no host in a URI, so that of a Windows network path becomes part of the path."""
    return "file://" + "/" * (":" in path.drive) + quote(os.fsencode(path.as_posix()), safe="/:")


class SQLiteTransaction(Transaction):
    placeholder = "?"

    def _format(self) -> int:
        if self.scalar("PRAGMA application_id") == APPLICATION_ID:
            return self.scalar("PRAGMA user_version") or -1
        return -1 if self.scalar("SELECT count(*) FROM sqlite_master") else 0

    def upgrade(self) -> None:
        for statement in [*(_FROM_FORMAT_1 if self.format else database.TABLES), *_TRIGGERS]:
            self.execute(statement.format(**_TYPES))
        self.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.execute(f"PRAGMA user_version = {FORMAT}")
        self.format = FORMAT

    def is_sound(self) -> bool:
        return self.scalar("PRAGMA quick_check(1)") == "ok"


class SQLite(Database):
    """Reading never changes the file."""

    def __init__(self, path: Any) -> None:
        self.path = Path(path).expanduser().resolve()
        self.name = repr(str(self.path))

    def is_blank(self) -> bool:
        return not os.path.exists(self.path) or super().is_blank()

    def run(
        self, work: Callable[[Transaction], Result], *, write: bool = False, create: bool = False
    ) -> Result:
        give_up = time.monotonic() + database.PATIENCE
        while True:
            mark, is_unlocked = self._mark(), not write and self._is_read_only()
            if (
                mark
                and mark[0] % _SMALLEST_PAGE
                and not self._has_journal()
                and mark == self._mark()
            ):
                raise self.error(f"It does not end where a page does. {DAMAGED}")
            mode = "rwc" if create else "ro&immutable=1" if is_unlocked else "rw"
            try:
                with _IN_USE:
                    result = self._attempt(work, mode, write)
                if not is_unlocked or mark == self._mark():
                    return result
            except sqlite3.Error as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                is_passing = code in _BUSY or (is_unlocked and mark != self._mark())
                if not is_passing or time.monotonic() > give_up:
                    remedy = _REMEDIES.get(code, _OTHERWISE)
                    raise self.error(f"SQLite says: {error}. {remedy}") from error
            if time.monotonic() > give_up + _SHORT_WAIT:
                raise self.error("It keeps changing, and you may not lock it. Make it writable.")
            time.sleep(_SHORT_WAIT / 100)

    def _attempt(self, work: Callable[[Transaction], Result], mode: str, write: bool) -> Result:
        address = f"{file_uri(self.path)}?mode={mode}"
        options: Any = {"timeout": _SHORT_WAIT, "isolation_level": None, "uri": True}
        if write and os.path.exists(self.path) and not self._is_writable():
            raise self.error(f"It is read-only. {_REMEDIES[sqlite3.SQLITE_READONLY]}")
        connection = sqlite3.connect(address, **options)
        try:
            # On macOS a plain fsync leaves the data in the disk's own cache.
            for setting in ("synchronous = EXTRA", "fullfsync = ON", "checkpoint_fullfsync = ON"):
                connection.execute(f"PRAGMA {setting}")
            if write:
                self.require_format(SQLiteTransaction(connection))
                connection.execute("PRAGMA journal_mode = WAL").fetchall()
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            self.require_format(file := SQLiteTransaction(connection))
            result = work(file)
            connection.execute("COMMIT")
            return result
        finally:  # Ctrl-C during a wait for the lock would strike inside `contextlib.closing`.
            connection.close()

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
