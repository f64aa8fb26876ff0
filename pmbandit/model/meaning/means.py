"""The reward as the user gave it, or the mean of the one observed variable."""

from typing import Any

import pytensor.tensor as pt
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType

from pmbandit.errors import ModelError, near_match
from pmbandit.model.graphs.basic import bare, nodes, reads

# PyMC's other means are wrong in some supported release, or have not been checked against draws.
TRUSTED_MEANS = frozenset(
    """BernoulliRV BetaRV BetaBinomialRV BinomialRV DiracDeltaRV DiscreteUniformRV
    ExponentialRV GammaRV GeometricRV GumbelRV HalfNormalRV InvGammaRV KumaraswamyRV LaplaceRV
    LogisticRV LogNormalRV MixtureRV NegBinomialRV NormalRV ParetoRV PoissonRV SkewNormalRV
    StudentTRV TriangularRV UniformRV WeibullBetaRV""".split()  # noqa: SIM905
)

_ASK_FOR_REWARD = (
    "Say what to maximise: add pm.Deterministic('f', ...) with the expected reward of each row, "
    "and pass reward='f'."
)


def named_reward(model: Any, reward: Any) -> Variable | None:
    """Return the variable that `reward=` stands for, or None for the default."""
    if isinstance(reward, str):
        if reward not in model.named_vars:
            raise ModelError(
                f"The model has no variable called {reward!r}."
                f"{near_match(reward, model.named_vars)} {_ASK_FOR_REWARD}"
            )
        return model.named_vars[reward]
    if reward is not None and not isinstance(reward, pt.TensorVariable):
        raise ModelError(
            f"reward= takes a name or a tensor expression, not {reward!r}. {_ASK_FOR_REWARD}"
        )
    return reward


def default_reward(model: Any) -> Variable:
    """Return the mean of the one observed variable."""
    if len(model.observed_RVs) != 1:
        raise ModelError(
            f"The model has {len(model.observed_RVs)} observed variables, so there is no default "
            f"reward. {_ASK_FOR_REWARD}"
        )
    (rv,) = model.observed_RVs
    if bare(model.rvs_to_values[rv]).owner is not None:
        raise ModelError(
            f"{rv.name!r} observes a function of its column, so its mean is not the mean "
            f"outcome. {_ASK_FOR_REWARD}"
        )
    inner = set(ancestors([rv], blockers=model.free_RVs)) - set(model.free_RVs)
    kinds = {
        type(node.op).__name__
        for node in nodes([rv])
        if node.outputs[-1] in inner
        and (isinstance(node.op, RandomVariable) or isinstance(node.outputs[0].type, RandomType))
    }
    problem = f"pmbandit has no trusted formula for the mean of {rv.name!r}. {_ASK_FOR_REWARD}"
    if not kinds | {type(rv.owner.op).__name__} <= TRUSTED_MEANS:
        raise ModelError(problem)
    try:
        return mean(rv)
    except (NotImplementedError, UndefinedMomentException) as error:
        raise ModelError(problem) from error


def check_reward(model: Any, reward: Variable, outcomes: list[Variable]) -> None:
    """Refuse a reward that is not a function of θ, the action and the context."""
    read = reads([reward], stop=model.basic_RVs)
    for source in (source for source in [*model.observed_RVs, *outcomes] if source in read):
        raise ModelError(
            f"The reward reads the outcome {source.name!r}, which is not known when an action is "
            "chosen. Use its expected value: with a purchase of probability p, write "
            "pm.Deterministic('revenue', price * p), not price * purchase."
        )
    if any(isinstance(variable.type, RandomType) for variable in read):
        raise ModelError(
            "The reward reads a random variable that is not part of this model. Build it from "
            "the model's own variables, or pass the name of a Deterministic."
        )
