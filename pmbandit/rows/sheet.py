"""A table of decisions by id or by key, as it comes back from a spreadsheet."""

import math
from dataclasses import replace
from functools import lru_cache
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmbandit.errors import DataError, near_match
from pmbandit.rows.cells import decode, encode
from pmbandit.rows.columns import (
    blank_rows,
    columns_of,
    entries,
    read_values,
    refuse_static,
    separator_hint,
)
from pmbandit.rows.labels import plain_name
from pmbandit.rows.schema import Column, Schema
from pmbandit.rows.sheet_cells import as_meant
from pmbandit.rows.times import read_time

_WHERE = "the sheet"
_ID_NAMES = ("decision_id", "id", "decision")
CODE = "decision_code"
_OWN_NAMES = {
    *("status", "index", "value", "doubtful", "propensity", "time", "slot", "key", "fallback"),
    *("approximate", *_ID_NAMES),
}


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


class Sheet(NamedTuple):
    """The cells that matter. Only rows with an id or a key count, but errors number them all."""

    ids: list[Any]
    """With None for a blank, as in `keys` and `codes`."""
    keys: list[Any]
    codes: list[Any]
    times: np.ndarray
    slots: np.ndarray | None
    has_id: np.ndarray
    columns: list[tuple[str, list[Any]]]
    """Where two hold one column, the later one's cells stand."""
    is_parsed: bool = False

    @classmethod
    def of(cls, schema: Schema, table: Any, at: Any = None) -> "Sheet":
        if not isinstance(at, str | None):
            raise DataError(
                f"In tell_table, at= is the name of the table's column of times, not {at!r:.80}."
            )
        if isinstance(table, pd.DataFrame) and plain_name(table.index.name) in (*_ID_NAMES, "key"):
            table = table.reset_index(drop=table.index.name in table.columns)
        known = _by_name(schema)
        prefixed = {f"{role}_{n}": n for role in ("action", "context", "outcome") for n in known}
        own = {*_ID_NAMES, "key", "slot", CODE, at or CODE}
        given = columns_of(table, _WHERE, {*prefixed, *known, *own}, "keep")
        if not given:
            return cls([], [], [], np.zeros(0), None, np.zeros(0, dtype=bool), [])
        refuse_static(schema, {h: v for h, v in given.items() if h not in _OWN_NAMES}, _WHERE)
        id_name = next((name for name in (*_ID_NAMES, "key") if name in given), None)
        if id_name is None:
            raise DataError(
                f"The sheet has no column 'id' or 'key', only {list(given)[:20]}. Keep each "
                f"decision's id in it, as sheet() does.{separator_hint(given)}"
            )
        if at is not None and at not in given:
            raise DataError(
                f"The sheet has no column {at!r} of times, only {list(given)[:20]}."
                f"{near_match(at, given)}"
            )
        names = {h: prefixed[h] for h in given if h in prefixed and h not in known}
        barred = _OWN_NAMES if names else {id_name}
        names |= {header: header for header in given if header in known.keys() - barred - {at}}
        outcomes = [header for header, name in names.items() if known[name].is_outcome]
        if not outcomes and (not names or given.keys() - names.keys() - own):
            name = schema.outcomes[0].name
            raise DataError(
                f"The sheet has no column {name!r} or 'outcome_{name}', nor another outcome. Add "
                f"or rename one.{schema.alias_hint(next(iter(given.keys() & schema.aliases), ''))}"
                f"{near_match(name, given)}"
            )
        needed = {id_name, *names, at or id_name}
        cells = {
            h: entries(given[h]) for h in {*needed, "key", "slot", CODE} if _is_column(given, h)
        }
        if needed - cells.keys() or len({*map(len, cells.values())}) > 1:
            raise DataError("The sheet's columns differ in length. Give each one cell for each id.")

        def column(header: str | None) -> list[Any]:
            """Return one of the sheet's own columns, with None for each blank."""
            if header not in cells.keys() - names:
                return [None] * len(cells[id_name])
            pairs = zip(cells[header], blank_rows(cells[header]), strict=True)
            return [None if is_blank else cell for cell, is_blank in pairs]

        ids, keys = column(None if id_name == "key" else id_name), column("key")
        has_id = ~(blank_rows(ids) & blank_rows(keys))
        for header in outcomes:
            for row in np.flatnonzero(~has_id & ~blank_rows(cells[header]))[:1]:
                raise DataError(
                    f"Row {row} of the sheet has a value for {header!r}, but no id or key. Add "
                    "one, or take the row out and give it to observe()."
                )
        slots = None
        if "slot" in cells.keys() - names:
            slots = pd.to_numeric(pd.Series(cells["slot"]), errors="coerce").to_numpy(float)[has_id]
        times = [
            read_time(cell, f"row {row} of the sheet")
            for row, cell in compress(enumerate(column(at)), has_id)
        ]
        return cls(
            ids=[*compress(ids, has_id)],
            keys=[*compress(keys, has_id)],
            codes=[*compress(column(CODE), has_id)],
            times=np.array(times, dtype=float),
            slots=slots,
            has_id=has_id,
            columns=[(name, cells[header]) for header, name in names.items()],
            is_parsed=isinstance(table, pd.DataFrame),
        )

    def rows(self, schema: Schema, held: np.ndarray) -> np.ndarray:
        """Return a row for each id, with NaN for blanks. `held` is those rows as they were sent."""
        rows = np.full(held.shape, math.nan)
        for name, cells in self.columns:
            column = _by_name(schema)[name]
            sent, given = list(decode(column, held)), list(compress(cells, self.has_id))
            meant = iter(
                as_meant(column, given, sent, is_parsed=self.is_parsed, is_ours=any(self.codes))
            )
            cells = [next(meant) if has_id else None for has_id in self.has_id]
            if not blank_rows(cells).all():
                settled = replace(column, has_stated_positions=True)
                values = read_values(settled, cells, _WHERE)
                numbers = encode(column, values, _WHERE, allow_missing=True)[self.has_id]
                numbers = numbers.reshape(len(rows), column.width)
                np.copyto(rows[:, column.span], numbers, where=~np.isnan(numbers))
        return rows


def _is_column(given: dict[Any, Any], header: str) -> bool:
    """Text is no column, although one could go through its letters."""
    return np.iterable(given.get(header)) and not isinstance(given[header], str)


@lru_cache(maxsize=16)
def _by_name(schema: Schema) -> dict[str, Column]:
    return {column.name: column for column in cell_columns(schema)} | schema.by_name
