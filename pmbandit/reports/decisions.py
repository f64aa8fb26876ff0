"""The log's decisions as users see them, and what each lost against its best action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.actions import best_value
from pmbandit.actions.encoded import EncodedActions
from pmbandit.decision import Decision, ReadOnly
from pmbandit.log.archive import NONE, action_cells
from pmbandit.log.deadline import statuses
from pmbandit.log.events import Asked
from pmbandit.log.identity import codes_of
from pmbandit.log.stores.protocol import Details
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.options import MOST_DRAWS, require_cells, require_count
from pmbandit.problem import Problem
from pmbandit.reports.experiment import Experiment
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
    left_out = ["index", "value", "doubtful", "fallback", "propensity"]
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


def recalled(schema: Schema, number: int, record: Asked, details: Details) -> Decision:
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
        record.token,
    )


def regret_by_decision(
    experiment: Experiment, truth: Mapping[str, Any] | None, draws: int
) -> xr.DataArray:
    """Give the regret under a truth, or else under each of some posterior draws."""
    require_count("draws", draws, 1, MOST_DRAWS)
    log, model = experiment.state.log, experiment.model
    records = [log.decision(n)._replace(rows=log.progress(n).rows) for n in range(log.decisions)]
    if truth is None:
        require_cells("regrets", draws=draws, decisions=log.decisions)
        thetas = experiment.thetas(draws)
    else:
        thetas = model.layout.pack(truth)[None]
    values = regret_of(model, records, thetas, experiment.rng, experiment.optimizer)
    coords = {"draw": np.arange(len(thetas)), "round": np.arange(len(records))}
    regret = xr.DataArray(values, coords, ("draw", "round"), name="regret")
    return regret if truth is None else regret.isel(draw=0, drop=True)


def regret_of(
    model: CompiledModel,
    decisions: Sequence[Asked],
    thetas: np.ndarray,
    rng: np.random.Generator,
    optimizer: Optimizer | None,
) -> np.ndarray:
    """Return each decision's regret under each θ, with shape (θ, decision)."""
    alike: dict[tuple[int, bytes], list[int]] = {}
    for number, asked in enumerate(decisions):
        alike.setdefault((id(asked.actions), asked.context.tobytes()), []).append(number)
    regret, actions = np.empty((len(thetas), len(decisions))), None
    for numbers in alike.values():
        first = decisions[numbers[0]]
        if actions is None or actions.set is not first.actions:
            actions = EncodedActions(model.schema, first.actions)
        problem = Problem(model, actions, {}, first.context, model.reward)
        rows = np.concatenate([decisions[number].rows for number in numbers])
        starts = np.cumsum([0] + [len(decisions[number].rows) for number in numbers[:-1]])
        columns = [column.of(rows).copy() for column in model.reward.columns]
        for draw, theta in enumerate(thetas):
            earned = np.add.reduceat(model.reward.function(theta, *columns)[0], starts)
            best = best_value(problem.objective(theta), actions.set, rng, optimizer)
            regret[draw, numbers] = max(best, earned.max()) - earned
    return regret


def _values(column: Column, rows: np.ndarray) -> np.ndarray:
    return np.array(list(decode(column, rows)))


def _first(values: np.ndarray) -> Any:
    return values.item(0) if values.ndim == 1 else values[0]
