"""The log's decisions as users see them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.decision import Decision, ReadOnly
from pmbandit.log.archive import NONE, action_cells
from pmbandit.log.deadline import statuses
from pmbandit.log.events import Asked
from pmbandit.log.identity import codes_of
from pmbandit.log.stores.protocol import Details
from pmbandit.model import CompiledModel
from pmbandit.model.results import describer_of
from pmbandit.rows.cells import decode
from pmbandit.rows.schema import Column, Schema
from pmbandit.rows.sheet import CODE, cell_name
from pmbandit.rows.sheet_cells import as_text
from pmbandit.state import State


def decision_table(
    state: State,
    default_actions: tuple[str, ...],
    keys: Mapping[int, str],
    now: float,
    *,
    has_time: bool,
) -> pd.DataFrame:
    """Return a line for each decision; a choice of several rows has a line for each."""
    log, counting = state.log, state.counting
    _, _, lines, _, sets = log.archived().archive
    rows, suggested = lines["rows"], lines["suggested"]
    chosen = action_cells(log.schema, [*default_actions, *(n for each in sets for n in each.names)])
    is_changed = chosen & ~np.isnan(suggested) & (rows != suggested)
    is_overridden = is_changed.any(axis=1)
    table: dict[str, Any] = {"key": [*map(keys.get, lines["id"].tolist())]} if keys else {}
    table |= {
        "status": statuses(lines, counting.waits, now),
        "index": pd.arrays.IntegerArray(
            lines["position"].astype(np.int64), (lines["position"] == NONE) | is_overridden
        ),
        "value": lines["value"],
        "doubtful": lines["is_doubtful"],
    }
    if lines["is_approximate"].any():
        table["approximate"] = lines["is_approximate"]
    if state.setup.settings.constraints or lines["is_fallback"].any():
        table["fallback"] = lines["is_fallback"]
    if not np.isnan(lines["propensity"]).all():
        table["propensity"] = np.where(is_overridden, np.nan, lines["propensity"])
    if (has_time or counting.is_timed) and len(lines):
        table["time"] = pd.to_datetime(lines["time"], unit="s", utc=True).round("us")
    step_numbers = {hazard.steps.column.name for hazard in counting.hazards}
    for column in (c for c in log.schema.flat_columns if c.name not in step_numbers):
        role = "outcome" if column.is_outcome else "action" if chosen[column.start] else "context"
        table[f"{role}_{column.name}"] = decode(column, rows)
    for column in (c for c in log.schema.flat_columns if chosen[c.start] and is_overridden.any()):
        table[f"suggested_{column.name}"] = decode(column, suggested)
    return pd.DataFrame(table).set_axis(pd.Index(lines["id"].copy(), name="id"))


def decision_sheet(schema: Schema, decisions: pd.DataFrame, lines: np.ndarray) -> pd.DataFrame:
    """Return the table of some lines' decisions with one plain value in each cell."""
    left_out = ["index", "value", "doubtful", "approximate", "fallback", "propensity"]
    table = decisions.drop(columns=left_out, errors="ignore")
    table, sheet = table.reset_index(), dict[str, Any]()
    for name, cells in table.items():
        if name == "time":
            sheet["time_utc"] = cells.dt.tz_localize(None).dt.floor("s")
        elif len(cells) and isinstance(cells.iloc[0], np.ndarray):
            arrays = np.stack(cells.tolist())
            for index in np.ndindex(arrays.shape[1:]):
                sheet[cell_name(name, index)] = arrays[:, *index]
        elif pd.api.types.is_numeric_dtype(cells):
            sheet[name] = cells
        else:
            # Where NaN could be taken for a label that pandas has lost, a blank is empty text.
            column = schema.by_name.get(name.partition("_")[2])
            blank = "" if column and column.labels_read_as_missing else None
            sheet[name] = pd.Series([blank if pd.isna(c) else as_text(c) for c in cells])
        if name == "id" and not cells.is_unique:
            sheet["slot"] = cells.groupby(cells).cumcount()
    return pd.DataFrame(sheet | {CODE: codes_of(lines)})


def recalled(
    model: CompiledModel, schema: Schema, number: int, record: Asked, details: Details
) -> Decision:
    """Return a decision as tables show it, with labels. The log keeps no diagnostics."""
    action = {
        name: _values(schema.by_name[name], record.rows)
        for name in record.actions.names
        if name in schema.by_name
    }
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
        ReadOnly(details.theta),
        record.value,
        ReadOnly(),
        record.propensity,
        details.chances,
        details.key,
        record.is_fallback,
        record.is_approximate,
        record.token,
        describer_of(model),
    )


def _values(column: Column, rows: np.ndarray) -> np.ndarray:
    return np.array(list(decode(column, rows)))


def _first(values: np.ndarray) -> Any:
    return values.item(0) if values.ndim == 1 else values[0]
