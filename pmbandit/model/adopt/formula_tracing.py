"""Run NumPy code on a column that is a graph, so that the result is one too."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

_ALIASES = {
    "absolute": "abs",
    "divide": "true_div",
    "equal": "eq",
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
    "subtract": "sub",
}


class Traced(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that allows only what treats each row by itself. The rest raises `TypeError`."""

    def __init__(self, graph: Variable) -> None:
        self.graph = graph

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "Traced":
        function = getattr(pt, _ALIASES.get(ufunc.__name__, ufunc.__name__), None)
        if function is None or method != "__call__" or options or ufunc.signature:
            raise TypeError(f"it calls {ufunc.__name__}")
        return Traced(function(*map(graph_of, inputs)))

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> "Traced":
        if function is np.column_stack:
            parts = [graph_of(part) for part in inputs[0]]
            return Traced(pt.concatenate([as_matrix(part) for part in parts], axis=1))
        if function not in (np.where, np.clip) or len(inputs) != 3 or options:
            raise TypeError(f"it calls {function.__name__}")
        return Traced(getattr(pt, function.__name__)(*map(graph_of, inputs)))

    def __array__(self, *_: Any, **options: Any) -> np.ndarray:
        raise TypeError("it needs the column as an array")

    def __bool__(self) -> bool:
        raise TypeError("it branches on the column")


def graph_of(value: Any) -> Variable:
    if isinstance(value, Traced):
        return value.graph
    if np.ndim(value):
        raise TypeError("it reads an array that is not in the data")
    return pt.constant(np.float64(value))  # PyTensor would make a Python number float32 or int8.


def as_matrix(graph: Variable) -> Variable:
    return graph if graph.ndim == 2 else graph[:, None]
