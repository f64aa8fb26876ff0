"""Turn a sheet that is filled in over days, and sent whole each time, into events."""

import math
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.log.archive import NONE, action_cells, places_of
from pmbandit.log.calls import require_timely
from pmbandit.log.events import STATUSES, Reported
from pmbandit.log.ledger import Log
from pmbandit.model import CompiledModel
from pmbandit.rows.cells import decode
from pmbandit.rows.reader import check_complete
from pmbandit.rows.schema import Schema
from pmbandit.rows.sheet import Sheet, cell_columns

_CLOSED = STATUSES.index("closed")


def told_by_sheet(
    model: CompiledModel,
    log: Log,
    sheet: Sheet,
    ids: np.ndarray,
    now: float,
    *,
    correct: bool,
    override: bool,
) -> list[Reported]:
    """Return an event for each decision of which the sheet says something new."""
    schema, lines = log.schema, log.lines(np.unique(ids).tolist())
    places, held = _places(sheet, ids, lines), lines["rows"]
    cells = sheet.rows(schema, held[places])
    given = _gathered(schema, cells, places, lines)
    if sheet.slots is None:
        _require_order(schema, log, lines, given)

    is_added = ~np.isnan(given) & np.isnan(held)
    is_changed = ~np.isnan(given) & ~np.isnan(held) & ~_is_close(schema, given, held)
    is_new = is_added | is_changed
    times = _times(schema, sheet, cells, places, lines, now)
    # Of a value that is told again, the earliest time stands.
    is_retimed = (times != lines["told"]) if correct else (times < lines["told"])
    times[~(schema.by_outcome(is_new) | is_retimed)] = math.nan

    rows, events = np.where(is_new, given, held), []
    is_news = is_new.any(axis=1) | ~np.isnan(times).all(axis=1)
    for number in np.unique(lines["id"][is_news]).tolist():
        own = places_of(lines, [number])
        first, is_action = lines[own[0]], action_cells(schema, log.decision(number).actions.names)
        is_closed = first["status"] == _CLOSED
        if (is_other := is_changed[own] & is_action).any() and not override:
            raise DataError(
                f"{_difference(schema, number, is_other, held[own], rows[own])} If that action "
                "was really taken, pass override=True. If not, check that the sheet is this "
                "experiment's, and that no column was sorted by itself."
            )
        is_free = is_action & (held[own] == lines["suggested"][own]) & (first["arrival"] == NONE)
        is_barred = (is_changed[own] & ~is_free) | (is_added[own] & is_closed)
        if is_barred.any() and not correct:
            raise DataError(
                f"{_difference(schema, number, is_barred, held[own], rows[own])} If the sheet is "
                "right, pass correct=True. If not, check its ids and cells."
            )
        has_outcome = ~np.isnan(rows[own][:, schema.is_outcome]).all(axis=1)
        check_complete(schema, rows[own][has_outcome], f"decision {number}")
        own_times = None if np.isnan(times[own]).all() else times[own]
        events.append(Reported("tell", number, now, rows[own], own_times))
        if is_closed and np.isnan(rows[own][:, schema.is_outcome]).any():
            events.append(Reported("close", number, now))
    model.rows.check_indices(rows[~log.is_foreign(model.schema, rows)], "the sheet's decisions")
    return events


def _difference(
    schema: Schema, number: int, differs: np.ndarray, held: np.ndarray, given: np.ndarray
) -> str:
    row, cell = np.argwhere(differs)[0]
    name, before, after = _cell(schema, cell, held[row], given[row])
    was = "was closed without a value" if before is None else f"has {before!r}"
    return f"Decision {number} {was} for {name!r}, and the sheet has {after!r}. Nothing was kept."


def _times(
    schema: Schema,
    sheet: Sheet,
    cells: np.ndarray,
    places: np.ndarray,
    lines: np.ndarray,
    now: float,
) -> np.ndarray:
    """Return by line and outcome the earliest time that the sheet gives, or NaN."""
    given = np.where(schema.has_outcomes(cells), sheet.times[:, None], math.nan)
    require_timely(lines[places], np.fmin.reduce(given, axis=1), now)  # A row has one time.
    times = np.full(lines["told"].shape, math.nan)
    np.fmin.at(times, places, given)
    return times


def _places(sheet: Sheet, ids: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """Find the line of each of a sheet's rows."""
    starts = lines["id"].searchsorted(ids)
    sizes, slots = lines["id"].searchsorted(ids, side="right") - starts, sheet.slots
    if slots is None:
        order, counts = np.argsort(ids, kind="stable"), np.bincount(starts)[starts]
        slots = np.empty(len(ids))
        slots[order] = np.arange(len(ids)) - ids[order].searchsorted(ids[order])
        slots[counts != sizes] = math.nan
    slots = np.where(sizes == 1, 0, slots)
    for row in np.flatnonzero(~((slots >= 0) & (slots < sizes) & (slots % 1 == 0)))[:1]:
        raise DataError(
            f"Decision {ids[row]} chose {sizes[row]} rows. Give them all in order, or number them "
            "from 0 in a column 'slot', as sheet() does."
        )
    return starts + slots.astype(int)


def _gathered(
    schema: Schema, rows: np.ndarray, places: np.ndarray, lines: np.ndarray
) -> np.ndarray:
    """Put a sheet's rows on their lines. Rows with one id may repeat or complete each other."""
    given, (row, cell) = np.full(lines["rows"].shape, math.nan), np.nonzero(~np.isnan(rows))
    given[places[row], cell] = rows[row, cell]
    for at in np.flatnonzero(given[places[row], cell] != rows[row, cell])[:1]:
        line = places[row[at]]
        name, one, other = _cell(schema, cell[at], rows[row[at]], given[line])
        raise DataError(
            f"Decision {lines['id'][line]} is in the sheet more than once, with both {one!r} and "
            f"{other!r} as {name!r}. Keep one row."
        )
    return given


def _require_order(schema: Schema, log: Log, lines: np.ndarray, given: np.ndarray) -> None:
    """Without slots, sorted rows of one decision could not be told from other actions."""
    is_other = (
        ~np.isnan(given) & ~np.isnan(lines["rows"]) & ~_is_close(schema, given, lines["rows"])
    )
    for number in np.unique(lines["id"][is_other[:, ~schema.is_outcome].any(axis=1)]).tolist():
        if len(log.decision(number).rows) > 1:
            raise DataError(
                f"The rows of decision {number} differ from the log's, or are in another order. "
                "Number them in a column 'slot', as sheet() does."
            )


def _is_close(schema: Schema, given: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Allow for the 9 to 11 characters in which a spreadsheet saves a number as CSV."""
    is_real = np.repeat(
        [not c.is_integer for c in schema.columns], [c.width for c in schema.columns]
    )
    sizes = np.abs(held) * is_real
    allowed = [5.1e-10 * sizes, np.minimum(5e-9 * sizes, 1e-6), np.minimum(5.1e-6 * sizes, 5.1e-10)]
    return np.abs(given - held) <= np.max(allowed, axis=0)


def _cell(schema: Schema, cell: int, *rows: np.ndarray) -> tuple[Any, ...]:
    """Return a cell's name, and its value in each of some rows."""
    column = cell_columns(schema)[cell]
    values = decode(column, np.array(rows)).tolist()
    return column.name, *(None if value != value else value for value in values)
