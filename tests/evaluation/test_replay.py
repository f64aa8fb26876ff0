import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from tests.models import beta_arms, contextual
from tests.statistics import limit
from tests.zoo import ZOO

ROOT = Path(__file__).parents[2]
ARMS = {"arm": ["A", "B", "C"]}
MEANS = np.array([0.7, 0.5, 0.2])
UNEVEN = np.array([0.15, 0.25, 0.6])
UNIFORM = {"uniform": pb.policies.Uniform()}


def arms_log(rows, chances, seed):
    rng = np.random.default_rng(seed)
    arm = rng.choice(3, rows, p=chances)
    return pd.DataFrame(
        {"arm": arm, "sold": rng.binomial(1, MEANS[arm]), "propensity": chances[arm]}
    )


def score(values, truth):
    return abs(np.mean(values) - truth) / np.std(values, ddof=1) * np.sqrt(len(values))


def uniform_replays(chances, **options):
    return pd.concat(
        pb.replay(
            beta_arms(),
            ARMS,
            arms_log(800, chances, seed),
            policies=UNIFORM,
            random_seed=seed,
            **options,
        )
        for seed in range(40)
    )


@pytest.mark.parametrize("chances", [np.full(3, 1 / 3), UNEVEN], ids=["even", "uneven"])
def test_a_fixed_policy_gets_its_true_value(chances):
    results = uniform_replays(chances)
    assert score(results["value"], MEANS.mean()) < limit(2)
    assert score(results["rows"], 800 * chances.min()) < limit(2)
    assert ((results["lower"] < MEANS.mean()) & (results["upper"] > MEANS.mean())).mean() > 0.75


def test_ignoring_the_propensities_is_seen_as_a_bias():
    assert score(uniform_replays(UNEVEN, propensity=1 / 3)["value"], MEANS.mean()) > 10


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pmbandit.ReplayWarning")
def test_a_learning_policy_earns_what_it_would_live():
    results = pd.concat(
        pb.replay(beta_arms(), ARMS, arms_log(400, UNEVEN, seed), random_seed=seed)
        for seed in range(200)
    )
    rng, runs = np.random.default_rng(0), np.arange(20_000)
    counts, earned = np.ones((len(runs), 3, 2)), []
    for _ in range(results["rows"].max()):
        arm = rng.beta(counts[..., 1], counts[..., 0]).argmax(axis=1)
        counts[runs, arm, rng.binomial(1, MEANS[arm])] += 1
        earned.append(MEANS[arm].mean())
    live = np.cumsum(earned)[results["rows"] - 1] / results["rows"]
    assert score(results["value"] - live, 0) < limit()
    assert score(results["value"], MEANS.mean()) > 10


class MatchSegment:
    def __init__(self, setting, rng):
        pass

    def choose(self, actions, context):
        return {"arm": min(context["segment"], 1)}

    def learn(self, observation):
        assert observation.action["arm"] == min(observation.context["segment"], 1)
        assert set(observation.outcome) == {"y"}


def test_logging_that_depends_on_the_context_is_undone():
    rng, rows = np.random.default_rng(1), 20_000
    segment = rng.integers(3, size=rows)
    chance = np.array([0.9, 0.2, 0.6])[segment]
    arm = rng.binomial(1, chance)
    means = np.array([[3.0, 0, 0], [0, 1, -1]])
    log = {
        "arm": arm,
        "segment": segment,
        "price": np.ones((rows, 1)),
        "y": rng.normal(means[arm, segment]),
        "propensity": np.where(arm, chance, 1 - chance),
    }
    options = {
        "policies": {"match": MatchSegment},
        "history": [],
        "probability": 0.999,
        "random_seed": 1,
    }
    line = pb.replay(contextual(), {"arm": [0, 1]}, log, **options).loc["match"]
    assert 0.7 < line["lower"] < 1 < line["upper"] < 1.3


def test_a_reward_needs_its_payoff_and_prices_survive_a_csv_file(tmp_path):
    prices, rng = np.linspace(1, 20, 4), np.random.default_rng(2)
    log = pd.DataFrame({"price": rng.choice(prices, 1000), "sold": rng.binomial(1, 0.5, 1000)})
    log.assign(revenue=log.price * log.sold).to_csv(tmp_path / "log.csv", float_format="%.15g")
    arguments = (ZOO["pricing"]().model, {"price": prices}, pd.read_csv(tmp_path / "log.csv"))
    options = {"reward": "revenue", "propensity": 0.25, "policies": UNIFORM, "random_seed": 1}
    with pytest.raises(pb.DataError, match="Pass payoff="):
        pb.replay(*arguments, **options)
    line = pb.replay(*arguments, payoff="revenue", probability=0.999, **options).iloc[0]
    assert line["lower"] < 5.25 < line["upper"]


def test_a_thin_log_warns():
    log = arms_log(3000, UNEVEN, 1).assign(sold=0)
    with pytest.warns(pb.ReplayWarning, match="too small to rank"):
        line = pb.replay(beta_arms(), ARMS, log, policies=UNIFORM, random_seed=1).iloc[0]
    assert line["value"] == line["lower"] == 0 < line["upper"]


def test_an_action_that_was_never_logged_warns():
    log = arms_log(500, np.array([0.5, 0.5, 0]), 1)
    with pytest.warns(pb.ReplayWarning, match="never occur.*'C'"):
        pb.replay(beta_arms(), ARMS, log, policies=UNIFORM, random_seed=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.assign(propensity=0), "row 0.*above 0"),
        (lambda log: log.assign(propensity=25), "at most 1"),
        (lambda log: log.assign(propensity=np.nan), "'propensity' has nan"),
        (lambda log: log.rename(columns={"propensity": "propensty"}), "nearest match"),
        (lambda log: log.drop(columns="arm"), "'arm' is missing"),
        (lambda log: log[:0], "no rows"),
    ],
)
def test_a_bad_log_is_refused(change, message):
    with pytest.raises(pb.DataError, match=message):
        pb.replay(beta_arms(), ARMS, change(arms_log(50, UNEVEN, 1)))


@pytest.mark.slow
def test_the_open_bandit_log_is_too_small():
    path = ROOT.parent / "shared/data/obd/men_random.csv"
    if not path.exists():
        pytest.skip("The Open Bandit Dataset is absent.")
    model = runpy.run_path(ROOT / "examples/replay_obd.py")["click_model"]()
    log = pd.read_csv(path)
    with pytest.warns(pb.ReplayWarning, match="too small to rank"):
        result = pb.replay(
            model, {"item_id": range(34)}, log, propensity="propensity_score", random_seed=1
        )
    assert 230 < result.loc["thompson", "rows"] < 360
    assert result.loc["thompson", "events"] < 7
