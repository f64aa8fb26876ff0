import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings, strategies as st
from scipy import optimize, stats
from scipy.special import expit

import pmbandit as pb
from tests.evaluation.helpers import (
    FEATURES,
    LABELS,
    RATES,
    UNIFORM,
    Spy,
    always,
    arms,
    counts,
    pricing,
    run,
)
from tests.models import linear
from tests.statistics import assert_moments, assert_shares, lag_one, limit
from tests.zoo import ZOO

BOTH = {"thompson": "auto", **UNIFORM}


def test_regret_is_the_gap_in_expected_reward():
    result = arms(trials=3)
    assert result["regret"].dims == ("policy", "trial", "round")
    assert list(result["policy"]) == ["thompson"]
    assert result["truth_p"].dims == ("trial", "variant")
    chosen = result["truth_p"].sel(variant=result["action_arm"])
    np.testing.assert_allclose(result["reward"], chosen.transpose("policy", ...))
    gaps = result["truth_p"].max("variant") - chosen
    np.testing.assert_allclose(result["regret"], gaps.transpose("policy", ...))
    np.testing.assert_array_equal(result["action_arm"], LABELS[result["index"]])


def test_regret_on_a_box_is_against_the_true_optimum():
    result = pricing(truth={"appeal": 3.5, "sensitivity": 0.4}).squeeze()

    def revenue(price):
        return price * expit(3.5 - 0.4 * price)

    best = -optimize.minimize_scalar(lambda price: -revenue(price), bounds=(1, 20)).fun
    np.testing.assert_allclose(result["regret"], best - revenue(result["action_price"]), atol=1e-6)
    assert (result["regret"] >= 0).all()
    assert "index" not in result


def test_a_poor_optimizer_does_not_lower_the_bar():
    result = pricing(truth={"appeal": 3.5, "sensitivity": 0.4}, optimizer=lambda *_: {"price": 1})
    assert (result["action_price"] == 1).all()
    assert (result["regret"] > 3).all()


def test_truths_follow_the_prior():
    result = pricing([5.0], horizon=1, trials=500, policies=UNIFORM)
    draws = np.column_stack([result["truth_appeal"], np.log(result["truth_sensitivity"])])
    assert_moments(draws, [3, -1], [2, 1])


def test_truths_follow_the_posterior_given_history():
    history = counts((30, 10), (2, 8))
    truths = arms(horizon=1, trials=80, history=history, policies=UNIFORM)["truth_p"]
    exact = stats.beta([31, 3, 1, 1, 1], [11, 9, 1, 1, 1])
    assert_moments(truths, exact.mean(), exact.std())
    with pytest.raises(AssertionError):  # The test would notice truths that ignore the history.
        prior = arms(horizon=1, trials=80, policies=UNIFORM)["truth_p"]
        assert_moments(prior, exact.mean(), exact.std())


@pytest.mark.slow
def test_truths_respect_a_potential_in_the_prior():
    problem = ZOO["prior_potential"]()
    result = run(problem.model, problem.actions, horizon=1, trials=200, policies=UNIFORM)
    steps = np.diff(np.eye(6), axis=0)
    covariance = np.linalg.inv(np.eye(6) / 1.5**2 + 4 * steps.T @ steps)
    assert_moments(result["truth_effect"], 0, np.sqrt(np.diag(covariance)))


@pytest.mark.parametrize("is_steady", [True, False])
def test_outcomes_are_independent_draws_from_the_likelihood(is_steady):
    fixed = pb.Finite({"x": FEATURES[:2]})
    actions = fixed if is_steady else lambda rng, history: fixed
    result = run(linear(), actions, horizon=1500, policies=UNIFORM).squeeze()
    noise = result["outcome_y"].values - result["action_x"].values @ result["truth_theta"].values
    assert_moments(noise, 0, 1)
    assert len(set(noise.round(10))) == len(noise)
    assert abs(lag_one(noise)) < limit() / np.sqrt(len(noise))


def test_a_policy_is_unaffected_by_the_others_and_a_trial_by_other_trials():
    both = arms(trials=3, policies=dict(reversed(BOTH.items()))).drop_vars("seconds")
    alone = arms(trials=[2]).drop_vars("seconds")
    xr.testing.assert_identical(both.sel(policy=["thompson"], trial=[2]), alone)


