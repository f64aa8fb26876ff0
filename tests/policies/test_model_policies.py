import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import pmbandit as pb
from pmbandit.approximate.laplace import normal_at_mode
from pmbandit.policies import BayesUCB, Greedy, Laplace, Thompson
from pmbandit.seeds import generator, seed_sequence
from tests.evaluation.helpers import FEATURES, RATES, arms, counts, pricing, run
from tests.models import linear
from tests.statistics import assert_shares
from tests.zoo import ZOO

SILENT = pb.Feedback(withhold=1)
# Arm 0 has the higher mean, and arm 1 the higher upper quantiles.
SAFE_AND_UNKNOWN = counts((140, 60), (1, 1))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("beta_arms", {}),
        ("beta_arms", {"sampler": "smc"}),
        ("beta_arms", {"caution": pb.Caution(0.2, draws=50)}),
        ("pricing", {}),
    ],
)
def test_thompson_makes_the_decisions_of_a_bandit(name, options):
    problem = ZOO[name]()
    history = counts((3, 1)) if name == "beta_arms" else None

    def with_the_stream_of_a_bandit(setting, _):
        return Thompson(**options)(setting, generator(seed_sequence(5).spawn(2)[0]))

    shared = {"history": history, "reward": problem.reward}
    policies = {"thompson": with_the_stream_of_a_bandit}
    result = run(problem.model, problem.actions, policies=policies, horizon=30, **shared).squeeze()
    bandit = pb.Bandit(problem.model, problem.actions, random_seed=5, **shared, **options)
    for outcome in result["outcome_sold" if name == "pricing" else "outcome_converted"].values:
        bandit.tell(bandit.ask(), outcome)
    column = "action_price" if name == "pricing" else "action_arm"
    assert list(result[column].values) == list(bandit.decisions[column])


def choices(policy, horizon, feedback=SILENT):
    options = {"history": SAFE_AND_UNKNOWN, "truth": {"p": RATES}, "feedback": feedback}
    return arms([0, 1], policies={"p": policy}, horizon=horizon, **options)["index"].values.ravel()


def test_greedy_takes_the_best_mean_and_explores_with_epsilon():
    assert not choices(Greedy(), 20).any()
    assert_shares(choices(Greedy(epsilon=0.4, draws=40), 600), [0.8, 0.2])


def test_bayes_ucb_switches_when_its_quantile_rises_past_the_crossing():
    levels = 1 - 1 / np.arange(2, 62)
    gaps = stats.beta(2, 2).ppf(levels) - stats.beta(141, 61).ppf(levels)
    is_clear = np.abs(gaps) > 0.06
    assert len(set(gaps[is_clear] > 0)) == 2
    np.testing.assert_array_equal(choices(BayesUCB(draws=1000), 60)[is_clear], gaps[is_clear] > 0)
    assert choices(BayesUCB(quantile=0.98, draws=400), 3).all()


@pytest.mark.parametrize("policy", [Greedy(draws=20), BayesUCB(draws=20), Laplace()])
def test_policies_find_the_best_price_on_a_box_given_a_long_history(policy):
    prices = np.tile([9.0, 13.0, 17.0], 2000)
    sold = np.random.default_rng(0).binomial(1, expit(9 - 0.6 * prices))
    history, truth = {"price": prices, "sold": sold}, {"appeal": 9.0, "sensitivity": 0.6}
    result = pricing(truth=truth, history=history, policies={"policy": policy}, horizon=5)
    assert result["regret"].max() < 0.05  # A random price loses 4.


def fitted(model, history):
    fits = []

    def step(target, position, rng):
        fits.append(normal_at_mode(target, np.full(target.size, 3.0)))
        return position

    pb.Bandit(model, history=history, sampler=step)._state.posterior.drawn(np.random.default_rng(0))
    mode, factor, is_at_mode = fits[0]
    assert is_at_mode
    return mode, factor @ factor.T


@pytest.mark.parametrize("scale", [1, 1000])
def test_laplace_is_exact_for_a_gaussian_posterior(scale):
    x, y = scale * FEATURES[:7], np.arange(7.0)
    mode, covariance = fitted(linear(), {"x": x, "y": y})
    precision = np.eye(10) / 10 + x.T @ x
    error = mode - np.linalg.solve(precision, x.T @ y)
    assert error @ precision @ error < 1e-3
    np.testing.assert_allclose(np.linalg.eigvals(covariance @ precision), 1, atol=1e-3)


def test_laplace_fits_beta_arms_on_the_logit_scale():
    mode, covariance = fitted(ZOO["beta_arms"]().model, SAFE_AND_UNKNOWN)
    a, b = np.array([141, 2, 1, 1, 1]), np.array([61, 2, 1, 1, 1])
    np.testing.assert_allclose(mode, np.log(a / b), atol=0.02)
    np.testing.assert_allclose(covariance, np.diag(1 / a + 1 / b), rtol=0.01, atol=1e-6)


@pytest.mark.parametrize("scale", [0.5, 1.0])
def test_laplace_draws_from_its_normal(scale):
    share = stats.norm.cdf(-np.log(141 / 61) / (scale * np.sqrt(1 / 141 + 1 / 61 + 1)))
    assert_shares(choices(Laplace(scale=scale), 2000), [1 - share, share])


def test_laplace_refuses_discrete_variables():
    problem = ZOO["spike_and_slab"]()
    with pytest.raises(pb.ModelError, match="is discrete"):
        run(
            problem.model,
            problem.actions,
            history=[],
            truth=problem.truth,
            reward=problem.reward,
            policies={"laplace": Laplace()},
        )


@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (Greedy, {"epsilon": 2}),
        (Greedy, {"draws": 0}),
        (BayesUCB, {"quantile": 0}),
        (Laplace, {"scale": np.nan}),
        (Thompson, {"reward": "revenue"}),
    ],
)
def test_bad_options_are_refused(policy, options):
    with pytest.raises(pb.DataError, match=next(iter(options))):
        policy(**options)
