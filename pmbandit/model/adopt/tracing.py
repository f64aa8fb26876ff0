"""Run NumPy code on a column that is a graph, so that the result is one too."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

_ALIASES = {
    "absolute": "abs",
    "divide": "true_div",
    "equal": "eq",
    "expit": "sigmoid",
    "floor_divide": "int_div",
    "greater": "gt",
    "greater_equal": "ge",
    "less": "lt",
    "less_equal": "le",
    "multiply": "mul",
    "negative": "neg",
    "not_equal": "neq",
    "positive": "identity",
    "power": "pow",
    "remainder": "mod",
    "rint": "round_half_to_even",
    "subtract": "sub",
}
_ON_FLAGS = {"add": "or_", "multiply": "and_", "maximum": "or_", "minimum": "and_"}
"""What NumPy's arithmetic does where all of its inputs are boolean."""
_ON_ANY_FLAGS = {"invert", "bitwise_and", "bitwise_or", "bitwise_xor"}


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that allows only what treats each row by itself. The rest raises `TypeError`.

    Its graph is boolean where NumPy's result would be, and otherwise in double precision.
    """

    def __init__(self, graph: Variable) -> None:
        self.graph = graph if graph.dtype == "bool" else graph.astype("float64")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name, graphs = ufunc.__name__, [*map(self._graph_of, inputs)]
        if name.startswith("logical_"):
            name = {"logical_not": "invert"}.get(name, name.replace("logical", "bitwise"))
            graphs = [pt.neq(graph, 0) for graph in graphs]
        elif name in _ON_FLAGS and all(graph.dtype == "bool" for graph in graphs):
            name = _ON_FLAGS[name]
        elif name not in _ON_ANY_FLAGS:
            graphs = [graph.astype("float64") for graph in graphs]
        function = getattr(pt, _ALIASES.get(name, name), None)
        if function is None or method != "__call__" or options or ufunc.signature:
            raise TypeError(f"it calls {ufunc.__name__}")
        return Traced(function(*graphs))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function is np.column_stack:
            parts = [as_matrix(self._graph_of(part)) for part in inputs[0]]
            return Traced(pt.concatenate(parts, axis=1))
        if function not in (np.where, np.clip) or len(inputs) != 3 or options:
            raise TypeError(f"it calls {function.__name__}")
        return Traced(getattr(pt, function.__name__)(*map(self._graph_of, inputs)))

    def __array__(self, *_: Any, **options: Any) -> np.ndarray:
        raise TypeError("it needs the column as an array")

    def __bool__(self) -> bool:
        raise TypeError("it branches on the column")

    def _graph_of(self, value: Any) -> Variable:
        return graph_of(value)


def graph_of(value: Any) -> Variable:
    if isinstance(value, Traced):
        return value.graph
    if np.ndim(value):
        raise TypeError("it reads an array that is not in the data")
    return constant_of(value)


def constant_of(value: Any) -> Variable:
    """PyTensor itself would make a Python number float32 or int8."""
    array = np.asarray(value)
    return pt.constant(array if array.dtype == bool else array.astype("float64"))


def as_matrix(graph: Variable) -> Variable:
    return graph if graph.ndim == 2 else graph[:, None]
