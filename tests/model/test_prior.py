"""Forward draws are called exact only where they follow the prior's density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms
from scipy import stats

from pmbandit.model import compile_model
from pmbandit.model.graphs.basic import Interpreted
from tests.statistics import assert_moments, assert_shares, limit


def built(write):
    with pm.Model() as model:
        write()
        pm.Normal("obs", 0, 1, observed=pm.Data("y", np.zeros(0)))
    return compile_model(model)


def exact(write, count=4000):
    model = built(write)
    assert model.prior.is_exact
    thetas, positions = model.prior.exact(count, np.random.default_rng(1))
    assert len(thetas) == len(positions) == count
    return model, thetas, positions


def one(family, *parameters, **named):
    return lambda: family("v", *parameters, **named)


def scale():
    return pm.Gamma("scale", 20, 20)


COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])

FAMILIES = {
    "Normal": lambda: pm.Normal("v", pm.Normal("a", shape=(2, 1)), scale(), shape=(2, 3)),
    "HalfNormal": lambda: pm.HalfNormal("v", scale()),
    "LogNormal": one(pm.LogNormal, 1, 2),
    "TruncatedNormal": lambda: pm.TruncatedNormal("v", pm.Normal("a"), 2, lower=0, upper=3),
    "SkewNormal": one(pm.SkewNormal, mu=1, sigma=2, alpha=3),
    "StudentT": one(pm.StudentT, 3, mu=1, sigma=2),
    "Cauchy": one(pm.Cauchy, 1, 2),
    "Laplace": one(pm.Laplace, 1, 2),
    "Logistic": one(pm.Logistic, 1, 2),
    "Gumbel": one(pm.Gumbel, 1, 2),
    "Moyal": one(pm.Moyal, 1, 2),
    "VonMises": one(pm.VonMises, 0.5, 5),
    "Pareto": one(pm.Pareto, 3, 2),
    "Exponential": one(pm.Exponential, 3),
    "InverseGamma": one(pm.InverseGamma, 3, 2),
    "Beta": lambda: pm.Beta("v", mu=pm.Beta("a", 30, 20), nu=10 * scale(), shape=2),
    "Uniform": lambda: pm.Uniform("v", -1, scale()),
    "Triangular": one(pm.Triangular, lower=0, c=1, upper=4),
    "MvNormal": lambda: pm.MvNormal("v", pm.Normal("a", shape=2), scale() * COVARIANCE),
    "MvStudentT": one(pm.MvStudentT, 5, mu=np.ones(2), scale=COVARIANCE),
    "Dirichlet": lambda: pm.Dirichlet("v", scale() * np.arange(2, 5), shape=(2, 3)),
    "ZeroSumNormal": lambda: pm.ZeroSumNormal("v", scale(), shape=(2, 3)),
    "RandomWalk": lambda: pm.GaussianRandomWalk(
        "v", 1, scale(), init_dist=pm.Normal.dist(), steps=3
    ),
    "AR": one(pm.AR, [0.5], 2, init_dist=pm.Normal.dist(), steps=3),
    "HalfCauchy": lambda: pm.HalfCauchy("v", scale()),
    "HalfStudentT": one(pm.HalfStudentT, 3, 2),
    "Weibull": one(pm.Weibull, 3, 2),
    "Kumaraswamy": one(pm.Kumaraswamy, 3, 2),
    "AsymmetricLaplace": one(pm.AsymmetricLaplace, kappa=2, mu=1, b=3),
    "ExGaussian": one(pm.ExGaussian, 1, 2, nu=3),
    "Mixture": lambda: pm.NormalMixture("v", pm.Dirichlet("w", [3, 2]), [-1, 2], 1, shape=2),
    "Truncated": one(pm.Truncated, pm.Gamma.dist(3, 1), lower=1, upper=5),
    "CustomDist": one(pm.CustomDist, 2.0, dist=lambda s, size: s * pm.Gumbel.dist(0, 1, size=size)),
    "restricted": one(pm.Normal, 0.5, 1, transform=transforms.log),
    "twice restricted": one(pm.Gamma, 2, 1, transform=transforms.Interval(0, 1), initval=2),
}


def stein_scores(model, positions):
    """Return z-scores of Stein's identity, E[g'(u) + g(u) ∂log p(u)] = 0, for bounded g."""
    parameters = model.parameters
    slope = Interpreted([parameters.position], [pt.grad(parameters.log_prior, parameters.position)])
    slopes = np.array([slope(position)[0] for position in positions])
    spread = stats.iqr(positions, axis=0)
    wave = np.tanh((positions - np.median(positions, axis=0)) / spread)
    terms = np.hstack([slopes, (1 - wave**2) / spread + wave * slopes])
    return terms.mean(axis=0) / terms.std(axis=0) * np.sqrt(len(terms))


@pytest.mark.parametrize("write", FAMILIES.values(), ids=FAMILIES)
def test_exact_draws_follow_the_density(write):
    model, thetas, positions = exact(write, 1500)
    scores = stein_scores(model, positions)
    assert np.abs(scores).max() < limit(scores.size * len(FAMILIES))
    natural = list(model.parameters.natural_values.values())
    values = Interpreted([model.parameters.position], natural)(positions[0])
    np.testing.assert_allclose(np.concatenate([v.ravel() for v in values]), thetas[0], atol=1e-9)


def test_planted_draws_of_another_scale_are_caught():
    model, _, positions = exact(FAMILIES["Laplace"], 1500)
    scores = stein_scores(model, 1 + 1.3 * (positions - 1))
    assert np.abs(scores).max() > limit(scores.size * len(FAMILIES))


def normal_logp(value):
    return -(value**2)


INEXACT = {
    "flat": one(pm.Flat),
    "only a logp": one(pm.CustomDist, logp=normal_logp),
    "unrelated random": one(
        pm.CustomDist, logp=normal_logp, random=lambda rng, size: rng.normal(size=size)
    ),
    "unrelated dist": one(
        pm.CustomDist, logp=normal_logp, dist=lambda size: pm.Normal.dist(size=size)
    ),
    "such a component": one(
        pm.Mixture, [0.5, 0.5], [pm.CustomDist.dist(logp=normal_logp), pm.Normal.dist()]
    ),
    "ordered": one(pm.Normal, [0, 1], 1, transform=transforms.ordered),
    "projected": one(pm.Normal, [0, 1], 1, transform=transforms.ZeroSumTransform([-1])),
    "reweighted": lambda: pm.Potential("p", -(pm.Normal("v") ** 2)),
    "softly restricted": lambda: pm.Potential("p", pt.switch(pm.Normal("v") > 0, 0, -5)),
    "scale of either sign": lambda: pm.HalfCauchy("v", pm.Normal("a", 1)),
}


@pytest.mark.parametrize("write", INEXACT.values(), ids=INEXACT)
def test_other_priors_have_no_exact_draws(write):
    model = built(write)
    thetas, positions = model.prior.exact(10, np.random.default_rng(1))
    assert not model.prior.is_exact
    assert thetas.shape == (0, model.layout.size)
    assert positions.shape == (0, len(model.parameters.start))


def test_an_invalid_parameter_gives_no_draws():
    prior = built(lambda: pm.Normal("v", 0, pm.Normal("a", 0.5))).prior
    assert not len(prior.exact(1, np.random.default_rng(1))[0])


@pytest.mark.parametrize(
    "restriction",
    [
        lambda v: pt.switch(v > 0, 0, -np.inf),
        lambda v: pt.switch(v <= 0, -np.inf, 1.5),
        lambda v: pt.log(v > 0),
    ],
)
def test_a_potential_may_rule_out_draws(restriction):
    _, thetas, _ = exact(lambda: pm.Potential("p", restriction(pm.Normal("v", shape=2))))
    assert_moments(thetas, stats.halfnorm.mean(), stats.halfnorm.std())


def test_draws_that_underflow_are_kept():
    _, thetas, positions = exact(
        lambda: (pm.Gamma("v", 0.001, 0.001), pm.Dirichlet("w", np.full(4, 0.005)))
    )
    assert np.isfinite(thetas).all()
    assert (~np.isfinite(positions[:, :2])).mean(axis=0).min() > 0.05
    below = stats.gamma.cdf(1e-100, 0.001, scale=1000)
    assert_shares((thetas[:, 0] < 1e-100).astype(int), [1 - below, below])
    assert_shares(thetas[:, 1:].argmax(axis=1), [0.25] * 4)


def test_discrete_parameters_come_last_and_follow_their_parents():
    def write():
        count = pm.Poisson("count", pm.Gamma("rate", 4, 2))
        pm.Binomial("kept", count, 0.5)
        pm.Categorical("kind", pm.Dirichlet("shares", [1, 3]))

    model, thetas, positions = exact(write)
    values = model.layout.unpack(thetas)
    assert_moments(values["kept"], 1, np.sqrt(1.25))
    assert_shares(values["kind"], [0.25, 0.75])
    np.testing.assert_array_equal(thetas[:, -3:], positions[:, -3:])


def test_long_random_walks_of_unknown_pace_are_drawn():
    def write():
        for name in "ab":
            sigma = pm.Exponential(f"{name}_sigma", 50)
            pm.GaussianRandomWalk(name, 0, sigma, init_dist=pm.Normal.dist(), steps=100)

    model, thetas, _ = exact(write)
    values = model.layout.unpack(thetas)
    assert_moments(values["a_sigma"], 0.02, 0.02)
    assert_moments(np.diff(values["b"]) / values["b_sigma"][:, None], 0, 1)


def test_a_centred_hsgp_is_drawn():
    def write():
        amplitude, length = pm.HalfNormal("amplitude"), pm.LogNormal("length", 0, 0.3)
        covariance = amplitude**2 * pm.gp.cov.ExpQuad(1, length)
        process = pm.gp.HSGP(m=[40], c=2, cov_func=covariance, parametrization="centered")
        return process.prior("f", X=pm.Data("x", np.array([[0.0], [10.0]])))

    with pm.Model() as source:
        pm.Normal("obs", write(), 1, observed=pm.Data("y", np.zeros(2)))
    model = compile_model(source)
    values = model.layout.unpack(model.prior.exact(4000, np.random.default_rng(1))[0])
    frequency = np.pi / 20
    power = (
        np.sqrt(2 * np.pi) * values["length"] * np.exp(-((frequency * values["length"]) ** 2) / 2)
    )
    assert_moments(values["f_hsgp_coeffs"][:, 0] / values["amplitude"] / np.sqrt(power), 0, 1)
