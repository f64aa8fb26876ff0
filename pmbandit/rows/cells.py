"""Turn one column's values into checked floats, and back."""

import math
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError, ModelError, near_match
from pmbandit.rows.schema import Column

LARGEST_INTEGER = 2**53 - 1
"""Rows are float64, which holds every integer up to this one exactly."""

_PLAIN_NUMBERS = frozenset({int, float, bool, np.float64, np.int64, np.int32, np.bool_})


def encode(column: Column, values: Any, where: str, *, allow_missing: bool = False) -> np.ndarray:
    """Return a fresh float64 array of shape `(rows, *column.shape)`, or raise a `DataError`."""
    numbers = _as_floats(column, values, where)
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
    if type(value) in _PLAIN_NUMBERS and not column.shape and column.domain is None:
        number = float(value)
        is_small = abs(number) <= LARGEST_INTEGER
        is_whole = not column.is_integer or number.is_integer()
        least, stop = column.integer_range
        if is_small and is_whole and least <= number < stop:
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


def _as_floats(column: Column, values: Any, where: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
            array = np.asarray(values, dtype=object)  # NumPy turns a list's numbers into text.
        if array.dtype == object and array.ndim == 1 and any(map(np.ndim, array[:1])):
            array = np.stack(list(array))
    except ValueError:
        raise DataError(
            f"Column {column.name!r} in {where} has rows of different shapes. "
            f"Give one value of shape {column.shape} for each row."
        ) from None
    if array.ndim == 0:
        raise DataError(
            f"Column {column.name!r} in {where} is the single value {values!r}. "
            "Give a list or an array, with one value for each row."
        )
    if array.dtype.kind in "biuf":
        return np.array(array, dtype=np.float64, order="C")
    if array.dtype.kind in "mM":
        raise DataError(
            f"Column {column.name!r} in {where} holds dates or durations. "
            "Convert them to numbers, in the unit that the model expects."
        )
    numbers = np.empty(array.shape)
    width = math.prod(array.shape[1:])
    numbers.flat = [
        _as_float(column, value, position // width, where)
        for position, value in enumerate(array.ravel().tolist())
    ]
    return numbers


def _as_float(column: Column, value: Any, row: int, where: str) -> float:
    if value is None or value is pd.NA:
        return math.nan
    if isinstance(value, str) and column.labels:
        if value in column.positions:
            return column.positions[value]
        problem = (
            f"which is not one of its labels {list(column.labels[:20])}."
            f"{near_match(value, column.labels)}"
        )
    else:
        try:
            return float(value)
        except (TypeError, ValueError, OverflowError):
            problem = (
                "which is not a number. Write numbers with a decimal point and nothing else, and "
                "a flag or a category as the model codes it, such as 0 or 1."
            )
            if column.levels is not None:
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
    refuse(is_bad, "It must be a finite number: correct the value, or leave the row out.")
    if column.is_integer:
        refuse(np.floor(numbers) < numbers, "The model needs a whole number there.")
        refuse(np.abs(numbers) > LARGEST_INTEGER, "Whole numbers must stay below 2**53: rescale.")
        least, stop = column.integer_range
        kind = "a boolean in the model" if column.is_flag else "an index"
        refuse(
            (numbers < least) | (numbers >= stop),
            f"It is {kind}, so it must lie between 0 and {stop - 1}.",
        )
    if column.domain is not None:
        lower, upper = (np.reshape(edge, column.shape) for edge in column.domain)
        refuse(
            (numbers < lower) | (numbers > upper),
            f"pm.gp.HSGP froze its basis on the rows that the model was built with, which span "
            f"only {lower} to {upper}. Build it on placeholder rows that span the whole domain, "
            "as in pm.Data('x', np.linspace(low, high, 2)), or use pmbandit.priors.",
            ModelError,
        )
