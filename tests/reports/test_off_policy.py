import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from pmbandit.reports.offpolicy import estimates, valuation
from pmbandit.reports.offpolicy.estimates import Rounds
from tests.log.helpers import Clock, arms
from tests.models import beta_arms, normal_mean, poisson_rate
from tests.reports.shops import OFFERS, segmented, shop

OBD = Path(__file__).parents[3] / "shared/data/obd"
UNIFORM, RATES = pb.policies.Uniform(), np.array([0.1, 0.1, 0.5])


def adaptive_rounds(rates, rng, batches=20, size=40):
    """Conjugate Thompson sampling with a floor, and its running means as the regression."""
    tallies, parts = np.ones((2, *rates.shape)), []
    for _ in range(batches):
        wins = np.eye(3)[rng.beta(*tallies, (100, *rates.shape)).argmax(axis=2)].mean(axis=0)
        contexts = rng.integers(len(rates), size=size)
        chances = (0.03 + 0.91 * wins)[contexts]
        taken = (rng.random((size, 1)) > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
        sold = rng.binomial(1, rates[contexts, taken])
        parts.append((contexts, chances, taken, sold, (tallies[0] / tallies.sum(axis=0))[contexts]))
        np.add.at(tallies, (1 - sold, contexts, taken), 1)
    contexts, chances, taken, sold, means = map(np.concatenate, zip(*parts, strict=True))
    return Rounds(contexts, taken, sold, chances[np.arange(len(taken)), taken], chances), means


def coverage(rates, *, is_wrong=False, has_chances=True, runs=300):
    rng, rates, hits = np.random.default_rng(1), np.array(rates), []
    for _ in range(runs):
        rounds, means = adaptive_rounds(rates, rng)
        rounds = rounds if has_chances else rounds._replace(chances=None)
        for policy in (np.full(rates.shape, 1 / 3), np.eye(3)[rates.argmax(axis=1)]):
            found = estimates.estimates(
                rounds,
                policy[rounds.rows],
                1 - means if is_wrong else means,
                0.9,
                has_contexts=len(rates) > 1,
            )
            hits.append(found["lower"] <= (policy * rates).sum(axis=1).mean() <= found["upper"])
    return np.reshape(hits, (-1, 2)).mean(axis=0)


CROSSED = [[0.2, 0.3, 0.7], [0.5, 0.45, 0.4]]


@pytest.mark.parametrize(
    ("rates", "options"),
    [([[0.3, 0.3, 0.3]], {}), (CROSSED, {}), (CROSSED, {"is_wrong": True, "has_chances": False})],
)
def test_intervals_hold_on_adaptive_logs(rates, options):
    assert coverage(rates, **options) == pytest.approx([0.9, 0.9], abs=0.06)


def test_weights_that_read_their_own_context_are_seen_to_fail(monkeypatch):
    foreseen = estimates._foreseen
    monkeypatch.setattr(estimates, "_foreseen", lambda *arguments: foreseen(*arguments[:3], False))
    assert coverage([[0.7, 0.8, 0.95], [0.1, 0.1, 0.1]], runs=100).min() < 0.7


def played(bandit, batches=10, size=300):
    rng = np.random.default_rng(1)
    for _ in range(batches):
        made = bandit.ask_batch(size)
        bandit.tell_batch(made, rng.binomial(1, RATES[[decision.index for decision in made]]))
    return bandit


def test_every_form_of_policy_gets_its_value(tmp_path):
    bandit = played(arms(tmp_path / "run.db", floor=0.1), size=150)
    policies = {
        "uniform": UNIFORM,
        "label": "A",
        "mapping": {"arm": "A"},
        "function": lambda context: "A",
        "chances": [0.5, 0, 0.5],
        "series": {"C": 0.5, "A": 0.5},
        "belief": bandit,
    }
    own = arms(tmp_path / "run.db").evaluate(policies, probability=0.999)
    truth = [RATES.mean(), 0.1, 0.1, 0.1, 0.3, 0.3, 0.5]
    assert ((own["lower"] < truth) & (own["upper"] > truth)).all()
    assert own["effective_rows"]["label"] == pytest.approx(180, rel=0.2)
    options = {
        "policies": policies,
        "propensities": bandit.propensities[[*"CAB"]],
        "probability": 0.999,
    }
    other = pb.evaluate(beta_arms(), [*"ABC"], bandit.decisions, **options)
    pd.testing.assert_frame_equal(own, other, atol=0.01, rtol=0.01)


def test_a_policy_reads_the_context_and_the_payoff_may_be_a_function():
    bandit, rng, rates = (
        shop(floor=0.2, reward="rate"),
        np.random.default_rng(1),
        np.array([[0.2, 0.4], [0.45, 0.3]]),
    )
    segments = rng.integers(2, size=1500)
    made = bandit.ask_batch({"segment": segments})
    bandit.tell_batch(made, rng.binomial(1, rates[[each.index for each in made], segments]))
    policies = {"contrary": lambda context: OFFERS[context["segment"] == "loyal"], "belief": bandit}
    with pytest.raises(pb.DataError, match="payoff="):
        bandit.evaluate(policies)
    options = {"payoff": lambda rows: 10 * rows["sold"], "probability": 0.999}
    log = bandit.decisions
    for found in (
        bandit.evaluate(policies, **options),
        pb.evaluate(segmented(), {"offer": OFFERS}, log, policies=policies, **options),
    ):
        assert ((found["lower"] < [2.5, 4.25]) & (found["upper"] > [2.5, 4.25])).all()
        assert found["upper"]["contrary"] < found["lower"]["belief"]


def test_a_log_that_has_settled_is_said_not_to_cover_the_uniform_policy():
    bandit, policies = played(arms(propensities=True)), {"uniform": UNIFORM}
    for value in (pb.replay, pb.evaluate):
        with pytest.warns(pb.ReplayWarning, match="does not cover"):
            value(beta_arms(), [*"ABC"], bandit.decisions, policies=policies, random_seed=1)
    with pytest.warns(pb.ReplayWarning, match="does not cover"):
        found = bandit.evaluate(policies, probability=0.999).loc["uniform"]
    assert found["lower"] < RATES.mean() < found["upper"] < 0.4
    assert found["uncovered"] == pytest.approx(0.6, abs=0.05)


def test_a_deadlines_zeros_count_and_younger_or_overridden_decisions_do_not():
    clock = Clock()
    bandit = arms(floor=1 / 3, deadline=pb.Deadline("1D", {"sold": 0}), clock=clock)
    made = bandit.ask_batch(201)
    bandit.tell_batch(made[:50], [1] * 50)
    bandit.tell_table(
        {"id": [200], "arm": ["B" if made[200].index == 0 else "A"], "sold": [1]}, override=True
    )
    clock.advance(1)
    bandit.tell(bandit.ask(), 1)
    found = bandit.evaluate({"uniform": UNIFORM}).loc["uniform"]
    assert (found["rows"], found["importance_weighted"]) == (200, pytest.approx(0.25))


@pytest.mark.parametrize("saved", [lambda x: x.round(1), lambda x: x.astype(np.float32)])
def test_a_rounded_log_matches_its_grid(saved):
    grid = np.arange(-0.3, 0.31, 0.1)
    log = pd.DataFrame({"x": saved(np.tile(grid, 100)), "visits": np.arange(700) % 7 == 3})
    options = {"policies": {"uniform": UNIFORM}, "propensity": 1 / 7, "random_seed": 1}
    assert pb.evaluate(poisson_rate(), {"x": grid}, log, **options)[
        "importance_weighted"
    ].item() == pytest.approx(1 / 7)
    assert pb.replay(poisson_rate(), {"x": grid}, log, **options)["value"].item() == pytest.approx(
        1 / 7, abs=0.1
    )


@pytest.mark.parametrize("name", ["men_random.csv", "men_bts.csv"])
def test_the_plain_estimators_on_the_open_bandit_data_are_the_textbooks(name, monkeypatch):
    if not OBD.exists():
        pytest.skip(f"{OBD} is absent")
    log, chances = pd.read_csv(OBD / name), np.arange(34) / np.arange(34).sum()
    guesses = np.random.default_rng(1).uniform(0, 0.01, (len(log), 34))
    monkeypatch.setattr(valuation, "_predicted", lambda *arguments: guesses)
    table = log.rename(columns={"item_id": "arm", "click": "y"})
    with warnings.catch_warnings(action="ignore", category=pb.ReplayWarning):
        options = {"policies": {"ramp": chances}, "propensity": "propensity_score"}
        found = pb.evaluate(normal_mean(), {"arm": range(34)}, table, **options).loc["ramp"]
    plain = weights = robust = 0.0
    for guess, (item, click, propensity) in zip(
        guesses, log[["item_id", "click", "propensity_score"]].itertuples(False), strict=True
    ):
        weight = chances[item] / propensity
        plain, weights = plain + weight * click, weights + weight
        robust += chances @ guess + weight * (click - guess[item])
    names = ["importance_weighted", "self_normalized", "doubly_robust"]
    assert found[names].tolist() == pytest.approx(
        [plain / 10_000, plain / weights, robust / 10_000], 1e-9
    )


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        ([UNIFORM], "map names"),
        ({"learner": pb.policies.Thompson()}, "pb.replay"),
        ({"learner": pb.rules.Greedy()}, "pb.replay"),
        ({"absent": "D"}, "'D'"),
        ({"short": [0.5, 0.5]}, "sum to 1"),
        ({"silent": lambda context: None}, "policy 'silent'"),
    ],
)
def test_bad_policies_are_refused(policies, message):
    with pytest.raises(pb.DataError, match=message):
        played(arms(floor=0.1), 1, 5).evaluate(policies)


