"""Rebuild a past decision from the log."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbandit.decision import Decision, ReadOnly
from pmbandit.history.log import Record
from pmbandit.rows.cells import decode
from pmbandit.rows.schema import Column, Schema


def recalled(schema: Schema, number: int, record: Record, theta: Mapping[str, Any]) -> Decision:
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
        record.index,
        ReadOnly(theta),
        record.value,
        ReadOnly(),
        record.propensity,
    )


def _values(column: Column, rows: np.ndarray) -> np.ndarray:
    return np.array(list(decode(column, rows)))


def _first(values: np.ndarray) -> Any:
    return values.item(0) if values.ndim == 1 else values[0]
