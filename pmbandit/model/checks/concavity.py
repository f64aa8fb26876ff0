"""Prove that the log posterior is concave in the position, whatever the history.

The log posterior is a sum of terms with weights that are not negative, so it is enough that each
term is concave: each prior with its Jacobian, each likelihood and each Potential. A family, a
transform or an op that is not listed proves nothing.
"""

from collections.abc import Collection, Sequence
from typing import Any

import pymc as pm
from pymc.distributions.transforms import ZeroSumTransform
from pymc.logprob.transforms import (
    IntervalTransform,
    LogOddsTransform,
    LogTransform,
    SimplexTransform,
)
from pytensor.graph.basic import Variable
from pytensor.tensor.special import Softmax

from pmbandit.model.checks.curvature import SIGMOID, Curvature, Form
from pmbandit.model.checks.signs import signs_of
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import equals, unpadded
from pmbandit.model.graphs.centring import Centred
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.parameters import Parameters

_AFFINE, _LOG_AFFINE, _FIXED = Form.AFFINE, Form.LOG_AFFINE, Form.FIXED
_LOCATION_OR_SCALE = [(_AFFINE, _AFFINE, _FIXED), (_FIXED, _FIXED, _LOG_AFFINE)]
_SCALE = [(_LOG_AFFINE, _LOG_AFFINE)]
_SHAPE_AND_SCALE = [(_LOG_AFFINE, _FIXED, _LOG_AFFINE)]

# For each family, the forms of its value and then of its op's parameters that make it concave.
# A Beta or a Dirichlet needs its Jacobian for that, which a value of that form always brings.
_FAMILIES: dict[Any, Sequence[tuple[Form, ...]]] = {
    pm.Flat: [(_AFFINE,)],
    pm.Normal: _LOCATION_OR_SCALE,
    pm.Laplace: _LOCATION_OR_SCALE,
    pm.Logistic: _LOCATION_OR_SCALE,
    pm.Gumbel: [(_AFFINE, _AFFINE, _FIXED)],
    pm.SkewNormal: [(_AFFINE, _AFFINE, _FIXED, _FIXED)],
    pm.AsymmetricLaplace: [(_AFFINE, _FIXED, _FIXED, _AFFINE)],
    pm.MvNormal: [(_AFFINE, _AFFINE, _FIXED)],
    pm.ZeroSumNormal: [(_AFFINE, _FIXED, _FIXED)],
    pm.HalfFlat: [(_LOG_AFFINE,)],
    pm.LogNormal: [(_LOG_AFFINE, _AFFINE, _FIXED)],
    pm.Exponential: _SCALE,
    pm.HalfCauchy: _SCALE,
    pm.HalfNormal: _SHAPE_AND_SCALE,
    pm.HalfStudentT: _SHAPE_AND_SCALE,
    pm.Gamma: _SHAPE_AND_SCALE,
    pm.InverseGamma: _SHAPE_AND_SCALE,
    pm.Weibull: _SHAPE_AND_SCALE,
    pm.Beta: [(Form.LOGISTIC, _FIXED, _FIXED)],
    pm.Dirichlet: [(Form.LOG_CONCAVE, _FIXED)],
    pm.Bernoulli: [(_FIXED, Form.PROBABILITY)],
    pm.Geometric: [(_FIXED, Form.PROBABILITY)],
    pm.Binomial: [(_FIXED, _FIXED, Form.PROBABILITY)],
    pm.NegativeBinomial: [(_FIXED, _FIXED, Form.LOGISTIC)],
    pm.Poisson: [(_FIXED, _LOG_AFFINE), (_FIXED, Form.LOG_CONCAVE | Form.CONVEX)],
    pm.Categorical: [(_FIXED, Form.LOG_CONCAVE)],
    pm.Multinomial: [(_FIXED, _FIXED, Form.LOG_CONCAVE)],
}
_RULES = {family.rv_type: rules for family, rules in _FAMILIES.items()}

# What each transform makes of the position. Every one has a concave log Jacobian.
_TRANSFORMS = {
    type(None): _AFFINE,
    ZeroSumTransform: _AFFINE,
    Centred: _AFFINE,  # Its shift is affine wherever the family's rule holds.
    LogTransform: _LOG_AFFINE | Form.CONVEX,
    LogOddsTransform: SIGMOID,
    SimplexTransform: Form.LOG_CONCAVE,
}


