"""Rewrites that the density and the reward share."""

import warnings
from collections.abc import Sequence

import pytensor
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError
from pytensor.graph.basic import Variable
from pytensor.tensor.math import Dot

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import nodes, substitute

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
