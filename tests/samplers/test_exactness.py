"""`ask`'s own draws against closed forms and quadrature."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmbandit as pb
from pmbandit.samplers import chain, monitor
from pmbandit.samplers.diagnostics.mixing import Mixing
from tests import models
from tests.models import ONE_ARM
from tests.statistics import assert_independent, assert_moments, limit
from tests.zoo import ZOO
from tests.zoo.play import play

SAMPLERS = pytest.mark.parametrize("sampler", ["nuts", "smc"])
FEATURES = np.random.default_rng(0).uniform(-1, 1, (100, 10)) / np.sqrt(10)


def assert_normal(draws, mean, sd):
    """Check the mean and the variance by their exact laws: that of a few squares is skewed."""
    standard, count = (np.array(draws) - mean) / sd, len(draws)
    spread = stats.norm.ppf(stats.chi2.cdf(standard @ standard, count))
    scores = np.array([standard.mean() * np.sqrt(count), spread])
    assert np.abs(scores).max() < limit(2), f"z-scores of mean and variance: {scores}"


def first_draws_after_a_shock(sampler, count):
    def first_draw(seed):
        model, history = models.normal_mean(100), {"y": [-30.0]}
        bandit = pb.Bandit(model, ONE_ARM, history, sampler=sampler, random_seed=seed)
        bandit.tell(bandit.ask(), 90.0)
        return bandit.ask().theta["mu"]

    return [first_draw(seed) for seed in range(count)]


def play_linear(sampler, rounds, seed):
    """Return the bandit, its exact posterior, and each round's draw whitened by that round's."""
    rng = np.random.default_rng(seed)
    means = FEATURES @ rng.normal(0, np.sqrt(10), 10)
    bandit = pb.Bandit(models.linear(), {"x": FEATURES}, sampler=sampler, random_seed=seed)
    exact, whitened = models.LinearPosterior(), []
    for _ in range(rounds):
        decision = bandit.ask()
        whitened.append(exact.whiten(decision.theta["theta"]))
        outcome = rng.normal(means[decision.index])
        bandit.tell(decision, outcome)
        exact.add(FEATURES[decision.index], outcome)
    return bandit, exact, np.array(whitened)


def asks_in_a_row(sampler):
    """Return enough rewards and log densities to tell an autocorrelation of 0.055 from 0.035."""
    bandit, exact, _ = play_linear(sampler, 1000, seed=1)
    thetas = np.array([bandit.ask().theta["theta"] for _ in range(40_000)])
    return np.column_stack([thetas @ FEATURES[0], (exact.whiten(thetas) ** 2).sum(axis=1)])


@SAMPLERS
def test_draws_from_a_skewed_prior(sampler):
    problem = ZOO["pricing"]()
    bandit = pb.Bandit(problem.model, {"price": [5]}, [], sampler=sampler, random_seed=1)
    thetas = [bandit.ask().theta for _ in range(4000)]
    assert_moments([[t["appeal"], np.log(t["sensitivity"])] for t in thetas], [3, -1], [2, 1])


@pytest.mark.parametrize(
    ("sampler", "count"), [("nuts", 300), pytest.param("smc", 200, marks=pytest.mark.slow)]
)
def test_the_first_draw_after_a_shock(sampler, count):
    variance = 1 / (2 + 1e-4)
    assert_normal(first_draws_after_a_shock(sampler, count), 60 * variance, np.sqrt(variance))


def test_the_arm_just_played_among_many_is_drawn_right_without_a_warm_up_each(monkeypatch):
    with pm.Model() as model:
        mean = pm.Normal("mean", 0, 1, shape=300)[pm.Data("arm", np.zeros(0, int))]
        pm.Normal("reward", mean, 1, observed=pm.Data("y", np.zeros(0)))
    rng, search, searches = np.random.default_rng(1), chain.search, []
    monkeypatch.setattr(chain, "search", lambda *given: searches.append(1) or search(*given))
    whitened = []
    for seed in range(8):
        bandit, truth = pb.Bandit(model, range(300), random_seed=seed), rng.normal(size=300)
        precisions, sums, decision = np.ones(300), np.zeros(300), bandit.ask()
        for _ in range(250):
            bandit.tell(decision, outcome := rng.normal(truth[arm := decision.index]))
            precisions[arm] += 1
            sums[arm] += outcome
            decision = bandit.ask()
            error = decision.theta["mean"][arm] - sums[arm] / precisions[arm]
            whitened.append(error * np.sqrt(precisions[arm]))
    assert_normal(whitened, 0, 1)
    assert len(searches) < 0.04 * len(whitened)


def test_a_sampler_blind_to_shocks_would_be_caught(monkeypatch):
    monkeypatch.setattr(monitor, "_shift", lambda log_weights: 0.0)
    with pytest.raises(AssertionError):
        assert_normal(first_draws_after_a_shock("nuts", 50), 30, np.sqrt(0.5))


@SAMPLERS
def test_every_draw_of_an_adaptive_run_and_those_after_it(sampler):
    bandit, exact, whitened = play_linear(sampler, 1000, seed=2)
    assert_moments(whitened, 0, 1)
    after = [bandit.ask().theta["theta"] for _ in range(3000)]
    assert_moments(exact.whiten(np.array(after)), 0, 1)


@pytest.mark.slow
def test_each_early_round_across_independent_runs():
    whitened = np.array([play_linear("nuts", 30, seed)[2] for seed in range(500)])
    assert_moments(whitened.reshape(500, -1), 0, 1)
    assert_moments(whitened.reshape(-1), 0, 1)


@SAMPLERS
def test_pricing_matches_quadrature_after_1000_rounds(sampler):
    bandit = play(ZOO["pricing"](), 1000, sampler=sampler)
    thetas = [bandit.ask().theta for _ in range(3000)]
    draws = np.array([[t["appeal"], np.log(t["sensitivity"])] for t in thetas])
    axes = np.linspace(draws.mean(0) - 8 * draws.std(0), draws.mean(0) + 8 * draws.std(0), 120)
    grid = np.stack(np.meshgrid(*axes.T), axis=-1).reshape(-1, 2)
    price, sold = bandit.history[["price", "sold"]].to_numpy().T
    logits = grid[:, :1] - np.exp(grid[:, 1:]) * price
    log_density = special.log_expit(logits * (2 * sold - 1)).sum(axis=1)
    weights = special.softmax(log_density + stats.norm.logpdf(grid, [3, -1], [2, 1]).sum(axis=1))
    mean = weights @ grid
    assert_moments(draws, mean, np.sqrt(weights @ (grid - mean) ** 2))


@SAMPLERS
def test_asks_in_a_row_are_uncorrelated(sampler):
    assert_independent(asks_in_a_row(sampler))


@pytest.mark.parametrize("name", ["pricing", "beta_arms"])
def test_asks_in_a_row_are_uncorrelated_on_skewed_posteriors(name):
    bandit = play(ZOO[name](), 10, sampler="nuts")
    first = {key: [values[0]] for key, values in bandit.history.iloc[:, :1].items()}
    decisions = [bandit.ask(actions=pb.Finite(first)) for _ in range(40_000)]
    assert_independent([[decision.value, decision.diagnostics["lp"]] for decision in decisions])


def test_two_transitions_a_draw_would_be_caught(monkeypatch):
    monkeypatch.setattr(Mixing, "with_margin", lambda self, size: 2)
    with pytest.raises(AssertionError):
        assert_independent(asks_in_a_row("nuts"))
