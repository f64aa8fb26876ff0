"""Rows, θ and action sets as JSON that goes by names and labels, never by positions."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, to_plain
from pmbandit.errors import DataError
from pmbandit.rows.cells import encode, plain_values
from pmbandit.rows.schema import Column, Schema

_WHERE = "the event"
ABSENT = math.inf
"""Marks a column that a row's writer did not have."""

Labels = Sequence[Sequence[str] | None]
"""The labels along each axis of a variable, or None for an axis without any."""

dumps = json.JSONEncoder(separators=(",", ":")).encode


def write_rows(schema: Schema, rows: np.ndarray) -> str:
    """Give a list of values for each column, or null if it has none."""
    return _written_row(schema, rows.tobytes()) if len(rows) == 1 else _written_rows(schema, rows)


@lru_cache(maxsize=1024)
def _written_row(schema: Schema, row: bytes) -> str:
    """Most experiments write the same few rows over and over."""
    return _written_rows(schema, np.frombuffer(row)[None])


def _written_rows(schema: Schema, rows: np.ndarray) -> str:
    is_unknown = np.isnan(rows).all(axis=0).tolist()
    return dumps(
        {
            c.name: None if len(rows) and all(is_unknown[c.span]) else plain_values(c, c.of(rows))
            for c in schema.flat_columns
        }
    )


def read_rows(schema: Schema, texts: Sequence[str]) -> tuple[Schema, list[tuple[np.ndarray, bool]]]:
    """Undo `write_rows` for many texts at once, checking each value.

    Returns the schema with any labels that it lacked, and for each text its rows and whether it
    has every column. The others are `ABSENT`. A text without any value is one row.
    """
    tables = json.loads(f"[{','.join(texts)}]")
    lengths = [next((len(v) for v in table.values() if v is not None), 1) for table in tables]
    values = {
        column.name: [value for table in tables for value in table.get(column.name) or ()]
        for column in schema.flat_columns
    }
    indexes = (column for column in schema.columns if column.levels is not None)
    used = {c.name: [values[part.name] for part in c.parts or (c,)] for c in indexes}
    schema = widened(
        schema, {n: [*dict.fromkeys(np.array(v, object).flat)] for n, v in used.items()}
    )
    rows = np.full((sum(lengths), schema.width), ABSENT)
    for column in schema.flat_columns:
        name, numbers = column.name, encode(column, values[column.name], _WHERE, allow_missing=True)
        has_values = np.repeat([bool(table.get(name)) for table in tables], lengths).astype(bool)
        if len(numbers) != has_values.sum():
            raise DataError("Its columns differ in length.")
        is_named = np.repeat([name in table for table in tables], lengths).astype(bool)
        rows[is_named, column.span] = math.nan
        rows[has_values, column.span] = numbers.reshape(len(numbers), column.width)
    ends = pairwise(accumulate(lengths, initial=0))
    return schema, [
        (rows[start:stop], table.keys() >= values.keys())
        for (start, stop), table in zip(ends, tables, strict=True)
    ]


def write_times(schema: Schema, times: np.ndarray) -> str:
    """Give a list for each outcome, with null where no time was given."""
    cells = np.where(np.isnan(times), None, times).T.tolist()  # type: ignore[call-overload]
    return dumps({c.name: each for c, each in zip(schema.outcomes, cells, strict=True)})


def read_times(schema: Schema, stored: Mapping[str, Any], row_count: int) -> np.ndarray:
    times = np.full((row_count, len(schema.outcomes)), math.nan)
    for place, column in enumerate(schema.outcomes):
        cells = stored.get(column.name) or [None] * row_count
        if len(cells) != row_count or not all(isinstance(c, int | float | None) for c in cells):
            raise DataError(f"Its times for {column.name!r} are {cells!r:.80}.")
        times[:, place] = np.array(cells, float)
    return times


