"""A table of decisions by id, as it comes back from a spreadsheet."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmbandit.errors import DataError, near_match
from pmbandit.rows.cells import decode, encode
from pmbandit.rows.columns import blank_rows, columns_of, entries, read_values
from pmbandit.rows.labels import plain_name
from pmbandit.rows.schema import Column, Schema

_WHERE = "the sheet"
_ID_NAMES = ("decision_id", "id", "decision")
_OWN_NAMES = {"status", "index", "value", "doubtful", "propensity", "time", "slot", *_ID_NAMES}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@lru_cache(maxsize=16)
def cell_columns(schema: Schema) -> tuple[Column, ...]:
    """Return a column for each cell of a row. Those of an array have names such as x[0]."""
    return tuple(
        replace(
            column,
            name=cell_name(column.name, index),
            start=column.start + offset,
            shape=(),
            axes=(),
            domain=column.domain and ((column.domain[0][offset],), (column.domain[1][offset],)),
        )
        for column in schema.flat_columns
        for offset, index in enumerate(np.ndindex(column.shape))
    )


def cell_name(name: str, index: tuple[int, ...]) -> str:
    return name + "".join(f"[{place}]" for place in index)


def as_text(label: Any) -> Any:
    """Keep a spreadsheet from taking a label for a formula."""
    return f"'{label}" if isinstance(label, str) and label.startswith(_FORMULA_STARTS) else label


class Sheet(NamedTuple):
    """The cells that matter. Only the rows with an id count, but errors number them all."""

    ids: list[Any]
    slots: np.ndarray | None
    has_id: np.ndarray
    columns: list[tuple[str, list[Any]]]
    """Where two hold one column, the later one's cells stand."""
    is_parsed: bool = False

    @classmethod
    def of(cls, schema: Schema, table: Any) -> "Sheet":
        if isinstance(table, pd.DataFrame) and plain_name(table.index.name) in _ID_NAMES:
            table = table.reset_index(drop=table.index.name in table.columns)
        known = _by_name(schema)
        prefixed = {f"{role}_{n}": n for role in ("action", "context", "outcome") for n in known}
        given = columns_of(table, _WHERE, {*prefixed, *known, *_ID_NAMES, "slot"}, "keep")
        if not given:
            return cls([], None, np.zeros(0, dtype=bool), [])
        if (key := next((name for name in _ID_NAMES if name in given), None)) is None:
            raise DataError(
                f"The sheet has no column 'id', only {list(given)[:20]}. Keep each decision's id "
                "in it, as sheet() does. If those are several headers in one, read it with sep=."
            )
        names = {h: prefixed[h] for h in given if h in prefixed and h not in known}
        barred = _OWN_NAMES if names else {key}
        names |= {header: header for header in given if header in known.keys() - barred}
        outcomes = [header for header, name in names.items() if known[name].is_outcome]
        if not outcomes and (not names or len(given) > len(names) + 1):
            name = schema.outcomes[0].name
            raise DataError(
                f"The sheet has no column {name!r} or 'outcome_{name}', nor another outcome. Add "
                f"or rename one.{schema.alias_hint(next(iter(given.keys() & schema.aliases), ''))}"
                f"{near_match(name, given)}"
            )
        cells = {h: entries(given[h]) for h in (key, *names, "slot") if np.iterable(given.get(h))}
        if {key, *names} - cells.keys() or len({*map(len, cells.values())}) > 1:
            raise DataError("The sheet's columns differ in length. Give each one cell for each id.")
        has_id = ~blank_rows(cells[key])
        for header in outcomes:
            for row in np.flatnonzero(~has_id & ~blank_rows(cells[header]))[:1]:
                raise DataError(
                    f"Row {row} of the sheet has a value for {header!r}, but no id. Add its id, or "
                    "take the row out and give it to observe()."
                )
        slots = None
        if "slot" in cells.keys() - names:
            slots = pd.to_numeric(pd.Series(cells["slot"]), errors="coerce").to_numpy(float)[has_id]
        columns = [(name, cells[header]) for header, name in names.items()]
        ids = [*compress(cells[key], has_id)]
        return cls(ids, slots, has_id, columns, isinstance(table, pd.DataFrame))

    def rows(self, schema: Schema, held: np.ndarray) -> np.ndarray:
        """Return a row for each id, with NaN for blanks. `held` is those rows as they were sent."""
        rows = np.full(held.shape, math.nan)
        for name, cells in self.columns:
            column = _by_name(schema)[name]
            sent = iter(decode(column, held))
            cells = [
                _as_meant(column, cell, next(sent)) if has_id else None
                for cell, has_id in zip(cells, self.has_id, strict=True)
            ]
            if not blank_rows(cells).all():
                values = read_values(column, cells, _WHERE, self.is_parsed)
                numbers = encode(column, values, _WHERE, allow_missing=True)[self.has_id]
                numbers = numbers.reshape(len(rows), column.width)
                np.copyto(rows[:, column.span], numbers, where=~np.isnan(numbers))
        return rows


def _as_meant(column: Column, cell: Any, sent: Any) -> Any:
    """Undo what writing a file and reading it back does to a cell."""
    if isinstance(cell, str):
        if column.shape:
            return None if cell.split() == str(sent).split() else cell
        is_escaped = cell not in column.positions and cell == as_text(cell[1:])
        return cell[1:] if is_escaped else cell
    is_numeral = column.numerals and np.isscalar(cell) and np.isscalar(sent)
    return sent if is_numeral and column.label_numbers.get(sent) == cell else cell


@lru_cache(maxsize=16)
def _by_name(schema: Schema) -> dict[str, Column]:
    return {column.name: column for column in cell_columns(schema)} | schema.by_name