def test_a_log_without_propensities_or_outcomes_is_refused():
    with pytest.raises(pb.DataError, match="propensities=True"):
        played(arms(), 1, 5).evaluate({"uniform": UNIFORM})
    (bandit := arms(floor=0.1)).ask()
    with pytest.raises(pb.DataError, match="counts yet"):
        bandit.evaluate({"uniform": UNIFORM})


def test_a_function_may_read_columns_that_the_model_lacks():
    rng = np.random.default_rng(1)
    log = pd.DataFrame({"arm": rng.choice([*"AB"], 1000), "country": rng.choice([*"AB"], 1000)})
    log["sold"] = log["arm"] == log["country"]
    options = {"policies": {"local": lambda context: context["country"]}, "propensity": 0.5}
    with pytest.warns(pb.ReplayWarning, match="events 0"):
        assert pb.evaluate(beta_arms(), [*"AB"], log, **options)["self_normalized"].item() == 1


def own_values(runs):
    """Value a bandit's own belief among twenty arms that are all alike."""
    labels, found = tuple(map(str, range(20))), []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        bandit = pb.Bandit(beta_arms(labels), labels, floor=0.02, random_seed=seed)
        for _ in range(8):
            bandit.tell_batch(bandit.ask_batch(200, draws=200), rng.binomial(1, 0.1, 200))
        found.append(bandit.evaluate({"own": bandit}).iloc[0])
    return pd.DataFrame(found)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pmbandit.ReplayWarning")
