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
    """Return None, one number, a `ByAction`, or a list or Series that `by_action` makes one."""
    if isinstance(floor, ByAction):
        return floor
    if isinstance(floor, pd.Series) and floor.index.equals(pd.RangeIndex(len(floor))):
        return floor.map(_chance)
    if isinstance(floor, Mapping | pd.Series):
        return ByAction(tuple((action, _chance(value)) for action, value in floor.items()))
    if isinstance(floor, list | tuple) or np.ndim(floor):
        return [*map(_chance, floor)]
    return None if floor is None else _chance(floor)


def _chance(value: Any) -> float:
    return require_number("floor", value, most=1, or_zero=True)


def by_action(floor: Any, usual: EncodedActions | None) -> Any:
    """Name the action of each floor that goes by its place in the usual table."""
    if isinstance(floor, ByAction) and usual is not None:
        return ByAction(tuple((usual.fixed(each, "floor="), p) for each, p in floor.pairs))
    if not isinstance(floor, list | pd.Series):
        return floor
    if usual is None:
        raise DataError(
            "A list of floors needs one table of actions to go by, and here each round brings its "
            "own. Give a mapping by action, such as {'control': 0.1}."
        )
    table, floors = usual.require_table("floor="), np.zeros(usual.count)
    if len(floor) != usual.count:
        raise DataError(
            f"floor= has {len(floor)} entries for {usual.count} actions. Give one for each, one "
            "number for all, or a mapping such as {'control': 0.1}."
        )
    is_indexed = isinstance(floor, pd.Series)
    places = usual.positions_of(floor.index, "floor=") if is_indexed else usual.firsts
    np.maximum.at(floors, places, list(floor))
    return ByAction(tuple((table.row(n).action, floors.item(n)) for n in np.flatnonzero(floors)))


def floors_of(floor: Any, actions: EncodedActions, *, is_usual: bool = False) -> np.ndarray:
    """Return each row's floor. Only the usual table must have every action that `floor` names."""
    actions.require_table("floor=")
    found = np.zeros(actions.count)
    if isinstance(floor, ByAction):
        for action, chance in floor.pairs:
            actions.refuse_place(action, "floor=")
            with suppress(*[DataError] * (not is_usual)):
                found[actions.position(action, "floor=")] = chance
    else:
        found[actions.firsts] = floor
    if found.sum() > 1 + 1e-9:
        raise DataError(
            f"The floors of the {actions.count} actions sum to {found.sum():.3g}. Lower them, so "
            "that they sum to 1 at most."
        )
    return found
