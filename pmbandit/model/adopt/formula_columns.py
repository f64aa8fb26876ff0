"""A formula's raw variables as columns, and its terms as graphs of them."""

import copy
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from formulae.terms.call_resolver import LazyCall, LazyOperator, get_function_from_module
from formulae.transforms import BSpline, Polynomial
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.model.adopt.formula_features import Features, interaction, piecewise
from pmbandit.model.adopt.tracing import Traced, graph_of
from pmbandit.model.graphs.basic import Interpreted
from pmbandit.model.graphs.private import knots_and_degree

_CODINGS = ("C", "S", "T", "B", "binary")
_ADD_A_COLUMN = (
    "Use arithmetic, NumPy's elementwise functions, center, scale, poly or bs; or compute it as a "
    "column of the data, and name that in the formula."
)


class Columns:
    """Makes a shared variable for each raw variable. One that has labels holds their codes."""

    def __init__(self, data: pd.DataFrame, components: Iterable[Any]) -> None:
        self.data = data
        self.shared: dict[str, Variable] = {}
        named = {name for component in components for name in _categories(component)}
        self.labels = {
            name: _levels(values)
            for name, values in data.items()
            if name in named or not pd.api.types.is_numeric_dtype(values)
        }

    def column(self, name: str, dtype: str = "float64") -> Variable:
        if name not in self.shared:
            values, labels = self.data[name], self.labels.get(name, ())
            if labels:
                array = pd.Index(labels).get_indexer(values.tolist()).astype("int64")
            else:
                array = values.to_numpy(bool if values.dtype.kind == "b" else dtype)
            self.shared[name] = pytensor.shared(np.array(array), name=name)
            self.shared[name].tag.labels = labels
        return self.shared[name]

    def numbers(self, name: str, dtype: str = "float64") -> Variable:
        if name in self.labels:
            return pt.constant(np.array(self.labels[name], dtype))[self.column(name)]
        return self.column(name, dtype).astype(dtype)

    def names_in(self, node: Any) -> list[str]:
        """Return the raw variables that a part of a call reads."""
        parts = [*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()]
        found = [getattr(node, "name", ""), *(n for part in parts for n in self.names_in(part))]
        return [name for name in dict.fromkeys(found) if name in self.data]

    def of_term(self, term: Any) -> Features:
        """Return a term's features, which must be those of formulae on the model's own rows."""
        widths = [np.size(component.value) // len(self.data) for component in term.components]
        features = interaction([self._of_component(c) for c in term.components], widths)
        found, own = Interpreted([], [features.values])()[0], np.asarray(term.data, float)
        slack = 1e-6 * np.abs(own).max()  # The data may be float32.
        if found.size != own.size or not np.allclose(found.ravel(), own.ravel(), 1e-6, slack):
            raise ModelError(
                f"The term {term.name!r} does not give the model's own rows their values again, "
                f"so it depends on more than the row. {_ADD_A_COLUMN}"
            )
        return features

    def groups(self, factor: Any) -> Variable:
        """Return each row's place among the groups of a group-specific term."""
        index = None
        for component in factor.components:
            features = self._of_component(component)
            if features.table is None or not features.table.any(axis=1).all():
                raise ModelError(f"Put the groups of {factor.name!r} in a column of the data.")
            places, count = features.table.argmax(axis=1), features.table.shape[1]
            is_same = np.array_equal(places, np.arange(len(places)))
            own = features.source if is_same else pt.constant(places)[features.source]
            index = own if index is None else index * count + own
        return index

    def tabulated(self, names: list[str], function: Callable[[pd.DataFrame], Any]) -> Features:
        """Evaluate a function of labelled columns once, on every combination of the labels."""
        grid = pd.MultiIndex.from_product([self.labels[n] for n in names], names=names)
        try:
            rows = grid.to_frame(index=False).astype(self.data.dtypes[names].to_dict())
            table = np.array(function(rows), float)
        except (TypeError, ValueError) as error:
            raise ModelError(
                f"A term has no value for some labels of {names} ({error}). Remove the categories "
                "that the data does not use, or compute the term as a column of the data."
            ) from error
        codes = self.column(names[0])
        for name in names[1:]:
            codes = codes * len(self.labels[name]) + self.column(name)
        return Features(codes, table)

    def evaluated(self, node: Any, component: Any) -> Features:
        """Return a part of a component's call, or refuse the component."""
        try:
            result = self._evaluated(node, component.env)
            if isinstance(result, Features):
                return result
            graph = result.graph if isinstance(result, Traced) else self._constant(result)
            return Features(graph.astype("float64"))
        except Exception as error:  # The user's own functions may raise anything.
            raise ModelError(
                f"The term {component.name!r} cannot be computed for one new row ({error}). "
                + _ADD_A_COLUMN
            ) from error

    def _constant(self, value: Any) -> Variable:
        first = next(iter(self.shared.values()))
        return pt.alloc(graph_of(value), first.shape[0])

    def _of_component(self, component: Any) -> Features:
        call: Any = getattr(component, "call", None)
        names = self.names_in(call or component)
        if component.kind == "offset":
            return self.evaluated(call.args[0], component)
        if names and set(names) <= self.labels.keys():
            return self.tabulated(names, component.eval_new_data)
        if call is None:
            return Features(self.numbers(component.name))
        if component.kind != "categoric":
            return self.evaluated(call, component)
        if call.callee in _CODINGS and [*map(str, component.levels)] == ["False", "True"]:
            flags = self.evaluated(call.args[0], component).values.astype("int64")
            return Features(flags, np.array(component.contrast_matrix.matrix, float))
        raise ModelError(
            f"The term {component.name!r} makes categories from numbers, so a new row may fall in "
            "none. Put the categories in a column of the data, and name that in the formula."
        )

    def _evaluated(self, node: Any, env: Any) -> Any:
        """Return `Features`, a `Traced` array, or a plain value if no column is read."""
        names = self.names_in(node)
        if not names:
            return node.eval(self.data, env)
        if set(names) <= self.labels.keys():
            table = self.tabulated(names, lambda grid: node.eval(grid, env))
            is_flag = np.asarray(node.eval(self.data, env)).dtype == bool
            return Traced(table.values.astype("bool")) if is_flag else table
        if not isinstance(node, LazyCall | LazyOperator):
            return Traced(self.column(node.name))

        def traced(part: Any) -> Any:
            value = self._evaluated(part, env)
            return Traced(value.values) if isinstance(value, Features) else value

        inputs = [traced(part) for part in node.args]
        if isinstance(node, LazyOperator):
            return node.op(*inputs)
        learnt = copy.deepcopy(node.stateful_transform)
        options = {name: traced(part) for name, part in node.kwargs.items()}
        if type(learnt) in (BSpline, Polynomial):
            x = graph_of(inputs[0] if inputs else options["x"])
            if type(learnt) is BSpline:
                knots, degree = knots_and_degree(learnt)
                return piecewise(learnt.eval, np.unique(knots), degree, x)
            (own,) = Interpreted([], [x])()
            return piecewise(learnt.eval, np.array([own.min(), own.max()]), learnt.degree, x)
        function = learnt or get_function_from_module(node.callee, env)
        return Traced(graph_of(function(*inputs, **options)))


def _categories(component: Any) -> Iterator[str | None]:
    """Yield the variables that a component takes as categories, though they may be numbers."""
    call = getattr(component, "call", None)
    if call is None:
        yield component.name if component.kind == "categoric" else None
    elif call.callee in _CODINGS:
        yield getattr(call.args[0], "name", None) if call.args else None
    elif call.callee == "hsgp":
        yield getattr(call.kwargs.get("by"), "name", None)


def _levels(values: pd.Series) -> tuple[Any, ...]:
    is_ordered = getattr(values.dtype, "ordered", False)
    levels = values.cat.categories.tolist() if is_ordered else sorted(set(values.tolist()))
    if not any(all(isinstance(level, kind) for level in levels) for kind in (str, Real)):
        raise ModelError(
            f"The categories of {values.name!r}, such as {levels[0]!r}, must be text or numbers. "
            f"Build the model on data.astype({{{values.name!r}: str}})."
        )
    return tuple(levels)
