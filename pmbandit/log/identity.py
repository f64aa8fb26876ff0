"""Find the decisions that a sheet's rows stand for, and refuse those of another experiment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError
from pmbandit.log.calls import decision_id
from pmbandit.log.ledger import Log
from pmbandit.log.stores.protocol import Store
from pmbandit.rows.keys import decision_key
from pmbandit.rows.sheet import CODE, Sheet
from pmbandit.rows.sheet_cells import as_text

_MIXER = np.uint64(0x9E3779B97F4A7C15)
"""An odd number near 2⁶⁴ over the golden ratio. Multiplying by it stirs low bits into high ones."""


def codes_of(lines: np.ndarray) -> list[str]:
    """Return for each line a code that almost no other decision has, in any experiment.

    It starts with a letter, so that no spreadsheet takes it for a number.
    """
    mixed = (lines["value"] + 0.0).view(np.uint64)  # A database may drop the sign of zero.
    for field in ("token", "id"):
        mixed = (mixed ^ (mixed >> np.uint64(32)) ^ lines[field].astype(np.uint64)) * _MIXER
    return [f"x{code:08x}" for code in (mixed >> np.uint64(32)).tolist()]


def ids_in(sheet: Sheet, log: Log, store: Store) -> np.ndarray:
    """Return the id of each of a sheet's rows."""
    keys = [key for number, key in zip(sheet.ids, sheet.keys, strict=True) if number is None]
    found = store.find(log, [text for key in keys for text in _spellings(key)])
    ids = np.array(
        [
            _id_of(key, found) if number is None else decision_id(log, number)
            for number, key in zip(sheet.ids, sheet.keys, strict=True)
        ],
        dtype=int,
    )
    _require_codes(sheet, ids, log)
    _require_keys(sheet, ids, log, store)
    return ids


def unknown_key(key: Any) -> DataError:
    return DataError(
        f"No decision has the key {key!r}. Leave out what no decision led to. If pandas has made "
        "numbers of keys such as '007', read them with dtype=str."
    )


def _spellings(cell: Any) -> list[str]:
    """Return a cell's key, and the same without the apostrophe that `sheet` may have added."""
    text = decision_key(cell)
    return [text, text[1:]] if text == as_text(text[1:]) else [text]


def _id_of(cell: Any, found: Mapping[str, int]) -> int:
    for text in _spellings(cell):
        if text in found:
            return found[text]
    raise unknown_key(cell)


def _require_codes(sheet: Sheet, ids: np.ndarray, log: Log) -> None:
    if all(code is None for code in sheet.codes):
        return
    lines = log.lines(np.unique(ids).tolist())
    own = codes_of(lines[lines["id"].searchsorted(ids)])
    for number, given, code in zip(ids.tolist(), sheet.codes, own, strict=True):
        if given is not None and str(given).strip().lower() != code:
            raise DataError(
                f"The sheet's decision {number} is not this bandit's: its {CODE} is {given!r}, "
                f"and not {code!r}. Nothing was kept. Check that the sheet is this experiment's, "
                "and that no column was sorted by itself. If its ids are right, drop that column."
            )


def _require_keys(sheet: Sheet, ids: np.ndarray, log: Log, store: Store) -> None:
    """Where a row has an id and a key but no code, they must be those of one decision."""
    rows = zip(ids.tolist(), sheet.ids, sheet.keys, sheet.codes, strict=True)
    pairs = [(n, key) for n, cell, key, code in rows if None not in (cell, key) and code is None]
    own = store.keys(log, [number for number, _ in pairs]) if pairs else {}
    for number, cell in pairs:
        if number in own and not _may_stand_for(cell, own[number]):
            raise DataError(
                f"Decision {number} has the key {own[number]!r}, and the sheet has {cell!r}. "
                "Nothing was kept. Keep only the right one of the columns 'id' and 'key'."
            )


def _may_stand_for(cell: Any, key: str) -> bool:
    """Allow for a key that pandas has read as a number."""
    if isinstance(cell, int | float | np.number) and pd.to_numeric(key, errors="coerce") == cell:
        return True
    return not isinstance(cell, float) and key in _spellings(cell)
