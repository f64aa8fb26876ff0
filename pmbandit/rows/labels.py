"""Match whatever carries labels by them: a Series, a DataFrame, a DataArray or a mapping."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.errors import DataError

LABELLED = (pd.Series, pd.DataFrame, xr.DataArray, Mapping)


class WholeLabel(int):
    """A coord that `labels` has marked."""


class RealLabel(float):
    """A coord that `labels` has marked."""


def labels(values: Iterable[float], /) -> tuple[Any, ...]:
    """Mark a dim's numeric coords as labels, as in ``coords={"size": pb.labels([64, 128])}``.

    Numbers in a column that indexes the dim are then those labels, and never positions.
    """
    given = list(values) if isinstance(values, Iterable) else [None]
    is_numeric = all(isinstance(each, Real) and abs(each) < 2**53 for each in given)
    if not is_numeric or len(set(given)) < len(given):
        raise DataError(f"labels takes different numbers, not {values!r}. Text needs no marking.")
    return tuple(WholeLabel(v) if isinstance(v, Integral) else RealLabel(v) for v in given)


@dataclass(frozen=True, eq=False)
class Axis:
    dim: Any = None
    labels: tuple[Any, ...] = ()
    seen: dict[frozenset[Any], tuple[Any, ...]] = field(default_factory=dict)
    """Where there are no labels to match, the order in which others first came."""

    @property
    def names(self) -> tuple[Any, ...]:
        """The labels if they may stand for positions, as text and marked numbers may."""
        if all(isinstance(each, str) for each in self.labels):
            return tuple(map(str, self.labels))
        is_marked = all(isinstance(each, WholeLabel | RealLabel) for each in self.labels)
        return tuple(each + 0 for each in self.labels) if is_marked else ()


def plain_name(name: Any) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().strip("\ufeff").casefold()


def renamed(given: Collection[Any], known: Collection[Any]) -> dict[Any, Any]:
    """Map each given name that differs from just one unused known name in case or spaces alone."""
    strays = [name for name in given if name not in known]
    unused = [name for name in known if name not in given] if strays else []
    plain, theirs = [*map(plain_name, unused)], [*map(plain_name, strays)] if unused else []
    pairs = zip(strays, theirs, strict=False)
    return {n: unused[plain.index(p)] for n, p in pairs if plain.count(p) == 1 == theirs.count(p)}


def axes_of(*values: Any) -> list[Axis]:
    """Return the axes of the first value that has labels other than 0, 1, 2, ..., or else any."""
    found: list[list[Axis]] = [[]]
    for value in values:
        if isinstance(value, xr.DataArray):
            found.append([Axis(dim, tuple(value.indexes.get(dim, ()))) for dim in value.dims])
        elif isinstance(value, LABELLED):
            found.append([Axis(None, tuple(index)) for index in getattr(value, "axes", [value])])
    named = (axes for axes in found if any(a.labels != (*range(len(a.labels)),) for a in axes))
    return next(named, found[-1])


def in_order(value: Any, wanted: Sequence[Axis | None], what: str) -> Any:
    """Return a value in the order of `wanted`, or itself if it has no labels. None is any order."""
    if isinstance(value, LABELLED):
        values = pd.Series(dict(value)) if isinstance(value, Mapping) else value
        value = reordered(np.asarray(values), axes_of(value), wanted, what)
    is_nested = isinstance(value, list | tuple) or getattr(value, "dtype", "") == "O"
    if len(wanted) > 1 and is_nested and np.iterable(value):
        entries = [in_order(entry, wanted[1:], what) for entry in value]
        if any(new is not old for new, old in zip(entries, value, strict=True)):
            return entries
    return value


def reordered(
    array: np.ndarray, given: Sequence[Axis], wanted: Sequence[Axis | None], what: str
) -> np.ndarray:
    """Transpose an array by the names of its dims, and order each axis by its labels."""
    dims = [axis.dim for axis in given]
    if len(given) == len(wanted) > 1:
        places = [dims.index(a.dim) if a and a.dim and a.dim in dims else None for a in wanted]
        rest = (place for place in range(len(dims)) if place not in places)
        order = [next(rest) if place is None else place for place in places]
        if len(set(order)) == len(order):
            array, given = array.transpose(order), [given[place] for place in order]
    for place, (theirs, ours) in enumerate(zip(given, wanted, strict=False)):
        if ours and theirs.labels:
            array = array.take(_order(theirs.labels, ours, what), place)
    return array


def _order(given: tuple[Any, ...], axis: Axis, what: str) -> Sequence[int]:
    positions = range(len(given))
    known = dict.fromkeys(axis.labels or positions)
    names = renamed(dict.fromkeys(given), known)
    places = {names.get(label, label): place for place, label in enumerate(given)}
    if places.keys() == known.keys() and len(given) == len(known):
        return [places[label] for label in known]
    if axis.labels and given != (*positions,):
        raise DataError(
            f"{what} has the labels {list(given[:20])}, where {list(axis.labels[:20])} are "
            "expected. Rename them, or pass a plain array in that order."
        )
    if (first := axis.seen.setdefault(frozenset(given), given)) != given:
        raise DataError(
            f"{what} has the labels {list(given[:20])}, which first came as {list(first[:20])}. "
            "The model has none to match them by: give that dim coords, or keep to one order."
        )
    return positions
