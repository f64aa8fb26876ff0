"""The forms of a truth, in `pb.regret` and in simulations, and what a simulation shows of θ."""

import pickle
import time
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pmbandit as pb
from tests import models
from tests.statistics import assert_moments

ARMS = [*"ABC"]
RATES = np.array([0.2, 0.5, 0.9])
PLAYED = {"arm": [*"ABCA"], "sold": [0, 1, 1, 0]}
QUICK = {"trials": 2, "cores": 1, "progressbar": False, "random_seed": 1}


@cache
def pooled():
    with pm.Model(coords={"variant": ARMS}) as model:
        arm, boost = pm.Data("arm", np.zeros(0, int)), pm.Data("boost", np.zeros(0))
        offsets = pm.HalfNormal("spread") * pm.Normal("z", dims="variant")
        means = pm.Deterministic("means", pm.Normal("centre") + offsets, dims="variant")
        f = pm.Deterministic("f", means[arm] * boost)
        pm.Normal("obs", f, pm.HalfNormal("noise"), observed=pm.Data("y", np.zeros(0)))
    return model


def by_label(columns):
    return RATES[np.searchsorted(ARMS, columns["arm"])]


def test_99_a_loop_of_thompson_steps_has_its_regret():
    rng, history = np.random.default_rng(0), []
    for _ in range(60):
        decision = pb.thompson_step(models.beta_arms(), ARMS, history, random_seed=1)
        history.append({**decision.action, "sold": rng.random() < RATES[decision.index]})
    with pytest.raises(pb.DataError, match=r"pb\.regret\(model, actions, history"):
        pb.Bandit(models.beta_arms(), ARMS, history).regret({"p": RATES})
    regret = pb.regret(models.beta_arms(), ARMS, history, {"p": RATES})
    np.testing.assert_allclose(regret, 0.9 - by_label(pd.DataFrame(history)))
    assert pb.plot_regret(regret).lines[0].get_ydata()[-1] == pytest.approx(regret.sum())
    assert pb.plots.plot_actions(regret).get_ylabel() == "arm"
    plt.close("all")


def test_without_a_truth_the_regret_is_a_posterior():
    regret = pb.regret(models.beta_arms(), ARMS, PLAYED, draws=2000, random_seed=1)
    rates = stats.beta.rvs([1, 2, 2], [3, 1, 1], size=(200_000, 3), random_state=1)
    exact = rates.max(axis=1, keepdims=True) - rates[:, [0, 1, 2, 0]]
    assert_moments(regret.values, exact.mean(axis=0), exact.std(axis=0))
    pb.plot_regret(regret), pb.plots.plot_actions(regret)
    plt.close("all")


@pytest.mark.parametrize(
    "truth",
    [
        {"centre": 0.2, "spread": 0.1, "z": [0, 3, 7], "noise": 1},
        {"means": {"C": 0.9, "A": 0.2, "B": 0.5}},
        {"f": lambda columns: by_label(columns) * columns["boost"]},
        lambda columns: by_label(columns) * columns["boost"],
        [{"means": RATES}] * 4,
    ],
    ids=["θ", "a Deterministic", "one for each row", "a function", "a list"],
)
def test_each_form_of_a_truth_gives_the_same_regret(truth):
    history = {"arm": [*"ABCA"], "boost": [1, 2, -1, -1]}
    np.testing.assert_allclose(
        pb.regret(pooled(), {"arm": ARMS}, history, truth), [0.7, 0.8, 0.7, 0], atol=1e-12
    )


@pytest.mark.parametrize(
    "truth",
    [
        [{"p": RATES}] * 2 + [{"p": RATES[::-1]}] * 2,
        lambda columns: np.where(
            columns["round"] < 2,
            by_label(columns),
            RATES[::-1][np.searchsorted(ARMS, columns["arm"])],
        ),
    ],
    ids=["a list", "a function"],
)
def test_a_truth_may_change_with_the_round(truth):
    np.testing.assert_allclose(
        pb.regret(models.beta_arms(), ARMS, PLAYED, truth), [0.7, 0.4, 0.7, 0]
    )
    always_a = pb.policies.WithRule(lambda outlook, rng: 0)
    options = QUICK | {"trials": 300, "policies": {"a": always_a}, "horizon": 4}
    result = pb.simulate(models.beta_arms(), ARMS, truth=truth, **options)
    np.testing.assert_allclose(result["regret"][0, 0], [0.7, 0.7, 0, 0])
    rates = RATES[[0, 0, 2, 2]]
    assert_moments(result["outcome_sold"].values[0], rates, np.sqrt(rates * (1 - rates)))
    if isinstance(truth, list):
        assert result["truth_p"].dims[:2] == ("trial", "round")


