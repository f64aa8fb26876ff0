"""Turn one column's values into checked floats, and back."""

import math
import unicodedata
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError, ModelError, near_match
from pmbandit.rows.schema import Column

LARGEST_INTEGER = 2**53 - 1
"""Rows are float64, which holds every integer up to this one exactly."""

PLAIN_NUMBERS = frozenset({int, float, bool, np.float64, np.int64, np.int32, np.bool_})

NA_HINT = " If pandas read a label such as 'None' or 'NA' as missing, pass keep_default_na=False."


def encode(column: Column, values: Any, where: str, *, allow_missing: bool = False) -> np.ndarray:
    """Return a fresh float64 array of shape `(rows, *column.shape)`, or raise a `DataError`."""
    numbers = _as_floats(column, as_array(column, values, where), where)
    if numbers.shape[1:] != column.shape:
        is_padded = [n for n in numbers.shape[1:] if n != 1] == [n for n in column.shape if n != 1]
        if len(numbers) and not is_padded:
            raise DataError(
                f"Column {column.name!r} in {where} has shape {numbers.shape[1:]} a row, but the "
                f"model's pm.Data has {column.shape}. Give one value of that shape for each row."
            )
        numbers = numbers.reshape(len(numbers), *column.shape)
    _check(column, numbers, where, allow_missing)
    return numbers


def encode_one(column: Column, value: Any, where: str, *, allow_missing: bool = False) -> Any:
    """Return one row's value, flat, ready to be assigned to `row[column.cells]`."""
    if type(value) in PLAIN_NUMBERS and column.is_plain and abs(value) <= LARGEST_INTEGER:
        if not column.is_integer:
            return value
        number, (least, stop) = float(value), column.integer_range
        if number.is_integer() and least <= number < stop:
            return number
    numbers = encode(column, [value], where, allow_missing=allow_missing)
    return numbers.ravel() if column.shape else numbers.item()


def decode(column: Column, rows: np.ndarray) -> Any:
    """Return a column of `rows` as a table shows it: labels, integers, floats or arrays."""
    values = column.of(rows)
    if column.shape:
        return pd.Series(list(values.copy()), dtype=object)
    is_missing = np.isnan(values)
    if column.labels:
        labels = np.array([*column.labels, None], dtype=object)
        return labels[np.where(is_missing, -1, values).astype(int)]
    return values.astype(np.int64) if column.is_integer and not is_missing.any() else values.copy()


def plain_values(column: Column, values: np.ndarray) -> list[Any]:
    """Return a column's encoded values as JSON has them: labels, numbers, and None for NaN."""
    is_missing = np.isnan(values)
    if column.is_integer or column.labels:
        values = np.where(is_missing, 0, values).astype(np.int64)
    plain = np.array(column.labels, object)[values] if column.labels else values.astype(object)
    plain[is_missing] = None
    return plain.tolist()