def test_policies_meet_the_same_outcomes_of_an_action():
    result = run(linear(), {"x": FEATURES[:2]}, policies={"first": always(0), **UNIFORM})
    first, uniform = (result.isel(policy=place, trial=0) for place in (0, 1))
    shared = uniform["outcome_y"].values[uniform["index"].values == 0]
    assert len(shared) > 3
    np.testing.assert_array_equal(shared, first["outcome_y"][: len(shared)])


@pytest.mark.parametrize("seed", [None, np.random.SeedSequence(3), np.random.default_rng(3), 2**70])
def test_the_recorded_seed_repeats_the_result(seed):
    first = arms(policies=UNIFORM, random_seed=seed)
    again = arms(policies=UNIFORM, random_seed=int(first.attrs["random_seed"]))
    xr.testing.assert_identical(first["regret"], again["regret"])
    assert not first["regret"].equals(arms(policies=UNIFORM)["regret"])


@settings(derandomize=True, deadline=None, max_examples=15)
@given(size=st.integers(1, 5), seed=st.integers(0, 100))
def test_regret_on_a_random_subset_is_against_the_best_available(size, seed):
    spy = Spy()
    result = arms(
        lambda rng, history: rng.choice(5, size, replace=False),
        truth={"p": RATES},
        policies={"spy": spy, "twin": pb.policies.Uniform(), "thompson": "auto"},
        random_seed=seed,
    ).squeeze("trial")
    best = np.array([RATES[actions.columns["arm"]].max() for actions, _ in spy.shown])
    np.testing.assert_allclose(result["regret"] + result["reward"], np.tile(best, (3, 1)))
    np.testing.assert_array_equal(*result["action_arm"][:2])


def test_per_trial_draws_once_a_trial_for_all_policies():
    result = run(
        linear(),
        pb.per_trial(lambda rng: rng.normal(size=(1, 10))),
        truth=pb.per_trial(lambda rng: {"theta": rng.choice([-1, 1], 10)}),
        trials=3,
        policies=BOTH,
    )
    assert (result["action_x"] == result["action_x"].isel(policy=0, round=0)).all()
    assert len(np.unique(result["action_x"])) == 30
    assert set(np.unique(result["truth_theta"])) == {-1, 1}


def test_an_adversary_sees_the_trial_so_far():
    seen = []

    def without_the_last_choice(rng, history):
        seen.append({name: history[name] for name in ("arm", "converted")})
        return [label for label in LABELS if label not in list(history["arm"][-1:])]

    result = arms(without_the_last_choice, horizon=40).squeeze()
    assert (result["action_arm"].values[1:] != result["action_arm"].values[:-1]).all()
    assert len(seen) == 40
    for number, columns in enumerate(seen):
        assert list(columns["arm"]) == list(result["action_arm"].values[:number])
        assert list(columns["converted"]) == list(result["outcome_converted"].values[:number])


def test_a_context_function_may_reuse_its_dict():
    state = {}

    def clock(rng, history):
        state["day"] = len(history["arm"])
        return state

    np.testing.assert_array_equal(arms(contexts=clock)["context_day"].squeeze(), np.arange(20))


def test_context_rows_are_drawn_whole_and_uniformly():
    table = pd.DataFrame({"day": [0, 1, 2], "name": list("abc")}, index=[7, 3, 5])
    result = arms(contexts=table, horizon=600, policies=UNIFORM).squeeze()
    assert_shares(result["context_day"].values, [1 / 3] * 3)
    np.testing.assert_array_equal(result["context_name"], table["name"].iloc[result["context_day"]])


@pytest.mark.slow
def test_a_column_that_only_the_likelihood_reads_comes_from_the_contexts():
    problem = ZOO["binomial"]()
    options = {"reward": "rate", "truth": problem.truth, "horizon": 400}
    result = run(problem.model, problem.actions, contexts=problem.contexts, **options).squeeze()
    exact = stats.binom(result["context_trials"].values, result["reward"].values)
    assert_moments(result["outcome_clicks"], exact.mean(), exact.std())
    with pytest.raises(pb.DataError, match="without column 'trials'"):
        run(problem.model, problem.actions, **options)
    with pytest.raises(pb.DataError, match="row 1 of the contexts"):
        run(problem.model, problem.actions, contexts={"trials": [5, np.nan]}, **options)


