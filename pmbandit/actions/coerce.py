"""The shorthands that `actions=` accepts."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.actions.base import ActionSet
from pmbandit.actions.finite import Finite
from pmbandit.actions.values import show
from pmbandit.errors import DataError

_BARE = (
    np.ndarray,
    range,
    list,
    pd.Series,
    pd.Index,
    pd.api.extensions.ExtensionArray,
    xr.DataArray,
)


def as_action_set(value: Any, default_column: Callable[[], str]) -> ActionSet:
    """Read a table, or a bare column, as a `Finite`; leave an action set as it is.

    `default_column` names the column that a bare array, range or list fills, or raises.
    """
    if isinstance(value, ActionSet):
        return value
    if isinstance(value, Mapping | pd.DataFrame):
        for name, column in value.items():
            _refuse_pair(column, str(name))
        return Finite(value)
    if isinstance(value, list) and value and all(isinstance(row, Mapping) for row in value):
        return Finite(value)  # type: ignore[arg-type]
    if isinstance(value, (*_BARE, tuple)):
        name = default_column()
        _refuse_pair(value, name)
        return Finite(value.to_frame(name) if isinstance(value, pd.Series) else {name: value})
    raise DataError(
        f"Cannot read {show(value)} as an action set. Pass a DataFrame, a mapping of columns such "
        "as {'arm': [0, 1, 2]}, or a set such as Box(price=(1, 20))."
    )


def _refuse_pair(column: Any, name: str) -> None:
    if isinstance(column, tuple) and len(column) == 2 and not isinstance(column[0], str):
        raise DataError(
            f"The pair {show(column)} for {name!r} could be bounds or two actions. Write "
            f"Box({name}=(lower, upper)) for bounds, or a list for two actions."
        )
