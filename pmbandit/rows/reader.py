"""Read the tables that users give into flat rows, and show rows as tables."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError, near_match
from pmbandit.rows.cells import NA_HINT, decode, encode
from pmbandit.rows.columns import read_columns, separator_hint
from pmbandit.rows.labels import renamed
from pmbandit.rows.schema import Block, Column, Schema


def read_rows(schema: Schema, table: Any, where: str) -> np.ndarray:
    """Return `table` as checked rows of shape `(rows, schema.width)`.

    `table` is a DataFrame, a mapping of columns, a list of mappings, or one row as a mapping.
    Columns that the likelihood does not read may be left out.
    """
    return rows_of(schema, as_columns(schema, table, where), where)


def rows_of(schema: Schema, given: Mapping[str, Any], where: str) -> np.ndarray:
    """Do the same for columns whose reading is settled."""
    needed = {column for block in schema.blocks for column in block.columns}
    rows = partial_rows(schema, given, where, needed)
    check_complete(schema, rows, where)
    return rows


def partial_rows(
    schema: Schema, given: Mapping[str, Any], where: str, needed: Collection[Column] = ()
) -> np.ndarray:
    """Return such columns as rows that may lack any value, and any column that is not `needed`."""
    if not given:
        return np.empty((0, schema.width))
    encoded: dict[Column, np.ndarray] = {}
    for column in schema.columns:
        for source in _sources(schema, column, given, column in needed, where):
            encoded[source] = encode(source, given[source.name], where, allow_missing=True)
    lengths = {column.name: len(values) for column, values in encoded.items()}
    if len(set(lengths.values())) > 1:
        raise DataError(f"The columns of {where} must be equally long, but have {lengths} rows.")
    rows = np.full((max(lengths.values(), default=0), schema.width), np.nan)
    for column, values in encoded.items():
        rows[:, column.span] = values.reshape(len(rows), column.width)
    return rows


def check_complete(schema: Schema, rows: np.ndarray, where: str) -> None:
    """Require an outcome in each row, and every column that its likelihood reads."""
    for block in schema.blocks:
        is_told = np.any([column.is_in(rows) for column in block.outcomes], axis=0)
        for column in block.columns:
            for row in np.flatnonzero(is_told & block.is_lacking(column, rows))[:1]:
                raise _lacking(block, column, rows[row], f"row {row} of {where}")
    has_outcome = schema.has_outcomes(rows).any(axis=1)
    if not has_outcome.all():
        names = " or ".join(repr(column.name) for column in schema.outcomes)
        raise DataError(
            f"Row {np.argmin(has_outcome)} of {where} has no value for {names}. Supply the "
            "outcome, or leave the row out; tell(decision, {}) closes a decision that has none."
        )


def _lacking(block: Block, column: Column, row: np.ndarray, where: str) -> DataError:
    if column.is_outcome and column.is_in(row[None]).item():
        return DataError(
            f"Column {column.name!r} has NaN in {where}, but its likelihood needs every entry. "
            "Supply them all. NaN means 'not seen' only where one distribution, such as a Normal "
            "or a Bernoulli, observes the entries independently, and nothing else reads them."
        )
    part = next(part for part in column.parts or (column,) if np.isnan(row[part.span]).any())
    return DataError(
        f"Column {part.name!r} has no value in {where}, but the likelihood of "
        f"{block.outcomes[0].name!r} needs one. Supply it.{NA_HINT if part.labels else ''}"
    )


def to_frame(schema: Schema, rows: np.ndarray) -> pd.DataFrame:
    """Return rows as a table that `read_rows` turns back into the same rows."""
    return pd.DataFrame({column.name: decode(column, rows) for column in schema.flat_columns})


def as_columns(schema: Schema, table: Any, where: str) -> Mapping[str, Any]:
    """Return the columns of a table of rows, or of one row: a Series, or a mapping of values."""
    if isinstance(table, Mapping):
        names: Any = renamed(table, schema.by_name)
        columns = ((schema.by_name.get(names.get(name, name)), v) for name, v in table.items())
        if any(column and column.is_outcome and np.isscalar(v) for column, v in columns):
            table = [table]
    return read_columns(schema, [table] if isinstance(table, pd.Series) else table, where)


def _sources(
    schema: Schema, column: Column, given: Mapping[str, Any], is_needed: bool, where: str
) -> Sequence[Column]:
    """Return the names under which `given` holds a column: its own, or those of its parts."""
    parts = [part for part in column.parts if part.name in given]
    if column.name in given:
        if parts and len(parts) == len(column.parts):
            raise DataError(
                f"Both {column.name!r} and its parts {list(column.part_names)} are in {where}. "
                "Give the matrix or its parts."
            )
        return [column]
    if not is_needed or (parts and len(parts) == len(column.parts)):
        return parts
    name = next(p.name for p in column.parts if p not in parts) if parts else column.name
    aliases = [alias for alias in given if schema.aliases.get(alias) == name]
    hint = schema.alias_hint(aliases[0]) if aliases else near_match(name, given)
    hint = separator_hint(given) or hint
    if column.parts and not parts:
        hint += f" Its parts {list(column.part_names)} would do as well."
    raise DataError(
        f"Column {name!r} is missing from {where}, which has {list(given)[:20]}.{hint} "
        "Add or rename the column."
    )
