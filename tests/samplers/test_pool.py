"""The pool of draws, against closed forms."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmbandit as pb
from pmbandit.samplers.particles import Particles
from pmbandit.samplers.pool import Pool, Quality
from pmbandit.samplers.settings import REUSE
from tests.models import ONE_ARM, LinearPosterior, linear, normal_mean, squared_mean
from tests.samplers import hard
from tests.statistics import assert_moments


def first_picks(**options):
    """One pick a round from many short runs, standardised by the closed form."""
    rng, scores = np.random.default_rng(0), []
    for seed in range(150):
        outcomes = rng.normal(rng.normal(), 1, 12)

        def rule(outlook, rng, outcomes=outcomes):
            seen = outcomes[: outlook.round][-options.get("window", 99) :]
            precision = 1 + len(seen)
            scores.append((outlook.rewards(1).item() - seen.sum() / precision) * precision**0.5)
            return 0

        bandit = pb.Bandit(normal_mean(), ONE_ARM, rule=rule, random_seed=seed, **options)
        for outcome in outcomes:
            bandit.tell(bandit.ask(), outcome)
    return np.ravel(scores)


@pytest.mark.parametrize("options", [{}, pytest.param({"window": 3}, marks=pytest.mark.slow)])
def test_picks_follow_the_posterior_as_rows_arrive(options):
    assert_moments(first_picks(**options), 0, 1)


def test_a_pool_that_is_not_reweighted_is_caught(monkeypatch):
    monkeypatch.setattr(Particles, "times", lambda self, log_factors: self)
    with pytest.raises(AssertionError):
        assert_moments(first_picks(), 0, 1)


@pytest.fixture
def renewals(monkeypatch):
    made, from_chain = [], Pool.from_chain
    monkeypatch.setattr(Pool, "from_chain", lambda *a: made.append(from_chain(*a)) or made[-1])
    return made


def test_a_pool_is_reweighted_until_too_few_are_effective(renewals):
    bandit = pb.Bandit(normal_mean(), ONE_ARM, {"y": np.zeros(99)}, random_seed=1)
    bandit.rewards(draws=5000)
    for _ in range(5):
        bandit.observe({"y": 0.0})
        bandit.rewards()
    assert len(renewals) == 1
    bandit.observe({"y": np.full(20, 2.0)})
    assert_moments(bandit.rewards().values, 40 / 125, 125**-0.5)
    assert len(renewals) == 2


def test_a_pool_does_not_miss_a_mode_that_later_rows_favour():
    # Rows at x = 1 read the sign of w, and those at x = 0 only its square.
    history = {"x": [0] * 20 + [1] * 4, "y": [4.0] * 20 + [6.0] * 4}
    bandit = pb.Bandit(squared_mean(), {"x": [0, 1]}, history, random_seed=1)

    def share_of_negative():
        return float((bandit.rewards().diff("action") < 0).mean())

    assert share_of_negative() == 0
    bandit.observe({"x": [1] * 4, "y": [2.0] * 4})
    assert share_of_negative() == pytest.approx(exact_share_of_negative(bandit.history), abs=0.06)


def exact_share_of_negative(rows):
    grid = np.linspace(-3, 3, 6000)
    means = grid[:, None] ** 2 + grid[:, None] * rows["x"].to_numpy()
    heights = -(grid**2) / 18 - ((rows["y"].to_numpy() - means) ** 2).sum(axis=1) / 2
    return special.softmax(heights)[grid < 0].sum()


def errors_of_forecasts():
    """A mode that the chain knows, too small for the pool to hold, slowly gains a quarter."""
    errors, shares = [], []

    def rule(outlook, rng):
        rewards = outlook.forecast(200).rewards
        shares.append((rewards[:, 1] < rewards[:, 0]).mean())
        return 0

    history = {"x": [0] * 60 + [0.5] * 3, "y": [4.0] * 60 + [5.0, 5.0, 5.3]}
    for seed in range(8):
        bandit = pb.Bandit(squared_mean(), {"x": [0, 1]}, history, rule=rule, random_seed=seed)
        for x, y in [(0.5, 3.1)] * 3 + [(0, 4.0)] * 8:
            bandit.ask(pending=False)
            bandit.observe({"x": x, "y": y})
        bandit.ask()
        errors.append(abs(shares[-1] - exact_share_of_negative(bandit.history)))
    return errors


def test_a_rough_pool_follows_several_modes_and_is_seldom_redrawn(renewals):
    assert max(errors_of_forecasts()) < 0.15
    assert len(renewals) < 8 * 4


def test_a_rough_pool_that_is_not_audited_is_caught(override):
    override(REUSE, audits=0)
    assert max(errors_of_forecasts()) > 0.15


def test_a_rough_pool_serves_nothing_but_forecasts(renewals):
    def rule(outlook, rng):
        outlook.forecast(200), outlook.rewards(200), outlook.forecast(200)
        return 0

    pb.Bandit(normal_mean(), ONE_ARM, {"y": [0.0]}, rule=rule, random_seed=1).ask()
    assert [pool.quality for pool in renewals] == [Quality.ROUGH, Quality.CORRELATED]


def forecasts(model, actions, history, runs=20):
    found = []

    def rule(outlook, rng):
        found.append(outlook.forecast(200).rewards)
        return 0

    for seed in range(runs):
        pb.Bandit(model, actions, history, rule=rule, random_seed=seed).ask()
    return np.array(found)


def errors_of_rates(counts):
    """In sds, the errors of each run's mean, sd and skew's effect, on Gamma posteriors."""
    with pm.Model() as model:
        arm, y = pm.Data("arm", np.zeros(0, dtype=int)), pm.Data("y", np.zeros(0, dtype=int))
        pm.Poisson("reward", pm.Gamma("rate", 1, 1, shape=2)[arm], observed=y)
    draws = forecasts(model, range(2), {"arm": [0, 1], "y": counts})
    exact = stats.gamma(1 + np.array(counts), scale=1 / 2)
    scores = (draws - exact.mean()) / exact.std()
    skews = stats.skew(draws, axis=1) - exact.stats("s")
    return np.array([scores.mean(axis=1), scores.std(axis=1) - 1, skews / 6])


def test_forecasts_of_a_nearly_gaussian_posterior_are_steadier_than_independent_draws():
    errors = errors_of_rates([25, 60])
    assert np.abs(errors.mean(axis=1)).max() < 0.015
    assert errors[0].std() < 0.5 / np.sqrt(200)


def test_gaussian_draws_that_are_not_weighted_are_caught(monkeypatch):
    monkeypatch.setattr(Particles, "times", lambda self, log_factors: self)
    assert np.abs(errors_of_rates([25, 60]).mean(axis=1)).max() > 0.015


def test_forecasts_keep_a_heavy_tail():
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0))
        pm.Normal("reward", x * pm.StudentT("w", nu=3), 1, observed=y)
    draws = forecasts(model, [1.0], {"x": [0.0], "y": [0.0]})
    assert (np.abs(draws) > stats.t(3).isf(0.02)).mean() == pytest.approx(0.04, abs=0.015)


def test_a_batch_makes_no_more_draws_than_it_was_asked_to_share(renewals):
    bandit = pb.Bandit(normal_mean(), ONE_ARM, {"y": [0]}, random_seed=1)
    decisions = bandit.ask_batch(300, draws=10)
    assert [len(pool.thetas) for pool in renewals] == [10]
    assert len({float(decision.theta["mu"]) for decision in decisions}) == 10


def test_a_report_on_a_funnel_has_400_effective_draws_of_each_reward(renewals):
    actions = {name: hard.SCHOOLS[name] for name in ("arm", "error")}
    bandit = pb.Bandit(hard.centred_schools(), actions, hard.SCHOOLS, random_seed=1)
    bandit.rewards()
    (pool,) = renewals
    span = next(slot.span for slot in bandit._problems.model.layout.slots if slot.name == "effect")
    assert min(az.ess(effect.reshape(8, -1)) for effect in pool.thetas[:, span].T) > 400


def test_a_report_on_two_modes_has_400_effective_draws_of_the_side(renewals):
    history = {"x": [0] * 20 + [0.2], "y": [4.0] * 20 + [5.0]}
    bandit = pb.Bandit(squared_mean(), {"x": [0, 1]}, history, random_seed=1)
    bandit.rewards()
    (pool,) = renewals
    is_negative, share = 1.0 * (pool.thetas[:, 0] < 0), exact_share_of_negative(bandit.history)
    assert az.ess(is_negative.reshape(8, -1), method="mean") > 400
    assert is_negative.mean() == pytest.approx(share, abs=3 * np.sqrt(share * (1 - share) / 400))


def test_on_a_long_history_the_pool_is_made_of_smcs_particles(renewals):
    rng, exact = np.random.default_rng(0), LinearPosterior()
    rows = {"x": rng.normal(size=(300, 10)), "y": rng.normal(size=300)}
    for x, y in zip(rows["x"], rows["y"], strict=True):
        exact.add(x, y)
    posteriors = (
        pb.Bandit(linear(), np.eye(10), rows, sampler="smc", random_seed=seed)._state.posterior
        for seed in range(3)
    )
    thetas = np.concatenate([posterior.thetas(200, rng) for posterior in posteriors])
    assert not renewals
    assert_moments(exact.whiten(thetas), 0, 1)
