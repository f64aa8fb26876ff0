"""Rewrites that the density and the reward share."""

import warnings
from collections.abc import Sequence

import pytensor
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Variable
from pytensor.scalar import GE, LE, Log1p, Mul, Sigmoid, Switch, UnaryScalarOp
from pytensor.tensor.math import Dot

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import equals, nodes, operation, substitute

_SHORT_COLUMNS = {(length, 1) for length in range(2, 13)}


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
