"""The table that a finished model was built on, and the `pm.Data` made for its columns."""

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

_NUMBERS = ("integer", "floating", "mixed-integer-float", "boolean")


class Unmatched(Exception):
    """The message says what the array is like, and what to pass."""


@dataclass(frozen=True)
class Use:
    """What the model says of an array, beyond its values."""

    name: str | None
    """That of its `pm.Data`."""
    neighbours: Sequence[str]
    """The variables that it is combined with, and then those that read it."""
    levels: Sequence[Any]
    """For an index or a categorical outcome: the coords of what it picks from, or a range."""
    is_index: bool
    is_only_added: bool
    is_total: bool
    """Whether it is a Binomial's number of trials, in a table that names each of its rows."""
    predictors: Sequence[np.ndarray]
    """All of the model's per-row arrays, but for indices and outcomes."""

    def remedy(self, feature: str) -> str:
        """Return the sentence that shows how to say what this array is."""
        key = self.name or next(iter(self.neighbours), "name")
        return f"Say what it is, as in features={{{key!r}: {feature}}}."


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
        self.dtypes = {name: getattr(given[name], "dtype", None) for name in self.arrays}
        self.used: dict[str, Variable] = {}
        self.axes: dict[Variable, list[tuple[str, list[str]]]] = {}
        """For each of `used`, the dims and coords that name the parts of a matrix."""
        self.outcomes: set[str] = set()

    @property
    def length(self) -> Variable:
        if not self.used:
            raise Unmatched("It never varies, and nothing else in the model gives the rows.")
        return next(iter(self.used.values())).shape[0]

    def is_text(self, name: str) -> bool:
        return self.arrays[name].dtype.kind in "OUT"

    def row_labels(self) -> dict[str, tuple[Any, ...]]:
        """Return the columns of text that are not in use, and in which no two rows are equal."""
        unused = (name for name in self.arrays if self.is_text(name) and name not in self.used)
        found = {name: tuple(self.arrays[name].tolist()) for name in unused}
        return {name: each for name, each in found.items() if len({*map(str, each)}) == self.count}

    def labels(self, name: str) -> tuple[Any, ...]:
        """Return the labels whose codes a column holds, if it is in use in that way."""
        return self.used[name].tag.labels if name in self.used else ()

    def numbers(self, name: str, values: np.ndarray) -> Variable:
        """Return a column in a type that holds `values`, and that cuts no new value short."""
        kind = {"b": "bool", "f": "float64"}.get(values.dtype.kind, "int64")
        column = self._shared(name, np.array(values, kind), ())
        if column.tag.labels:  # Its numbers are labels, and these are they.
            return pt.constant(np.array(column.tag.labels, kind))[column]
        return column.astype(np.promote_types(column.dtype, kind).name)

    def codes(self, name: str, labels: tuple[Any, ...]) -> Variable:
        """Return each row's place among a column's labels. Its first use settles those."""
        codes = pd.Index(labels).get_indexer(self.arrays[name])
        return self._shared(name, codes.astype("int64"), labels)

    def _shared(self, name: str, values: np.ndarray, labels: tuple[Any, ...]) -> Variable:
        if name not in self.used:
            self.used[name] = column = pytensor.shared(values, name=name)
            column.tag.labels, self.axes[column] = labels, []
        return self.used[name]


def _array(values: Any) -> np.ndarray:
    array = np.asarray(values)
    is_numeric = array.dtype == object and pd.api.types.infer_dtype(array.ravel()) in _NUMBERS
    return np.array(array.tolist()) if is_numeric else array