def test_67_a_bandits_own_belief_is_not_flattered(monkeypatch):
    found = own_values(10)
    assert found["value"].mean() == pytest.approx(0.1, abs=0.03)
    assert ((found["lower"] < 0.1) & (found["upper"] > 0.1)).sum() >= 7
    monkeypatch.setattr(valuation, "rounds_seen", lambda *_: None)
    assert own_values(10)["value"].mean() > 0.13


def test_only_a_bandit_that_learnt_from_the_log_is_held_out_of_it():
    bandit = played(arms(floor=0.1), 4, 200)
    rows, schema = (seen := bandit._experiment()).rows, seen.model.schema
    shuffled = arms(None, bandit.history.sample(frac=1, random_state=1))
    stranger = arms(None, {"arm": [2] * 9000, "sold": np.random.default_rng(2).random(9000) < 0.5})
    for other, has_seen in ((bandit, True), (shuffled, True), (stranger, False)):
        assert (valuation.rounds_seen(other._experiment(), schema, rows) is not None) == has_seen
    assert valuation.rounds_seen(seen, schema, rows[:300]) is not None


@pytest.mark.parametrize("by", ["arm", "sold", "propensity"])
def test_68_a_sorted_log_of_a_fixed_policy_gives_what_a_shuffled_one_does(by):
    rng = np.random.default_rng(1)
    log = pd.DataFrame({"arm": rng.choice([*"AB"], 4000, p=[0.8, 0.2])})
    log["sold"] = rng.binomial(1, np.where(log["arm"] == "A", 0.1, 0.3))
    log["propensity"] = np.where(log["arm"] == "A", 0.8, 0.2)
    found = pb.evaluate(beta_arms(), [*"AB"], log.sort_values(by), policies={"B": "B"}).iloc[0]
    assert found["value"] == pytest.approx(log["sold"][log["arm"] == "B"].mean(), abs=0.01)


def test_a_bandits_sorted_log_is_put_back_in_order_or_refused():
    log = played(arms(floor=0.1), 6, 200).decisions
    options = {"policies": {"A": "A"}, "random_seed": 1}
    expected = pb.evaluate(beta_arms(), [*"ABC"], log, **options)
    for by in ("action_arm", "outcome_sold", "propensity"):
        ordered = log.sort_values(by)
        pd.testing.assert_frame_equal(
            pb.evaluate(beta_arms(), [*"ABC"], ordered, **options), expected
        )
        bare = ordered[["action_arm", "outcome_sold", "propensity"]].reset_index(drop=True)
        with pytest.raises(pb.DataError, match="not in the order"):
            pb.evaluate(beta_arms(), [*"ABC"], bare, **options)
