"""Read a reward such as "price * p", for a model whose variables the user does not hold."""

import ast
import operator
from functools import lru_cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError, near_match

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}
_FUNCTIONS = ("exp", "log", "sqrt", "abs", "minimum", "maximum")


@lru_cache(maxsize=32)
def evaluated(model: Any, text: str) -> Variable:
    """Return arithmetic on a model's names. A column hides the slope that Bambi names after it."""
    names = dict(model.named_vars) | {data.name: data for data in model.data_vars}

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Name(name):
                return _numbers(name, names)
            case ast.Constant(int() | float() as number):
                return pt.constant(np.float64(number))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand))
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                return getattr(pt, name)(*map(value, arguments))
            case ast.Subscript(
                matrix, ast.Tuple([ast.Slice(None, None, None), ast.Constant(int() as place)])
            ):
                return value(matrix)[:, place]
        raise SyntaxError(f"it has {ast.unparse(node)!r}")

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except ModelError:
        raise
    except (SyntaxError, TypeError, ValueError, IndexError) as error:
        raise ModelError(
            f"The model has no variable called {text!r}, nor can that be computed ({error})."
            f"{near_match(text, names)} Use names, numbers, + - * / **, p[:, 2] and "
            f"{', '.join(_FUNCTIONS)}."
        ) from error


def _numbers(name: str, names: dict[str, Variable]) -> Variable:
    if name not in names:
        raise ModelError(
            f"The model has no variable called {name!r}.{near_match(name, names)} It has "
            f"{list(names)[:20]}."
        )
    labels = np.array(getattr(names[name].tag, "labels", ()))
    if not len(labels):
        return names[name].astype("float64")
    if labels.dtype.kind not in "biuf":
        raise ModelError(f"Column {name!r} holds labels, and so has no numbers to compute with.")
    return pt.constant(labels.astype("float64"))[names[name]]
