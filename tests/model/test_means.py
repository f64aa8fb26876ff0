"""Every default reward is the mean of the observed variable's draws."""

import numpy as np
import pymc as pm
import pytest

from pmbandit.model.graphs.basic import Interpreted
from pmbandit.model.meaning.means import TRUSTED_MEANS, default_reward
from tests.statistics import limit

LIKELIHOODS = [
    (pm.Bernoulli, {"p": 0.3}),
    (pm.Beta, {"alpha": 2, "beta": 5}),
    (pm.BetaBinomial, {"n": 9, "alpha": 2, "beta": 5}),
    (pm.Binomial, {"n": 9, "p": 0.3}),
    (pm.DiracDelta, {"c": 2.0}),
    (pm.DiscreteUniform, {"lower": 2, "upper": 7}),
    (pm.Exponential, {"lam": 3}),
    (pm.Gamma, {"alpha": 2, "beta": 5}),
    (pm.Geometric, {"p": 0.3}),
    (pm.Gumbel, {"mu": 1, "beta": 2}),
    (pm.HalfNormal, {"sigma": 3}),
    (pm.InverseGamma, {"alpha": 6, "beta": 2}),
    (pm.Kumaraswamy, {"a": 2, "b": 5}),
    (pm.Laplace, {"mu": 1, "b": 2}),
    (pm.Logistic, {"mu": 1, "s": 2}),
    (pm.LogNormal, {"mu": 1, "sigma": 0.5}),
    (pm.NegativeBinomial, {"mu": 4, "alpha": 2}),
    (pm.Normal, {"mu": 1, "sigma": 2}),
    (pm.Pareto, {"alpha": 6, "m": 2}),
    (pm.Poisson, {"mu": 3}),
    (pm.SkewNormal, {"mu": 1, "sigma": 2, "alpha": 3}),
    (pm.StudentT, {"nu": 6, "mu": 1, "sigma": 2}),
    (pm.Triangular, {"lower": 1, "c": 2, "upper": 7}),
    (pm.Uniform, {"lower": 1, "upper": 4}),
    (pm.Weibull, {"alpha": 2, "beta": 5}),
    (pm.ZeroInflatedPoisson, {"psi": 0.3, "mu": 4}),
]


@pytest.mark.parametrize(
    ("family", "parameters"), LIKELIHOODS, ids=lambda v: getattr(v, "__name__", "")
)
def test_the_default_reward_is_the_mean_of_draws(family, parameters):
    count = 20_000
    with pm.Model() as model:
        rv = family("obs", **parameters, observed=pm.Data("y", np.ones(count)))
    mean, draws = Interpreted([], [default_reward(model), rv])(rng=np.random.default_rng(0))
    error = draws.std() / np.sqrt(count)
    assert abs(mean[0] - draws.mean()) <= limit(len(LIKELIHOODS)) * error


def test_every_trusted_mean_is_checked():
    checked = {type(family.dist(**values).owner.op).__name__ for family, values in LIKELIHOODS}
    assert checked >= TRUSTED_MEANS
