"""Every default reward is the mean of the observed variable's draws."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.model.graphs.basic import Interpreted
from pmbandit.model.meaning.means import OWN_MEANS, TRUSTED_MEANS, default_reward
from tests.gallery import GALLERY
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
    (pm.AsymmetricLaplace, {"kappa": 2, "mu": 1, "b": 3}),
    (pm.HalfStudentT, {"nu": 6, "sigma": 2}),
    (pm.HyperGeometric, {"N": 20, "k": 7, "n": 9}),
    (pm.Moyal, {"mu": 1, "sigma": 2}),
    (pm.Categorical, {"p": [0.5, 0.1, 0.4]}),
    (pm.OrderedProbit, {"eta": 0.4, "cutpoints": [-1, 0.5, 2], "compute_p": False}),
    (pm.ExGaussian, {"mu": 1, "sigma": 2, "nu": 3}),
    (pm.Wald, {"mu": 2, "lam": 3, "alpha": 1}),
    (pm.SkewStudentT, {"a": 6, "b": 3, "mu": 1, "sigma": 2}),
    (pm.HurdlePoisson, {"psi": 0.6, "mu": 0.7}),
    (pm.HurdleNegativeBinomial, {"psi": 0.6, "mu": 2, "alpha": 1.5}),
    (pm.HurdleGamma, {"psi": 0.6, "alpha": 2, "beta": 3}),
    # PyMC 5 holds each of these numbers in eight bits, and their sums need more.
    (pm.Uniform, {"lower": 100, "upper": 120}),
    (pm.Beta, {"alpha": 100, "beta": 50}),
    (pm.BetaBinomial, {"n": 100, "alpha": 100, "beta": 50}),
    (pm.Triangular, {"lower": 100, "c": 110, "upper": 127}),
    (pm.DiscreteUniform, {"lower": 100, "upper": 120}),
    (pm.HyperGeometric, {"N": 120, "k": 70, "n": 90}),
    (pm.Pareto, {"alpha": 100, "m": 100}),
    (pm.ExGaussian, {"mu": 100, "sigma": 2, "nu": 100}),
    (pm.Wald, {"mu": 100, "lam": 100, "alpha": 100}),
    (pm.Mixture, {"w": [0.5, 0.5], "comp_dists": [pm.Uniform.dist(100, 120), pm.Normal.dist()]}),
    (pm.NormalMixture, {"w": [0.3, 0.7], "mu": [-1, 4], "sigma": 1}),
]


@pytest.mark.parametrize(
    ("family", "parameters"), LIKELIHOODS, ids=lambda v: getattr(v, "__name__", "")
)
def test_90_the_default_reward_is_the_mean_of_draws(family, parameters):
    count = 20_000
    with pm.Model() as model:
        rv = family("obs", **parameters, observed=pm.Data("y", np.ones(count)))
    mean, draws = Interpreted([], [default_reward(model), rv])(rng=np.random.default_rng(0))
    error = draws.std() / np.sqrt(count)
    assert abs(mean[0] - draws.mean()) <= limit(len(LIKELIHOODS)) * error


def test_every_trusted_mean_is_checked():
    checked = {
        type(family.dist(**values).owner.op).__name__
        for family, values in LIKELIHOODS
        if family not in (pm.OrderedProbit, pm.Mixture)
    }
    assert checked >= TRUSTED_MEANS | set(OWN_MEANS)


BASES = [
    (pm.Normal, {"mu": 1, "sigma": 2}, stats.norm(1, 2)),
    (pm.StudentT, {"nu": 4, "mu": 1, "sigma": 2}, stats.t(4, 1, 2)),
    (pm.Logistic, {"mu": 1, "s": 2}, stats.logistic(1, 2)),
    (pm.Laplace, {"mu": 1, "b": 2}, stats.laplace(1, 2)),
    (pm.LogNormal, {"mu": 1, "sigma": 0.5}, stats.lognorm(0.5, scale=np.e)),
    (pm.Exponential, {"lam": 0.5}, stats.expon(scale=2)),
    (pm.Gamma, {"alpha": 3, "beta": 2}, stats.gamma(3, scale=0.5)),
    (pm.Weibull, {"alpha": 1.5, "beta": 3}, stats.weibull_min(1.5, scale=3)),
    (pm.HalfNormal, {"sigma": 3}, stats.halfnorm(scale=3)),
    (pm.Beta, {"alpha": 2, "beta": 5}, stats.beta(2, 5)),
    (pm.Poisson, {"mu": 3}, stats.poisson(3)),
    (pm.NegativeBinomial, {"n": 2, "p": 0.3}, stats.nbinom(2, 0.3)),
    (pm.Binomial, {"n": 9, "p": 0.3}, stats.binom(9, 0.3)),
]


@pytest.mark.parametrize(
    ("family", "parameters", "law"), BASES, ids=lambda v: getattr(v, "__name__", "")
)
def test_censored_and_truncated_means_match_quadrature(family, parameters, law):
    low, high, far = law.ppf([0.3, 0.8, 1 - 1e-5])
    for lower, upper in [(low, high), (low, None), (None, high), (far, None)]:
        with pm.Model() as cut:
            pm.Truncated(
                "obs", family.dist(**parameters), lower, upper, observed=pm.Data("y", [far])
            )
        with pm.Model() as clipped:
            pm.Censored(
                "obs", family.dist(**parameters), lower, upper, observed=pm.Data("y", [far])
            )
        found = Interpreted([], [default_reward(cut), default_reward(clipped)])()
        inside = law.expect(lb=lower, ub=upper, conditional=True)
        expected = law.expect(lambda x, a=lower, b=upper: np.clip(x, a, b))
        assert np.ravel(found) == pytest.approx([inside, expected], rel=1e-4)


def test_98_a_cauchy_between_two_bounds_has_a_mean():
    with pm.Model() as model:
        pm.Truncated("obs", pm.StudentT.dist(1, mu=1), 0, 5, observed=pm.Data("y", np.ones(1)))
    expected = stats.cauchy(1).expect(lb=0, ub=5, conditional=True)
    assert Interpreted([], [default_reward(model)])()[0] == pytest.approx([expected])


def test_a_truncation_far_in_a_tail_has_its_mean_at_the_bound():
    with pm.Model() as model:
        pm.TruncatedNormal("obs", [-20, -500], 1, lower=0, observed=pm.Data("y", np.ones(2)))
    assert Interpreted([], [default_reward(model)])()[0] == pytest.approx([0.04975, 0], abs=3e-3)


def test_the_default_reward_asks_only_for_what_the_mean_reads():
    model = GALLERY["known_errors"].model
    assert pb.Bandit(model, {"x": [0.0, 1.0]}, "model", random_seed=1).ask().action == {"x": 1}


def test_whole_parameters_whose_sum_overflows_a_byte():
    """SciPy is the oracle, because PyMC 5's own draws overflow here."""
    with pm.Model() as model:
        pm.SkewStudentT("obs", a=100, b=90, mu=1, sigma=2, observed=pm.Data("y", np.ones(1)))
    (mean,) = Interpreted([], [default_reward(model)])()
    assert mean == pytest.approx(stats.jf_skew_t(100, 90, loc=1, scale=2).mean())