@pytest.mark.parametrize("name", ["means", "f"])
def test_a_simulation_draws_outcomes_under_named_deterministics(name):
    truth = {"means": RATES} if name == "means" else {"f": lambda c: by_label(c) * c["boost"]}
    options = QUICK | {"policies": {"uniform": pb.policies.Uniform()}, "horizon": 500}
    result = pb.simulate(
        pooled(), {"arm": ARMS}, contexts={"boost": [2.0]}, truth=truth | {"noise": 0.1}, **options
    )
    means = 2 * RATES[result["index"].values]
    np.testing.assert_allclose(result["regret"], 1.8 - means)
    assert_moments((result["outcome_y"].values - means).ravel(), 0, 0.1)
    with pytest.raises(pb.DataError, match=r"leaves \['noise'\] open, and the outcomes"):
        pb.simulate(pooled(), {"arm": ARMS}, contexts={"boost": [2.0]}, truth=truth, **options)


@pytest.mark.parametrize(
    ("history", "truth", "message"),
    [
        ({"arm": ["A"], "boost": [1]}, {"mean": RATES}, "nearest match is 'means'"),
        ({"arm": ["A"], "boost": [1]}, {"means": [1, 2]}, r"shape \(3,\)"),
        ({"arm": ["A"], "boost": [1]}, {"f": [1.0]}, "give it a function of the columns"),
        ({"arm": ["A"], "boost": [1]}, {"means": RATES, "z": RATES}, "would override"),
        ({"arm": ["A"], "boost": [1]}, {"centre": 0}, "'spread' is missing"),
        ({"arm": ["A"], "boost": [1]}, lambda columns: 0.5, "finite numbers of shape"),
        ({"arm": ["A"] * 2, "boost": [1, 1]}, [{"means": RATES}], "each of the 2 rounds"),
        ({"arm": ["A"]}, {"means": RATES}, "'boost' is missing"),
        ({"arm": ["C"], "boost": [1]}, {"means": RATES}, "round 0 is not among the actions"),
        ({"arm": ["A"], "boost": [1]}, None, "no value for 'y'"),
    ],
)
def test_a_bad_truth_or_history_is_explained(history, truth, message):
    with pytest.raises(pb.DataError, match=message):
        pb.regret(pooled(), {"arm": ARMS[:2]}, history, truth)


def test_the_rows_of_a_slate_are_grouped_by_a_column():
    slates, history = pb.TopK({"arm": ARMS}, 2), PLAYED | {"visit": [7, 7, 3, 3]}
    regret = pb.regret(models.beta_arms(), slates, history, {"p": RATES}, round="visit")
    np.testing.assert_allclose(regret, [0.7, 0.3])
    with pytest.raises(pb.DataError, match="round= must name"):
        pb.regret(models.beta_arms(), slates, history, {"p": RATES})


def reversing(round_of):
    def environment(columns, rng):
        rates = np.where(round_of(columns) < 100, by_label(columns), 1 - by_label(columns))
        return rates, rng.random(len(rates)) < rates

    return environment


@pytest.mark.parametrize("contexts", [None, {"unread": [1, 2]}])
def test_100_an_environment_that_counts_its_calls_is_refused(contexts):
    calls = iter(range(10**6))
    with pytest.raises(pb.DataError, match=r"keeps state.*columns\['round'\]"):
        pb.simulate(
            models.beta_arms(),
            ARMS,
            environment=reversing(lambda columns: next(calls)),
            contexts=contexts,
            horizon=300,
            **QUICK,
        )


