"""Two ways to make a graph of a user's function of a table: trace it, or call it from an op."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.op import Op

from pmbandit.model.adopt.tracing import Traced, constant_of

_SUMMARIES = ("mean", "std", "var", "min", "max", "median", "quantile", "percentile", "ptp", "sum")
Labels = Mapping[str, tuple[Any, ...]]
"""For each column of text, what its codes stand for."""


class TracedTable:
    """Stands in for the table, and gives its columns as traced arrays."""

    def __init__(self, table: Any, columns: Mapping[str, Variable], labels: Labels) -> None:
        self._table, self._columns, self._labels = table, columns, labels

    def __getitem__(self, name: Any) -> Any:
        if isinstance(name, list):
            parts = [self[each].graph for each in name]
            return TracedColumn(pt.stack(parts, axis=1), self._table[name])
        if name in self._labels:
            return TracedLabels(self._columns[name], self._labels[name], self._table[name])
        return TracedColumn(self._columns[name], self._table[name])

    __getattr__ = __getitem__


class TracedColumn(Traced):
    """A traced array that also knows its values on the table.

    A summary such as its mean comes from those values, and so stays fixed for new rows.
    """

    __pandas_priority__ = 5000  # Above a DataFrame's, so that pandas leaves arithmetic to this.

    def __init__(self, graph: Variable, known: Any) -> None:
        super().__init__(graph)
        self.known = known

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        graph = super().__array_ufunc__(ufunc, method, *inputs, **options).graph
        known = [_known(each) for each in inputs]
        if any(np.ndim(each) == 2 for each in known):  # pandas refuses a frame with a Series.
            return TracedColumn(graph, ufunc(*map(np.asarray, known)))
        return TracedColumn(graph, ufunc(*known))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        known = function(*map(_known, inputs), **options)
        if function.__name__ in _SUMMARIES:
            return known
        return TracedColumn(
            super().__array_function__(function, types, inputs, options).graph, known
        )

    def __getattr__(self, name: str) -> Any:
        if name not in _SUMMARIES:
            raise AttributeError(name)
        return getattr(self.known, name)

    def __getitem__(self, index: Any) -> "TracedColumn":
        return TracedColumn(self.graph[index], self.known[index])

    @property
    def values(self) -> "TracedColumn":
        return TracedColumn(self.graph, np.asarray(self.known))

    def to_numpy(self) -> "TracedColumn":
        return self.values

    def astype(self, dtype: Any) -> "TracedColumn":
        graph = self.graph.astype(np.dtype(dtype).name)
        return TracedColumn(graph, self.known.astype(dtype))

    def _graph_of(self, value: Any) -> Variable:
        return value.graph if isinstance(value, Traced) else constant_of(value)


class TracedLabels:
    """A column of text, which can be compared with labels or mapped to numbers."""

    def __init__(self, codes: Variable, labels: tuple[Any, ...], known: Any) -> None:
        self._codes, self._labels, self._known = codes, pd.Series(labels), known

    def __eq__(self, label: Any) -> Any:
        return self.isin([label])

    def __ne__(self, label: Any) -> Any:
        return ~self.isin([label])

    def isin(self, labels: Any) -> TracedColumn:
        return self._applied(lambda column: column.isin(labels))

    def map(self, mapping: Any) -> TracedColumn:
        return self._applied(lambda column: column.map(mapping))

    def _applied(self, function: Callable[[pd.Series], pd.Series]) -> TracedColumn:
        graph = constant_of(function(self._labels))[self._codes]
        return TracedColumn(graph, function(pd.Series(self._known)))


def _known(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_known(each) for each in value]
    return value.known if isinstance(value, TracedColumn) else value


class InPython(Op):
    """Calls a function on a table of its inputs. A row on which it raises gives NaN."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        table: Any,
        names: Sequence[str],
        labels: Labels,
        values: Any,
    ) -> None:
        self._function, self._names, self._labels = function, names, labels
        self._is_frame, self._row_shape = isinstance(table, pd.DataFrame), values.shape[1:]
        self._latest: tuple[list[bytes], np.ndarray] | None = None

    def __str__(self) -> str:
        return "A function in features="

    def make_node(self, *columns: Variable) -> Apply:
        return Apply(self, columns, [pt.tensor(dtype="float64", shape=(None, *self._row_shape))])

    def infer_shape(self, *arguments: Any) -> list[tuple[Any, ...]]:
        input_shapes = arguments[-1]  # The two stacks pass different arguments before it.
        return [(input_shapes[0][0], *self._row_shape)]

    def perform(self, node: Apply, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        # A sampler passes the same rows at every step.
        key, latest = [column.tobytes() for column in inputs], self._latest
        if latest is None or latest[0] != key:
            self._latest = latest = key, self._evaluated(inputs)
        outputs[0][0] = latest[1].copy()

    def _evaluated(self, columns: Sequence[np.ndarray]) -> np.ndarray:
        count = len(columns[0])
        table = {
            name: np.array(self._labels[name])[values] if name in self._labels else values
            for name, values in zip(self._names, columns, strict=True)
        }
        try:
            result = self._function(pd.DataFrame(table) if self._is_frame else table)
            return np.array(result, dtype=float, order="C").reshape(count, *self._row_shape)
        except Exception:  # The user's own code may raise anything.
            if count <= 1:
                return np.full((count, *self._row_shape), np.nan)
        halves = slice(count // 2), slice(count // 2, None)
        return np.concatenate([self._evaluated([c[half] for c in columns]) for half in halves])
