"""Match whatever carries labels by them: a Series, a DataFrame, a DataArray or a mapping."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, permutations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.errors import DataError

_MOST_LABELS = 1_000_000


class WholeLabel(int):
    """A coord that `labels` has marked."""


class RealLabel(float):
    """A coord that `labels` has marked."""


def labels(values: Iterable[float], /) -> tuple[Any, ...]:
    """Mark a dim's numeric coords as labels, as in ``coords={"size": pb.labels([64, 128])}``.

    Numbers in a column that indexes the dim are then those labels, and never positions.
    """
    given = list(islice(values, _MOST_LABELS + 1)) if isinstance(values, Iterable) else [None]
    given = [each.item() if isinstance(each, np.generic) else each for each in given]
    is_numeric = all(
        isinstance(each, Real) and abs(each) < 2 ** (63 if isinstance(each, Integral) else 53)
        for each in given
    )
    if not is_numeric or not len(given) == len(set(given)) <= _MOST_LABELS:
        raise DataError("labels takes at most a million different numbers. Text needs no marking.")
    return tuple(WholeLabel(v) if isinstance(v, Integral) else RealLabel(v) for v in given)


@dataclass(frozen=True, eq=False)
class Axis:
    dim: Any = None
    labels: tuple[Any, ...] = ()

    @property
    def names(self) -> tuple[Any, ...]:
        """The labels if they may stand for positions, as text and marked numbers may."""
        if all(isinstance(each, str) for each in self.labels):
            return tuple(map(str, self.labels))
        is_marked = all(isinstance(each, WholeLabel | RealLabel) for each in self.labels)
        return tuple(each + 0 for each in self.labels) if is_marked else ()


def plain_name(name: Any) -> str:
    return unicodedata.normalize("NFC", str(name)).strip().strip("\ufeff").casefold()


def is_affirmative(label: Any) -> bool:
    """Say whether a label spells what a flag's 1 does."""
    return plain_name(label) in ("yes", "true", "1")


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
    for value in map(_as_labelled, values):
        if isinstance(value, xr.DataArray):
            along = {
                c.dims: c for c in [*value.coords.values(), *(value[d] for d in value.indexes)]
            }
            found.append(
                [Axis(d, tuple(np.ravel(along.get((d,), ())).tolist())) for d in value.dims]
            )
        elif isinstance(value, pd.Series | pd.DataFrame):
            found.append([Axis(None, tuple(index)) for index in value.axes])
    named = (axes for axes in found if any(a.labels != (*range(len(a.labels)),) for a in axes))
    return next(named, found[-1])


def _as_labelled(value: Any) -> Any:
    value = value._asdict() if hasattr(type(value), "_asdict") else value
    return pd.Series(dict(value)) if isinstance(value, Mapping) else value


def in_order(value: Any, wanted: Sequence[Axis | None], what: str) -> Any:
    """Return a value in the order of `wanted`, or itself if it has no labels. None is any order."""
    if type(value) is np.ndarray and value.dtype != object:
        return value
    if isinstance(value, Mapping) and wanted and wanted[0] is None:
        raise DataError(f"{what} is a mapping, which could go by row or by term. Use a DataFrame.")
    if given := axes_of(value):
        array = np.asarray(_as_labelled(value))
        while len(given) > len(wanted) > 0 and 1 in array.shape:  # As frame.iloc[[i]] has.
            del given[array.shape.index(1)]
            array = array.squeeze(array.shape.index(1))
        value = reordered(array, given, wanted, what)
    if isinstance(value, list | tuple) or (getattr(value, "dtype", "") == "O" and value.ndim):
        inner = wanted[1:] if len(wanted) > 1 or len(value) != 1 else wanted
        if inner and len(value):
            # Where the model has no labels, the first entry's stand in.
            first = axes_of(value[0]) if not any(axis and axis.labels for axis in inner) else []
            entries = [in_order(entry, first or inner, what) for entry in value]
            if any(new is not old for new, old in zip(entries, value, strict=True)):
                return entries
    return value


def reordered(
    array: np.ndarray, given: Sequence[Axis], wanted: Sequence[Axis | None], what: str
) -> np.ndarray:
    """Transpose an array so that its axes are those wanted, and order each by its labels."""
    if len(given) == len(wanted) > 1:
        order = max(permutations(range(len(given))), key=lambda order: _fit(given, wanted, order))
        array, given = array.transpose(order), [given[place] for place in order]
    for place, (theirs, ours) in enumerate(zip(given, wanted, strict=False)):
        if ours and theirs.labels:
            array = array.take(_order(theirs.labels, ours, what), place)
    return array


def _fit(given: Sequence[Axis], wanted: Sequence[Axis | None], order: Sequence[int]) -> int:
    """Count the axes that an order gives their dim's name or their text labels."""
    pairs = [(given[place], ours) for place, ours in zip(order, wanted, strict=True) if ours]
    names = sum(bool(ours.dim) and theirs.dim == ours.dim for theirs, ours in pairs)
    texts = (
        {*ours.names} & {n for n in theirs.labels if isinstance(n, str)} for theirs, ours in pairs
    )
    return names + sum(map(bool, texts))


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
            "expected. Give exactly those, or pass a plain array in that order."
        )
    return positions