def test_slates_are_scored_by_their_sum():
    result = arms(pb.TopK({"arm": range(5)}, 2), truth={"p": RATES}, policies=BOTH)
    assert result["outcome_converted"].dims == ("policy", "trial", "round", "slot")
    earned = RATES[result["index"]].sum(axis=-1)
    np.testing.assert_allclose(result["regret"], 1.0 - earned, atol=1e-12)


def test_paths_of_different_lengths_are_padded():
    edges = [("a", "b"), ("b", "c"), ("a", "c")]
    paths = pb.Paths({"arm": [0, 1, 3]}, edges, source="a", target="c")
    result = arms(lambda rng, history: paths, truth={"p": RATES}, policies=BOTH, trials=2)
    is_direct = result["action_arm"].isel(slot=0) == "large"
    assert 0 < is_direct.mean() < 1
    np.testing.assert_allclose(result["regret"], 0.2 * is_direct, atol=1e-12)
    np.testing.assert_array_equal(result["outcome_converted"].isel(slot=1).isnull(), is_direct)
    np.testing.assert_array_equal(result["action_arm"].isel(slot=1) == "", is_direct)


def test_record_keeps_less():
    kept = {"regret", "seconds", "doubtful_draws", "approximate", "error", "truth_p"}
    assert kept == set(arms(record=[]))
    assert set(arms(record="actions")) - set(arms(record=[])) == {"index", "action_arm"}


def test_results_survive_netcdf(tmp_path):
    contexts = {"is_new": [True, False], "name": ["é", "b"]}
    result = arms(trials=2, policies=BOTH, contexts=contexts, random_seed=None)
    result.to_netcdf(tmp_path / "result.nc")
    loaded = xr.load_dataset(tmp_path / "result.nc")
    xr.testing.assert_identical(loaded, result)
    pd.testing.assert_frame_equal(pb.summarize(loaded), pb.summarize(result), check_dtype=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon must be"),
        ({"trials": 2.5}, "trials must be"),
        ({"trials": [1, 1]}, "none twice"),
        ({"cores": 0}, "cores must be"),
        ({"sampler": "nuts", "policies": UNIFORM}, "both given"),
        ({"policies": ["nuts"]}, "map names"),
        ({"policies": {}}, "map names"),
        ({"policies": {"a": 3}}, "Policy 'a' must be"),
        ({"policies": {"a": "nut"}}, "sampler must be"),
        ({"policies": {"a": pb.policies.Uniform}}, r"Uniform\(\)"),
        ({"policies": {"a": always(5)}}, "chose 5"),
        ({"policies": {"a": always({"arm": 7})}}, "7"),
        ({"truth": {"q": RATES}}, "'q' in the truth is not one"),
        ({"contexts": {"a": [1], "b": [1, 2]}}, "equally long"),
        ({"contexts": {"a": 1}}, "single value"),
        ({"contexts": "file.csv"}, "Read a file with pandas"),
        ({"contexts": {"converted": [1]}}, "an outcome"),
        ({"contexts": {"a": [[1, 2], [3]]}}, "different shapes"),
        ({"actions": lambda rng: [0]}, "per_trial"),
        ({"record": ["everything"]}, "record must be"),
        ({"feedback": 3}, "Feedback"),
        ({"environment": 3}, "environment must be"),
        ({"optimizer": "best"}, "optimizer must be"),
        ({"random_seed": -1}, "random_seed"),
        ({"horizon": 10**6, "trials": 10**7}, r"record=\[\]"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(pb.DataError, match=message):
        arms(**{"trials": 3} | options)


def test_a_result_that_outgrows_its_estimate_is_refused_after_one_trial():
    wide, spy = np.zeros(100_000), Spy()
    with pytest.raises(pb.DataError, match="free memory"):
        arms(contexts=lambda *_: {"wide": wide}, horizon=10, trials=10**5, policies={"spy": spy})
    assert len(spy.shown) == 10


@pytest.mark.slow
def test_thompson_sampling_matches_its_closed_form_on_the_linear_experiment():
    policies = {
        "closed form": pb.policies.LinearThompson(prior_covariance=10),
        "nuts": "nuts",
        "too wide": pb.policies.LinearThompson(prior_covariance=40, noise_sd=2),
    }
    table = pb.summarize(run(linear(), FEATURES, horizon=200, trials=150, policies=policies))
    scores = table["difference"] / table["difference_se"]
    assert abs(scores["nuts"]) < limit() < scores["too wide"]
