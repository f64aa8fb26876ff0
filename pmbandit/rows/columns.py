"""The one reader of users' tables, which gives their columns by name and in the model's order."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations, compress, islice
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.errors import DataError, DataWarning, warn
from pmbandit.rows.cells import PLAIN_NUMBERS, as_array, encode
from pmbandit.rows.labels import in_order, renamed
from pmbandit.rows.schema import STATIC_HINT, Column, Schema

Blanks = Literal["keep", "drop", "warn", "refuse"]
"""What to do with wholly empty rows. The last two drop them too, unless that moves other rows."""

MOST_ROWS = 10_000_000
"""The most rows that a range or an iterator may stand for."""

_GROUPED = re.compile(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*")


def listed(values: Any, what: str, most: int = MOST_ROWS) -> Any:
    """Return a range as it is and any other iterable as a list, unless it is too long."""
    values = values if isinstance(values, range) else list(islice(values, most + 1))
    if values[most:]:
        raise DataError(f"There can be at most {most:,} entries in {what}. Split or shorten it.")
    return values


def columns_of(
    table: Any, where: str, names: Collection[str] | None = None, blanks: Blanks = "drop"
) -> dict[Any, Any]:
    """Return the columns of a DataFrame, a mapping of columns or a list of mappings.

    Headers are matched to `names`, and other columns may be anything.
    """
    if isinstance(table, list | tuple) and all(isinstance(r, Mapping | pd.Series) for r in table):
        headers = dict.fromkeys(name for row in table for name in row.keys())  # noqa: SIM118
        table = {name: [row.get(name) for row in table] for name in headers}
    if not isinstance(table, Mapping | pd.DataFrame):
        raise DataError(
            f"Expected a DataFrame, a mapping of columns or a list of mappings for {where}, but "
            f"got {type(table).__name__}. Read a file with pandas first."
        )
    columns, better = {}, renamed(table, names or ())
    for name, values in table.items():
        name = better.get(name, name)
        if name in columns and (names is None or name in names):
            raise DataError(f"Columns named {name!r} appear twice in {where}. Keep one.")
        columns[name] = listed(values, where) if isinstance(values, range) else values
    if not isinstance(table, pd.DataFrame):
        require_lined_up([v for n, v in columns.items() if names is None or n in names], where)
    is_blank = None if blanks == "keep" else _blank_in_all(columns)
    if is_blank is None:
        return columns
    moves_others = not is_blank[is_blank.argmax() :].all()
    if blanks == "refuse" and moves_others:
        raise DataError(
            f"Row {is_blank.argmax()} of {where} is empty, and without it the later decisions "
            "would not line up with your rows. Drop it first, as with dropna(how='all')."
        )
    if blanks == "warn" and moves_others:
        warn(
            f"Row {is_blank.argmax()} of {where} is empty and was left out, so later rows have "
            "other positions than in your table. Drop it first, as with dropna(how='all').",
            DataWarning,
        )
    return {
        name: list(compress(values, ~is_blank)) if isinstance(values, list) else values[~is_blank]
        for name, values in columns.items()
    }


def row_index(values: Any) -> pd.Index | None:
    if isinstance(values, xr.DataArray) and values.ndim:
        return values.indexes.get(values.dims[0])
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def require_lined_up(columns: Iterable[Any], where: str) -> None:
    """Refuse columns that would pair their rows one way by label and another by position."""
    indexes = [index for index in map(row_index, columns) if index is not None]
    for one, other in combinations(indexes, 2):
        is_comparable = len(one) == len(other) and not one.equals(other)
        if is_comparable and (one.isin(other) & (one.to_numpy() != other.to_numpy())).any():
            raise DataError(
                f"The Series in {where} have different indexes, so their rows could be paired by "
                "label or by position. Join them into a DataFrame, or pass arrays."
            )


def blank_rows(values: Any) -> np.ndarray:
    """Say of each row of a column whether it is empty."""
    array = np.asarray(pd.Series(values, dtype=object) if isinstance(values, list) else values)
    is_blank = np.array(pd.isna(array))
    if array.dtype.kind in "OU":
        is_blank[~is_blank] = [isinstance(v, str) and not v.strip() for v in array[~is_blank]]
    return is_blank.all(axis=tuple(range(1, array.ndim)))


def _blank_in_all(columns: dict[Any, Any]) -> np.ndarray | None:
    """In a single column, or where no row would be left, a gap is a missing value."""
    kinds = list | np.ndarray | pd.Series | pd.DataFrame | xr.DataArray
    is_table = all(isinstance(v, kinds) and getattr(v, "ndim", 1) for v in columns.values())
    if len(columns) < 2 or not is_table or len({*map(len, columns.values())}) > 1:
        return None
    is_blank: Any = True
    for values in columns.values():
        if not (is_blank := is_blank & blank_rows(values)).any():
            return None
    return None if is_blank.all() else is_blank


def read_columns(
    schema: Schema, table: Any, where: str, blanks: Blanks = "drop", but: Collection[str] = ()
) -> dict[Any, Any]:
    """Return a table's columns, with those of the model as `read_values` gives them.

    No untidy header is taken for one of the columns `but`, which the table should not have.
    """
    columns = columns_of(table, where, dict.fromkeys(schema.by_name.keys() - {*but}), blanks)
    refuse_static(schema, columns, where)
    first = table[0] if isinstance(table, list | tuple) and table else None
    is_parsed = isinstance(table, pd.DataFrame) or isinstance(first, pd.Series)
    for name in [name for name in columns if name in schema.by_name]:
        columns[name] = read_values(schema.by_name[name], columns[name], where, is_parsed)
    return columns


def read_row(schema: Schema, row: Any, where: str) -> dict[Any, Any]:
    """Read one row, such as a context, as `read_columns` would read it in a table."""
    if type(row) is not dict:
        row = row.to_series() if isinstance(row, xr.DataArray) and row.ndim == 1 else row
        if row is not None and not isinstance(row, Mapping | pd.Series):
            raise DataError(
                f"Expected a mapping from column to value for {where}, not {type(row).__name__}. "
                "For a row of a DataFrame, pass frame.iloc[i]."
            )
    values = {} if row is None else dict(row.items())
    if values and len(values) < len(row):
        raise DataError(f"A column appears twice in {where}. Keep one of each.")
    if all(_is_settled(schema.by_name.get(name), value) for name, value in values.items()):
        return values
    table = [row] if isinstance(row, pd.Series) else {name: [v] for name, v in values.items()}
    return {name: entries(v)[0] for name, v in read_columns(schema, table, where).items()}


def _is_settled(column: Column | None, value: Any) -> bool:
    """Say quickly whether `read_values` would leave a value as it is."""
    if column is None or column.numerals:
        return False
    if type(value) is np.ndarray:
        return value.dtype.kind in "biuf"
    kinds = {*map(type, value)} if type(value) is list else {type(value)}
    return kinds <= PLAIN_NUMBERS or (kinds == {str} and bool(column.labels))


def entries(values: Any) -> list[Any]:
    """Return a column's value in each row."""
    if isinstance(values, list | tuple | range | pd.Series):
        return list(values)
    array = np.asarray(values)
    return array.tolist() if array.ndim == 1 else list(array)


