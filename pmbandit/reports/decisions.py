"""The log's decisions as users see them, and what each lost against its best action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions import best_value
from pmbandit.actions.encoded import EncodedActions
from pmbandit.decision import Decision, ReadOnly
from pmbandit.log.events import Asked, Log
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.problem import Problem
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
