"""Judge from a model's form whether its posterior may have several modes."""

from collections.abc import Collection, Sequence
from enum import Enum
from typing import Any

from pytensor import scalar
from pytensor.graph.basic import Variable
from pytensor.scalar.basic import LogicalComparison
from pytensor.tensor.math import Max, Min

from pmbandit.model.expressions import Expressions
from pmbandit.model.graph import bare, operation, reads
from pmbandit.model.signs import Signs, signs_of
from pmbandit.model.structure import is_affine, is_product

_HEAVY_TAILS = {"StudentTRV", "CauchyRV", "SkewStudentTRV"}
_FOLD_AT_ZERO = (scalar.Sqr, scalar.Abs, scalar.Cosh, scalar.Pow)
_FOLD_ANYWHERE = (
    *(scalar.Sin, scalar.Cos, scalar.Tan, scalar.Floor, scalar.Ceil, scalar.Sign, scalar.Mod),
    *(type(scalar.maximum), type(scalar.minimum), LogicalComparison, Max, Min),
)


class Modes(Enum):
    ONE = "its form suggests one mode"
    DOUBTFUL = "heavy tails, a custom density or a curve that turns may split its posterior"
    SEVERAL = "its form allows several separate modes"


def judge_modes(expressions: Expressions) -> Modes:
    model = expressions.model
    parameters = [v for rv in model.basic_RVs for v in rv.owner.inputs if hasattr(v.type, "ndim")]
    outputs = expressions.given_theta([*parameters, *model.potentials])
    signs = signs_of(expressions, outputs)
    theta, columns = set(expressions.natural.values()), set(expressions.inputs.values())
    opposed = max((_opposed(v, theta, columns) for v in reads(outputs) & signs.varying), default=0)
    in_model = _kinds(model.basic_RVs, model)
    # A mixture with a point mass is zero inflation, whose components cannot swap.
    has_mixture = any("MixtureRV" in kinds and "DiracDeltaRV" not in kinds for kinds in in_model)
    if has_mixture or opposed > 1 or _has_fold(outputs, signs):
        return Modes.SEVERAL
    is_heavy = any(kinds & _HEAVY_TAILS for kinds in _kinds(model.observed_RVs, model))
    is_custom = any(kind.startswith("Custom") for kinds in in_model for kind in kinds)
    return Modes.DOUBTFUL if opposed or is_heavy or is_custom or model.potentials else Modes.ONE


def _has_fold(outputs: Sequence[Variable], signs: Signs) -> bool:
    """Say whether far-apart values of θ can give equal outputs, as in (x - θ)² or sin(θx)."""
    for variable in reads(outputs) & signs.varying:
        op = operation(variable)
        if isinstance(op, _FOLD_AT_ZERO) and not signs.is_steady(variable.owner.inputs[0]):
            return True
        if isinstance(op, _FOLD_ANYWHERE):
            return True
        if is_product(op) and sum(not signs.is_steady(v) for v in variable.owner.inputs) > 1:
            return True
    return False


def _opposed(variable: Variable, theta: Collection[Variable], columns: set[Variable]) -> int:
    """Count the operands that read a column, where one free variable enters by several operands.

    One of those may rise while another falls, and make a peak such as x/θ · exp(-x/θ).
    """
    op = operation(variable)
    if not is_product(op) and not isinstance(op, scalar.Add | scalar.Sub | scalar.TrueDiv):
        return 0
    operands = list(variable.owner.inputs)
    if isinstance(op, scalar.TrueDiv):
        part, whole = map(bare, operands)
        if isinstance(operation(whole), scalar.Add):  # A share a / (a + b) moves as a / b does.
            operands[1:] = [term for term in whole.owner.inputs if bare(term) is not part]
    sources = [reads([operand]) for operand in operands]
    counts = [0]
    for free in theta:
        paths = [read for read in sources if free in read]
        if len(paths) > 1 and not is_affine(variable, [free]):
            counts.append(sum(bool(read & columns) for read in paths))
    return max(counts)


def _kinds(rvs: list[Variable], model: Any) -> list[set[str]]:
    """Return, for each variable, the names of the ops that make up its own distribution."""
    found = []
    for rv in rvs:
        own = {rv} | (reads(rv.owner.inputs, stop=model.basic_RVs) - set(model.basic_RVs))
        found.append({kind.__name__ for v in own if v.owner for kind in type(v.owner.op).__mro__})
    return found
