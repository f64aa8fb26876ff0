"""The arrays that the formulas take, checked. A finite class is a (functions × actions) table."""

from dataclasses import dataclass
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


@dataclass(frozen=True, eq=False)
class PriorDraws:
    """Some of a model's reward functions, tabulated over some actions.

    The model's class is larger than the table, so an eluder dimension computed from it is a lower
    bound, and no regret bound accepts it.

    Attributes
    ----------
    values : ndarray of shape (draws, actions)
        Mean rewards.
    """

    values: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", as_table(self.values))


def as_table(values: ArrayLike | PriorDraws) -> Floats:
    """Return the checked, read-only table of mean rewards."""
    if isinstance(values, PriorDraws):
        return values.values
    table = finite("values", values)
    if table.ndim != 2 or not table.size:
        raise DataError(
            "values must have one row a function and one column an action, and at least one of "
            f"each; got shape {table.shape}."
        )
    table.flags.writeable = False
    return table
