"""Write a sheet's cells so that they survive a file, and undo what a file has done to them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError
from pmbandit.rows.columns import blank_rows, read_values
from pmbandit.rows.retyping import SPREADSHEET_DIGITS, in_a_spreadsheet
from pmbandit.rows.schema import Column

_WHERE = "the sheet"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_AS_TEXT = "Read the file with dtype=str and keep_default_na=False"


def as_text(label: Any) -> Any:
    """Keep a spreadsheet from taking a label for a formula, or from rounding a long id."""
    if isinstance(label, Integral) and abs(int(label)) >= 10**SPREADSHEET_DIGITS:
        return str(label)
    return f"'{label}" if isinstance(label, str) and label.startswith(_FORMULA_STARTS) else label


def as_meant(
    column: Column, cells: Sequence[Any], sent: Sequence[Any], *, is_parsed: bool, is_ours: bool
) -> list[Any]:
    """Return a column's cells as they were written, or refuse one that has two readings.

    Parameters
    ----------
    sent
        What the log holds for each cell.
    is_parsed
        Whether pandas holds the table, and so may have made NaN of a label.
    is_ours
        Whether the table came from `sheet`, which shows labels and never their positions.
    """
    if column.shape:  # pandas writes an array as its printed form.
        pairs = zip(cells, sent, strict=True)
        return [None if isinstance(c, str) and c.split() == str(s).split() else c for c, s in pairs]
    if is_parsed:
        _check_gaps(column, cells, sent)
    if column.labels:
        reader = _LabelReader(column, is_ours)
        cells = [reader.label(*pair) for pair in zip(cells, sent, strict=True)]
    if column.numerals:  # A cell that repeats the log is beyond doubt.
        is_filled = ~blank_rows(list(cells))
        read_values(
            column,
            [c for c, s in compress(zip(cells, sent, strict=True), is_filled) if c != s],
            _WHERE,
        )
    return list(cells)


def _check_gaps(column: Column, cells: Sequence[Any], sent: Sequence[Any]) -> None:
    """Refuse a NaN that pandas may have made of a label, or of a spreadsheet's error."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    has_blank_text, lost = "" in texts, column.labels_read_as_missing
    for cell, before in zip(cells, sent, strict=True):
        if not (isinstance(cell, float) and np.isnan(cell)):
            continue
        if has_blank_text:
            raise DataError(
                f"Column {column.name!r} in the sheet has NaN beside empty text. pandas reads a "
                "spreadsheet's errors, such as #REF!, in that way. Mend those cells, or else use "
                "fillna('')."
            )
        if lost and texts.isdisjoint(lost) and before not in lost:
            raise DataError(
                f"Column {column.name!r} in the sheet has NaN, which may be a blank or one of the "
                f"labels {lost}. {_AS_TEXT}. If they are all blanks, use fillna('')."
            )


class _LabelReader:
    """Finds the label that a cell was, before it was escaped or became a number."""

    def __init__(self, column: Column, is_ours: bool) -> None:
        self._column, self._is_ours = column, is_ours
        self._escaped = {as_text(label): label for label in column.labels}
        self._by_number = defaultdict(list)
        for label in column.labels:
            self._by_number[in_a_spreadsheet(label)].append(label)
        self._by_number.pop(None, None)
        self._has_digits = any(mark.isdigit() for label in column.labels for mark in str(label))

    def label(self, cell: Any, sent: Any) -> Any:
        column = self._column
        if not pd.api.types.is_scalar(cell) or pd.isna(cell):
            return cell
        if not pd.isna(sent) and cell == as_text(sent):
            return sent
        if isinstance(cell, str) and cell not in column.positions and cell in self._escaped:
            return self._escaped[cell]
        number = in_a_spreadsheet(cell)
        alike = self._by_number.get(number, [])
        if isinstance(cell, str) or column.has_number_labels:
            if cell in column.positions and not _may_be_retyped(cell, number, alike):
                return cell
            if not alike:
                return cell  # It is refused as an unknown label, if it is one.
        if sent in alike and cell not in column.positions:
            return sent
        is_position = not (isinstance(cell, str) or column.has_number_labels)
        if is_position and not (self._is_ours and (self._has_digits or alike)):
            return cell
        if len(alike) == 1:
            return alike[0]
        raise DataError(
            f"Column {column.name!r} in the sheet has {cell!r}, which a spreadsheet or pandas may "
            f"have made of any of {list(alike or column.labels)[:20]}. {_AS_TEXT}, and keep that "
            "column as text in the spreadsheet."
        )


def _may_be_retyped(label: Any, number: float | None, alike: Sequence[Any]) -> bool:
    """Say whether a cell that is a label is also what a spreadsheet would save for another."""
    if len(alike) < 2 or number is None:
        return False
    return str(label).lower() in (f"{number:.0f}", f"{number:.15g}", "true", "false")
