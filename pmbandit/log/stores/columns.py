"""How a model's columns stand to those that a log has had."""

import math
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError
from pmbandit.log.stores import migrations
from pmbandit.log.stores.database import Database
from pmbandit.rows.cells import encode, encode_one, plain_values
from pmbandit.rows.columns import read_row
from pmbandit.rows.schema import Schema

_KIND = ("outcome", "labelled")
_TIMES = (date, np.datetime64)


def read_fill(schema: Schema, fill: Any) -> dict[str, Any]:
    """Return `fill=` as a stored value for each column, or each named part of one."""
    found: dict[str, Any] = {}
    for name, value in read_row(schema, fill, "fill").items():
        column, row = schema.find(name, "fill"), np.full((1, schema.width), np.nan)
        if callable(value) or np.ndim(value) > len(column.shape):
            raise DataError(
                f"fill= takes one value of {name!r}, for all the stored rows. If theirs differ, "
                "add the column to the old bandit's history, and start a new log from that."
            )
        row[0, column.cells] = encode_one(column, value, "fill", allow_missing=True)
        found |= {p.name: plain_values(p, p.of(row))[0] for p in column.parts or (column,)}
    return found


def fill_row(schema: Schema, described: Mapping[str, Any]) -> np.ndarray:
    """Return the value of each cell in rows that were stored without it, or NaN."""
    row = np.full(schema.width, np.nan)
    for description in described.values():
        for name, value in description.get("fill", {}).items():
            if column := schema.by_name.get(name):
                row[column.span] = encode(
                    column, [value], "the log's fill", allow_missing=True
                ).ravel()
    return row


def describe(schema: Schema) -> dict[str, Any]:
    """Return what a new log records of each column."""
    return {
        column.name: {
            "outcome": column.is_outcome,
            "shape": list(column.shape),
            "labelled": bool(column.labels),
            "parts": list(column.part_names),
            "first": list(column.labels) or column.levels,
        }
        | ({"coords": [*map(_plain_coord, column.coords)]} if column.coords else {})
        for column in schema.columns
    }


def reconciled(
    database: Database,
    stored: Mapping[str, Any],
    schema: Schema,
    fill: Mapping[str, Any],
    decisions: int,
) -> dict[str, Any]:
    """Return a log's description with the model's new columns, or refuse the model."""
    found = dict(stored)
    for name, ours in describe(schema).items():
        theirs, names = stored.get(name), ours["parts"] or [name]
        if theirs and not theirs["labelled"] and schema.by_name[name].has_number_labels:
            raise database.error(
                f"The model's columns have changed: the log holds positions in {name!r}, and the "
                "model has labels. Keep the plain coords, and pass "
                f"pb.with_numbers(model, {name}='positions')."
            )
        if theirs and not _fits(theirs, ours):
            raise database.error(
                f"The model's columns have changed: {name!r} is {_shown(theirs)} in the log, and "
                f"{_shown(ours)} in the model. Use the earlier model, or give the changed column a "
                "new name, and its value in the stored rows with fill=."
            )
        known = theirs.get("fill", {}) if theirs else {}
        added = names[len(theirs["parts"] or [name]) :] if theirs else names
        for part in (part for part in added if part not in fill):
            raise database.error(
                f"The model's columns have changed: {part!r} is new to the log, which has "
                f"{list(stored)[:20]}. Give the one value that it had in the stored rows, as in "
                f"fill={{{part!r}: 0}}, or None for an outcome that they lack."
            )
        for part in (part for part in known.keys() & fill.keys() if known[part] != fill[part]):
            raise DataError(
                f"The log has filled {part!r} with {known[part]!r}, and fill= has {fill[part]!r}. "
                "Leave it out of fill=, or give the column a new name."
            )
        found[name] = dict(theirs or ours)
        if theirs and "coords" in ours:
            found[name]["coords"] = _joined_coords(database, name, theirs, ours)
        found[name] |= {"parts": ours["parts"], "shape": ours["shape"]} if added else {}
        # An old column may be filled for workers that have dropped it, but an outcome that they do
        # not tell is just unknown.
        is_open = theirs and not ours["outcome"] and not migrations.is_of_format_1(theirs)
        open_parts = names if is_open else added
        if filled := known | {part: fill[part] for part in open_parts if part in fill}:
            found[name]["fill"] = filled
        if not theirs and ours["outcome"] and fill[names[0]] is None:
            found[name]["since"] = decisions
    return found


def _plain_coord(coord: Any) -> int | float | str:
    coord = coord.item() if isinstance(coord, np.number | np.bool_) else coord
    is_number = isinstance(coord, int | float) and math.isfinite(coord)
    return coord if is_number else str(pd.Timestamp(coord) if isinstance(coord, _TIMES) else coord)


def _joined_coords(
    database: Database, name: str, theirs: Mapping[str, Any], ours: Mapping[str, Any]
) -> list[Any]:
    """The log holds positions among these, so they may change only at their end."""
    before, now = theirs.get("coords", []), ours["coords"]
    if before[: len(now)] != now[: len(before)]:
        raise database.error(
            f"The log holds positions in {name!r} among the coords {before[:20]}, and the model's "
            f"are {now[:20]}. Keep their order, and add new ones at the end."
        )
    return max(before, now, key=len)


def lost_labels(described: Mapping[str, Any], further: Mapping[str, list[Any]]) -> list[str]:
    """Describe the values that a model lacks although the log began with them."""
    return [
        f"{value!r} in {name!r}"
        for name, values in further.items()
        for value in values
        if (first := described[name].get("first") or 0)
        and (value in first if isinstance(first, list) else value < first)
    ]


def _fits(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> bool:
    """Parts may come and go at a matrix's end alone, since an action set holds it whole."""
    shared = min(len(theirs["parts"]), len(ours["parts"]))
    is_alike = (
        theirs["parts"][:shared] == ours["parts"][:shared]
        if shared
        else _shown(theirs) == _shown(ours)
    )
    return is_alike and all(theirs[key] == ours[key] for key in _KIND)


def _shown(description: Mapping[str, Any]) -> dict[str, Any]:
    return {key: description[key] for key in (*_KIND, "shape", "parts")}