def is_log_concave(expressions: Expressions, parameters: Parameters) -> bool:
    model, natural = expressions.model, expressions.natural
    if parameters.per_row or any(rv.dtype != "float64" for rv in model.free_RVs):
        return False
    values = [natural.get(rv, model.rvs_to_values[rv]) for rv in model.basic_RVs]
    values = expressions.detach(values)
    families = [expressions.distribution(rv) for rv in model.basic_RVs]
    potentials = expressions.given_theta(model.potentials)
    transforms = [model.rvs_to_transforms.get(rv) for rv in model.basic_RVs]
    outputs = [*values, *families, *potentials]

    terms = list(zip(families, values, transforms, strict=True))
    theta = {
        value: _transformed(family, transform)
        for family, value, transform in terms
        if value in natural.values()
    }
    forms = Curvature(outputs, theta, signs_of(expressions, outputs))
    simplices = {value for _, value, transform in terms if type(transform) is SimplexTransform}
    return all(Form.CONCAVE in forms[potential] for potential in potentials) and all(
        _is_flat_between_bounds(family, transform, forms)
        or (
            _is_concave(family, forms[value], forms)
            and _has_convex_support(family, transform, simplices)
        )
        for family, value, transform in terms
    )


def _parameters(family: Variable) -> list[Variable]:
    return list(family.owner.op.dist_params(family.owner))


def _is_a(family: Variable, *distributions: Any) -> bool:
    return any(type(family.owner.op) is distribution.rv_type for distribution in distributions)


def _transformed(family: Variable, transform: Any) -> Form:
    if _spans_its_bounds(family, transform):
        lower, upper = _parameters(family)
        if not equals(lower, 0):
            return Form.UNKNOWN
        return SIGMOID if equals(upper, 1) else Form.LOG_CONCAVE
    return _TRANSFORMS.get(type(transform), Form.UNKNOWN)


def _spans_its_bounds(family: Variable, transform: Any) -> bool:
    """Say whether a variable is a Uniform that is mapped onto its own interval."""
    if not _is_a(family, pm.Uniform) or not isinstance(transform, IntervalTransform):
        return False
    pairs = zip(transform.args_fn(*family.owner.inputs), _parameters(family), strict=True)
    return all(bound is parameter for bound, parameter in pairs)


def _is_flat_between_bounds(family: Variable, transform: Any, forms: Curvature) -> bool:
    is_spanned = _spans_its_bounds(family, transform)
    return is_spanned and all(forms[bound] == _FIXED for bound in _parameters(family))


def _is_concave(family: Variable, value: Form, forms: Curvature) -> bool:
    if _is_a(family, pm.RandomWalk):
        # The first value and the differences are affine in the walk.
        return all(_is_concave(part, value & _AFFINE, forms) for part in family.owner.inputs[:2])
    rules = _RULES.get(type(family.owner.op))
    if rules is None:
        return False
    found = [value, *(forms[parameter] for parameter in _parameters(family))]
    return any(
        len(rule) == len(found)
        and all(needed in form for needed, form in zip(rule, found, strict=True))
        for rule in rules
    )


def _has_convex_support(family: Variable, transform: Any, simplices: Collection[Variable]) -> bool:
    """Check the conditions that a family's density sets on more than one entry at a time."""
    if _is_a(family, pm.Dirichlet):
        return type(transform) is SimplexTransform
    if _is_a(family, pm.Categorical, pm.Multinomial):
        return _sums_to_one(_parameters(family)[-1], simplices)
    if _is_a(family, pm.HalfNormal):
        return equals(_parameters(family)[0], 0)
    return True


def _sums_to_one(shares: Variable, simplices: Collection[Variable]) -> bool:
    shares = unpadded(shares)
    if shares.owner is None:
        return shares in simplices
    op, source = shares.owner.op, shares.owner.inputs[0]
    if isinstance(op, Softmax):
        axes = op.axis if isinstance(op.axis, tuple) else (op.axis,)
        return axes in ((-1,), (shares.ndim - 1,))
    if isinstance(op, compat.READS):
        entries = compat.indices(shares.owner)
        is_plain = not any(e is None or getattr(e, "dtype", "") == "bool" for e in entries)
        is_whole = all(entry == slice(None) for entry in entries[source.ndim - 1 :])
        return is_plain and is_whole and _sums_to_one(source, simplices)
    return False
