"""Prove that a forward draw follows the density of the prior. What is not listed proves nothing."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.transforms import Ordered
from pymc.logprob.transforms import (
    ChainedTransform,
    IntervalTransform,
    LogOddsTransform,
    LogTransform,
)
from pytensor import scalar
from pytensor.graph.basic import Apply, Constant, Variable

from pmbandit.model.checks.signs import Signs, signs_of
from pmbandit.model.graphs.basic import bare, equals, is_distribution, nodes, operation, unpadded
from pmbandit.model.graphs.centring import Centred
from pmbandit.model.graphs.private import default_transform
from pmbandit.model.meaning.expressions import Expressions

RESTRICTING = (IntervalTransform, LogOddsTransform, LogTransform)
"""The transforms that give NaN for a value outside their range, and nowhere else."""

# Families whose draws match their density, and which raise or give NaN on an invalid parameter.
_STRICT = (
    *(pm.Normal, pm.HalfNormal, pm.LogNormal, pm.TruncatedNormal, pm.SkewNormal, pm.StudentT),
    *(pm.Cauchy, pm.Laplace, pm.Logistic, pm.Gumbel, pm.Moyal, pm.VonMises, pm.Pareto),
    *(pm.Exponential, pm.Gamma, pm.InverseGamma, pm.Beta, pm.Uniform, pm.Triangular),
    *(pm.MvNormal, pm.Dirichlet, pm.ZeroSumNormal, pm.RandomWalk, pm.AR, pm.DiracDelta),
    *(pm.Bernoulli, pm.Binomial, pm.BetaBinomial, pm.Poisson, pm.NegativeBinomial, pm.Geometric),
    *(pm.DiscreteUniform, pm.Multinomial),
)
# These match too, but draw on regardless of an invalid parameter, which the density rules out.
_LENIENT = (
    *(pm.HalfCauchy, pm.HalfStudentT, pm.Weibull, pm.Kumaraswamy, pm.AsymmetricLaplace),
    *(pm.ExGaussian, pm.MvStudentT, pm.Categorical, pm.Mixture),
)
_STRICT_OPS = {family.rv_type for family in _STRICT}
_LENIENT_OPS = {family.rv_type for family in _LENIENT}


def only_restricts(rv: Variable, transform: Any) -> bool:
    """Say whether a transform at most rules out some values, and favours none of the others."""
    return all(isinstance(link, Ordered) or _is_plain(rv, link) for link in links(transform))


def links(transform: Any) -> list[Any]:
    if isinstance(transform, ChainedTransform):
        return [link for part in transform.transform_list for link in links(part)]
    return [] if transform is None else [transform]


def allowed_by(potential: Variable) -> Variable | None:
    """Return the condition of a Potential that is a constant where it holds and -inf elsewhere."""
    term = unpadded(potential)
    if isinstance(operation(term), scalar.Log) and bare(term.owner.inputs[0]).dtype == "bool":
        return term.owner.inputs[0]
    if not isinstance(operation(term), scalar.Switch):
        return None
    condition, *branches = term.owner.inputs
    for holds, (inside, outside) in ((True, branches), (False, branches[::-1])):
        inside = bare(inside)
        is_level = isinstance(inside, Constant) and inside.ndim == 0 and np.isfinite(inside.data)
        if is_level and equals(outside, -np.inf):
            return condition.astype("bool") if holds else ~condition.astype("bool")
    return None


def is_exact(
    expressions: Expressions, variables: tuple[Variable, ...], potentials: list[Variable]
) -> bool:
    if any(allowed_by(potential) is None for potential in potentials):
        return False
    for rv in variables:
        chain = links(expressions.model.rvs_to_transforms[rv])
        if not all(_is_plain(rv, link) for link in chain):
            return False
        if len(chain) > 1 and not all(isinstance(link, RESTRICTING) for link in chain):
            return False
    families = [expressions.distribution(rv) for rv in variables]
    signs = signs_of(expressions, families)
    return all(_follows_density(node, signs) for node in nodes(families) if is_distribution(node))


def _is_plain(rv: Variable, transform: Any) -> bool:
    if isinstance(transform, (*RESTRICTING, Centred)):
        return True
    default = default_transform(rv.owner.op, rv)
    # A ZeroSumTransform names its axes, and is not the default if they are others.
    axes = [getattr(candidate, "zerosum_axes", None) for candidate in (transform, default)]
    return type(transform) is type(default) and axes[0] == axes[1]


def _follows_density(node: Apply, signs: Signs) -> bool:
    op = node.op
    if type(op) in _STRICT_OPS:
        return True
    if type(op) in _LENIENT_OPS:
        parameters = [v for v in op.dist_params(node) if not (v.owner and is_distribution(v.owner))]
        return all(v not in signs.varying or signs.sign(v) == 1 for v in parameters)
    if isinstance(op, pm.Truncated.rv_type):
        return type(op.base_rv_op) in _STRICT_OPS
    if isinstance(op, CustomSymbolicDistRV) and op.inline_logprob:
        # PyMC derives the density from the graph that draws.
        inner = [part for part in nodes(op.inner_outputs) if is_distribution(part)]
        is_fixed = not signs.varying.intersection(node.inputs)
        return all(
            type(p.op) in _STRICT_OPS or (is_fixed and type(p.op) in _LENIENT_OPS) for p in inner
        )
    return False
