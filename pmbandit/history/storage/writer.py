"""Turn changes to a log into events."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pmbandit.history.log import Record
from pmbandit.history.storage.codec import dumps, write_actions, write_rows
from pmbandit.history.storage.database import Event, Transaction
from pmbandit.rows.schema import Schema

_CELLS = 100_000
"""The most values in one event, far below SQLite's limit on the length of a text."""


def ask_event(
    schema: Schema, number: int, record: Record, theta: Mapping[str, Any], file: Transaction
) -> Event:
    return Event(
        record.time or time.time(),
        "ask",
        number,
        write_rows(schema, record.rows),
        write_rows(schema, record.context[None]),
        file.add_action_set(*write_actions(schema, record.actions)),
        dumps(np.asarray(record.index).tolist()),
        record.value,
        record.is_doubtful,
        record.propensity,
        dumps(theta),
    )


def outcome_event(schema: Schema, number: int, record: Record) -> Event:
    """Return the event that has just given a decision its status."""
    if record.status in ("told", "partial"):
        return Event(time.time(), "tell", number, write_rows(schema, record.rows))
    return Event(time.time(), "close" if record.status == "closed" else "retract", number)


def row_events(schema: Schema, kind: str, rows: np.ndarray) -> Iterator[Event]:
    step = max(_CELLS // schema.width, 1)
    for start in range(0, len(rows), step):
        yield Event(time.time(), kind, None, write_rows(schema, rows[start : start + step]))
