"""A table of contexts as rows, of which equal ones are scored once."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError, near_match
from pmbandit.log.ledger import Log
from pmbandit.model.functions.reward import Reward
from pmbandit.rows.batches import read_contexts
from pmbandit.rows.cells import decode
from pmbandit.rows.columns import columns_of, entries

_RECENT = 10_000


def cells_read(quantities: Iterable[Reward], actions: EncodedActions) -> np.ndarray:
    """Say which cells of a context some quantities read."""
    cells = np.zeros(actions.schema.width, dtype=bool)
    for column in (column for quantity in quantities for column in quantity.read):
        cells[column.span] = True
    return cells & ~actions.is_filled


def distinct(rows: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that differ in some cells, blank in the rest, and each row's place there."""
    keys = np.nan_to_num(rows[:, cells], nan=np.inf) + 0.0
    _, first, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    return np.where(cells, rows[first], np.nan), group.ravel()


def context_rows(contexts: Any, actions: EncodedActions) -> np.ndarray:
    found = read_contexts(actions.schema, _as_table(contexts), actions.columns)
    if not found:
        raise DataError("The table of contexts is empty. Give one row for each, or leave it out.")
    return np.array([actions.context_row(context, ()) for context in found])


def recent_contexts(
    log: Log, history: np.ndarray, cells: np.ndarray, actions: EncodedActions
) -> np.ndarray:
    """Return the contexts of the latest decisions, or else rows. With none to be had, a blank."""
    ids = range(max(log.decisions - _RECENT, 0), log.decisions)
    for rows in (log.lines(ids)["rows"], history[-_RECENT:]) if cells.any() else ():
        is_whole = ~np.isnan(rows[:, cells]).any(axis=1) & ~log.is_foreign(actions.schema, rows)
        if is_whole.any():
            return rows[is_whole]
    return actions.blank[None]


def segments_of(by: Any, contexts: Any, rows: np.ndarray, actions: EncodedActions) -> pd.DataFrame:
    """Return the columns that `by` names: the model's, or any others of the table."""
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    known, found = actions.schema.by_name, {}
    given = {} if contexts is None else columns_of(_as_table(contexts), "the contexts", names)
    for name in names:
        column = known.get(name)
        if (
            column
            and not column.shape
            and not actions.is_filled[column.start]
            and not column.is_outcome
            and not np.isnan(rows[:, column.start]).all()
        ):
            found[name] = decode(column, rows)
        elif name in given and not column and len(values := entries(given[name])) == len(rows):
            found[name] = values
        else:
            raise DataError(
                f"by= names {name!r}, which is not a column with one value for each of the "
                f"contexts.{near_match(name, [*given] or known)}"
            )
    return pd.DataFrame(found, range(len(rows)))


def _as_table(contexts: Any) -> Any:
    is_one = isinstance(contexts, Mapping) and any(map(np.isscalar, contexts.values()))
    return [contexts] if is_one or isinstance(contexts, pd.Series) else contexts
