"""Find the columns of a table that a model's array came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import DataError
from pmbandit.rows.columns import columns_of


class Unmatched(Exception):
    """The message says what the array is like, and what to pass."""


@dataclass(frozen=True)
class Use:
    """What the model says of an array, beyond its values."""

    name: str | None = None
    """That of its `pm.Data`."""
    levels: Sequence[Any] = ()
    """For an index or a categorical outcome: the coords of what it picks from, or a range."""


class Sources:
    """A table's columns, and the shared variable for each that an array has matched."""

    def __init__(self, data: Any) -> None:
        given = columns_of(data, "the data", blanks="keep")
        arrays = {n: _array(values) for n, values in given.items() if isinstance(n, str)}
        self.arrays = {name: array for name, array in arrays.items() if array.ndim}
        lengths = {name: len(array) for name, array in self.arrays.items()}
        if len(set(lengths.values())) != 1 or not all(lengths.values()):
            raise DataError(
                f"The data must have named columns of one length, with at least one row: {lengths}."
            )
        self.count = max(lengths.values())
        self._dtypes = {name: getattr(given[name], "dtype", None) for name in self.arrays}
        self.used: dict[str, Variable] = {}
        self.axes: dict[Variable, list[tuple[str, list[str]]]] = {}
        """For each of `used`, the dims and coords that name the parts of a matrix."""

    def expression(self, array: np.ndarray, use: Use) -> Variable:
        """Return an array, whose first axis is the rows, as an expression of the columns."""
        if array.ndim > 1 and (name := self._equal(array, use)):
            return self._column(name, array)
        cells, before = array.reshape(self.count, -1), (dict(self.used), dict(self.axes))
        try:
            parts = [self._vector(values, use) for values in cells.T]
        except Unmatched as error:
            self.used, self.axes = before
            raise Unmatched(
                f"One of its {cells.shape[1]} columns: {error}" if cells.shape[1] > 1 else error
            ) from None
        if array.ndim == 1:
            return parts[0]
        matrix = pt.stack(parts, axis=1) if len(parts) > 1 else parts[0][:, None]
        return matrix if array.ndim == 2 else matrix.reshape((matrix.shape[0], *array.shape[1:]))

    def outcome(self, name: str, array: np.ndarray, use: Use) -> Variable:
        """Return observed values as one column, as outcomes must be to be simulated."""
        if match := self._equal(array, use) or self._equal(array.squeeze(), use):
            column = self._column(match, array.reshape(self.arrays[match].shape))
            return column if column.ndim == array.ndim else column[:, None]
        if array.ndim == 2 and all(parts := [self._equal(values, use) for values in array.T]):
            column = self._column(f"{name}_data", array)
            self.axes[column] = [(f"{name}_part", parts)]
            return column
        if array.ndim == 1 and (coded := self._coded(array, use.levels)) is not None:
            return coded
        raise Unmatched(self._advice(array.reshape(self.count, -1)[:, 0]))

    @property
    def length(self) -> Variable:
        return next(iter(self.used.values())).shape[0]

    def _vector(self, values: np.ndarray, use: Use) -> Variable:
        name, is_steady = self._equal(values, use), _is_steady(values)
        # Zeros and ones are as likely to be the model's own, such as an intercept's.
        if name and (name == use.name or not (is_steady and values[0] in (0, 1))):
            return self._column(name, values)
        if (coded := self._coded(values, use.levels)) is not None:
            return coded
        if not (is_steady and self.used):
            raise Unmatched(self._advice(values))
        idle = {n: c[0] for n, c in self.arrays.items() if n not in self.used and _is_steady(c)}
        if steady := [n for n, cell in idle.items() if _may_give(cell, values[0])]:
            raise Unmatched(
                f"It never varies, nor do the columns {steady}, so it may or may not come from "
                "one. If it does not, leave them out of the data. If it does, compute it from a "
                "pm.Data that has the column's name."
            )
        return pt.alloc(values[0], self.length)

    def _equal(self, array: np.ndarray, use: Use) -> Any:
        """Name the column that is the array, or else the one that is so in single precision."""
        alike = {
            name: column
            for name, column in self.arrays.items()
            if column.shape == array.shape and column.dtype.kind in "biuf"
        }
        with np.errstate(over="ignore"):
            names = [n for n, c in alike.items() if np.array_equal(c, array, equal_nan=True)] or [
                n for n, c in alike.items() if np.array_equal(c.astype("float32"), array)
            ]
        return use.name if use.name in names else _only(names)

    def _column(self, name: str, values: np.ndarray, labels: tuple[Any, ...] = ()) -> Variable:
        """Return a column in a type that holds `values`, and that cuts no new value short."""
        kind = {"b": "bool", "f": "float64"}.get(values.dtype.kind, "int64")
        if name not in self.used:
            self.used[name] = column = pytensor.shared(np.array(values, kind), name=name)
            column.tag.labels, self.axes[column] = labels, []
        column = self.used[name]
        if column.tag.labels and not labels:  # Its numbers are labels, and these are they.
            return pt.constant(np.array(column.tag.labels, kind))[column]
        return column.astype(np.promote_types(column.dtype, kind).name)

    def _coded(self, values: np.ndarray, levels: Sequence[Any]) -> Variable | None:
        """Match the codes of a column of labels, or a flag for some of its labels."""
        seen, found = np.unique(values), {}
        if not levels and not np.array_equal(seen, np.arange(len(seen))):
            return None
        for name, column in self.arrays.items():
            is_text = column.dtype.kind in "OUT"
            if column.ndim > 1 or not (is_text or levels) or pd.isna(column).any():
                continue
            by_label = pd.Series(values).groupby(column, sort=False)
            if (by_label.nunique() > 1).any():
                continue
            table, is_codes = by_label.first(), by_label.ngroups == len(seen)
            is_flag = is_text and len(seen) == 2 and len(table) <= self.count / 2
            if labels := self._all_labels(name, table, levels):
                rank = (True, labels == tuple(levels), is_codes, is_text)
                found[name] = rank, pd.Series(range(len(labels)), labels)
            elif 1 < len(seen) < self.count and (is_codes or is_flag):
                found[name] = (False, False, is_codes, is_text), table.sort_values(kind="stable")
        best = max((rank for rank, _ in found.values()), default=None)
        name = _only([name for name, (rank, _) in found.items() if rank == best])
        if name is None or (name in self.used and not self.used[name].tag.labels):
            return None  # In the second case its numbers are in use as numbers.
        table = found[name][1]
        if table.index.inferred_type.startswith(("date", "time", "period")):
            raise Unmatched(
                f"It holds the codes of {name!r}, whose labels must be text or numbers. Pass "
                f"data.astype({{{name!r}: str}})."
            )
        labels = self.used[name].tag.labels if name in self.used else tuple(table.index.tolist())
        if missing := [label for label in labels if label not in table.index]:
            raise Unmatched(
                f"It comes from {name!r}, but no row gives its value for {missing}. Add it to the "
                "data as a column of its own, as in data.assign(name=...)."
            )
        codes = self._column(name, pd.Index(labels).get_indexer(self.arrays[name]), labels)
        lookup = table.to_numpy()[table.index.get_indexer(labels)]
        is_plain = np.array_equal(lookup, np.arange(len(lookup)))
        return codes if is_plain else pt.constant(lookup)[codes]

    def _all_labels(self, name: str, codes: pd.Series, levels: Sequence[Any]) -> tuple[Any, ...]:
        """Return the label of every level, even of one with no rows, if `codes` bears that out."""
        options = [levels, getattr(self._dtypes[name], "categories", ())]
        if len(codes) > 1 and self.arrays[name].dtype.kind in "iuf":
            options.append(codes.index[0] - codes.iloc[0] + np.arange(len(levels)))
        for labels in (pd.Index(list(option)) for option in options):
            is_whole = len(labels) == len(levels) > 0 and labels.is_unique
            if is_whole and codes.min() >= 0 and (labels.get_indexer(codes.index) == codes).all():
                return tuple(labels.tolist())
        return ()

    def _advice(self, values: np.ndarray) -> str:
        """Say which column an array is a function of, if any is plain to see."""
        numbers = {
            n: c.astype(float)
            for n, c in self.arrays.items()
            if c.ndim == 1 and c.dtype.kind in "biuf" and np.isfinite([c, values]).all()
        }
        for name, column in numbers.items():
            if not (np.ptp(column) > 0 and np.ptp(values := values.astype(float)) > 0):
                continue
            slope, intercept = np.polyfit(column - column.mean(), values, 1)
            fitted = intercept + slope * (column - column.mean())
            if np.allclose(fitted, values, atol=1e-6 * np.ptp(values)):
                centre, scale = column.mean() - intercept / slope, 1 / slope
                return (
                    f"It is ({name} - {centre:.6g}) / {scale:.6g}. Add it to the data, as in "
                    f"data.assign({name}_scaled=...), and give its values on that scale."
                )
        for name, column in numbers.items():
            steps = np.diff(values[np.argsort(column)].astype(float))
            if steps.any() and ((steps >= 0).all() or (steps <= 0).all()):
                return (
                    f"It rises or falls with {name!r}, as its logarithm would. Add it to the data "
                    "as a column of its own, as in data.assign(name=...)."
                )
        return (
            "It equals no column of the data. Add it under a name, as in data.assign(name=...), or "
            "for a matrix such as a basis, {**data, 'basis': matrix}."
        )


def _array(values: Any) -> np.ndarray:
    array = np.asarray(values)
    return (
        np.array(array.tolist())
        if array.dtype == object and pd.api.types.infer_dtype(array.ravel()) in _NUMBERS
        else array
    )


def _is_steady(values: np.ndarray) -> bool:
    return values.ndim == 1 and not pd.isna(values).any() and bool((values == values[0]).all())


def _may_give(cell: Any, value: Any) -> bool:
    """Say whether a column's only value could well be the source of an array's."""
    if value == 0:  # As a dummy or a logarithm.
        return isinstance(cell, str) or cell in (0, 1)
    return bool(cell == 1) if value == 1 else isinstance(cell, np.number)


_NUMBERS = ("integer", "floating", "mixed-integer-float", "boolean")


def _only(names: list[str]) -> Any:
    if len(names) > 1:
        raise Unmatched(f"It matches each of the columns {names}. Pass the data with only one.")
    return names[0] if names else None
