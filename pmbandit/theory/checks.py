"""Checks on the arrays that the formulas take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pmbandit.errors import DataError

Floats = NDArray[np.float64]


def finite(name: str, values: Any) -> Floats:
    """Return a copy of `values` as finite floats."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError, OverflowError) as error:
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
