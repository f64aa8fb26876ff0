"""The least chance of each action."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.options import require_number


class ByAction(NamedTuple):
    pairs: tuple[tuple[Any, float], ...]
    """Each action that has a floor, with that floor."""


def read_floor(floor: Any) -> Any:
    """Return None, one number, a list by position, or a `ByAction`."""
    if isinstance(floor, ByAction):
        return floor
    if isinstance(floor, pd.Series) and isinstance(floor.index, pd.RangeIndex):
        floor = floor.to_numpy()
    if isinstance(floor, Mapping | pd.Series):
        return ByAction(tuple((action, _chance(value)) for action, value in floor.items()))
    if isinstance(floor, list | tuple) or np.ndim(floor):
        return [*map(_chance, floor)]
    return None if floor is None else _chance(floor)


def _chance(value: Any) -> float:
    return require_number("floor", value, most=1, or_zero=True)


def by_action(floor: Any, actions: EncodedActions) -> Any:
    """Turn a list of floors into a floor for each of a table's actions."""
    if not isinstance(floor, list):
        return floor
    floors, table = floors_of(floor, actions), actions.require_table("floor=")
    return ByAction(tuple((table.row(n).action, floors.item(n)) for n in np.flatnonzero(floors)))


def floors_of(floor: Any, actions: EncodedActions, *, is_usual: bool = False) -> np.ndarray:
    """Return each row's floor. Only the usual table must have every action that `floor` names."""
    actions.require_table("floor=")
    found = np.zeros(actions.count)
    if isinstance(floor, ByAction):
        for action, chance in floor.pairs:
            with suppress(*[DataError] * (not is_usual)):
                found[actions.position(action, "floor=")] = chance
    elif isinstance(floor, list) and len(floor) != actions.count:
        raise DataError(
            f"floor= has {len(floor)} entries for {actions.count} actions. Give one for each, one "
            "number for all, or a mapping such as {'control': 0.1}."
        )
    else:
        np.maximum.at(found, actions.firsts, floor)
    if found.sum() > 1 + 1e-9:
        raise DataError(
            f"The floors of the {actions.count} actions sum to {found.sum():.3g}. Lower them, so "
            "that they sum to 1 at most."
        )
    return found
