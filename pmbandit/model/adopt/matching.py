"""Find the columns of a table that a model's array came from."""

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
        self.used: dict[str, Variable] = {}
        self.axes: dict[Variable, list[tuple[str, list[str]]]] = {}
        """For each of `used`, the dims and coords that name the parts of a matrix."""

    def expression(self, array: np.ndarray, is_index: bool) -> Variable:
        """Return an array, whose first axis is the rows, as an expression of the columns."""
        if array.ndim > 1 and (name := self._equal(array)):
            return self._column(name, array)
        cells = array.reshape(self.count, -1)
        try:
            parts = [self._vector(values, is_index) for values in cells.T]
        except Unmatched as error:
            raise Unmatched(
                f"One of its {cells.shape[1]} columns: {error}" if cells.shape[1] > 1 else error
            ) from None
        if array.ndim == 1:
            return parts[0]
        matrix = pt.stack(parts, axis=1) if len(parts) > 1 else parts[0][:, None]
        return matrix if array.ndim == 2 else matrix.reshape((matrix.shape[0], *array.shape[1:]))

    def outcome(self, name: str, array: np.ndarray) -> Variable:
        """Return observed values as one column, as outcomes must be to be simulated."""
        if match := self._equal(array) or self._equal(array.squeeze()):
            column = self._column(match, array.reshape(self.arrays[match].shape))
            return column if column.ndim == array.ndim else column[:, None]
        if array.ndim == 2 and all(parts := [self._equal(values) for values in array.T]):
            self.arrays[f"{name}_data"] = array
            column = self._column(f"{name}_data", array)
            self.axes[column] = [(f"{name}_part", parts)]
            return column
        if array.ndim == 1 and (coded := self._coded(array, is_index=True)) is not None:
            return coded
        raise Unmatched(self._advice(array.reshape(self.count, -1)[:, 0]))

    @property
    def length(self) -> Variable:
        return next(iter(self.used.values())).shape[0]

    def _vector(self, values: np.ndarray, is_index: bool) -> Variable:
        if name := self._equal(values):
            return self._column(name, values)
        if (values == values[0]).all() and self.used:
            return pt.alloc(values[0], self.length)
        if (coded := self._coded(values, is_index)) is not None:
            return coded
        raise Unmatched(self._advice(values))

    def _equal(self, array: np.ndarray) -> Any:
        def is_equal(column: np.ndarray) -> bool:
            if column.shape != array.shape or column.dtype.kind not in "biuf":
                return False
            return np.array_equal(
                column.astype(array.dtype) if array.dtype == "float32" else column, array
            )

        return _only([name for name, column in self.arrays.items() if is_equal(column)])

    def _column(self, name: str, values: np.ndarray, labels: tuple[Any, ...] = ()) -> Variable:
        if name not in self.used:
            kind = {"b": bool, "f": np.float64}.get(values.dtype.kind, np.int64)
            self.used[name] = column = pytensor.shared(
                np.array(values if labels else self.arrays[name], kind), name=name
            )
            column.tag.labels, self.axes[column] = labels, []
        if self.used[name].tag.labels and not labels:
            codes = self.used[name].astype("int64")  # Its numbers are labels, and these are they.
            return pt.constant(np.array(self.used[name].tag.labels, values.dtype))[codes]
        return self.used[name].astype(values.dtype.name)

    def _coded(self, values: np.ndarray, is_index: bool) -> Variable | None:
        """Match the codes of a column of labels, or a flag for some of its labels."""
        levels, found = np.unique(values), {}
        is_codes = np.array_equal(levels, np.arange(len(levels))) and 1 < len(levels) < self.count
        if not is_codes and (not is_index or len(levels) == self.count):
            return None
        for name, column in self.arrays.items():
            is_text = column.dtype.kind in "OUT"
            if column.ndim > 1 or not (is_text or is_index) or pd.isna(column).any():
                continue
            by_label = pd.Series(values).groupby(column, sort=False)
            is_flag = is_text and len(levels) == 2 and by_label.ngroups <= self.count / 2
            if (by_label.nunique() == 1).all() and (by_label.ngroups == len(levels) or is_flag):
                found[name] = (by_label.ngroups == len(levels), is_text), by_label.first()
        best = max((rank for rank, _ in found.values()), default=None)
        name = _only([name for name, (rank, _) in found.items() if rank == best])
        if name is None:
            return None
        table = found[name][1].sort_values(kind="stable")
        if name in self.used and not self.used[name].tag.labels:
            return None  # Its numbers are in use as numbers.
        labels = self.used[name].tag.labels if name in self.used else tuple(table.index.tolist())
        codes = self._column(name, pd.Index(labels).get_indexer(self.arrays[name]), labels)
        table = table[list(labels)].to_numpy()
        is_plain = np.array_equal(table, np.arange(len(table)))
        return codes.astype(values.dtype.name) if is_plain else pt.constant(table)[codes]

    def _advice(self, values: np.ndarray) -> str:
        """Say which column an array is a function of, if any is plain to see."""
        numbers = {
            n: c.astype(float)
            for n, c in self.arrays.items()
            if c.ndim == 1 and c.dtype.kind in "biuf"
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
                    f"data.assign({name}_scaled=...), and give actions on that scale."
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


_NUMBERS = ("integer", "floating", "mixed-integer-float", "boolean")


def _only(names: list[str]) -> Any:
    if len(names) > 1:
        raise Unmatched(f"It matches each of the columns {names}. Pass the data with only one.")
    return names[0] if names else None
