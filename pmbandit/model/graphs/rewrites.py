"""Rewrites that the density and the reward share."""

import warnings
from collections.abc import Sequence

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import walk
from pytensor.scalar import GE, LE, Log, Log1p, Mul, Pow, Sigmoid, Switch, TrueDiv, UnaryScalarOp
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import equals, nodes, operation, substitute

_SHORT_COLUMNS = {(length, 1) for length in range(2, 13)}
_ACCUMULATE = (Sum, Dot, *compat.WRITES)
"""The ops by which a gradient adds up the terms of many rows."""


def without_blas(outputs: Sequence[Variable]) -> list[Variable]:
    """Write each matrix times a short vector as a sum of products, where PyTensor fuses those.

    On few rows that beats the fixed cost of a call to BLAS, and on many it is a little slower.
    """
    if not compat.FUSES_SUMS:
        return list(outputs)
    for node in nodes(outputs):
        is_dot = isinstance(getattr(node.op, "core_op", node.op), Dot)
        output = node.outputs[0]
        if is_dot and output.dtype == "float64" and node.inputs[1].type.shape in _SHORT_COLUMNS:
            matrix, column = node.inputs
            total = (matrix * column.T).sum(axis=1, keepdims=True)
            return without_blas(substitute(outputs, {output: total}))
    return list(outputs)


def with_fewer_calls(outputs: Sequence[Variable]) -> list[Variable]:
    """Spare the exponentials and logarithms that are made only to be thrown away.

    Compiled code works out both branches of a switch, so a function that both apply is applied
    after it. A check that a sigmoid lies within [0, 1] fails only on NaN.
    """
    simpler = {node.outputs[0]: _simpler(node.outputs[0]) for node in nodes(outputs)}
    replacements = {old: new for old, new in simpler.items() if new is not None}
    return with_fewer_calls(substitute(outputs, replacements)) if replacements else list(outputs)


def _simpler(output: Variable) -> Variable | None:
    op, inputs = operation(output), output.owner.inputs
    if isinstance(op, GE | LE) and isinstance(operation(inputs[0]), Sigmoid):
        is_bound = equals(inputs[1], int(isinstance(op, LE))) and all(inputs[1].broadcastable)
        return ~pt.isnan(inputs[0].owner.inputs[0]) if is_bound else None
    if isinstance(op, Log1p) and isinstance(operation(inputs[0]), Mul):
        sign, chance, *others = inputs[0].owner.inputs
        is_minus = equals(sign, -1) and all(sign.broadcastable) and not others
        if is_minus and isinstance(operation(chance), Sigmoid):
            return -pt.softplus(chance.owner.inputs[0])  # PyMC 5 does this only after the gradient.
    if isinstance(op, Switch) and isinstance(call := operation(inputs[1]), UnaryScalarOp):
        first, second = inputs[1].owner, inputs[2].owner
        if call == operation(inputs[2]) and first.inputs[0].dtype == second.inputs[0].dtype:
            return first.op(pt.switch(inputs[0], *first.inputs, *second.inputs))
    return None


def gradient(total: Variable, variable: Variable) -> Variable:
    """Differentiate, with zeros where no gradient is defined.

    Hamiltonian moves stay exact under any force, and optimisers treat zeros as no guidance.
    """
    try:
        with warnings.catch_warnings():  # PyMC's own ODE solver sets off this one.
            warnings.filterwarnings(
                "ignore", "DifferentialEquation should implement", FutureWarning
            )
            return pytensor.grad(total, variable, disconnected_inputs="ignore")
    except (NullTypeGradError, NotImplementedError):
        return pt.zeros_like(variable)


def gradient_of_rows(total: Variable, variable: Variable) -> Variable:
    """Differentiate a sum over rows, leaving out each row's term where that is not finite.

    At a spend of 0, `(x / c)**k` does not depend on `c`, but the chain rule gives 0 · ∞. Summed
    with the other rows, that NaN would leave the sampler with no gradient at all.
    """
    result, forward = gradient(total, variable), set(nodes([total]))
    rebuilt: dict[Variable, Variable] = {}
    for node in (node for node in nodes([result]) if node not in forward):
        inputs = [rebuilt.get(each, each) for each in node.inputs]
        if isinstance(getattr(node.op, "core_op", node.op), _ACCUMULATE):
            inputs = [
                _finite(new) if old.owner not in forward and _may_be_singular(old) else new
                for old, new in zip(node.inputs, inputs, strict=True)
            ]
        if inputs != node.inputs:
            outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
            rebuilt.update(zip(node.outputs, outputs, strict=True))
    return rebuilt.get(result, result)


def _may_be_singular(term: Variable) -> bool:
    """Say whether a term is made, element by element, from one that can be infinite."""

    def elementwise_inputs(each: Variable) -> Sequence[Variable]:
        is_elementwise = each.owner and isinstance(each.owner.op, Elemwise | DimShuffle)
        return each.owner.inputs if is_elementwise else ()

    return any(map(_is_singular, walk([term], elementwise_inputs)))


def _is_singular(variable: Variable) -> bool:
    """Say whether a variable is infinite in each row in which some array is 0."""
    op = operation(variable)
    if not isinstance(op, TrueDiv | Pow | Log):
        return False
    first, last = variable.owner.inputs[0], variable.owner.inputs[-1]
    if isinstance(op, Pow):
        exponent = pt.get_underlying_scalar_constant_value(last, raise_not_constant=False)
        if not isinstance(exponent, Variable) and exponent >= 0:
            return False
    return not all((last if isinstance(op, TrueDiv) else first).broadcastable)


def _finite(term: Variable) -> Variable:
    # PyTensor 3.4 prints a traceback when it rewrites the `abs` of a special function's gradient.
    return pt.switch((term > -np.inf) & (term < np.inf), term, 0)
