"""The log's decisions as users see them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.decision import Decision, ReadOnly
from pmbandit.log.events import Asked, Log
from pmbandit.rows.cells import decode
from pmbandit.rows.schema import Column, Schema


def decision_table(log: Log, default_actions: tuple[str, ...], *, has_time: bool) -> pd.DataFrame:
    """Return a line for each decision; a choice of several rows has a line for each."""
    records, progress = log.asked[: log.decisions], [*map(log.progress, range(log.decisions))]
    sizes = [len(record.rows) for record in records]
    rows = np.concatenate([np.empty((0, log.schema.width)), *(each.rows for each in progress)])
    positions = [
        place
        for record, size in zip(records, sizes, strict=True)
        for place in ([None] * size if record.position is None else np.ravel(record.position))
    ]
    table: dict[str, Any] = {
        "status": np.repeat([each.status for each in progress], sizes).astype(str),
        "index": pd.array(positions, dtype="Int64"),
        "value": np.repeat([record.value for record in records], sizes),
        "doubtful": np.repeat([record.is_doubtful for record in records], sizes).astype(bool),
    }
    if any(record.propensity is not None for record in records):
        table["propensity"] = np.repeat(np.array([r.propensity for r in records], float), sizes)
    if has_time and records:
        seconds = np.repeat([record.time for record in records], sizes)
        table["time"] = pd.to_datetime(seconds, unit="s", utc=True).round("us")
    chosen = set(default_actions).union(*{record.actions.names for record in records})
    for whole in log.schema.columns:
        for column in whole.parts or (whole,):
            is_action = column.name in chosen or whole.name in chosen
            role = "outcome" if column.is_outcome else "action" if is_action else "context"
            table[f"{role}_{column.name}"] = decode(column, rows)
    ids = pd.Index(np.repeat(np.arange(len(records)), sizes), name="id")
    return pd.DataFrame(table).set_axis(ids)


def recalled(schema: Schema, number: int, record: Asked, theta: Mapping[str, Any]) -> Decision:
    """Return a decision as tables show it, with labels. The log keeps no diagnostics."""
    action = {name: _values(schema.by_name[name], record.rows) for name in record.actions.names}
    if not record.actions.several:
        action = {name: _first(values) for name, values in action.items()}
    context = {
        column.name: _first(_values(column, record.context[None]))
        for column in schema.flat_columns
        if not np.isnan(record.context[column.start])
    }
    return Decision(
        number,
        ReadOnly(action),
        ReadOnly(context),
        record.position,
        ReadOnly(theta),
        record.value,
        ReadOnly(),
        record.propensity,
    )


def _values(column: Column, rows: np.ndarray) -> np.ndarray:
    return np.array(list(decode(column, rows)))


def _first(values: np.ndarray) -> Any:
    return values.item(0) if values.ndim == 1 else values[0]
