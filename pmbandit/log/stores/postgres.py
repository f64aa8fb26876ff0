"""A log in a schema of a PostgreSQL database, which workers on several machines may share."""

import hashlib
import os
import re
import weakref
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from pmbandit.errors import DataError, StorageError
from pmbandit.log.stores import database
from pmbandit.log.stores.database import FORMAT, Database, Result, Transaction

_TYPES = {"whole": "BIGINT", "real": "DOUBLE PRECISION", "bytes": "BYTEA"}
_EXTRAS = (
    "ALTER TABLE checkpoints ALTER content SET STORAGE EXTERNAL",
    f"CREATE TABLE format AS SELECT {FORMAT} AS version",
    """CREATE FUNCTION forget_checkpoints() RETURNS trigger LANGUAGE plpgsql
        SET search_path FROM CURRENT AS 'BEGIN DELETE FROM checkpoints;
        UPDATE log SET identity = md5(random()::text); RETURN NULL; END'""",
    """CREATE TRIGGER on_change AFTER UPDATE OR DELETE OR TRUNCATE ON events
        EXECUTE FUNCTION forget_checkpoints()""",
)
_ADDRESS = re.compile(r"[\w+]+://(?:[^:@/?]*(?::(?P<password>[^@/?]*))?@)?[^@?]*(?:\?[^@]*)?")
_EXPERIMENT = re.compile(r"[\w .-]{1,50}", re.ASCII)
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
    "42501": "Ask for the right to use the schema, or to create it if the log is new.",
    "55P03": "Another worker has kept it locked. Try again once that one is done.",
}
_OTHERWISE = "Check the server and the address, and try again: the next call connects anew."


class PostgresTransaction(Transaction):
    placeholder = "%s"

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
        for statement in (*database.TABLES, *_EXTRAS):
            self.execute(statement.format(**_TYPES))
        self.format = FORMAT


class Postgres(Database):
    """Keeps one connection for each process. No message has the address, which has the password."""

    def __init__(self, address: str) -> None:
        if not (match := _ADDRESS.fullmatch(address)):
            raise DataError(
                "storage must look like postgresql://user:password@host/database?experiment=name. "
                "In a name or a password, write @ as %40, / as %2F and ? as %3F."
            )
        base, _, query = address.partition("://")[2].partition("?")
        options = [option.partition("=") for option in query.split("&") if option]
        experiment = unquote(
            {name: value for name, _, value in options}.get("experiment", "default")
        )
        if not _EXPERIMENT.fullmatch(experiment):
            raise DataError(
                "The experiment's name in storage must be 1 to 50 English letters, digits, spaces, "
                "points, hyphens and underscores."
            )
        others = "&".join("".join(option) for option in options if option[0] != "experiment")
        self._address = f"postgresql://{base}?{others}".removesuffix("?")
        secrets = [match["password"], *(value for name, _, value in options if "password" in name)]
        self._secrets = [form for text in secrets if text for form in (text, unquote(text))]
        self._schema, self.name = f"pmbandit_{experiment}", f"{experiment!r} in PostgreSQL"
        self._connections: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_connections": {}}

    def run(
        self, work: Callable[[Transaction], Result], *, write: bool = False, create: bool = False
    ) -> Result:
        psycopg = _driver()
        try:
            connection = self._connections.get(os.getpid()) or self._connect()
            try:
                connection.execute(self._begin(write))
                self.require_format(file := PostgresTransaction(connection, self._schema))
                result = work(file)
                connection.execute("COMMIT")
                return result
            except BaseException:
                self._connections.pop(os.getpid()).close()  # Which also undoes the transaction.
                raise
        except psycopg.Error as error:
            text, state = " ".join(str(error).split()).rstrip("."), error.sqlstate
        for secret in self._secrets:  # Outside the handler, so that the driver's error is not kept.
            text = text.replace(secret, "…")
        raise self.error(f"PostgreSQL says: {text}. {_REMEDIES.get(state, _OTHERWISE)}")

    def _connect(self) -> Any:
        psycopg = _driver()
        try:
            given = psycopg.conninfo.conninfo_to_dict(self._address)
        except (psycopg.Error, UnicodeError):
            given = None  # Its message may quote a part of the password.
        if given is None:
            raise self.error(
                "Its address has an unknown option, or a % or & that stands for itself. Write "
                "those as %25 and %26."
            )
        # Prepared statements would fail behind a pooler such as PgBouncer.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **(_DEFAULTS | given))
        _close_with(self, self._connections)
        self._connections[os.getpid()] = connection
        return connection

    def _begin(self, write: bool) -> str:
        path = f'SET LOCAL search_path = "{self._schema}"'
        if not write:
            return f"BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; {path}"
        patience = round(1000 * database.PATIENCE)
        lock = int.from_bytes(hashlib.sha256(self._schema.encode()).digest()[:7])
        return f"""BEGIN ISOLATION LEVEL READ COMMITTED; {path};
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
            "A log in PostgreSQL needs psycopg. Install it with: pip install 'pmbandit[postgres]'"
        ) from None
    return psycopg
