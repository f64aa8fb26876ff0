"""The record of what was decided and what was seen."""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from pmbandit.errors import DataError
from pmbandit.history.schema import Schema
from pmbandit.history.values import decode

Status = Literal["pending", "partial", "told", "closed"]


class Record(NamedTuple):
    """One decision."""

    rows: np.ndarray
    """The chosen rows, with whatever has been told so far."""
    context: np.ndarray
    actions: Any
    index: Any
    theta: np.ndarray
    value: float
    is_doubtful: bool
    status: Status = "pending"


class Log:
    """Decisions by id, and the order in which rows became known."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.records: list[Record] = []
        self.arrivals: list[int | np.ndarray] = []
        """The id of each decision at its first outcome, or rows that came from elsewhere."""

    def open_record(self, decision_id: Any) -> Record:
        """Return a decision that can still take an outcome."""
        is_id = isinstance(decision_id, int | np.integer) and not isinstance(decision_id, bool)
        if not is_id or not 0 <= decision_id < len(self.records):
            raise DataError(
                f"There is no decision {decision_id!r}: this bandit has made {len(self.records)}, "
                "with ids from 0. Pass what ask() returned, or use observe() for other rows."
            )
        record = self.records[decision_id]
        if record.status in ("told", "closed"):
            raise DataError(
                f"Decision {decision_id} was already {record.status}, and counts only once. "
                "For a further observation, use observe()."
            )
        return record

    def rows(self) -> np.ndarray:
        """Return every row that has an outcome."""
        parts = [a if isinstance(a, np.ndarray) else self.records[a].rows for a in self.arrivals]
        return np.concatenate([np.empty((0, self.schema.width)), *parts])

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
        chosen = set(default_actions).union(*{record.actions.names for record in records})
        for whole in self.schema.columns:
            for column in whole.parts or (whole,):
                is_action = column.name in chosen or whole.name in chosen
                role = "outcome" if column.is_outcome else "action" if is_action else "context"
                table[f"{role}_{column.name}"] = decode(column, rows)
        ids = pd.Index(np.repeat(np.arange(len(records)), sizes), name="id")
        return pd.DataFrame(table).set_axis(ids)
