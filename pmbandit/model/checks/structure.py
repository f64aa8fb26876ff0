"""What the form of a graph proves: increasing links, and linearity.

Each answer is cautious. An op without a rule proves nothing.
"""

from collections.abc import Collection

import numpy as np
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.shape import SpecifyShape

from pmbandit.model.checks.curvature import Curvature, Form
from pmbandit.model.checks.signs import Signs
from pmbandit.model.graphs.basic import operation, reads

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


def is_affine(output: Variable, columns: Collection[Variable], signs: Signs) -> bool:
    """Say whether `output` is surely affine in `columns` taken together."""
    return Form.AFFINE in Curvature([output], dict.fromkeys(columns, Form.AFFINE), signs)[output]
