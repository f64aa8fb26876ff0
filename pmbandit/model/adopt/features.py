"""The user's word on what an array is: a function of the table, or the columns that it holds."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import DataError, ModelError, near_match
from pmbandit.model.adopt.feature_graphs import InPython, TracedTable
from pmbandit.model.adopt.label_codes import looked_up
from pmbandit.model.adopt.sources import Sources, Use
from pmbandit.model.graphs.basic import Interpreted, substitute

_TRIED_ROWS = 5


@dataclass(frozen=True, eq=False)
class Feature:
    key: str
    is_bound: bool
    """Whether the key names a variable of the model, so that it serves only that one's arrays."""
    columns: Sequence[str] = ()
    function: Callable[[Any], Any] | None = None
    table: Any = None
    """What the function takes: the user's DataFrame, or else a mapping of arrays."""
    values: np.ndarray | None = None
    """What it gives on that table."""

    def is_bound_to(self, use: Use) -> bool:
        return self.key == use.name or self.key in use.neighbours

    def gives(self, array: np.ndarray) -> bool:
        return self.values is not None and _is_close(self.values, array)

    def expression(self, sources: Sources) -> Variable:
        """Return the function as a graph. Only code that cannot be traced stays in Python."""
        assert self.function is not None and self.values is not None
        names = [name for name in sources.arrays if self._needs(name)]
        if not names and (self.values == self.values[0]).all():
            return pt.alloc(self.values[0], sources.length, *self.values.shape[1:])
        columns = {name: _column(sources, name) for name in names}
        labels = {name: sources.labels(name) for name in names if sources.is_text(name)}
        forms: list[Callable[[], Variable | None]] = [
            lambda: self._called(TracedTable(self.table, columns, labels)).graph,
            lambda: self._by_label(sources, *names) if [*labels] == names else None,
            lambda: InPython(self._called, self.table, names, labels, self.values)(
                *columns.values()
            ),
        ]
        for form in forms:
            with suppress(Exception):  # The user's own code may raise anything.
                if (graph := form()) is not None and self._holds_row_by_row(graph, sources):
                    return graph
        raise ModelError(
            f"features[{self.key!r}] gives a row other values when it is alone, or reads an array "
            "that is not in the table. Fit any knots or scaler once, outside the function, and "
            "take every per-row value from its argument."
        )

    def _called(self, table: Any) -> Any:
        return self.function(table)  # type: ignore[misc]

    def _needs(self, name: str) -> bool:
        if isinstance(self.table, pd.DataFrame):
            rest: Any = self.table.drop(columns=name)
        else:
            rest = {other: values for other, values in self.table.items() if other != name}
        try:
            return not self.gives(_by_row(self._called(rest), len(self.table[name])))
        except Exception:
            return True

    def _by_label(self, sources: Sources, name: str) -> Variable | None:
        """Tabulate a function of one column of labels."""
        assert self.values is not None
        labels, firsts = np.unique(sources.arrays[name], return_index=True)
        places = looked_up(sources, name, pd.Series(range(len(labels)), labels))
        return pt.constant(self.values[firsts])[places]

    def _holds_row_by_row(self, graph: Variable, sources: Sources) -> bool:
        """Try a graph on the table backwards, and on single rows."""
        assert self.values is not None
        held = {column: column.get_value(borrow=True) for column in sources.used.values()}
        inputs = {column: column.type() for column in held}
        function = Interpreted([*inputs.values()], substitute([graph], inputs))
        rows = np.arange(sources.count)
        singles = rows[np.linspace(0, sources.count - 1, _TRIED_ROWS).astype(int), None]
        scale = np.abs(self.values[np.isfinite(self.values)]).max(initial=0)
        return all(
            _is_close(function(*(v[picks] for v in held.values()))[0], self.values[picks], scale)
            for picks in [rows[::-1], *singles]
        )


def read_features(
    features: Any, data: Any, sources: Sources, variables: Collection[str]
) -> list[Feature]:
    """Check `features=`, and evaluate its functions on the table."""
    if not isinstance(features, Mapping | None):
        raise DataError(
            "features= is a mapping from a name to a function of the table, as in "
            "{'curvature': lambda d: d['x'] ** 2}."
        )
    table, found = data if isinstance(data, pd.DataFrame) else sources.arrays, []
    for key, given in (features or {}).items():
        if callable(given):
            try:
                values = _by_row(given(table), sources.count)
            except Exception as error:
                raise DataError(
                    f"features[{key!r}] must give numbers for each row of the data, but: {error!r}."
                ) from error
            found.append(Feature(key, key in variables, (), given, table, values))
            continue
        columns = list(given) if isinstance(given, list | tuple) else [given]
        for name in (n for n in columns if not isinstance(n, str) or n not in sources.arrays):
            raise DataError(
                f"features[{key!r}] must be a function of the table or name its columns, and "
                f"{name!r:.80} is not one of {list(sources.arrays)[:20]}."
                + near_match(name, sources.arrays)
            )
        if key not in variables:
            raise DataError(
                f"The key {key!r} in features= must name the variable that the array is used "
                f"with: one of {list(variables)[:20]}.{near_match(key, variables)}"
            )
        found.append(Feature(key, is_bound=True, columns=columns))
    return found


def _by_row(result: Any, count: int) -> np.ndarray:
    values = np.asarray(result, dtype=float)
    values = np.full(count, values) if values.ndim == 0 else values
    if len(values) != count:
        raise ValueError(f"it has {len(values)} rows, and the data {count}")
    return values


def _is_close(ours: np.ndarray, theirs: np.ndarray, scale: float | None = None) -> bool:
    """Compare two arrays to single precision, whatever axes of length 1 they have."""
    if np.squeeze(ours).shape != np.squeeze(theirs).shape:
        return False
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0) if scale is None else scale
    return np.allclose(np.ravel(ours), np.ravel(theirs), 1e-6, 1e-7 * scale, equal_nan=True)


def _column(sources: Sources, name: str) -> Variable:
    """Return a column as codes if it is text, and otherwise as numbers."""
    values = sources.arrays[name]
    if sources.is_text(name) and not pd.isna(values).any():
        return sources.codes(name, tuple(pd.unique(values).tolist()))
    if values.dtype.kind not in "biuf":
        raise DataError(
            f"A function in features= reads {name!r}, which must hold numbers, or text without "
            "gaps. Give dates as numbers, such as days since the start."
        )
    return sources.numbers(name, values if values.dtype == bool else values.astype(float))
