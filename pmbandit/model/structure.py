"""What the form of a graph proves: signs, increasing links, linearity and a single mode.

Each answer is cautious. An op without a rule proves nothing.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from pymc.logprob.transforms import LogOddsTransform, LogTransform, SimplexTransform
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.scalar.basic import LogicalComparison
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Max, Min, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape

from pmbandit.model import compat
from pmbandit.model.graph import bare, nodes, operation, reads

_INCREASING = (
    *(scalar.Sigmoid, scalar.Exp, scalar.Expm1, scalar.Softplus, scalar.Tanh, scalar.Erf),
    *(scalar.ArcTan, scalar.Log, scalar.Log1p, scalar.Sqrt),
)
_NEVER_NEGATIVE = (
    *(scalar.Exp, scalar.Sigmoid, scalar.Softplus, scalar.Erfc),
    *(scalar.Sqr, scalar.Sqrt, scalar.Abs),
)
_REARRANGE = (DimShuffle, SpecifyShape, Reshape, ViewOp, scalar.Identity, Alloc, *compat.READS)
_FOLD_AT_ZERO = (scalar.Sqr, scalar.Abs, scalar.Cosh, scalar.Pow)
_FOLD_ANYWHERE = (
    *(scalar.Sin, scalar.Cos, scalar.Tan, scalar.Floor, scalar.Ceil, scalar.Sign, scalar.Mod),
    *(type(scalar.maximum), type(scalar.minimum), LogicalComparison, Max, Min),
)


def is_positive_by_transform(transform: Any) -> bool:
    return isinstance(transform, LogTransform | LogOddsTransform | SimplexTransform)


class Signs:
    """The variables that are surely not negative, and those whose sign θ cannot change."""

    def __init__(
        self, outputs: Iterable[Variable], theta: Collection[Variable], positive: Iterable[Variable]
    ) -> None:
        self.positive = set(positive)
        self.varying = set(theta)
        self.steady = set(self.positive)
        for node in nodes(outputs):
            for output in (output for output in node.outputs if output not in theta):
                self._classify(output)

    def sign(self, variable: Variable) -> int:
        """Return 1 if a variable is never negative, -1 if it is a negative constant, else 0."""
        source = bare(variable)
        if isinstance(source, Constant) and np.asarray(source.data).dtype.kind in "biuf":
            return 1 if np.all(source.data >= 0) else -int(np.all(source.data < 0))
        return int(variable in self.positive)

    def is_steady(self, variable: Variable) -> bool:
        return variable in self.steady or variable not in self.varying

    def _classify(self, output: Variable) -> None:
        op, inputs = operation(output), output.owner.inputs
        if self.varying & reads([output], stop=inputs):
            self.varying.add(output)
        if isinstance(op, (*_REARRANGE, scalar.Cast, scalar.Pow)):
            inputs = inputs[:1]
        is_product = isinstance(
            op, (*_REARRANGE, scalar.Cast, scalar.Pow, scalar.Mul, scalar.TrueDiv)
        )
        is_sum = isinstance(op, scalar.Add | Sum | Dot | MakeVector)
        all_positive = all(self.sign(variable) == 1 for variable in inputs)
        if isinstance(op, _NEVER_NEGATIVE) or ((is_product or is_sum) and all_positive):
            self.positive.add(output)
            self.steady.add(output)
        elif (is_product or isinstance(op, scalar.Neg)) and all(map(self.is_steady, inputs)):
            self.steady.add(output)


def has_fold(outputs: Sequence[Variable], signs: Signs) -> bool:
    """Say whether far-apart values of θ can give equal outputs, as in (x - θ)² or sin(θx)."""
    for variable in reads(outputs) & signs.varying:
        op = operation(variable)
        if isinstance(op, _FOLD_AT_ZERO) and not signs.is_steady(variable.owner.inputs[0]):
            return True
        if isinstance(op, _FOLD_ANYWHERE):
            return True
        is_product = isinstance(op, scalar.Mul) or _is_dot(op)
        if is_product and sum(not signs.is_steady(v) for v in variable.owner.inputs) > 1:
            return True
    return False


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
        if isinstance(op, scalar.Mul) or _is_dot(op):
            is_kept = len(places) == 1
        elif isinstance(op, (*_REARRANGE, scalar.TrueDiv, scalar.Cast)):
            is_kept = places == [0] and result.dtype.startswith("float")
        else:
            is_kept = isinstance(
                op, scalar.Add | scalar.Sub | scalar.Neg | scalar.Second | Sum | Join
            )
        if not is_kept:
            return False
        moving.add(result)
    return True


def _is_dot(op: Any) -> bool:
    return isinstance(op.core_op if isinstance(op, Blockwise) else op, Dot)
