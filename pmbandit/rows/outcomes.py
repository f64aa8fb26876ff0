"""Write a told outcome into its decision's rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.errors import DataError
from pmbandit.rows.cells import PLAIN_NUMBERS, decode, encode, encode_one
from pmbandit.rows.columns import read_columns, read_row, row_index
from pmbandit.rows.labels import plain_name
from pmbandit.rows.reader import check_complete
from pmbandit.rows.schema import Column, Schema

_WHERE = "the outcome"


def with_outcome(schema: Schema, rows: np.ndarray, outcome: Any, *, several: bool) -> np.ndarray:
    """Return a checked copy of `rows` that holds `outcome`; if that has no value, `rows` itself."""
    told = rows.copy()
    if type(outcome) in PLAIN_NUMBERS and len(schema.outcomes) == 1 and not several:
        (column,) = schema.outcomes  # The commonest case, before slower checks.
        told[0, column.cells] = encode_one(column, outcome, _WHERE)
        return _complete(schema, told)
    if several:
        given = _as_mapping(schema, _by_action(schema, rows, outcome))
        given = {name: _by_action(schema, rows, values) for name, values in given.items()}
        values = read_columns(schema, given, _WHERE, "keep")
    else:
        values = read_row(schema, _as_mapping(schema, outcome), _WHERE)
    if not values:
        return rows
    for name, value in values.items():
        column = schema.find(name, _WHERE)
        if is_known(told, column):
            raise DataError(
                f"Column {name!r} of this decision already has its value. Each column is given "
                "once: leave it out of the outcome."
            )
        if not several:
            may_lack = column.is_outcome and (len(values) > 1 or bool(column.shape))
            told[0, column.cells] = encode_one(column, value, _WHERE, allow_missing=may_lack)
            continue
        encoded = encode(column, value, _WHERE, allow_missing=column.is_outcome)
        if len(encoded) != len(rows):
            raise DataError(
                f"The decision chose {len(rows)} rows, but the outcome has {len(encoded)} values "
                f"for {name!r}. Give one for each row, in the order of decision.action."
            )
        told[:, column.span] = encoded.reshape(len(rows), column.width)
    is_seen = schema.has_outcomes(told).any(axis=1)
    if several and not is_seen.any() and not (np.isnan(rows) & ~np.isnan(told)).any():
        return rows
    if several:  # A row without any outcome was not seen, so another is checked in its place.
        _complete(schema, np.where(is_seen[:, None], told, told[is_seen.argmax()]))
        return told
    return _complete(schema, told)


def _complete(schema: Schema, rows: np.ndarray) -> np.ndarray:
    if math.isnan(rows.item(rows.argmax())):  # argmax stops at the first NaN.
        check_complete(schema, rows, "this decision")
    return rows


def has_unseen_rows(schema: Schema, rows: np.ndarray) -> bool:
    """Say whether a decision has every outcome, but in only some of its rows."""
    if len(rows) == 1:
        return False
    has_outcomes = schema.has_outcomes(rows)
    return bool(has_outcomes.any(axis=0).all() and not has_outcomes.any(axis=1).all())


def is_known(rows: np.ndarray, column: Column) -> bool:
    """Say whether any of a decision's rows has a value in a column."""
    return not np.isnan(rows[:, column.span]).all()


def _by_action(schema: Schema, rows: np.ndarray, outcome: Any) -> Any:
    """Put outcomes that are indexed by a column of the chosen rows in the order of those rows."""
    outcome = outcome.to_pandas() if isinstance(outcome, xr.DataArray) else outcome
    index = row_index(outcome)
    if index is None or (index.name is None and isinstance(index, pd.RangeIndex)):
        return outcome
    for column in (c for c in schema.flat_columns if not c.shape and not c.is_outcome):
        chosen, texts = pd.Index(decode(column, rows)), [n for n in index if isinstance(n, str)]
        is_same = len(index) == len(rows) and chosen.is_unique and chosen.isin(index).all()
        is_meant = index.name == column.name or {*map(plain_name, texts)} & {
            *map(plain_name, column.labels)
        }
        if is_meant and is_same:
            return outcome.loc[chosen].reset_index(drop=True)
        if (is_meant or (is_same and index.name is None)) and not index.equals(chosen):
            raise DataError(
                f"The outcome has the index {list(index[:20])}, and the decision chose "
                f"{list(chosen[:20])} as {column.name!r}. Index it by just those, under that name, "
                "or pass an array in the order of decision.action."
            )
    return outcome


def _as_mapping(schema: Schema, outcome: Any) -> Mapping[str, Any]:
    if isinstance(outcome, Mapping):
        return outcome
    is_named = isinstance(outcome, pd.Series) and any(isinstance(key, str) for key in outcome.index)
    if is_named or isinstance(outcome, pd.DataFrame):
        return dict(outcome.items())
    if len(schema.outcomes) > 1:
        names = [column.name for column in schema.outcomes]
        raise DataError(
            f"The model has the outcomes {names}, so a bare value is ambiguous. "
            f"Give a mapping, as in {{{names[0]!r}: ...}}."
        )
    return {schema.outcomes[0].name: outcome}
