"""The shipped approximations, on posteriors for which what each should give is known."""

import numpy as np
import pytest
from scipy import special

import pmbandit as pb
from pmbandit.approximate import Bootstrap, Langevin, Laplace, Variational
from tests import models
from tests.statistics import assert_moments

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 10)) + RNG.normal(size=(60, 1))
Y = RNG.normal(X.sum(axis=1))
PRECISION = X.T @ X + np.eye(10) / 10
COVARIANCE = np.linalg.inv(PRECISION)
MEAN = COVARIANCE @ X.T @ Y


def linear_draws(sampler, count=1000):
    bandit = pb.Bandit(models.linear(), X[:2], {"x": X, "y": Y}, sampler=sampler, random_seed=1)
    return np.array([decision.theta["theta"] for decision in bandit.ask_batch(count)])


def whitened(draws):
    return (draws - MEAN) @ np.linalg.cholesky(PRECISION)


def logits(sampler, count=1500):
    """Return draws of the log odds of a rate whose posterior is Beta(2, 9), which is skewed."""
    bandit = pb.Bandit(
        models.beta_arms(), [*"ABC"], models.counts(A=(1, 8)), sampler=sampler, random_seed=1
    )
    return special.logit([decision.theta["p"][0] for decision in bandit.ask_batch(count)])


EXACT_LOGIT = special.digamma(2) - special.digamma(9), np.sqrt(special.polygamma(1, [2, 9]).sum())


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_laplace_is_a_gaussian_posterior_itself(scale):
    assert_moments(whitened(linear_draws(Laplace(scale=scale))), 0, scale)


def test_langevin_is_too_wide_by_its_known_bias_until_it_is_adjusted():
    plain = whitened(linear_draws(Langevin(step_size=0.5, steps=20)))
    assert_moments(plain, 0, (1 - 0.5 / 2) ** -0.5)
    assert_moments(whitened(linear_draws(Langevin(step_size=0.5, steps=20, metropolis=True))), 0, 1)


@pytest.mark.parametrize("precondition", [True, False])
def test_adjusted_langevin_follows_a_skewed_posterior(precondition):
    sampler = Langevin(step_size=0.5, steps=30, metropolis=True, precondition=precondition)
    assert_moments(logits(sampler), *EXACT_LOGIT)


def test_that_check_fails_for_laplace():
    with pytest.raises(AssertionError):
        assert_moments(logits(Laplace()), *EXACT_LOGIT)


def test_the_bootstrap_is_weighted_ridge_regression_towards_a_prior_draw():
    rng, expected = np.random.default_rng(1), []
    for weights in rng.exponential(size=(20_000, len(X))):
        anchor, weighted = rng.normal(0, np.sqrt(10), 10), X.T * weights
        expected.append(np.linalg.solve(weighted @ X + np.eye(10) / 10, weighted @ Y + anchor / 10))
    assert_moments(linear_draws(Bootstrap(), 500), np.mean(expected, 0), np.std(expected, 0))


def test_the_bootstrap_keeps_the_prior_of_an_arm_without_rows():
    history = models.counts(A=(1, 8))
    bandit = pb.Bandit(models.beta_arms(), [*"ABC"], history, sampler=Bootstrap(), random_seed=1)
    assert_moments([decision.theta["p"][1] for decision in bandit.ask_batch(400)], 0.5, 12**-0.5)


@pytest.mark.slow
@pytest.mark.parametrize("full_rank", [False, True])
def test_advi_gives_the_normal_that_minimises_its_divergence(full_rank):
    draws = linear_draws(Variational(full_rank=full_rank, iterations=2000), 4000)
    sds = np.sqrt(np.diag(COVARIANCE)) if full_rank else np.diag(PRECISION) ** -0.5
    assert np.abs(whitened(draws).mean(axis=0)).max() < 0.25
    np.testing.assert_allclose(draws.std(axis=0), sds, rtol=0.15)


@pytest.mark.slow
def test_advi_moves_from_the_mode_towards_the_mean_and_repeats_itself():
    draws = logits(Variational(iterations=2000), 4000)
    assert abs(draws.mean() - EXACT_LOGIT[0]) < 0.08 < abs(np.log(2 / 9) - EXACT_LOGIT[0]) / 2
    np.testing.assert_array_equal(logits(Variational(iterations=2000), 5), draws[:5])


@pytest.mark.parametrize(
    "build",
    [
        lambda: Laplace(scale=-1),
        lambda: Langevin(step_size=0),
        lambda: Langevin(steps=0.5),
        lambda: Langevin(metropolis="yes"),
        lambda: Variational(iterations=0),
        lambda: pb.Bandit(models.linear(), sampler=Laplace),
    ],
)
def test_bad_options_are_refused(build):
    with pytest.raises(pb.DataError):
        build()
