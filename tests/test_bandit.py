"""The Bandit's interface, beyond the numbered cases."""

import dataclasses
import pickle

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest

import pmbandit as pb
from tests import models
from tests.statistics import assert_moments

ARMS = {"arm": ["A", "B", "C"]}


def regression():
    """A regression as it would be written for pm.sample, with its data in it."""
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(30), rng.normal(size=(30, 2))])
    coords = {"customer": [f"c{n}" for n in range(30)], "term": ["one", "price", "age"]}
    with pm.Model(coords=coords) as model:
        x = pm.Data("design", design, dims=("customer", "term"))
        y = pm.Data("y", design @ [1, -2, 0.5] + rng.normal(size=30), dims="customer")
        beta = pm.Normal("beta", 0, 3, dims="term", initval=np.ones(3))
        mu = pm.Deterministic("mu", x @ beta, dims="customer")
        pm.Normal("spend", mu, 1, observed=y, dims="customer")
    return model


@pytest.fixture(scope="module")
def existing():
    return regression()


def test_an_existing_regression_works_as_it_stands(existing):
    with pytest.raises(pb.DataError, match=r"history='model'.*history=\[\]"):
        pb.Bandit(existing, pb.Box(price=(1, 2)))
    bandit = pb.Bandit(existing, pb.Box(price=(1, 2)), "model", random_seed=1)
    with pytest.raises(pb.DataError, match=r"reads \['age'\]"):
        bandit.ask({"one": 1})
    design, y = existing["design"].get_value(), existing["y"].get_value()
    covariance = np.linalg.inv(design.T @ design + np.eye(3) / 9)
    decisions = [bandit.ask(pd.Series({"one": 1, "age": 0.5})) for _ in range(1000)]
    assert {decision.action["price"] for decision in decisions} == {1}
    row = np.array([1, 1, 0.5])
    mean, sd = row @ covariance @ design.T @ y, np.sqrt(row @ covariance @ row)
    assert_moments([decision.value for decision in decisions], mean, sd)
    bandit.tell(decisions[0], 2.0)
    assert bandit.history.iloc[-1].to_dict() == {"one": 1, "price": 1, "age": 0.5, "y": 2}
    assert len(existing["y"].get_value()) == 30


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")  # ArviZ's own.
@pytest.mark.parametrize("sampler", ["nuts", pytest.param("smc", marks=pytest.mark.slow)])
def test_the_posterior_works_with_arviz_and_pymc(existing, sampler):
    posterior = pb.Bandit(existing, None, "model", sampler=sampler, random_seed=1).posterior(300)
    assert posterior.posterior["mu"].dims == ("chain", "draw", "customer")
    assert posterior.posterior["customer"][3] == "c3"
    np.testing.assert_array_equal(posterior.observed_data["spend"], existing["y"].get_value())
    summary = az.summary(posterior, var_names=["beta"])
    assert list(summary.index) == ["beta[one]", "beta[price]", "beta[age]"]
    assert summary["r_hat"].astype(float).max() < 1.05
    az.plot_trace(posterior, var_names=["beta"])
    plt.close("all")
    options = {"progressbar": False, "random_seed": 1, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    predicted = pm.sample_posterior_predictive(posterior, existing, **options)
    noise = predicted.posterior_predictive["spend"] - posterior.posterior["mu"]
    assert_moments(noise.values.ravel(), 0, 1)


def test_looking_does_not_change_later_decisions():
    history = models.counts(A=(3, 1))
    bandit, twin = (pb.Bandit(models.beta_arms(), ARMS, history, random_seed=1) for _ in range(2))
    bandit.ask(), twin.ask()
    bandit.posterior(10), bandit.regret(draws=5), repr(bandit)
    assert bandit.ask().value == twin.ask().value


def test_regret_is_against_the_best_action_on_offer():
    bandit = pb.Bandit(models.beta_arms(), ARMS, random_seed=1)
    bandit.ask(actions=["A"])
    chosen = [bandit.ask().index for _ in range(20)]
    regret = bandit.regret({"p": [0.1, 0.5, 1.0]})
    np.testing.assert_allclose(regret, [0, *np.array([0.9, 0.5, 0])[chosen]])
    believed = bandit.regret(draws=2000)
    assert believed.dims == ("draw", "round")
    # The largest of three uniform draws less one of them has mean 1/4 and second moment 2/15.
    assert_moments(believed[:, 1], 0.25, np.sqrt(2 / 15 - 1 / 16))
    for truth in ({"P": [0.1, 0.2, 0.3]}, {"p": [0.1]}, {"p": [0.1, 0.2, np.nan]}):
        with pytest.raises(pb.DataError, match="truth"):
            bandit.regret(truth)


def test_actions_echo_their_form_and_tables_hold_labels():
    bandit = pb.Bandit(models.beta_arms(), random_seed=1)
    by_position, by_label = bandit.ask(actions=[2]), bandit.ask(actions={"arm": ["C"]})
    assert (by_position.action, by_label.action) == ({"arm": 2}, {"arm": "C"})
    bandit.tell(by_position, 1)
    bandit.tell(by_label, {})
    assert bandit.history.to_dict("records") == [{"arm": "C", "sold": 1}]
    assert bandit.decisions["status"].tolist() == ["told", "closed"]
    assert bandit.decisions["action_arm"].tolist() == ["C", "C"]
    with pytest.raises(pb.DataError, match="no action set"):
        bandit.ask()


def test_a_decision_is_frozen_readable_and_its_own_bandits():
    bandit, other = (pb.Bandit(models.beta_arms(), ARMS, random_seed=seed) for seed in (1, 2))
    decision, _ = bandit.ask(), other.ask()
    with pytest.raises(dataclasses.FrozenInstanceError):
        decision.id = 3
    with pytest.raises(TypeError):
        decision.action["arm"] = "B"
    assert repr(decision).startswith(f"Decision(id=0, action={decision.action}")
    assert "of which 1 pending" in repr(bandit)
    with pytest.raises(pb.DataError, match="another bandit"):
        other.tell(decision, 1)
    bandit.tell(pickle.loads(pickle.dumps(decision)), 1)


def test_outcomes_come_one_at_a_time_with_late_columns():
    with pm.Model() as model:
        x, exposure = pm.Data("x", np.zeros(0)), pm.Data("exposure", np.zeros(0))
        a, b = pm.Normal("a"), pm.Normal("b")
        pm.Normal("first", a * x, 1, observed=pm.Data("early", np.zeros(0)))
        pm.Normal("second", b * exposure, 1, observed=pm.Data("late", np.zeros(0)))
    bandit = pb.Bandit(model, [1.0], reward=a * x, random_seed=1)
    first, second = bandit.ask(), bandit.ask()
    for outcome, message in [
        (1.0, "ambiguous"),
        ({"erly": 1.0}, "nearest match is 'early'"),
        ({"late": 1.0}, "'exposure' has no value"),
        ({"x": 2.0, "early": 1.0}, "already has its value"),
    ]:
        with pytest.raises(pb.DataError, match=message):
            bandit.tell(first, outcome)
    bandit.tell(first, {"early": 3.0})
    bandit.tell(second, {"early": 3.0, "late": np.nan})
    with pytest.raises(pb.DataError, match="already has its value"):
        bandit.tell(first, {"early": 3.0})
    bandit.tell(first, {"late": 5.0, "exposure": 2.0})
    assert bandit.decisions["status"].tolist() == ["told", "partial"]
    for each in (bandit, pb.Bandit(model, [1.0], bandit.history, reward=a * x, random_seed=2)):
        draws = [list(each.ask().theta.values()) for _ in range(2000)]
        assert_moments(draws, [2, 2], np.sqrt([1 / 3, 1 / 5]))


@pytest.mark.slow
def test_thompson_step_sees_static_data_change_and_a_bandit_does_not():
    with pm.Model(check_bounds=False) as model:
        pm.Data("arm", np.zeros(0, dtype=int))
        mu = pm.Normal("mu", pm.Data("centre", 0.0))
        pm.Normal("reward", mu, 1, observed=pm.Data("y", np.zeros(0)))
    bandit = pb.Bandit(model, [0])
    pm.set_data({"centre": 100.0}, model=model)
    assert pb.thompson_step(model, [0]).value == pytest.approx(100, abs=7)
    assert bandit.ask().value == pytest.approx(0, abs=7)


@pytest.mark.slow
def test_bounds_are_checked_even_inside_a_model_that_turns_them_off():
    with pm.Model(check_bounds=False) as model:
        pm.Data("arm", np.zeros(0, dtype=int))
        pm.Bernoulli("click", pm.Uniform("p", 0, 3), observed=pm.Data("y", np.zeros(0, dtype=int)))
        bandit = pb.Bandit(model, [0], {"y": [1]}, random_seed=1)
        draws = [bandit.ask().theta["p"] for _ in range(1000)]
    assert_moments(draws, 2 / 3, np.sqrt(1 / 18))


def test_decisions_that_share_draws_are_each_the_best_in_their_own_context():
    bandit = pb.Bandit(models.contextual(), {"arm": [0, 1]}, [], random_seed=0)
    contexts = [{"segment": number % 3, "price": [0.0]} for number in range(90)]
    decisions = bandit.ask_batch(contexts, draws=4)
    for decision in decisions:
        rewards = decision.theta["mu"][:, decision.context["segment"]]
        assert (decision.index, decision.value) == (rewards.argmax(), rewards.max())
    with pytest.raises(ValueError, match="read-only"):
        decisions[0].theta["mu"][0] = 0


def test_a_shared_draw_breaks_its_ties_anew_for_each_decision():
    bandit = pb.Bandit(models.linear(), {"x": np.zeros((3, 10))}, [], random_seed=0)
    assert {decision.index for decision in bandit.ask_batch(60, draws=1)} == {0, 1, 2}
