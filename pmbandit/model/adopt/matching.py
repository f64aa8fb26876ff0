"""Decide what each per-row array of a finished model is, or say why the table cannot tell."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.model.adopt.features import Feature
from pmbandit.model.adopt.label_codes import coded, has_stated_order
from pmbandit.model.adopt.sources import Sources, Unmatched, Use

_FEWEST_VALUES = 3
_FIXED_POINTS = (-1, 0, 1)
"""Powers, roots, signs and thresholds leave some of these as they are."""


class Matcher:
    """Turns arrays into expressions of a table's columns.

    Equal values are only evidence. The user's word is proof, and so is an array that is the
    table's own and not a copy.
    """

    def __init__(self, sources: Sources, features: Sequence[Feature]) -> None:
        self.sources, self._features = sources, features
        self._unused = list(features)

    def expression(self, array: np.ndarray, use: Use) -> Variable:
        """Return an array, whose first axis is the rows, as an expression of the columns."""
        sources = self.sources
        if (stated := self._from_function(array, use)) is not None:
            return stated
        if array.ndim == 1:
            return self._vector(array, use, is_first_part=False)
        if name := self._equal(array, use):
            return sources.numbers(name, array)
        cells, before = array.reshape(sources.count, -1), (dict(sources.used), dict(sources.axes))
        parts = []
        for place, values in enumerate(cells.T):
            try:
                part = self._from_function(values, use)
                if part is None:
                    part = self._vector(values, use, is_first_part=place == 0)
            except Unmatched as error:
                sources.used, sources.axes = before
                where = f"Its column {place}, of {cells.shape[1]}: " if cells.shape[1] > 1 else ""
                raise Unmatched(f"{where}{error}") from None
            parts.append(part)
        matrix = pt.stack(parts, axis=1) if len(parts) > 1 else parts[0][:, None]
        return matrix if array.ndim == 2 else matrix.reshape((matrix.shape[0], *array.shape[1:]))

    def outcome(self, name: str, array: np.ndarray, use: Use) -> Variable:
        """Return observed values as one column, as outcomes must be to be simulated."""
        sources, before = self.sources, set(self.sources.used)
        expression = self._outcome(name, array, use)
        for column in sources.used.keys() - before:
            sources.outcomes.add(column)
            if sources.labels(column):
                sources.used[column].tag.has_order = has_stated_order(sources, column)
        return expression

    def require_all_features_used(self) -> None:
        for feature in self._unused:
            among = f" among those used with {feature.key!r}" if feature.is_bound else ""
            raise ModelError(
                f"features[{feature.key!r}] gives the values of no array of the model{among}. "
                "Compute it just as that array was, or leave it out."
            )

    def _outcome(self, name: str, array: np.ndarray, use: Use) -> Variable:
        sources = self.sources
        if (stated := self._from_function(array, use)) is not None:
            return stated
        if match := self._equal(array, use) or self._equal(array.squeeze(), use):
            column = sources.numbers(match, array.reshape(sources.arrays[match].shape))
            return column if column.ndim == array.ndim else column[:, None]
        if array.ndim == 2 and all(parts := [self._equal(values, use) for values in array.T]):
            column = sources.numbers(f"{name}_data", array)
            sources.axes[column] = [(f"{name}_part", parts)]
            return column
        if array.ndim == 1 and (codes := self._coded(array, use)) is not None:
            return codes
        raise Unmatched(_advice(sources, array.reshape(sources.count, -1)[:, 0], use))

    def _vector(self, values: np.ndarray, use: Use, *, is_first_part: bool) -> Variable:
        sources, name = self.sources, self._equal(values, use)
        if name and (name in self._named(use) or self._is_itself(name, values, use)):
            return sources.numbers(name, values)
        if name and use.is_total:  # Two variants, or equal sizes, could give no more evidence.
            return sources.numbers(name, values)
        if name and not _is_steady(values):
            return self._from_evidence(name, values, use)
        if (codes := self._coded(values, use)) is not None:
            return codes
        if not _is_steady(values):
            raise Unmatched(_advice(sources, values, use))
        steady = [
            other
            for other, column in sources.arrays.items()
            if other not in sources.used and _is_steady(column) and _may_give(column[0], values[0])
        ]
        is_intercept = is_first_part and values[0] == 1
        if steady or not (is_intercept or (use.is_only_added and values[0] == 0)):
            also = f", nor do the columns {steady}" if steady else ""
            raise Unmatched(
                f"It never varies{also}, so the table cannot show what it is in a new row. "
                + use.remedy(repr(name) if name else f"lambda d: {values[0].item()!r}")
            )
        return pt.alloc(values[0], sources.length)

    def _from_evidence(self, name: str, values: np.ndarray, use: Use) -> Variable:
        """Take an array for the column that it equals, unless a function of that could too."""
        column = self.sources.arrays[name]
        if use.is_index or column.dtype == bool or name in self.sources.outcomes:
            return self.sources.numbers(name, values)  # A new row can hold nothing new.
        remedy = use.remedy(f"{name!r}, or a function such as lambda d: d[{name!r}] ** 2")
        if _has_twin(values, use):
            raise Unmatched(
                f"It equals {name!r} on these rows, and so does another array, so they may differ "
                f"on new rows. {remedy}"
            )
        seen = np.unique(values)
        if column.dtype.kind in "iu" and seen.tolist() == [0, 1]:
            return self.sources.numbers(name, values.astype(bool))  # Other values are refused.
        if len(seen) < _FEWEST_VALUES or np.isin(seen, _FIXED_POINTS).all():
            raise Unmatched(
                f"It equals {name!r}, but that has only the values {seen.tolist()}, on which other "
                f"functions of it agree. {remedy}"
            )
        return self.sources.numbers(name, values)

    def _from_function(self, array: np.ndarray, use: Use) -> Variable | None:
        """Return what the user's function for this array gives, if there is one."""
        fitting = [each for each in self._features if each.gives(array)]
        if fitting and use.name in self.sources.arrays and self._equal(array, use) == use.name:
            # A function that was given for its neighbour does not override a pm.Data's name.
            fitting = [each for each in fitting if each.key == use.name]
        found = [each for each in fitting if each.is_bound_to(use)]
        if not found and fitting and not self._named(use):
            name = self._equal(array, use)
            if name and self._is_itself(name, array, use):
                return None
            if not (name and _has_twin(array, use)):
                found = [each for each in fitting if not each.is_bound]
        if len(found) > 1:
            raise Unmatched(
                f"The features {[each.key for each in found]} all give it. "
                + use.remedy("lambda d: ...")
            )
        if not found:
            return None
        self._unused = [each for each in self._unused if each is not found[0]]
        graph = found[0].expression(self.sources)
        return graph if graph.ndim == array.ndim else graph.reshape((-1, *array.shape[1:]))

    def _named(self, use: Use) -> list[str]:
        """Return the columns that the user has named for this array."""
        return [name for each in self._features if each.is_bound_to(use) for name in each.columns]

    def _coded(self, values: np.ndarray, use: Use) -> Variable | None:
        if named := self._named(use):
            # Numbers that are no index are not labels, unless the user's function says so.
            labelled = [name for name in named if use.levels or self.sources.is_text(name)]
            if labelled and (codes := coded(self.sources, values, use, labelled)) is not None:
                self._note_use(use)
                return codes
        return coded(self.sources, values, use)

    def _equal(self, array: np.ndarray, use: Use) -> Any:
        """Name the column that is the array, or else the one that is so in single precision."""
        alike = {
            name: column
            for name, column in self.sources.arrays.items()
            if column.shape == array.shape and column.dtype.kind in "biuf"
        }
        names = [n for n, c in alike.items() if np.array_equal(c, array, equal_nan=True)] or [
            n for n, c in alike.items() if np.array_equal(_single(c), array)
        ]
        if named := [name for name in names if name in self._named(use)]:
            self._note_use(use)
        names = named or [name for name in names if self._is_itself(name, array, use)] or names
        if len(names) > 1:
            raise Unmatched(f"It equals each of the columns {names}. {use.remedy(repr(names[0]))}")
        return names[0] if names else None

    def _is_itself(self, name: str, array: np.ndarray, use: Use) -> bool:
        """Say whether an array that equals a column has its name, or its very memory."""
        return name == use.name or np.shares_memory(array, self.sources.arrays[name])

    def _note_use(self, use: Use) -> None:
        self._unused = [f for f in self._unused if not (f.columns and f.is_bound_to(use))]


