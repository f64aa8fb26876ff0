"""A log in a schema of a PostgreSQL database, which workers on several machines may share."""

import hashlib
import os
import weakref
from collections.abc import Callable
from typing import Any

from pmbandit.errors import StorageError
from pmbandit.log.stores import database
from pmbandit.log.stores.database import Database, Result, Transaction
from pmbandit.log.stores.server_address import ServerAddress
from pmbandit.log.stores.tables import FORMAT, POSTGRES

_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 20,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 40_000,
    "fallback_application_name": "pmbandit",
}
"""So that a server that has gone silent is given up within a minute."""
_REMEDIES = {
    "25006": "Connect to the primary server, as a role that may write.",
    "42501": (
        "Ask for the right to use the schema, or to create it if the log is new. The first write "
        "to a log of an earlier format must come from the role that owns it."
    ),
    "55P03": "Another worker has kept it locked. Try again once that one is done.",
}
_REFUSALS = ("25006", "42501")
_OTHERWISE = "Check the server and the address, and try again: the next call connects anew."
_NO_PASSWORD = (
    "A pickle leaves out the address's password. Give it to this process in PGPASSWORD or "
    "~/.pgpass, or open the log here with a new Bandit."
)


class PostgresTransaction(Transaction):
    dialect = POSTGRES

    def __init__(self, connection: Any, schema: str) -> None:
        self._schema = schema
        super().__init__(connection)

    def _format(self) -> int:
        query = """SELECT relname FROM pg_class JOIN pg_namespace n ON relnamespace = n.oid
            WHERE nspname = ? AND relkind = 'r'"""
        tables = {name for (name,) in self.execute(query, self._schema)}
        if "format" not in tables:
            return -1 if tables else 0
        return self.scalar(f'SELECT version FROM "{self._schema}".format') or -1

    def upgrade(self) -> None:
        if not self.scalar("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
            self.execute(f'CREATE SCHEMA "{self._schema}"')
        super().upgrade()

    def _set_format(self) -> None:
        self.execute("UPDATE format SET version = ?", FORMAT)

    def time(self) -> float:
        return float(self.scalar("SELECT extract(epoch FROM clock_timestamp())"))


class Postgres(Database):
    """Keeps one connection for each process."""

    def __init__(self, text: str) -> None:
        self._address = address = ServerAddress.read(text)
        experiment = address.experiment or "default"
        self._schema, self.name = f"pmbandit_{experiment}", f"{experiment!r} in PostgreSQL"
        self._connections: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connections": {}}

    def _run(self, work: Callable[[Transaction], Result], write: bool, create: bool) -> Result:
        if create and self._address.experiment is None:
            raise self.error(
                "A new log needs a name, so that no other experiment shares it by accident. Add "
                "one to the address, as in postgresql://user@host/database?experiment=spring."
            )
        psycopg = _driver()
        try:
            try:
                connection = self._begun(write)
                self.require_format(file := PostgresTransaction(connection, self._schema))
                result = work(file)
                connection.execute("COMMIT")
                return result
            except BaseException:
                self._disconnect()  # Which also undoes the transaction.
                raise
        except psycopg.Error as error:
            text, state = " ".join(str(error).split()).rstrip("."), error.sqlstate
        # Outside the handler, so that the driver's error is not kept.
        remedy = _REMEDIES.get(state, _OTHERWISE if self._address.is_whole else _NO_PASSWORD)
        problem = f"PostgreSQL says: {self._address.censored(text)}. {remedy}"
        raise self.error(problem, is_refusal=state in _REFUSALS)

    def _begun(self, write: bool) -> Any:
        """Return a connection in a transaction. Servers and firewalls drop those that lie idle."""
        if kept := self._connections.get(os.getpid()):
            try:
                kept.execute(self._begin(write))
                return kept
            except _driver().Error:
                if not kept.closed:
                    raise
        connection = self._connections[os.getpid()] = self._connect()
        connection.execute(self._begin(write))
        return connection

    def _disconnect(self) -> None:
        if connection := self._connections.pop(os.getpid(), None):
            connection.close()

    def _connect(self) -> Any:
        psycopg = _driver()
        try:
            given = psycopg.conninfo.conninfo_to_dict(self._address.with_passwords())
        except (psycopg.Error, UnicodeError):
            given = None  # Its message may quote a part of the password.
        if given is None:
            raise self.error(
                "Its address has an unknown option, or a % or & that stands for itself. Write "
                "those as %25 and %26."
            )
        # Prepared statements would fail behind a pooler such as PgBouncer. In the encoding
        # SQL_ASCII, text would come back as bytes.
        options = _DEFAULTS | given | {"client_encoding": "UTF8"}
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **options)
        _close_with(self, self._connections)
        return connection

    def _begin(self, write: bool) -> str:
        # Without the extra digits, a server may round the numbers that it sends.
        settings = f'SET LOCAL search_path = "{self._schema}"; SET LOCAL extra_float_digits = 3'
        if not write:
            return f"BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {settings}"
        patience = round(1000 * database.PATIENCE)
        lock = int.from_bytes(hashlib.sha256(self._schema.encode()).digest()[:7])
        return f"""BEGIN ISOLATION LEVEL READ COMMITTED; {settings};
            SET LOCAL lock_timeout = {patience};
            SET LOCAL idle_in_transaction_session_timeout = {patience // 2};
            SELECT set_config('synchronous_commit', 'on', true)
                WHERE current_setting('synchronous_commit') = 'off';
            SELECT pg_advisory_xact_lock({lock})"""


def _close_with(owner: Postgres, connections: dict[int, Any]) -> None:
    """A forked child leaves its parent's connection alone: to close it would end the parent's."""
    weakref.finalize(owner, lambda: os.getpid() in connections and connections[os.getpid()].close())


def _driver() -> Any:
    try:
        import psycopg
    except ImportError:
        raise StorageError(
            "A log in PostgreSQL needs psycopg. Install it with: pip install 'psycopg[binary]'"
        ) from None
    return psycopg
