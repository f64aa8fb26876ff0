"""The reward as the user gave it, or the mean of the one observed variable."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.moments.means import mean
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import UndefinedMomentException
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import walk
from pytensor.tensor.random.type import RandomType

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import bare, inner_outputs, is_distribution, reads, substitute
from pmbandit.model.graphs.private import TRUSTED_MEANS, Kind, kind_of
from pmbandit.model.meaning.arithmetic import evaluated
from pmbandit.model.meaning.bounded import censored_mean, tail_of, truncated_mean

OWN_MEANS: dict[str, Callable[..., Variable]] = {
    Kind.CATEGORICAL: lambda p: (p * pt.arange(p.shape[-1])).sum(axis=-1),
    Kind.EX_GAUSSIAN: lambda mu, sigma, nu: mu + nu,
    Kind.WALD: lambda mu, lam, alpha: mu + alpha,
    Kind.SKEW_STUDENT: lambda a, b, mu, sigma: (
        mu
        + sigma
        * (a - b)
        * pt.sqrt(a + b)
        / 2
        * pt.exp(pt.gammaln(a - 0.5) + pt.gammaln(b - 0.5) - pt.gammaln(a) - pt.gammaln(b))
    ),
}

_ASK_FOR_REWARD = (
    "Say what to maximise: add pm.Deterministic('f', ...) with the expected reward of each row, "
    "and pass reward='f'. For a Bambi model, use the family's parameters, as in reward='mu' or "
    "reward='price * p'."
)


def named_reward(model: Any, reward: Any) -> Variable | None:
    """Return the variable that `reward=` stands for, or None for the default."""
    if isinstance(reward, str):
        return model.named_vars[reward] if reward in model.named_vars else evaluated(model, reward)
    if reward is not None and not isinstance(reward, pt.TensorVariable):
        raise ModelError(
            f"reward= takes a name or a tensor expression, not {reward!r}. {_ASK_FOR_REWARD}"
        )
    return reward


def by_names(model: Any, variable: Any) -> Variable:
    """Return an expression of a copy of a model, or of one with the same names, as this one's."""
    named = model.named_vars
    found = walk([variable], lambda v: () if v.name in named or not v.owner else v.owner.inputs)
    others = {v: named[v.name] for v in found if named.get(v.name, v) is not v}
    return substitute([variable], others)[0] if others else variable


def default_reward(model: Any) -> Variable:
    """Return the mean of the one observed variable."""
    if len(model.observed_RVs) != 1:
        raise ModelError(
            f"The model has {len(model.observed_RVs)} observed variables, so there is no default "
            f"reward. {_ASK_FOR_REWARD}"
        )
    return outcome_mean(model, model.observed_RVs[0])


def outcome_mean(model: Any, rv: Variable) -> Variable:
    """Return the mean of an observed variable, or raise a `ModelError` if it has no formula."""
    value = model.rvs_to_values[rv]
    if bare(value).owner is not None:
        raise ModelError(
            f"{rv.name!r} observes a function of its column, so its mean is not the mean "
            f"outcome. {_ASK_FOR_REWARD}"
        )
    try:
        expected = _mean(rv)
    except (NotImplementedError, UndefinedMomentException) as error:
        raise ModelError(
            f"pmbandit has no formula for the mean of {rv.name!r}. {_ASK_FOR_REWARD}"
        ) from error
    if bare(value) in reads([expected]):
        raise ModelError(
            f"The distribution of {rv.name!r} reads its own outcome, as a censoring time does, so "
            f"a new row has no mean. {_ASK_FOR_REWARD}"
        )
    # The shape is the outcome's even where no parameter has a value a row.
    return pt.second(value, expected)


def _mean(rv: Variable) -> Variable:
    node, op, kind = rv.owner, rv.owner.op, kind_of(rv.owner.op)
    if kind in (Kind.MIXTURE, Kind.HURDLE):
        _, weights, *components = node.inputs
        if len(components) == 1:
            return (weights * _mean(components[0])).sum(axis=-1)
        return pt.add(*(weights[..., k] * _mean(each) for k, each in enumerate(components)))
    if kind == Kind.CENSORED:
        base, lower, upper = node.inputs
        return censored_mean(
            tail_of(base.owner.op, base.owner.op.dist_params(base.owner)), lower, upper
        )
    if kind == Kind.TRUNCATED_NORMAL:
        *parameters, lower, upper = op.dist_params(node)
        return truncated_mean(
            tail_of(pt.random.normal, parameters), lower, upper, is_discrete=False
        )
    if isinstance(op, TruncatedRV):
        *inputs, lower, upper = node.inputs
        tail = tail_of(op.base_rv_op, op.base_rv_op.dist_params(op.base_rv_op.make_node(*inputs)))
        return truncated_mean(tail, lower, upper, is_discrete=not rv.dtype.startswith("float"))
    if isinstance(op, CustomSymbolicDistRV) and op.inline_logprob:
        inner = inner_outputs(node)[rv.index]
        if inner.owner and is_distribution(inner.owner):
            return _mean(inner)
    if kind in OWN_MEANS:
        return OWN_MEANS[kind](*op.dist_params(node))
    if kind not in TRUSTED_MEANS:
        raise NotImplementedError
    return mean(rv)


def check_reward(model: Any, reward: Variable, outcomes: list[Variable]) -> None:
    """Refuse a reward that is not a function of θ, the action and the context."""
    read = reads([reward], stop=model.basic_RVs)
    for source in (source for source in [*model.observed_RVs, *outcomes] if source in read):
        raise ModelError(
            f"The reward reads the outcome {source.name!r}, which is not known when an action is "
            "chosen. Use its expected value: with a purchase of probability p, write "
            "pm.Deterministic('revenue', price * p), not price * purchase. In a Bambi model, name "
            "the family's parameter, such as 'mu' or 'p'."
        )
    if any(isinstance(variable.type, RandomType) for variable in read):
        raise ModelError(
            "The reward reads a random variable that is not part of this model. Build it from "
            "the model's own variables, or pass the name of a Deterministic."
        )