def _single(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype("float32")


def _has_twin(values: np.ndarray, use: Use) -> bool:
    """Say whether another of the model's arrays, or a column of one, has the same values."""
    ours = _single(values).reshape(len(values), -1)[:, :1]
    for array in use.predictors:
        parts = array.reshape(len(values), -1)
        for place in np.flatnonzero((_single(parts) == ours).all(axis=0)):
            if not np.shares_memory(parts[:, place], values):
                return True
    return False


def _is_steady(values: np.ndarray) -> bool:
    return values.ndim == 1 and not pd.isna(values).any() and bool((values == values[0]).all())


def _may_give(cell: Any, value: Any) -> bool:
    """Say whether a column's only value could well be the source of an array's."""
    if value == 0:  # As a dummy or a logarithm.
        return isinstance(cell, str) or cell in (0, 1)
    return bool(cell == 1) if value == 1 else isinstance(cell, np.number)


def _advice(sources: Sources, values: np.ndarray, use: Use) -> str:
    """Say which column an array is a function of, if any is plain to see."""
    numbers = {
        name: column.astype(float)
        for name, column in sources.arrays.items()
        if column.ndim == 1 and column.dtype.kind in "biuf" and np.isfinite([column, values]).all()
    }
    values = values.astype(float)
    for name, column in numbers.items():
        if not (np.ptp(column) > 0 and np.ptp(values) > 0 and len(np.unique(values)) > 2):
            continue
        slope, intercept = np.polyfit(column - column.mean(), values, 1)
        fitted = intercept + slope * (column - column.mean())
        if np.allclose(fitted, values, atol=1e-6 * np.ptp(values)):
            centre, scale = column.mean() - intercept / slope, 1 / slope
            line = f"lambda d: (d[{name!r}] - {centre:.12g}) / {scale:.12g}"
            return f"It is a straight line in {name!r}. {use.remedy(line)}"
    for name, column in numbers.items():
        steps = np.diff(values[np.argsort(column)])
        if steps.any() and ((steps >= 0).all() or (steps <= 0).all()):
            example = f"lambda d: np.log(d[{name!r}])"
            return f"It rises or falls with {name!r}. {use.remedy(example)}"
    return f"It equals no column of the data. {use.remedy('lambda d: ...')}"