def test_100_the_way_to_write_it_reverses_the_arms():
    environment = reversing(lambda columns: columns["round"])
    always_c = {"c": pb.policies.WithRule(lambda outlook, rng: 2)}
    result = pb.simulate(
        models.beta_arms(), ARMS, environment=environment, policies=always_c, horizon=300, **QUICK
    )
    np.testing.assert_allclose(result["regret"][0, 0], [0] * 100 + [0.7] * 200)
    assert (
        result["outcome_sold"][..., :100].mean()
        > 0.8
        > 0.2
        > result["outcome_sold"][..., 100:].mean()
    )


def test_a_simulation_records_the_draw_behind_each_choice():
    policies = {"thompson": "auto", "uniform": pb.policies.Uniform()}
    options = QUICK | {"horizon": 20, "policies": policies}
    result = pb.simulate(models.beta_arms(), ARMS, record=["actions", "theta"], **options)
    (dim,) = result["truth_p"].dims[1:]
    thompson = result.sel(policy="thompson")
    assert (thompson["theta_p"].idxmax(dim) == thompson["action_arm"]).all()
    assert result["theta_p"].sel(policy="uniform").isnull().all()
    assert "theta_p" not in pb.simulate(models.beta_arms(), ARMS, **options)


def test_a_policy_that_waits_is_not_charged_for_it():
    class Sleepy:
        def __init__(self, setting, rng):
            pass

        def choose(self, actions, context):
            time.sleep(0.05)
            return 0

        def learn(self, observation):
            pass

    result = pb.simulate(models.beta_arms(), ARMS, horizon=3, policies={"sleepy": Sleepy}, **QUICK)
    assert (result["seconds"] < 0.04).all()


@pytest.mark.parametrize("is_negated", [False, True])
def test_a_policy_gets_the_users_model_with_its_reward(is_negated):
    model, seen = models.beta_arms(), []

    def policy(setting, rng):
        seen.append(setting.model)
        return pb.policies.Uniform()(setting, rng)

    reward = -model["p"][model["arm"]] if is_negated else None
    pb.simulate(model, ARMS, horizon=1, reward=reward, policies={"own": policy}, **QUICK)
    assert isinstance(seen[0], pm.Model) and seen[0]["p"] is model["p"]
    assert (seen[0] is model) != is_negated
    assert (pb.Bandit(seen[0], ARMS).ask().value < 0) == is_negated


def test_calibrate_takes_sets_and_contexts_that_react_to_the_history():
    lengths = []

    def contexts(rng, history):
        lengths.append(len(history["y"]))
        return {"unread": history["y"].sum()}

    def actions(rng, history):
        return {"x": rng.normal(size=(2, 10)) + np.tanh(history["y"].sum())}

    options = {"rounds": [3], "trials": 20, "progressbar": False, "random_seed": 1}
    assert pb.calibrate(models.linear(), actions, contexts=contexts, **options).passed
    assert lengths == [0, 1, 2] * 20
    fresh = pb.per_trial(lambda rng: {"x": rng.normal(size=(5, 10))})
    assert pb.calibrate(models.linear(), fresh, **options).passed


def test_a_decision_has_its_labels_and_its_deterministics():
    bandit = pb.Bandit(pooled(), {"arm": ARMS}, random_seed=1)
    decision = bandit.ask({"boost": 2.0})
    theta = decision.theta
    assert f"'z': {{'A': {theta['z'][0]:.4g}, 'B'" in repr(decision)
    for each in (decision, bandit.recall(0)):
        variables = each.variables()
        np.testing.assert_allclose(
            variables["means"], theta["centre"] + theta["spread"] * theta["z"]
        )
        assert variables["f"].shape == () and variables["f"] == pytest.approx(decision.value)
        assert 2 * variables["means"].sel(variant=decision.action["arm"]) == pytest.approx(
            decision.value
        )
    assert len(pickle.dumps(decision)) < 2000
    with pytest.raises(pb.DataError, match=r"bandit\.recall"):
        pickle.loads(pickle.dumps(decision)).variables()
    slate = pb.Bandit(pooled(), pb.TopK({"arm": ARMS}, 2)).ask({"boost": 2.0})
    assert slate.variables()["f"].sum() == pytest.approx(slate.value)
