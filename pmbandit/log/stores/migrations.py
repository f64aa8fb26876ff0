"""All that is known of the earlier formats: how they are read, and how they are brought up to date.

An old log is read as it is, and migrated in the transaction of its first write. No event changes.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pmbandit.log.stores import tables
from pmbandit.log.stores.tables import FORMAT, Dialect


class _Step(NamedTuple):
    """What the next format added."""

    columns: dict[str, dict[str, str]]
    """By table, each new column's type."""
    after: dict[str, tuple[str, ...]]
    """By dialect, the statements that follow those columns."""
    before: dict[str, tuple[str, ...]]


_STEPS = {
    1: _Step(
        {"events": {"chances": "TEXT", "key": "TEXT", "token": "TEXT"}},
        after={"sqlite": (tables.CHECKPOINTS, *tables.SQLITE_TRIGGERS)},
        before={},
    ),
    2: _Step(
        {"log": {"actions": "{whole}"}, "events": {"times": "TEXT", "fallback": "INTEGER"}},
        after=dict.fromkeys(("sqlite", "postgres"), (*tables.INDEXES, "DELETE FROM checkpoints")),
        # Tables are locked in the order in which readers take them, so that none deadlocks.
        before={"postgres": tables.REPLICA_IDENTITIES},
    ),
}


def statements(format: int, dialect: Dialect) -> list[str]:
    """Return what turns the tables of an earlier format into those of the present one."""
    found: list[str] = []
    for step in (_STEPS[number] for number in range(format, FORMAT)):
        found += step.before.get(dialect.name, ())
        for table, columns in step.columns.items():
            found += [f"ALTER TABLE {table} ADD COLUMN {n} {kind}" for n, kind in columns.items()]
        found += step.after[dialect.name]
    return found


def selected(format: int, table: str, column: str) -> str:
    """Return what to select for a column, which is NULL in a format that lacks it."""
    later = (_STEPS[number].columns.get(table, ()) for number in range(format, FORMAT))
    return "NULL" if any(column in added for added in later) else column


def has_checkpoints(format: int) -> bool:
    """Those of an earlier format, if it had any, are laid out otherwise."""
    return format == FORMAT


def is_of_format_1(description: Mapping[str, Any]) -> bool:
    """Say whether format 1 first described a column.

    It recorded no first labels. It also left a column out of rows in which it was unknown, where
    later formats leave out only a column that the writer's model lacked.
    """
    return "first" not in description


def needs_every_label(format: int) -> bool:
    """Format 1 could not gain labels while old workers ran, so one that a model lacks is lost."""
    return format == 1
