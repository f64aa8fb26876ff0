"""What the form of a graph proves: increasing links, and linearity.

Each answer is cautious. An op without a rule proves nothing.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import SpecifyShape

from pmbandit.model.checks.signs import REARRANGE, Signs
from pmbandit.model.graphs.basic import nodes, operation, reads

_INCREASING = (
    *(scalar.Sigmoid, scalar.Exp, scalar.Expm1, scalar.Softplus, scalar.Tanh, scalar.Erf),
    *(scalar.ArcTan, scalar.Log, scalar.Log1p, scalar.Sqrt),
)


def strip_links(reward: Variable, actions: Collection[Variable], signs: Signs) -> Variable:
    """Return the innermost expression of which `reward` is an increasing function."""
    predictor, current, direction = reward, reward, 1
    while current.owner is not None:
        op, inputs = operation(current), current.owner.inputs
        moving = [variable for variable in inputs if reads([variable]) & set(actions)]
        if len(moving) != 1 or moving[0].ndim != 1:
            break
        is_first = inputs[0] is moving[0]
        others = int(np.prod([signs.sign(v) for v in inputs if v is not moving[0]]))
        is_link = isinstance(op, (*_INCREASING, scalar.Erfc))
        if isinstance(op, scalar.Neg | scalar.Erfc) or (
            isinstance(op, scalar.Sub) and not is_first
        ):
            step = -1
        elif isinstance(op, scalar.Mul) or (isinstance(op, scalar.TrueDiv) and is_first):
            step = others
        elif isinstance(op, scalar.TrueDiv):
            step, is_link = -others * signs.sign(moving[0]), True
        else:
            is_copy = isinstance(op, ViewOp | SpecifyShape | scalar.Identity | Alloc)
            is_copy = is_copy or (isinstance(op, scalar.Second) and not is_first)
            step = int(is_link or is_copy or isinstance(op, scalar.Add | scalar.Sub))
        if step == 0:
            break
        current, direction = moving[0], direction * step
        if is_link:
            predictor = current if direction > 0 else -current
    return predictor


def is_affine(output: Variable, columns: Collection[Variable]) -> bool:
    """Say whether `output` is surely affine in `columns` taken together."""
    moving = set(columns)
    read = reads([output])
    for node in nodes([output]):
        result = node.outputs[0]
        places = [place for place, variable in enumerate(node.inputs) if variable in moving]
        if not places or not read.intersection(node.outputs) or not moving & reads(node.outputs):
            continue
        op = operation(result)
        if is_product(op):
            is_kept = len(places) == 1
        elif isinstance(op, (*REARRANGE, scalar.TrueDiv, scalar.Cast)):
            is_kept = places == [0] and result.dtype.startswith("float")
        else:
            is_kept = isinstance(
                op, scalar.Add | scalar.Sub | scalar.Neg | scalar.Second | Sum | Join
            )
        if not is_kept:
            return False
        moving.add(result)
    return True


def is_product(op: Any) -> bool:
    return isinstance(op.core_op if isinstance(op, Blockwise) else op, scalar.Mul | Dot)
