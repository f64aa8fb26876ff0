import warnings
from datetime import datetime, timedelta

import numpy as np
import pytest
from scipy import stats

import pmbandit as pb
from tests.log.helpers import ARMS, Clock, arms, shop, weights
from tests.models import beta_arms, counts
from tests.statistics import assert_moments

WEEK = pb.Deadline("7D", {"sold": 0})
ONLY = {label: {"arm": [label]} for label in "ABC"}


def launch_a_poor_arm(deadline):
    """Purchases are told at once. Without a deadline, the zeros follow three days later."""
    clock, rng, rates = Clock(), np.random.default_rng(1), {"A": 0.2, "B": 0.3, "C": 0.1}
    bandit = arms(None, counts(A=(60, 240), B=(90, 210)), deadline=deadline, clock=clock)
    unsold, sends = [], []
    for day in range(6):
        if day >= 3 and not deadline:
            bandit.tell_batch(unsold[day - 3], [0] * len(unsold[day - 3]))
        made = bandit.ask_batch(300)
        is_sold = rng.random(300) < [rates[decision.action["arm"]] for decision in made]
        ids = np.array([decision.id for decision in made])
        bandit.tell_batch(ids[is_sold], [1] * is_sold.sum())
        unsold.append(ids[~is_sold])
        sends.append(np.mean([decision.action["arm"] == "C" for decision in made]))
        if day == 2:
            early = bandit.probability_best().iloc[2]
        clock.advance(1)
    return sends, early, bandit.probability_best().iloc[2]


def test_early_purchases_do_not_flatter_a_new_arm():
    sends, early, late = launch_a_poor_arm(pb.Deadline("3D", {"sold": 0}))
    assert early == pytest.approx(0.7, abs=0.07)  # Its prior's chance of exceeding 0.3.
    assert max(sends[:3]) < 0.8
    assert max(sends[3:]) < 0.02 and late < 0.01


def test_without_a_deadline_they_do_and_a_warning_says_so():
    with pytest.warns(pb.DataWarning, match="Every 'sold' that was told is the same.*Deadline"):
        sends, early, _ = launch_a_poor_arm(None)
    assert min(sends[1:3]) > 0.9 and early > 0.9


def test_draws_follow_the_closed_form_of_the_decisions_that_are_old_enough():
    clock = Clock()
    bandit = arms(deadline=WEEK, clock=clock)
    old = bandit.ask_batch(30, actions=ONLY["A"])
    clock.advance(3)
    young = bandit.ask_batch(30, actions=ONLY["B"])
    bandit.tell_batch(old[:9] + young[:20], [1] * 29)
    clock.advance(4)
    exact = stats.beta([10, 1, 1], [22, 1, 1])
    draws = [decision.theta["p"] for decision in bandit.ask_batch(600)]
    assert_moments(draws, exact.mean(), exact.std())
    with pytest.raises(AssertionError):  # As it would be if told outcomes counted at once.
        early = stats.beta([10, 21, 1], [22, 1, 1])
        assert_moments(draws, early.mean(), early.std())


@pytest.mark.parametrize(
    ("late", "counted", "status"), [("ignore", 0, "late"), ("count", 1, "told")]
)
def test_a_late_outcome_is_logged_and_follows_the_stated_rule(storage, late, counted, status):
    clock = Clock()
    bandit = arms(storage, deadline=pb.Deadline("7D", {"sold": 0}, late=late), clock=clock)
    slow, _, unreached = bandit.ask_batch(3, actions=ONLY["A"])
    bandit.tell(unreached, {})
    clock.advance(8)
    assert bandit.history["sold"].tolist() == [0, 0]
    bandit.tell(slow, 1)
    assert sorted(bandit.history["sold"]) == [0, counted]
    assert bandit.decisions["status"].tolist() == [status, "expired", "closed"]
    assert bandit.decisions["outcome_sold"].fillna(-1).tolist() == [1, -1, -1]


def test_outcomes_have_deadlines_of_their_own():
    clock, deadlines = Clock(), [WEEK, pb.Deadline(timedelta(days=30), {"returned": 0})]
    bandit = pb.Bandit(shop(has_returns=True), ARMS, reward="rate", deadline=deadlines, clock=clock)
    bandit.tell(bandit.ask(actions=ONLY["B"]), {"sold": 1})
    for days, expected in [(6, [{}, {}]), (1, [{(1, 1): 1}, {}]), (23, [{(1, 1): 1}, {(1, 0): 1}])]:
        clock.advance(days)
        assert weights(bandit) == expected