def widened(schema: Schema, used: Mapping[str, Sequence[Any]]) -> Schema:
    """Return a schema whose index columns have all these values, or the same one if it has them."""
    columns = []
    for column in schema.columns:
        values, levels = [v for v in used.get(column.name, ()) if v is not None], column.levels or 0
        if column.labels:
            added = [value for value in values if value not in column.positions]
            if any(isinstance(value, str) == column.has_number_labels for value in added):
                raise DataError(f"The labels of {column.name!r} mix text with numbers.")
            changes: Any = {"labels": (*column.labels, *added), "levels": levels + len(added)}
        elif any(isinstance(value, str) for value in values):
            raise DataError(f"Column {column.name!r} has text, and the model gives it no labels.")
        else:
            changes = {"levels": max([levels - 1, *values]) + 1}
        columns.append(replace(column, **changes) if changes["levels"] > levels else column)
    return schema if columns == [*schema.columns] else replace(schema, columns=tuple(columns))


def write_variable(values: Any, labels: Labels) -> Any:
    """Nest a variable's values: a mapping along an axis with labels, else a list."""
    if not any(labels):
        return np.asarray(values).tolist()
    is_last = len(labels) == 1
    inner = values.tolist() if is_last else [write_variable(v, labels[1:]) for v in values]
    return dict(zip(labels[0], inner, strict=True)) if labels[0] else inner


def read_variable(plain: Any, labels: Labels) -> Any:
    """Undo `write_variable` in the order of today's labels, with NaN for those added since."""
    here, rest = (labels[0], labels[1:]) if labels else (None, ())
    if isinstance(plain, list):
        return np.array([read_variable(value, rest) for value in plain])
    if isinstance(plain, dict):
        inner = {label: read_variable(value, rest) for label, value in plain.items()}
        unknown = np.full(np.shape(next(iter(inner.values()), 0)), math.nan)
        return np.array([inner.get(label, unknown) for label in here or inner])
    return plain


@lru_cache(maxsize=16)
def write_actions(schema: Schema, actions: ActionSet) -> tuple[str, str]:
    """Return a set's digest and its definition."""
    definition = dumps(_labelled(schema, to_plain(actions)))
    return hashlib.sha256(definition.encode()).hexdigest(), definition


def _labelled(schema: Schema, plain: dict[str, Any]) -> dict[str, Any]:
    """Rewrite a plain set so that it holds a label wherever it held a label's position."""
    if plain["kind"] == "Finite":
        columns = [[n, _labels(schema.by_name[n], values)] for n, values in plain["columns"]]
        return plain | {"columns": columns}
    if plain["kind"] == "Rankings":
        entry = replace(schema.by_name[plain["column"]], shape=())
        return plain | {"n": _labels(entry, plain["n"])}
    if plain["kind"] == "Product":
        return plain | {"sets": [_labelled(schema, part) for part in plain["sets"]]}
    if "actions" in plain:
        return plain | {"actions": _labelled(schema, plain["actions"])}
    names = plain["column"] if "column" in plain else [name for name, _ in plain["columns"]]
    names = [names] if isinstance(names, str) else names
    if not any(schema.by_name[name].labels for name in names):
        return plain
    if plain["kind"] != "Box":
        raise DataError(
            f"A {plain['kind']} over the positions of labels cannot be stored, since they change "
            f"when labels are reordered. List the values of {names[0]!r} in a table."
        )
    parts = [_box_side(schema.by_name[name], ends) for name, ends in plain["columns"]]
    return {"kind": "Product", "sets": parts}


def _box_side(column: Column, ends: Mapping[str, Any]) -> dict[str, Any]:
    if not column.labels:
        return {"kind": "Box", "columns": [[column.name, ends]]}
    if "start" not in ends:
        raise DataError(f"Column {column.name!r} has labels, so give it a range or a table.")
    positions = range(ends["start"], ends["stop"], ends["step"])
    return {"kind": "Finite", "columns": [[column.name, _labels(column, positions)]]}


def _labels(column: Column, values: Any) -> Any:
    return (
        plain_values(column, encode(column, values, "the action set")) if column.labels else values
    )