def read_values(column: Column, values: Any, where: str, is_parsed: bool = False) -> Any:
    """Settle all that depends on how a column was written, and else return it as it is.

    `is_parsed` says that pandas holds the table, and so may have made NaN of a label.
    """
    if column.shape:
        values = in_order(values, [None, *column.axes], f"Column {column.name!r} in {where}")
    elif isinstance(values, Mapping):
        raise DataError(f"Column {column.name!r} in {where} is a mapping. Give it as a list.")
    array = as_array(column, values, where)
    if is_parsed and column.is_outcome and column.labels_read_as_missing:
        _check_gaps(column, array, where)
    texts = [v for v in array.flat if isinstance(v, str)] if array.dtype.kind in "OU" else []
    if texts and not column.labels:
        values = array = encode(column, array, where, allow_missing=True)
        pointed = [text for text in texts if "." in text]
        if pointed and all(map(_GROUPED.fullmatch, pointed)):
            raise DataError(
                f"Column {column.name!r} in {where} has the text {str(pointed[0])!r}, whose point "
                "may mark decimals or thousands. Convert it to a number, as read_csv does with "
                "thousands='.' and decimal=','."
            )
    if column.numerals:
        _check_numerals(column, array, where)
    if column.is_integer and array.dtype.kind == "f":  # One gap makes pandas read them so.
        is_whole = (np.abs(array) < 2**53).all() and not (array % 1).any()
        values = array.astype(np.int64) if is_whole else values
    return values


def _check_numerals(column: Column, array: np.ndarray, where: str) -> None:
    """Refuse numbers that could all be labels, and that mean something else as positions."""
    numbers = {v for v in pd.unique(array.ravel()) if not isinstance(v, str) and pd.notna(v)}
    if numbers <= column.numerals.keys() and any(column.numerals[v] != v for v in numbers):
        name, labels = column.name, np.array(column.labels or column.coords, object)[:20].tolist()
        for_labels = (
            f"give them as text, as dtype={{{name!r}: str}} does when a file is read"
            if column.labels
            else f"pass pb.with_numbers(model, {name}='labels') as the model"
        )
        raise DataError(
            f"The numbers in column {name!r} of {where} could be its labels {labels}, or positions "
            f"from 0. For labels, {for_labels}. For positions, pass "
            f"pb.with_numbers(model, {name}='positions')."
        )


def _check_gaps(column: Column, array: np.ndarray, where: str) -> None:
    """Refuse a NaN that may have been a label, unless the column shows that pandas kept those."""
    texts = {value for value in array.flat if isinstance(value, str)}
    if pd.isna(array).any() and not texts & {"", *column.labels_read_as_missing}:
        raise DataError(
            f"Column {column.name!r} in {where} has NaN, which may be a blank or the label "
            f"{column.labels_read_as_missing[0]!r}. Read the file with keep_default_na=False. If "
            "they are all blanks, use fillna('')."
        )


def refuse_static(schema: Schema, columns: Mapping[Any, Any], where: str) -> None:
    """Refuse a column that is named for a `pm.Data` which cannot vary, unless it repeats that."""
    others = [name for name in columns if name not in schema.by_name] if schema.static else []
    untidy = renamed(others, schema.static)
    for header in (each for each in others if untidy.get(each, each) in schema.static):
        value, cells = schema.static[untidy.get(header, header)], columns[header]
        cells = entries(cells) if np.iterable(cells) and not isinstance(cells, str) else [cells]
        if not all(np.array_equal(cell, value) for cell in compress(cells, ~blank_rows(cells))):
            raise DataError(
                f"Column {header!r} in {where} has other values than the model's pm.Data of that "
                f"name. {STATIC_HINT}"
            )


def separator_hint(headers: Collection[Any]) -> str:
    """Return a sentence for a table that seems to have been read with the wrong separator."""
    found = [mark for mark in ";\t,|" for header in headers if mark in str(header)]
    if len(headers) > 1 or not found:
        return ""
    return f" That looks like several headers in one: read the file with sep={found[0]!r}."
