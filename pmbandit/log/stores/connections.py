"""Connections to SQLite files, which last beyond a transaction only while commits come quickly.

Opening and closing a file costs several commits' time, so a busy process keeps its connection.
One that pauses holds nothing, and its file can be copied, moved or removed like any other.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

Result = TypeVar("Result")

PAUSE = 0.1
"""A connection is closed once it has been idle for so many seconds."""
BUSY_COMMITS = 20
"""It is kept after so many commits without such a pause."""
_LOOK = 0.05
"""The seconds between two looks at whether a file's use has paused."""


@dataclass
class _Use:
    """What this process has lately done with one file."""

    ended: float
    commits: int = 0
    connection: sqlite3.Connection | None = None
    inode: int | None = None

    @property
    def has_paused(self) -> bool:
        return time.monotonic() - self.ended > PAUSE

    def close(self) -> None:
        connection, self.connection = self.connection, None
        if connection is not None:
            connection.close()


_uses: dict[Path, _Use] = {}
_lock = threading.RLock()


def connected(
    path: Path,
    connect: Callable[[], sqlite3.Connection],
    work: Callable[[sqlite3.Connection], Result],
    *,
    is_commit: bool,
) -> Result:
    """Give `work` a connection to a file. If it raises, its transaction is undone."""
    with _lock:
        for paused in [other for other, use in _uses.items() if use.has_paused]:
            _uses.pop(paused).close()
        use = _uses.setdefault(path, _Use(time.monotonic()))
        if use.connection is not None and use.inode != _inode(path):
            use.close()
        is_kept, was_open = False, use.connection is not None
        try:
            if use.connection is None:
                use.connection, use.inode = connect(), _inode(path)
            result = work(use.connection)
            use.commits = 0 if _is_exiting() else use.commits + is_commit
            if is_commit and use.commits == BUSY_COMMITS:
                # It is no daemon, so that a process that ends waits for the file to be closed.
                threading.Thread(target=_close_at_pause, args=(use,), daemon=False).start()
            is_kept = use.commits >= BUSY_COMMITS and (is_commit or was_open)
            return result
        finally:
            if not is_kept:
                use.close()
            use.ended = time.monotonic()


def queried(path: Path, query: str, *values: Any) -> list[Any] | None:
    """Answer a query on the connection that is being kept to a file, or return None."""
    with _lock:
        use = _uses.get(path)
        if use is None or use.connection is None or use.inode != _inode(path):
            return None
        return use.connection.execute(query, values).fetchall()


def is_open(path: Path) -> bool:
    """Say whether this process is keeping a connection to a file."""
    use = _uses.get(path)
    return use is not None and use.connection is not None


@contextmanager
def all_closed() -> Iterator[None]:
    """Allow a file to be read by other means. Closing it then would drop SQLite's locks on it."""
    with _lock:
        _close_all()
        yield


def _close_all() -> None:
    while _uses:
        _, use = _uses.popitem()
        use.close()


def _inode(path: Path) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def _is_exiting() -> bool:
    return not threading.main_thread().is_alive()


def _close_at_pause(use: _Use) -> None:
    while True:
        time.sleep(_LOOK)
        with _lock:
            if use.has_paused or _is_exiting():
                use.commits = 0
                return use.close()


def _before_fork() -> None:
    """SQLite keeps its locks in the process's memory, so a child would inherit them for good."""
    _lock.acquire()
    _close_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release
    )
