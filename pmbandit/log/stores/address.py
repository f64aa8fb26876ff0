"""Read `storage=`, and copy a log from one place to another."""

import os
import re
from typing import Any
from urllib.parse import unquote

from pmbandit.errors import DataError
from pmbandit.log.stores.database import DAMAGED, Database, Transaction
from pmbandit.log.stores.postgres import Postgres
from pmbandit.log.stores.sqlite import SQLite

_CHUNK = 2000
_SERVER = re.compile(
    r"""[\w+]{2,}://  # A scheme, also after a quote, jdbc: or DATABASE_URL=.
    | postgres[\w+]*:
    | (password|passwd|\bpwd)['"]?\s*[=:]
    | (^|[\s;'"])(host|hostaddr|port|dbname|database|server|service|user)\s*=
    | (?!(?<=^[a-z]):[\\/]):.*@  # user:password@host, but not a Windows drive.
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
"""What is meant for a server, and so may hold a password."""


def database_at(storage: Any) -> Database:
    if isinstance(storage, Database):
        return storage
    text = os.fspath(storage) if isinstance(storage, str | os.PathLike) else None
    if not isinstance(text, str) or text in ("", ":memory:"):
        raise DataError(
            "storage must be the path of a file, such as 'run.db', or a postgresql:// address as "
            f"text, not {repr(text) if isinstance(text, str) else type(storage).__name__}. Leave "
            "it out to keep the log in memory."
        )
    if re.match(r"postgres(ql)?(\+psycopg2?)?://", text):
        return Postgres(text.rstrip("\r\n"))
    if _SERVER.search(unquote(text)):
        raise DataError(
            "storage looks like a server's address, which must be text of the form "
            "postgresql://user@host/database?experiment=name, with no quote or anything else "
            "before it. For SQLite, give the file's plain path."
        )
    return SQLite(text)


def existing_database(storage: Any, *, read_only: bool) -> Database:
    database = database_at(storage)
    if database.is_blank():
        raise database.error(
            "There is none. Check the path, or the experiment's name. To start one, use "
            "Bandit(..., storage=)."
        )
    database.is_read_only = read_only
    return database


def copy_log(source: str | os.PathLike[str], destination: str | os.PathLike[str], /) -> None:
    """Copy a stored log, as it stands at one moment, to a place that has none.

    Each is what ``storage=`` takes. No model is needed, and workers may go on using the source.
    The copy is made whole or not at all, and is a log of its own from then on.
    """
    origin, target = database_at(source), database_at(destination)
    if origin.is_blank():
        raise origin.error("There is none to copy. Check the path, or the experiment's name.")
    taken = target.error("It exists already. Copy to a new path, or under a new experiment's name.")
    if not target.is_blank():
        raise taken

    def copy(old: Transaction, new: Transaction) -> None:
        if new.format:
            raise taken
        length = old.head().length
        if not old.is_sound() or old.scalar("SELECT count(*) FROM events") != length:
            raise origin.error(DAMAGED)
        new.create(old.columns())
        for table, width in (("streams", 2), ("action_sets", 3)):
            new.insert(table, old.execute(f"SELECT * FROM {table}").fetchall(), width)
        new.set_usual_actions(old.usual_actions())
        for start in range(0, length, _CHUNK):
            new.append(old.lines(start, start + _CHUNK, is_whole=True), start)

    origin.run(lambda old: target.run(lambda new: copy(old, new), write=True, create=True))