def as_array(column: Column, values: Any, where: str) -> np.ndarray:
    """Return a column as an array with a leading axis of rows, and its cells as they are."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values = np.where(values.mask, None, values.data)  # type: ignore[call-overload]
    try:
        array = _stacked(values)
    except ValueError:
        raise DataError(
            f"Column {column.name!r} in {where} has rows of different shapes. Give all one shape."
        ) from None
    if array.ndim == 0:
        raise DataError(
            f"Column {column.name!r} in {where} is the single value {values!r}. "
            "Give a list or an array, with one value for each row."
        )
    return array


def _stacked(values: Any) -> np.ndarray:
    if isinstance(values, range):
        return np.arange(values.start, values.stop, values.step)
    with suppress(ValueError):
        array = np.asarray(values)
        if array.dtype.kind in "UST" and not isinstance(values, np.ndarray):
            return np.asarray(values, dtype=object)  # NumPy turns a list's numbers into text.
        if array.dtype != object or array.ndim != 1 or not any(map(_is_array, array)):
            return array
        if (whole := np.asarray(array.tolist())).dtype.kind in "biuf":
            return whole
    gap = np.full(np.shape(next(filter(_is_array, values), 0)), np.nan)
    return np.stack([gap if pd.isna(row) is True else _stacked(row) for row in values])


def _is_array(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray | pd.Series)


def _as_floats(column: Column, array: np.ndarray, where: str) -> np.ndarray:
    if array.dtype.kind in "biuf" and not column.has_number_labels:
        return np.array(array, dtype=np.float64, order="C")
    if array.dtype.kind in "mM":
        raise DataError(
            f"Column {column.name!r} in {where} holds dates or durations. "
            "Convert them to numbers, in the unit that the model expects."
        )
    numbers = np.empty(array.shape)
    width = math.prod(array.shape[1:])
    cells = array.ravel().tolist()
    numbers.flat = [_as_float(column, cell, at // width, where) for at, cell in enumerate(cells)]
    return numbers


def _as_float(column: Column, value: Any, row: int, where: str) -> float:
    if column.has_number_labels and isinstance(value, float) and abs(value) > LARGEST_INTEGER:
        raise DataError(
            f"Column {column.name!r} has {value!r} in row {row} of {where}, and a float of that "
            f"size has lost its last digits. Read long ids as text, with dtype=str."
        )
    if column.labels and isinstance(value, Hashable) and value in column.positions:
        return column.positions[value]
    is_text = isinstance(value, str)
    if value is None or value is pd.NA or (is_text and not value.strip()):
        return math.nan
    try:
        if is_text and column.labels and not column.has_number_labels:
            return column.positions[unicodedata.normalize("NFC", value.strip())]
        number = float(value)
        if not column.has_number_labels or math.isnan(number):
            return number
        return column.positions[int(value) if abs(number) > LARGEST_INTEGER else number]
    except OverflowError:
        value, problem = "a huge number", "but a float holds at most 1.8e308. Rescale it."
    except (KeyError, TypeError, ValueError):
        problem = (
            "which is not a number. Write numbers with a decimal point and nothing else, and a "
            "flag or a category as the model codes it, such as 0 or 1."
        )
        if column.labels:
            labels = list(column.labels[:20])
            problem = f"which is not one of its labels {labels}.{near_match(value, column.labels)}"
        elif column.levels is not None:
            problem += " To use labels, give the dim that it indexes string coords."
    raise DataError(f"Column {column.name!r} has {value!r} in row {row} of {where}, {problem}")


def _check(column: Column, numbers: np.ndarray, where: str, allow_missing: bool) -> None:
    def refuse(is_bad: np.ndarray, problem: str, error: type[Exception] = DataError) -> None:
        if is_bad.any():
            first = tuple(np.argwhere(is_bad)[0])
            raise error(
                f"Column {column.name!r} has {numbers[first]:.16g} in row {first[0]} of {where}. "
                + problem
            )

    is_bad = np.isinf(numbers) if allow_missing else ~np.isfinite(numbers)
    hint = NA_HINT if column.labels else ""
    refuse(is_bad, f"It must be a finite number: correct the value, or leave the row out.{hint}")
    if column.is_flag:
        refuse(
            np.isfinite(numbers) & (numbers != 0) & (numbers != 1),
            "The model takes it as a boolean, so it must be 0 or 1. If with_columns saw only "
            "those, say what its array is with features=.",
        )
    elif column.is_integer:
        refuse(np.floor(numbers) < numbers, "The model needs a whole number there.")
        refuse(np.abs(numbers) > LARGEST_INTEGER, "Whole numbers must stay below 2**53: rescale.")
        least, stop = column.integer_range
        refuse(
            (numbers < least) | (numbers >= stop),
            f"It is an index, so it must lie between 0 and {stop - 1}.",
        )
    if column.domain is not None:
        lower, upper = (np.reshape(edge, column.shape) for edge in column.domain)
        refuse(
            (numbers < lower) | (numbers > upper),
            f"pm.gp.HSGP froze its basis on the rows that the model was built with, which span "
            f"only {lower} to {upper}. Build it on placeholder rows that span the whole domain, "
            "as in pm.Data('x', np.linspace(low, high, 2)), or use pmbandit.priors. In a Bambi "
            "formula, give hsgp a plain column and a larger c= or L=.",
            ModelError,
        )
