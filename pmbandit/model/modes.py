"""Judge from a model's form whether its posterior may have several modes."""

from enum import Enum
from typing import Any

from pytensor.graph.basic import Variable

from pmbandit.model.expressions import Expressions
from pmbandit.model.graph import reads
from pmbandit.model.structure import Signs, has_fold, is_positive_by_transform

_HEAVY_TAILS = {"StudentTRV", "CauchyRV", "SkewStudentTRV"}


class Modes(Enum):
    ONE = "its form suggests one mode"
    DOUBTFUL = "heavy tails or a custom density may split its posterior"
    SEVERAL = "its form allows several separate modes"


def signs_of(expressions: Expressions, outputs: list[Variable]) -> Signs:
    transforms = expressions.model.rvs_to_transforms
    positive = [
        placeholder
        for rv, placeholder in expressions.natural.items()
        if is_positive_by_transform(transforms[rv]) or _has_positive_bounds(rv)
    ]
    return Signs(outputs, set(expressions.natural.values()), positive)


def judge_modes(expressions: Expressions) -> Modes:
    model = expressions.model
    parameters = [v for rv in model.basic_RVs for v in rv.owner.inputs if hasattr(v.type, "ndim")]
    outputs = expressions.given_theta([*parameters, *model.potentials])
    in_model = _kinds(model.basic_RVs, model)
    # A mixture with a point mass is zero inflation, whose components cannot swap.
    has_mixture = any("MixtureRV" in kinds and "DiracDeltaRV" not in kinds for kinds in in_model)
    if has_mixture or has_fold(outputs, signs_of(expressions, outputs)):
        return Modes.SEVERAL
    is_heavy = any(kinds & _HEAVY_TAILS for kinds in _kinds(model.observed_RVs, model))
    is_custom = any(kind.startswith("Custom") for kinds in in_model for kind in kinds)
    return Modes.DOUBTFUL if is_heavy or is_custom or model.potentials else Modes.ONE


def _kinds(rvs: list[Variable], model: Any) -> list[set[str]]:
    """Return, for each variable, the names of the ops that make up its own distribution."""
    found = []
    for rv in rvs:
        own = {rv} | (reads(rv.owner.inputs, stop=model.basic_RVs) - set(model.basic_RVs))
        found.append({kind.__name__ for v in own if v.owner for kind in type(v.owner.op).__mro__})
    return found


def _has_positive_bounds(rv: Variable) -> bool:
    if type(rv.owner.op).__name__ != "UniformRV":
        return False
    return Signs([], (), ()).sign(rv.owner.op.dist_params(rv.owner)[0]) == 1