def test_a_clock_that_steps_back_unlearns_nothing():
    clock = Clock()
    bandit = arms(deadline=WEEK, clock=clock)
    bandit.ask()
    clock.advance(7)
    bandit.ask()
    clock.advance(-1)
    assert len(bandit.history) == 1 == sum(weights(bandit)[0].values())


def test_an_impossible_outcome_or_default_is_refused_before_it_counts():
    bandit = arms(deadline=WEEK, clock=Clock())
    with pytest.raises(pb.DataError, match="impossible"):
        bandit.tell(bandit.ask(), 2)
    assert bandit.decisions["status"].tolist() == ["pending"]
    with pytest.raises(pb.DataError, match="default"):
        arms(deadline=pb.Deadline("7D", {"sold": 2})).ask()


def test_a_deadline_that_most_purchases_miss_is_pointed_out():
    clock = Clock()
    bandit = arms(deadline=WEEK, clock=clock)
    made = bandit.ask_batch(40)
    clock.advance(8)
    bandit.tell_batch(made[:20], [1] * 20)
    with pytest.warns(pb.DataWarning, match="Lengthen"):
        bandit.ask()


@pytest.mark.parametrize("outcomes", [[0] * 40, np.random.default_rng(1).integers(2, size=40)])
def test_outcomes_that_are_told_in_order_raise_no_alarm(outcomes):
    bandit = arms()
    bandit.tell_batch(bandit.ask_batch(200)[:40], outcomes)
    with warnings.catch_warnings(action="error"):
        assert bandit.ask().id == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (lambda: {"deadline": "7D"}, "must be a Deadline"),
        (lambda: {"deadline": pb.Deadline(7, {"sold": 0})}, "7D"),
        (lambda: {"deadline": pb.Deadline("7", {"sold": 0})}, "7D"),
        (lambda: {"deadline": pb.Deadline("-1D", {"sold": 0})}, "7D"),
        (lambda: {"deadline": pb.Deadline("7D", 0)}, "map each outcome"),
        (lambda: {"deadline": pb.Deadline("7D", {"sodl": 0})}, "sold"),
        (lambda: {"deadline": pb.Deadline("7D", {"arm": 0})}, "only the outcomes"),
        (lambda: {"deadline": [WEEK, WEEK]}, "at most once"),
        (lambda: {"deadline": pb.Deadline("7D", {"sold": 0}, late="drop")}, "'ignore' or"),
        (lambda: {"deadline": WEEK, "window": "3D"}, "longer than the deadline"),
        (lambda: {"deadline": pb.Deadline("1,5D", {"sold": 0})}, "7D"),
        (lambda: {"clock": datetime.now}, "zone"),
        (lambda: {"clock": datetime(2030, 1, 1)}, "function"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(pb.DataError, match=message):
        arms(**options())


def test_a_simulation_shows_the_bias_and_its_cure():
    def is_unsold(rng, observation):
        return not observation.outcome["sold"]

    cured = pb.policies.Thompson(deadline=pb.Deadline("20min", {"sold": 0}), interval="1min")
    result = pb.simulate(
        beta_arms(),
        ARMS,
        truth={"p": [0.3, 0.7, 0.3]},
        policies={"plain": "auto", "deadline": cured},
        feedback=pb.Feedback(delay=5, withhold=is_unsold),
        horizon=200,
        trials=24,
        random_seed=1,
    )
    plain, deadline = result["regret"][..., 100:].mean(["trial", "round"])
    assert deadline < 0.03 < 0.06 < plain
    with pytest.raises(pb.DataError, match="interval="):
        pb.policies.Thompson(deadline=WEEK)


def test_each_row_of_a_slate_is_late_or_not_by_itself():
    clock = Clock()
    bandit = pb.Bandit(beta_arms(), pb.TopK(ARMS, 2), deadline=WEEK, clock=clock)
    bandit.ask()
    bandit.tell_table({"id": [0], "slot": [0], "sold": [1]})
    clock.advance(8)
    bandit.tell_table({"id": [0], "slot": [1], "sold": [1]})
    assert bandit.history["sold"].tolist() == [1, 0]
