"""The reward as the user gave it, or the mean of the one observed variable."""

from collections.abc import Callable, Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.truncated import TruncatedRV
from pymc.exceptions import UndefinedMomentException
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import walk
from pytensor.tensor.random.type import RandomType

from pmbandit.errors import ModelError
from pmbandit.model.graphs.axes import follow
from pmbandit.model.graphs.basic import (
    bare,
    inner_outputs,
    is_distribution,
    nodes,
    reads,
    substitute,
)
from pmbandit.model.graphs.private import TRUSTED_MEANS, Kind, kind_of, mean_given
from pmbandit.model.meaning.arithmetic import evaluated
from pmbandit.model.meaning.bounded import censored_mean, tail_of, truncated_mean
from pmbandit.model.meaning.roles import axes_of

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
    (rv,) = model.observed_RVs
    if labels := _unordered_labels(model, rv):
        raise ModelError(
            f"Nobody has said which of the labels {list(labels[:20])} of {rv.name!r} is better, so "
            f"there is no default reward. {_ASK_FOR_REWARD} A Bambi formula can name the success, "
            "as in answer['yes'] ~ x. Labels that have an order can be an ordered pd.Categorical."
        )
    # Bambi's truncated() says which rows are missing from the data, and not what an action earns.
    return outcome_mean(model, rv, is_untruncated=getattr(rv.tag, "truncates_data_only", False))


def _unordered_labels(model: Any, rv: Variable) -> Sequence[Any]:
    """Return an outcome's labels, if their codes are in an order that nobody chose."""
    column = bare(model.rvs_to_values[rv])
    is_categorical = kind_of(rv.owner.op) == Kind.CATEGORICAL
    if is_categorical and f"{rv.name}_probs" in model.named_vars:  # As ordinal families name it.
        return ()
    if hasattr(column.tag, "has_order"):  # Its translation from a table or a formula knows.
        return () if column.tag.has_order else column.tag.labels
    if not is_categorical:
        return ()
    chances, order = rv.owner.inputs[-1], list(nodes([rv]))
    for variable in model.named_vars.values():
        for place, axis in enumerate(axes_of(model, variable)):
            is_text = any(isinstance(label, str) for label in axis.labels)
            if is_text and (chances, chances.ndim - 1) in follow(variable, place, order).possible:
                return axis.labels
    return ()


def outcome_mean(model: Any, rv: Variable, *, is_untruncated: bool = False) -> Variable:
    """Return the mean of an observed variable, or raise a `ModelError` if it has no formula."""
    value = model.rvs_to_values[rv]
    if bare(value).owner is not None:
        raise ModelError(
            f"{rv.name!r} observes a function of its column, so its mean is not the mean "
            f"outcome. {_ASK_FOR_REWARD}"
        )
    try:
        expected = _mean(_untruncated(rv) if is_untruncated else rv)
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
    if kind not in TRUSTED_MEANS and kind not in OWN_MEANS:
        raise NotImplementedError
    # PyMC 5 holds a small whole number as int8, in which a sum of two may overflow.
    parameters = {each: pt.cast(each, "float64") for each in op.dist_params(node)}
    if kind in OWN_MEANS:
        return OWN_MEANS[kind](*(parameters[each] for each in op.dist_params(node)))
    return mean_given(op, rv, *(parameters.get(each, each) for each in node.inputs))


def _untruncated(rv: Variable) -> Variable:
    node = rv.owner
    if kind_of(node.op) == Kind.TRUNCATED_NORMAL:
        return pm.Normal.dist(*node.op.dist_params(node)[:2])
    return node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()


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
