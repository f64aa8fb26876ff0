"""The record of what was decided and what was seen."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pmbandit.errors import DataError
from pmbandit.rows.cells import decode
from pmbandit.rows.outcomes import is_known
from pmbandit.rows.schema import Schema

Status = Literal["pending", "partial", "told", "closed"]


class Record(NamedTuple):
    """One decision."""

    rows: np.ndarray
    """The chosen rows, with whatever has been told so far."""
    context: np.ndarray
    actions: Any
    index: Any
    theta: np.ndarray | None
    """None if it is only in a file."""
    value: float
    is_doubtful: bool
    status: Status = "pending"
    propensity: float | None = None
    time: float | None = None
    """In seconds since 1970. Only a stored decision has one."""


class Log:
    """Decisions by id, and the order in which rows became known."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.records: list[Record] = []
        self.arrivals: list[int | np.ndarray] = []
        """The id of each decision at its first outcome, or rows that came from elsewhere."""
        self._replaced: dict[int, Record] = {}
        self._marked = 0

    def mark(self) -> tuple[Any, ...]:
        """Start a change that `roll_back` can undo."""
        self._marked, self._replaced = len(self.records), {}
        return self._marked, self._replaced, self.arrivals, len(self.arrivals)

    def roll_back(self, mark: tuple[Any, ...]) -> None:
        decisions, replaced, self.arrivals, arrivals = mark
        del self.records[decisions:], self.arrivals[arrivals:]
        for number, record in replaced.items():
            self.records[number] = record

    def record(self, decision_id: Any) -> Record:
        """Return the decision with an id that a user gave."""
        is_id = type(decision_id) is int or isinstance(decision_id, np.integer)
        if not is_id or not 0 <= decision_id < len(self.records):
            raise DataError(
                f"There is no decision {decision_id!r}: this bandit has made {len(self.records)}, "
                "with ids from 0. Pass what ask() returned, or use observe() for other rows."
            )
        return self.records[decision_id]

    def open_record(self, decision_id: Any) -> Record:
        """Return a decision that can still take an outcome."""
        record = self.record(decision_id)
        if record.status in ("told", "closed"):
            raise DataError(
                f"Decision {decision_id} was already {record.status}, and counts only once. "
                "To correct it, use retract(); for a further observation, use observe()."
            )
        return record

    def tell(self, number: int, rows: np.ndarray) -> np.ndarray | None:
        """Give a decision new outcomes. Return its rows before, if they already had some."""
        record = self.records[number]
        status: Status = "told"
        for column in self.schema.outcomes:
            if not is_known(rows, column):
                status = "partial"
        self._replace(number, rows, status)
        if record.status == "partial":
            return record.rows
        self.arrivals.append(number)
        return None

    def close(self, number: int) -> None:
        self._replace(number, self.records[number].rows, "closed")

    def retract(self, number: int) -> None:
        """Make a decision pending again, with only its action and context known."""
        record = self.records[number]
        rows = np.tile(record.context, (len(record.rows), 1))
        for name in record.actions.names:
            span = self.schema.by_name[name].span
            rows[:, span] = record.rows[:, span]
        self._replace(number, rows, "pending")
        # A new list, since a mark holds the old one.
        self.arrivals = [a for a in self.arrivals if isinstance(a, np.ndarray) or a != number]

    def rows(self, last: int | None = None) -> np.ndarray:
        """Return every row that has an outcome, or the `last` ones to arrive."""
        parts, count = [], 0
        for arrival in reversed(self.arrivals):
            part = arrival if isinstance(arrival, np.ndarray) else self.records[arrival].rows
            if last is not None and count + len(part) >= last:
                parts.append(part[count - last :])
                break
            parts.append(part)
            count += len(part)
        return np.concatenate([np.empty((0, self.schema.width)), *reversed(parts)])

    def frame(self, default_actions: tuple[str, ...]) -> pd.DataFrame:
        """Return a line for each decision; a choice of several rows has a line for each."""
        records = self.records
        sizes = [len(record.rows) for record in records]
        rows = np.concatenate([np.empty((0, self.schema.width)), *(r.rows for r in records)])
        positions = [
            place
            for record, size in zip(records, sizes, strict=True)
            for place in ([None] * size if record.index is None else np.ravel(record.index))
        ]
        table: dict[str, Any] = {
            "status": np.repeat([record.status for record in records], sizes).astype(str),
            "index": pd.array(positions, dtype="Int64"),
            "value": np.repeat([record.value for record in records], sizes),
            "doubtful": np.repeat([record.is_doubtful for record in records], sizes).astype(bool),
        }
        if any(record.propensity is not None for record in records):
            table["propensity"] = np.repeat(np.array([r.propensity for r in records], float), sizes)
        if any(record.time is not None for record in records):
            seconds = np.repeat([record.time or math.nan for record in records], sizes)
            table["time"] = pd.to_datetime(seconds, unit="s", utc=True).round("us")
        chosen = set(default_actions).union(*{record.actions.names for record in records})
        for whole in self.schema.columns:
            for column in whole.parts or (whole,):
                is_action = column.name in chosen or whole.name in chosen
                role = "outcome" if column.is_outcome else "action" if is_action else "context"
                table[f"{role}_{column.name}"] = decode(column, rows)
        ids = pd.Index(np.repeat(np.arange(len(records)), sizes), name="id")
        return pd.DataFrame(table).set_axis(ids)

    def _replace(self, number: int, rows: np.ndarray, status: Status) -> None:
        old = self.records[number]
        if number < self._marked:
            self._replaced.setdefault(number, old)
        _, context, actions, index, theta, value, is_doubtful, _, propensity, time = old
        self.records[number] = Record(
            rows, context, actions, index, theta, value, is_doubtful, status, propensity, time
        )
