"""Checks of the arguments that the formulas share."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pmbandit.errors import DataError

Floats = NDArray[np.float64]


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    """Return `value` as a finite float above zero, or at it if that is allowed."""
    if not (isinstance(value, Real) and math.isfinite(value)) or (
        value < 0 if or_zero else value <= 0
    ):
        limit = "0 or more" if or_zero else "above 0"
        raise DataError(f"{name} must be a finite number, {limit}; got {value!r}.")
    return float(value)


def whole(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as an int of at least `least`."""
    if not (isinstance(value, Real) and float(value).is_integer()) or value < least:
        raise DataError(f"{name} must be a whole number, {least} or more; got {value!r}.")
    return int(float(value))


def finite(name: str, values: Any) -> Floats:
    """Return a copy of `values` as finite floats."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must be an array of numbers: {error}") from error
    if not np.isfinite(array).all():
        raise DataError(f"{name} holds NaN or infinity. Remove or replace those entries.")
    return array


def round_counts(name: str, values: ArrayLike) -> Floats:
    """Return numbers of rounds as floats, whose squares cannot wrap around."""
    array = finite(name, values)
    wrong = array[(array < 1) | (array % 1 != 0)]
    if wrong.size:
        raise DataError(f"{name} must be whole numbers of rounds, 1 or more; got {wrong[0]:g}.")
    return array


def positions(name: str, values: ArrayLike, count: int) -> NDArray[np.intp]:
    """Return a flat array of positions among `count` actions."""
    array = finite(name, values).ravel()
    wrong = array[(array < 0) | (array >= count) | (array % 1 != 0)]
    if wrong.size:
        raise DataError(f"{name} must be column positions from 0 to {count - 1}; got {wrong[0]:g}.")
    return array.astype(np.intp)
