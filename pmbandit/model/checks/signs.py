"""What the form of a graph proves about signs. An op without a rule proves nothing."""

from collections.abc import Collection, Iterable

import numpy as np
from pymc.logprob.transforms import LogOddsTransform, LogTransform, SimplexTransform
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import bare, nodes, operation, reads
from pmbandit.model.graphs.private import Kind, kind_of
from pmbandit.model.meaning.expressions import Expressions

_NEVER_NEGATIVE = (
    *(scalar.Exp, scalar.Sigmoid, scalar.Softplus, scalar.Erfc),
    *(scalar.Sqr, scalar.Sqrt, scalar.Abs),
)


REARRANGE = (DimShuffle, SpecifyShape, Reshape, ViewOp, scalar.Identity, Alloc, *compat.READS)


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
        if isinstance(op, (*REARRANGE, scalar.Cast, scalar.Pow)):
            inputs = inputs[:1]
        is_product = isinstance(
            op, (*REARRANGE, scalar.Cast, scalar.Pow, scalar.Mul, scalar.TrueDiv)
        )
        is_sum = isinstance(op, scalar.Add | Sum | Dot | MakeVector)
        all_positive = all(self.sign(variable) == 1 for variable in inputs)
        if isinstance(op, _NEVER_NEGATIVE) or ((is_product or is_sum) and all_positive):
            self.positive.add(output)
            self.steady.add(output)
        elif (is_product or isinstance(op, scalar.Neg)) and all(map(self.is_steady, inputs)):
            self.steady.add(output)


def signs_of(expressions: Expressions, outputs: list[Variable]) -> Signs:
    """Return the signs in `outputs`, which are expressed by θ and the columns."""
    transforms = expressions.model.rvs_to_transforms
    positive = [
        placeholder
        for rv, placeholder in expressions.natural.items()
        if isinstance(transforms[rv], LogTransform | LogOddsTransform | SimplexTransform)
        or _has_positive_bounds(rv)
    ]
    return Signs(outputs, set(expressions.natural.values()), positive)


def _has_positive_bounds(rv: Variable) -> bool:
    if kind_of(rv.owner.op) != Kind.UNIFORM:
        return False
    return Signs([], (), ()).sign(rv.owner.op.dist_params(rv.owner)[0]) == 1
