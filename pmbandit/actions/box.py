"""Independent bounds on each column."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from pmbandit.actions.base import ActionSet, Choice, Scored
from pmbandit.actions.values import (
    TOLERANCE,
    as_floats,
    as_value,
    check_keys,
    check_name,
    outside,
    show,
)
from pmbandit.errors import DataError
from pmbandit.optimizers.line import search_line
from pmbandit.optimizers.magnitudes import Intervals, search_all_scales
from pmbandit.optimizers.multistart import search_region
from pmbandit.optimizers.products import Factors, Levels, search_product
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.regions import Cube
from pmbandit.optimizers.scores import one_row
from pmbandit.rows.columns import read_values
from pmbandit.rows.labels import axes_of, in_order, reordered
from pmbandit.rows.schema import Schema

Interval = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Box(ActionSet):
    """Every action whose columns lie within their own bounds.

    Parameters
    ----------
    mapping, **columns
        For each column, a pair ``(lower, upper)`` of finite numbers or arrays, both ends included,
        or a `range` of integers. A number is broadcast against an array.

    Attributes
    ----------
    bounds
        For each column, a pair of read-only arrays or an increasing range.

    Examples
    --------
    >>> Box(price=(1, 20), n=range(1, 6), x=([0, 0], [1, 2]))
    Box(price=(1.0, 20.0), n=range(1, 6), x=([0.0, 0.0], [1.0, 2.0]))
    """

    bounds: Mapping[str, Interval | range]

    def __init__(self, mapping: Mapping[str, Any] | None = None, /, **columns: Any) -> None:
        if mapping is not None and not isinstance(mapping, Mapping):
            raise DataError(
                f"Box needs a name for the bounds {show(mapping)}, as in Box(price=(1, 20))."
            )
        bounds: dict[str, Interval | range] = {}
        axes = {}
        for name, given in [*(mapping or {}).items(), *columns.items()]:
            if name in bounds:
                raise DataError(f"Box was given the column {name!r} twice. Give it once.")
            if isinstance(given, tuple | list) and (found := axes_of(*given)):
                axes[name] = found
                given = [in_order(end, found, f"A bound of {name!r}") for end in given]
            check = _check_range if isinstance(given, range) else _check_interval
            bounds[check_name(name)] = check(name, given)
        if not bounds:
            raise DataError("The Box is empty. Give it a column, as in Box(price=(1, 20)).")
        vars(self).update(bounds=MappingProxyType(bounds), names=tuple(bounds), _written=axes)

    def __repr__(self) -> str:
        parts = (
            f"{name}={ends}"
            if isinstance(ends, range)
            else f"{name}=({show(ends[0])}, {show(ends[1])})"
            for name, ends in self.bounds.items()
        )
        return f"Box({', '.join(parts)})"

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Check an action against the bounds, and clip round-off."""
        check_keys(action, self.names)
        found = {
            name: _locate_integer(name, action[name], ends)
            if isinstance(ends, range)
            else _locate_real(name, action[name], *ends)
            for name, ends in self.bounds.items()
        }
        return Choice(found, None)

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give the lowest corner, the highest, and a point that is fractional where it can be."""
        return {
            name: np.array([ends[0], ends[-1], ends[len(ends) // 2]])
            if isinstance(ends, range)
            else np.stack([*ends, ends[0] + np.minimum(ends[1] - ends[0], 1) / math.pi])
            for name, ends in self.bounds.items()
        }

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw an action uniformly."""
        action = {
            name: ends[rng.integers(len(ends))]
            if isinstance(ends, range)
            else as_value(np.asarray(rng.uniform(*ends)))
            for name, ends in self.bounds.items()
        }
        return Choice(action, None)

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        inner, factors = f.predictor, self._factors()
        action = self._best_corner(inner, rng) if effort.may_solve(inner, self.names) else None
        if action is None and factors.discrete:
            action = search_factors(inner, factors, rng, effort)[1]
        elif action is None:
            action = self._search_intervals(inner, factors.intervals, rng, effort)
        choice = Choice({name: action[name] for name in self.names}, None)
        return choice, self._score(f, choice)

    def _best_corner(self, f: Objective, rng: np.random.Generator) -> dict[str, Any] | None:
        """Maximise an affine f, or give None if its coefficients are not finite."""
        # Entries that f_θ ignores keep their random values.
        action = self.sample(rng).action
        start = one_row(action)
        gradient = None
        for name, ends in self.bounds.items():
            lower, upper = ends[0], ends[-1]
            if np.ndim(lower):
                gradient = gradient or f.gradient(start)
                slope = gradient[name][0]
            else:
                pair = {other: values.repeat(2, axis=0) for other, values in start.items()}
                low, high = f(pair | {name: np.array([lower, upper])}).tolist()
                slope = np.array(high - low)
            if not np.isfinite(slope).all():
                return None
            best = np.where(slope > 0, upper, np.where(slope < 0, lower, action[name]))
            action[name] = as_value(best)
        return action

    def _search_intervals(
        self, f: Objective, intervals: dict[str, Any], rng: np.random.Generator, effort: Effort
    ) -> dict[str, Any]:
        effort.require_search(self.names)

        def search(g: Objective, bounds: Intervals) -> dict[str, Any]:
            (name, (lower, upper)), *others = bounds.items()
            if effort.method != "auto" or others or np.ndim(lower):
                return search_region(g, Cube(bounds), rng, effort)
            ends = float(lower), float(upper)
            return {name: search_line(lambda x: g({name: x}), *ends, rng, effort.thorough)}

        found = search_all_scales(search, f, intervals)
        return {name: as_value(np.asarray(value)) for name, value in found.items()}

    def _matched(self, schema: Schema) -> "Box":
        bounds: dict[str, Any] = dict(self.bounds)
        for name, ends in bounds.items():
            if isinstance(ends, range) and (column := schema.by_name.get(name)) and column.numerals:
                read_values(column, ends[: len(column.numerals) + 1], "the action set")
        for name, axes in self._written.items():
            wanted = schema.find(name, "the action set").axes
            bounds[name] = [
                reordered(e, axes, wanted, f"A bound of {name!r}") for e in bounds[name]
            ]
        return Box(bounds) if self._written else self

    def _factors(self) -> Factors:
        def levels(name: str, ends: range) -> Levels:
            return Levels(len(ends), lambda at: {name: ends.start + ends.step * at}, is_range=True)

        ranges = [levels(n, ends) for n, ends in self.bounds.items() if isinstance(ends, range)]
        return Factors(ranges, {n: e for n, e in self.bounds.items() if isinstance(e, tuple)}, [])

    def _grid(self, count: int) -> Mapping[str, np.ndarray] | None:
        (name, ends), *others = self.bounds.items()
        if others or np.size(ends[0]) > 1:
            return None
        if isinstance(ends, tuple):
            return {name: np.linspace(*ends, count)}
        places = np.unique(np.linspace(0, len(ends) - 1, count).round().astype(int))
        return {name: ends.start + ends.step * places}

    def _definition(self) -> dict[str, Any]:
        def fields(ends: Interval | range) -> dict[str, Any]:
            if isinstance(ends, range):
                return {"start": ends.start, "stop": ends.stop, "step": ends.step}
            return {"lower": ends[0], "upper": ends[1]}

        return {"columns": [(name, fields(ends)) for name, ends in self.bounds.items()]}

    @classmethod
    def _from_definition(cls, fields: Mapping[str, Any]) -> Self:
        def ends(lower: Any = None, upper: Any = None, **steps: int) -> Any:
            return range(steps["start"], steps["stop"], steps["step"]) if steps else (lower, upper)

        return cls({name: ends(**given) for name, given in fields["columns"]})


