"""The tables of a log in the present format. `docs/storage.md` says what their columns hold."""

from typing import NamedTuple

FORMAT = 3

CHECKPOINTS = """CREATE TABLE checkpoints (
    name TEXT NOT NULL, part INTEGER NOT NULL, number {whole} NOT NULL, content {bytes} NOT NULL,
    PRIMARY KEY (name, part))"""
INDEXES = (
    "CREATE UNIQUE INDEX keys ON events (key) WHERE kind = 'ask' AND key IS NOT NULL",
    "CREATE INDEX settings ON events (number) WHERE kind = 'settings'",
)
_TABLES = (
    "CREATE TABLE log (identity TEXT NOT NULL, columns TEXT NOT NULL, actions {whole})",
    "CREATE TABLE streams (id {whole} PRIMARY KEY, time {real} NOT NULL)",
    """CREATE TABLE action_sets (
        id {whole} PRIMARY KEY, digest TEXT NOT NULL UNIQUE, definition TEXT NOT NULL)""",
    """CREATE TABLE events (
        number {whole} PRIMARY KEY, time {real} NOT NULL, kind TEXT NOT NULL, decision {whole},
        data TEXT, context TEXT, action_set {whole} REFERENCES action_sets, position TEXT,
        value {real}, doubtful INTEGER, propensity {real}, theta TEXT,
        chances TEXT, key TEXT, token TEXT, times TEXT, fallback INTEGER)""",
    "CREATE UNIQUE INDEX asks ON events (decision) WHERE kind = 'ask'",
    *INDEXES,
    CHECKPOINTS,
)

# An edit by hand voids all that was worked out from the events, in the database or in a worker.
SQLITE_TRIGGERS = tuple(
    f"""CREATE TRIGGER on_{change.lower()} AFTER {change} ON events BEGIN
        DELETE FROM checkpoints; UPDATE log SET identity = hex(randomblob(16)); END"""
    for change in ("UPDATE", "DELETE")
)
_POSTGRES_TRIGGERS = (
    """CREATE FUNCTION forget_checkpoints() RETURNS trigger LANGUAGE plpgsql
        SET search_path FROM CURRENT AS 'BEGIN DELETE FROM checkpoints;
        UPDATE log SET identity = md5(random()::text); RETURN NULL; END'""",
    """CREATE TRIGGER on_change AFTER UPDATE OR DELETE OR TRUNCATE ON events
        EXECUTE FUNCTION forget_checkpoints()""",
)
REPLICA_IDENTITIES = tuple(
    f"ALTER TABLE {name} REPLICA IDENTITY FULL" for name in ("format", "log")
)
"""Without one, a table that has no primary key cannot be updated while it is published."""


class Dialect(NamedTuple):
    """What differs between the databases."""

    name: str
    placeholder: str
    types: dict[str, str]
    creation: tuple[str, ...]


SQLITE = Dialect(
    "sqlite",
    "?",
    {"whole": "INTEGER", "real": "REAL", "bytes": "BLOB"},
    (*_TABLES, *SQLITE_TRIGGERS),
)
POSTGRES = Dialect(
    "postgres",
    "%s",
    {"whole": "BIGINT", "real": "DOUBLE PRECISION", "bytes": "BYTEA"},
    (
        *_TABLES,
        "ALTER TABLE checkpoints ALTER content SET STORAGE EXTERNAL",
        f"CREATE TABLE format AS SELECT {FORMAT} AS version",
        *REPLICA_IDENTITIES,
        *_POSTGRES_TRIGGERS,
    ),
)
