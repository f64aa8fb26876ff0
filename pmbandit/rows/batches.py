"""Read the arguments of `ask_batch` and `tell_batch`."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from pmbandit.errors import DataError
from pmbandit.options import require_count
from pmbandit.rows.columns import (
    blank_rows,
    columns_of,
    entries,
    listed,
    read_columns,
    require_lined_up,
    row_index,
)
from pmbandit.rows.labels import plain_name
from pmbandit.rows.schema import Schema

LARGEST_BATCH = 1_000_000


def read_contexts(schema: Schema, contexts: Any, filled: Collection[str] = ()) -> list[Any]:
    """Return a context for each decision, from a count or a table, without other columns."""
    if not isinstance(contexts, Iterable):
        return [{}] * require_count("The number of decisions", contexts, 0, LARGEST_BATCH)
    if not isinstance(contexts, Mapping | pd.DataFrame):
        contexts = [{} if each is None else each for each in _listed(contexts, "the contexts")]
    but, known = [*filled, *(column.name for column in schema.outcomes)], schema.by_name
    headers = columns_of(contexts, "the contexts", known.keys() - but, "keep").keys()
    # An empty row is a decision like any other if no context is read, or if it was written as {}.
    is_kept = not headers & known or (isinstance(contexts, list) and not all(map(len, contexts)))
    rows = _rows(schema, contexts, "the contexts", "keep" if is_kept else "refuse", but)
    return [{n: v for n, v in row.items() if n in known and v is not None} for row in rows]


def read_outcomes(
    schema: Schema, decisions: Any, outcomes: Any, at: Any
) -> list[tuple[Any, Any, Any]]:
    """Pair decisions with outcomes and times by position, unless an index suggests otherwise."""
    if isinstance(decisions, Mapping | pd.DataFrame):
        raise DataError("Give the decisions as a list of decisions or of ids, such as frame['id'].")
    if isinstance(outcomes, Mapping | pd.DataFrame):
        values = _rows(schema, outcomes, "the outcomes", "keep")
    else:
        values = _listed(outcomes, "the outcomes")
    told = _listed(decisions, "the decisions")
    if len(told) != len(values):
        raise DataError(
            f"There are {len(told)} decisions and {len(values)} outcomes. Give one for each."
        )
    is_one_time = isinstance(at, str) or not isinstance(at, Iterable)
    times = [at] * len(told) if is_one_time else _listed(at, "at=")
    if len(times) != len(told):
        raise DataError(
            f"There are {len(told)} decisions and {len(times)} times. Give one for each, or one "
            "for all."
        )
    ids = pd.Index([getattr(each, "id", each) for each in told], tupleize_cols=False)
    for given in [*(outcomes.values() if isinstance(outcomes, Mapping) else [outcomes]), at]:
        require_lined_up([decisions, given, at], "the decisions and outcomes")
        if _has_other_ids(row_index(given), ids):
            raise DataError(
                "The index of the outcomes does not follow the decisions, so they could be paired "
                "by label or by position. Put them in one order, or pass arrays."
            )
    return [
        (each, value, time)
        for each, value, time, has_no_id in zip(
            told, values, times, blank_rows(list(told)), strict=True
        )
        if not (has_no_id and _is_blank(value))
    ]


def _has_other_ids(index: pd.Index | None, ids: pd.Index) -> bool:
    """Say whether an index is of ids, by its name or its values, and is not these in this order."""
    for level in [] if index is None else map(index.get_level_values, range(index.nlevels)):
        numbers = pd.Index(pd.to_numeric(level.astype(str), errors="coerce"))
        is_named = {"id", "decision", "decision_id"} & {plain_name(level.name)}
        is_plain = level.name is None and isinstance(level, pd.RangeIndex)
        if not numbers.equals(ids) and (is_named or (not is_plain and ids.isin(numbers).all())):
            return True
    return False


def _is_blank(outcome: Any) -> bool:
    return bool(
        blank_rows([*outcome.values()] if isinstance(outcome, Mapping) else [outcome]).all()
    )


def _rows(schema: Schema, table: Any, where: str, *options: Any) -> list[dict[str, Any]]:
    columns = read_columns(schema, table, where, *options)
    cells = [_listed(values, f"{name!r} in {where}") for name, values in columns.items()]
    if len(set(map(len, cells))) > 1:
        raise DataError(f"The columns of {where} differ in length. Line them up.")
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
    return rows if columns else [{}] * len(listed(range(len(table)), where, LARGEST_BATCH))


def _listed(values: Any, what: str) -> list[Any]:
    is_single = getattr(values, "ndim", 1) == 0 or not isinstance(values, Iterable)
    if is_single or isinstance(values, str | set | frozenset):
        raise DataError(
            f"Expected one entry a decision, in order, for {what}, but got {values!r}. Give a "
            "list, an array or a table."
        )
    if isinstance(values, xr.DataArray | pd.DataFrame):
        values = entries(values)
    return listed(values, what, LARGEST_BATCH)
