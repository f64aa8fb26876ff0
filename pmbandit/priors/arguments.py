"""Checks that the priors share. They run before any variable is added to the user's model."""

from numbers import Integral
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError

# A point that was computed from the domain's ends may miss them by this share of the width.
ROUNDING = 1e-9


def numbers(name: str, option: str, value: Any) -> np.ndarray:
    """Return `value` as an array of finite floats."""
    try:
        array = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not np.isfinite(array).all():
        raise ModelError(f"{name!r}: {option} must be given as finite numbers, not {value!r}.")
    return array


def positive(name: str, option: str, value: Any) -> float:
    """Return `value`, which must be one positive number."""
    array = numbers(name, option, value)
    if array.ndim or array <= 0:
        raise ModelError(f"{name!r}: {option} must be one positive number, not {value!r}.")
    return float(array)


def scale(name: str, option: str, value: Any) -> Any:
    """Return `value`, which must be one positive number or a scalar variable."""
    if not isinstance(value, Variable):
        return positive(name, option, value)
    if value.ndim:
        raise ModelError(f"{name!r}: {option} must be a scalar, but it has {value.ndim} axes.")
    return value


def whole(name: str, option: str, value: Any, lowest: int, highest: int) -> int:
    """Return `value`, which must be an integer from `lowest` to `highest`."""
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise ModelError(
            f"{name!r}: {option} must be an integer from {lowest} to {highest}, not {value!r}."
        )
    return int(value)


def input_matrix(name: str, x: Any, dimensions: int) -> pt.TensorVariable:
    """Return a column, a list of columns or a matrix as a matrix with one point a row."""
    if isinstance(x, list | tuple) and any(np.ndim(column) for column in x):
        if not all(isinstance(column, Variable) and column.ndim == 1 for column in x):
            raise ModelError(
                f"{name!r}: a list given as x must hold one pm.Data column for each dimension. "
                "Give fixed points as a NumPy array, one point a row."
            )
        points = pt.stack(list(x), axis=1)
    else:
        points = pt.as_tensor_variable(x)
        if points.ndim == 1:
            points = points[:, None]
    if points.ndim != 2:
        raise ModelError(f"{name!r}: x must have one point a row, but it has {points.ndim} axes.")
    # The static shape of a pm.Data matrix is unknown, but its placeholder shows the width.
    width = x.get_value().shape[1] if points is x and hasattr(x, "get_value") else None
    width = points.type.shape[1] if width is None else width
    if width not in (None, dimensions):
        raise ModelError(
            f"{name!r}: x has {width} column(s), but the domain has {dimensions} dimension(s). "
            "Give one column for each dimension."
        )
    return pt.specify_shape(points.astype("float64"), (None, dimensions))


def nan_outside(unit: pt.TensorVariable) -> pt.TensorVariable:
    """Return 0 for each row of `unit` that is inside the unit cube, and NaN for the others."""
    return pt.switch(pt.abs(unit - 0.5) <= 0.5 + ROUNDING, np.float64(0), np.nan).sum(axis=1)
