import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from tests import models
from tests.evaluation.helpers import LABELS, RATES, UNIFORM, Spy, arms, pricing, run
from tests.statistics import assert_moments
from tests.zoo import ZOO

ROWS = pd.DataFrame({"row": range(6)}, index=range(10, 16))
CLASSES = pd.Series(["blue", "green", "blue", "video", "blue", "blue"], index=range(10, 16))
CHOICES = {"arm": ["blue", "green", "video"]}


def coins(columns, rng):
    return RATES[columns["arm"]], rng.binomial(1, RATES[columns["arm"]])


def test_a_function_gives_rewards_and_outcomes():
    result = arms(environment=coins, horizon=2000, policies=UNIFORM).squeeze()
    rates = RATES[result["index"]]
    np.testing.assert_allclose(result["regret"], RATES.max() - rates)
    assert_moments(result["outcome_converted"], rates, np.sqrt(rates * (1 - rates)))


def test_a_function_sees_the_context_and_its_box_is_searched():
    def bowl(columns, rng):
        height = -((columns["x"] - columns["centre"][:, None]) ** 2).sum(axis=1)
        return height, {"y": rng.normal(height)}

    box = pb.Box(x=(np.zeros(10), np.ones(10)))
    options = {"contexts": {"centre": [0.3, 0.6]}, "policies": UNIFORM, "horizon": 3}
    result = run(models.linear(), box, environment=bowl, **options)
    gaps = ((result["action_x"] - result["context_centre"]) ** 2).sum("action_x_dim_0")
    np.testing.assert_allclose(result["regret"], gaps, atol=1e-6)


def test_a_nan_outcome_reveals_nothing():
    def shy(columns, rng):
        rates, outcomes = coins(columns, rng)
        return rates, np.where(columns["arm"] == 0, np.nan, outcomes)

    spy = Spy()
    result = arms(environment=shy, horizon=60, policies={"spy": spy, "thompson": "auto"})
    np.testing.assert_array_equal(result["outcome_converted"].isnull(), result["index"] == 0)
    assert len(spy.heard) == (result["index"][0] != 0).sum() < 60


def test_labels_pay_one_for_a_match():
    table = pb.LabeledTable(ROWS, labels=CLASSES)
    result = arms(CHOICES, environment=table, horizon=60, policies=UNIFORM).squeeze()
    is_right = CLASSES.to_numpy(str)[result["context_row"]] == result["action_arm"].values
    np.testing.assert_array_equal(result["outcome_converted"], is_right)
    np.testing.assert_array_equal(result["regret"], 1 - is_right)


def test_thompson_sampling_learns_the_commonest_label():
    result = arms(CHOICES, environment=pb.LabeledTable(ROWS, labels=CLASSES), horizon=300)
    assert (result["action_arm"].isel(round=slice(200, None)) == "blue").mean() > 0.8


def test_a_table_reveals_only_what_it_lists():
    is_good, spy = np.array([1, 0, 1, 1, 0, 0]), Spy()
    table = pb.LabeledTable(
        ROWS, rewards={0: 0, 1: 20 * is_good - 15}, outcomes={1: {"converted": is_good}}
    )
    result = arms([0, 1], environment=table, horizon=50, policies={"spy": spy}).squeeze()
    good, has_eaten = is_good[result["context_row"]], result["index"].values
    np.testing.assert_array_equal(result["regret"], 5 * good - has_eaten * (20 * good - 15))
    assert [seen.outcome["converted"] for _, seen in spy.heard] == list(good[has_eaten == 1])
    assert all(set(context) == {"row"} for _, context in spy.shown)


@pytest.mark.slow
def test_another_model_is_the_environment_or_a_policy_s_own():
    truthful, mistaken = ZOO["pricing"]().model, ZOO["pricing"].__wrapped__().model
    own = {"thompson": pb.policies.Thompson(model=mistaken, reward=1 * mistaken["revenue"])}
    by_policy = pricing(policies=own)
    by_environment = run(mistaken, pb.Box(price=(1, 20)), reward="revenue", environment=truthful)
    np.testing.assert_allclose(by_policy["regret"], by_environment["regret"])
    with pytest.raises(pb.DataError, match="same name in both"):
        run(mistaken, [1.0], reward=mistaken["revenue"], environment=truthful)


@pytest.mark.slow
def test_a_policy_believes_its_own_model_and_the_truth_comes_from_the_other():
    wide, narrow = models.normal_mean(100.0), models.normal_mean(1.0)
    result = run(narrow, [0], environment=wide, horizon=1, trials=200, policies=UNIFORM)
    assert_moments(result["truth_mu"], 0, 100)
    with pytest.raises(pb.DataError, match="'converted' in the outcome is not a column"):
        arms(policies={"other": pb.policies.Thompson(model=narrow)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"environment": lambda columns, rng: 1.0}, "a pair"),
        ({"environment": lambda columns, rng: (RATES[columns["arm"]], 1)}, "each row"),
        ({"environment": lambda columns, rng: (np.nan * columns["arm"], 1)}, "finite"),
        ({"environment": coins, "truth": {"p": RATES}}, "has none"),
        ({"environment": pb.LabeledTable(ROWS, labels=CLASSES)}, "0 is not among"),
        ({"environment": pb.LabeledTable(ROWS, labels=LABELS)}, "5 labels for 6"),
        ({"environment": pb.LabeledTable(ROWS, labels=[0, 1, 2, 3, 4, None])}, "missing"),
        ({"environment": pb.LabeledTable(ROWS, rewards={0: "high"})}, "must be numbers"),
        ({"environment": pb.LabeledTable(ROWS, labels=CLASSES), "contexts": ROWS}, "its own"),
    ],
)
def test_bad_environments_are_refused(options, message):
    with pytest.raises(pb.DataError, match=message):
        arms(**options)


def test_a_table_needs_labels_or_rewards():
    with pytest.raises(pb.DataError, match="either labels= or rewards="):
        pb.LabeledTable(ROWS)
