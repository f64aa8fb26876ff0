"""Checked, read-only copies of the values that users put in action sets."""

import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.errors import DataError, near_match
from pmbandit.rows.cells import NA_HINT, as_array
from pmbandit.rows.schema import Column

# How far outside a set, as a share of its scale, an answer still counts as round-off. It admits
# single precision and the feasibility tolerances of SciPy's solvers.
TOLERANCE = 1e-6

_DTYPES = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64, "U": str}


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock an array that nothing else holds, and return it."""
    array.setflags(write=False)
    return array


def as_value(array: np.ndarray) -> Any:
    """Give the form that a `Choice` holds: a Python scalar, or a read-only copy."""
    return array.item() if array.ndim == 0 else read_only(array.copy())


def show(value: Any) -> str:
    """Print a value briefly, on one line."""
    return reprlib.repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)


def check_name(name: Any) -> str:
    """Return a column's name, which must be a string."""
    if not isinstance(name, str):
        raise DataError(
            f"An action column is named {show(name)}. Name it with a string: that of its pm.Data."
        )
    return str(name)


def check_keys(action: Any, names: Iterable[str]) -> None:
    """Require an action to be a mapping with just these columns."""
    names = list(names)
    if not isinstance(action, Mapping):
        raise DataError(
            f"An action must be a mapping from the columns {names} to their values, not "
            f"{show(action)}. Make the optimizer return a dict."
        )
    for name in action:
        if name not in names:
            raise DataError(
                f"The action has a column {name!r}, but the action set's columns are {names}."
                + near_match(name, names)
            )
    for name in names:
        if name not in action:
            raise DataError(f"The action lacks the column {name!r}. Give all of {names}.")


def outside(name: Any, value: Any, reason: str) -> DataError:
    """Make the error for an answer that is not in its set."""
    return DataError(
        f"The action {name}={show(value)} is outside the action set: {reason}. "
        "Choose a member of the set. An optimizer or a rule must also keep to any guardrails."
    )


def as_floats(value: Any, what: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Copy finite numbers to a read-only float array, of the given shape if there is one."""
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise DataError(
            f"{what} must be a number or a regular array of numbers, not {show(value)}."
        ) from None
    if shape is not None and array.shape != shape:
        raise DataError(f"{what} has shape {array.shape}, but must have shape {shape}.")
    if not np.isfinite(array).all():
        raise DataError(f"{what} must be finite, not {show(value)}.")
    return read_only(array)


def as_column(name: str, values: Any) -> np.ndarray:
    """Copy a column to a read-only array of bool, int64, float64 or str, one entry a row."""
    array = as_array(Column(name, 0), values, "the action set")
    gap = f"Fill it with a finite value or drop the row.{NA_HINT}"
    if array.dtype.kind in "OT":
        array = array.astype(object)
        _refuse(name, array, pd.isna(array), gap)
        text = np.array([isinstance(entry, str) for entry in array.flat]).reshape(array.shape)
        _refuse(name, array, text != text.flat[:1], "Use only strings or only numbers.")
        array = np.array(array.tolist())
    kind = array.dtype.kind
    if kind not in _DTYPES:
        raise DataError(
            f"Action column {name!r} holds {array.dtype} values. Convert them to numbers, "
            "booleans or strings, or drop the column."
        )
    if kind == "f":
        _refuse(name, array, ~np.isfinite(array), gap)
    if kind == "u":
        _refuse(name, array, array > np.iinfo(np.int64).max, "It must fit in 64 signed bits.")
    return read_only(np.array(array, _DTYPES[kind], order="C"))


def _refuse(name: str, array: np.ndarray, bad: np.ndarray, remedy: str) -> None:
    if bad.any():
        where = tuple(np.argwhere(bad)[0])
        raise DataError(
            f"Action column {name!r} has {show(array[where])} in row {where[0]}. {remedy}"
        )