def search_factors(
    f: Objective, factors: Factors, rng: np.random.Generator, effort: Effort
) -> tuple[list[int], dict[str, Any]]:
    """Give the best position in each discrete part of a set, and the whole action."""
    discrete, intervals, others = factors
    continuous = [*others, Box(intervals)] if intervals else others
    positions, action = search_product(f, discrete, continuous, rng, effort)
    for levels, position in zip(discrete, positions, strict=True):
        action |= {name: as_value(np.asarray(value)) for name, value in levels.at(position).items()}
    return positions, action


def _check_range(name: str, given: range) -> range:
    if not given:
        raise DataError(f"Box column {name!r} is the empty {given}. A range leaves out its stop.")
    if max(abs(given[0]), abs(given[-1])) > 2**52:
        raise DataError(f"Box column {name!r} is {given}. Keep its ends within ±2**52.")
    return given if given.step > 0 else given[::-1]


def _check_interval(name: str, given: Any) -> Interval:
    if isinstance(given, np.ndarray) and given.shape == (2,):
        given = tuple(given)
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise DataError(
            f"Box column {name!r} must be a pair (lower, upper) or a range, not {show(given)}. "
            "For a list of values, use Finite."
        )
    lower = as_floats(given[0], f"The lower bound of {name!r}")
    upper = as_floats(given[1], f"The upper bound of {name!r}")
    if lower.ndim and upper.ndim and lower.shape != upper.shape:
        raise DataError(
            f"The bounds of {name!r} have shapes {lower.shape} and {upper.shape}. Give both the "
            "column's shape."
        )
    shape = lower.shape or upper.shape
    lower, upper = np.broadcast_to(lower, shape), np.broadcast_to(upper, shape)
    if lower.size == 0:
        raise DataError(f"The bounds of {name!r} are empty. Give one for each entry of the column.")
    if (swapped := lower > upper).any():
        raise DataError(
            f"The lower bound of {name!r}, {lower[swapped][0]}, is above its upper bound, "
            f"{upper[swapped][0]}. Give them as (lower, upper)."
        )
    if (upper / 2 - lower / 2 > np.finfo(float).max / 2).any():
        raise DataError(f"The width of Box column {name!r} overflows. Give tighter bounds.")
    return lower, upper


def _locate_integer(name: str, given: Any, levels: range) -> int:
    value = float(as_floats(given, f"The action's {name!r}", ()))
    if abs(value - round(value)) > TOLERANCE or round(value) not in levels:
        raise outside(name, given, f"it is not in {levels}")
    return round(value)


def _locate_real(name: str, given: Any, lower: np.ndarray, upper: np.ndarray) -> Any:
    value = as_floats(given, f"The action's {name!r}", lower.shape)
    clipped = np.clip(value, lower, upper)
    if (np.abs(value - clipped) > TOLERANCE * (upper - lower) + 1e-12 * np.abs(clipped)).any():
        raise outside(name, given, f"it is not between {show(lower)} and {show(upper)}")
    return as_value(clipped)
