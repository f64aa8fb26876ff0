"""Deadlines with steps, under which a model learns how outcomes are delayed."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.log.steps import Hazard
from tests.log.helpers import ARMS, Clock, delayed, shop, weights
from tests.models import beta_arms
from tests.statistics import assert_moments, assert_shares

DAILY = pb.Deadline("3D", {"sold": 0}, every="1D", elapsed="age")
HAZARDS = np.array([[0.3, 0.02, 0.02], [0.05, 0.3, 0.4], [0.1, 0.1, 0.1]])


def stepped(clock, deadline=DAILY, actions=ARMS, **options):
    options = {"reward": "rate", "random_seed": 1} | options
    return pb.Bandit(delayed(), actions, deadline=deadline, clock=clock, **options)


def rows_of(bandit):
    return sorted(bandit.history[["age", "sold"]].itertuples(index=False, name=None))


def test_a_step_counts_once_it_is_over_for_told_and_untold_alike():
    clock = Clock()
    bandit = stepped(clock)
    buyer, _, refuser, unreached = bandit.ask_batch(4)
    bandit.tell_batch([refuser, unreached], [0, {}])
    clock.advance(1.5)
    bandit.tell(buyer, 1)
    assert rows_of(bandit) == [(1, 0)] * 3
    clock.advance(0.5)
    assert rows_of(bandit) == [(1, 0)] * 3 + [(2, 0), (2, 0), (2, 1)]
    clock.advance(9)
    assert rows_of(bandit)[6:] == [(3, 0)] * 2
    assert "context_age" not in bandit.decisions
    again = pb.Bandit(delayed(), ARMS, bandit.history, reward="rate")
    assert again.history.equals(bandit.history)


def posterior_after_a_week():
    """Return draws of the hazards, and their closed form by counts of those at risk."""
    clock, rng = Clock(), np.random.default_rng(1)
    bandit, sales = stepped(clock), []
    events, at_risk = np.zeros((2, 3, 3))
    for day in range(7):
        for decision in bandit.ask_batch(60, actions=["ABC"[day % 3]]):
            is_sold = rng.random(3) < HAZARDS[day % 3]
            for step in range(min(3, 7 - day)):
                at_risk[day % 3, step] += 1
                if is_sold[step]:
                    events[day % 3, step] += 1
                    sales.append((decision.id, 1, clock.now + timedelta(step + rng.random())))
                    break
        clock.advance(1)
        bandit.summary(draws=100)  # It has counted the day's zeros before it hears of the sales.
        table = pd.DataFrame(sales, columns=["id", "sold", "at"])
        bandit.tell_table(table[table["at"] <= clock.now], at="at")
    draws = [decision.theta["hazard"].ravel() for decision in bandit.ask_batch(500)]
    return draws, stats.beta(1 + events.ravel(), 1 + (at_risk - events).ravel())


@pytest.mark.filterwarnings("ignore::pmbandit.ModelWarning")  # Each summary lacks a day's sales.
def test_draws_follow_the_closed_form_of_a_life_table(monkeypatch):
    draws, exact = posterior_after_a_week()
    assert_moments(draws, exact.mean(), exact.std())

    def waiting_on(self, wait, lines, now):
        """A planted bug: buyers stay at risk."""
        found = standing(self, wait, lines, now)
        return found._replace(steps=self.steps.over(lines["time"], now).astype(int))

    standing = Hazard._standing
    monkeypatch.setattr(Hazard, "_standing", waiting_on)
    with pytest.raises(AssertionError):
        assert_moments(posterior_after_a_week()[0], exact.mean(), exact.std())


def test_sales_that_are_told_as_they_come_never_restart_the_sampler(monkeypatch):
    clock, starts, start = Clock(), [], pb.NUTS.start
    bandit = stepped(clock)
    monkeypatch.setattr(pb.NUTS, "start", lambda *given: starts.append(1) or start(*given))
    for hour in range(1, 100):
        bandit.ask()
        clock.advance(1 / 24 - 1e-4)
        if hour > 30 and hour % 5 == 0:
            bandit.tell(hour - 30, 1)
    assert len(starts) <= 2 and bandit.history["sold"].sum() >= 8


def test_each_row_of_a_slate_has_its_own_steps():
    clock = Clock()
    bandit = stepped(clock, actions=pb.TopK(ARMS, 2))
    bandit.ask()
    clock.advance(0.5)
    bandit.tell_table({"id": [0], "slot": [1], "sold": [1]})
    clock.advance(2)
    assert rows_of(bandit) == [(1, 0), (1, 1), (2, 0)]


@pytest.mark.parametrize("rule", [pb.rules.Lookahead(horizon=99), pb.rules.InformationDirected()])
def test_a_rule_that_looks_ahead_works_with_steps(rule):
    clock = Clock()
    bandit = stepped(clock, rule=rule)
    for _ in range(3):
        bandit.tell(bandit.ask_batch(3)[0], 1)
        clock.advance(1)
    assert len(bandit.history) == 3 + 2 * (3 + 2 + 1)


def steps(after="3D", **options):
    return pb.Deadline(after, {"sold": 0}, **{"every": "1D", "elapsed": "age"} | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: steps(elapsed=None), "go together"),
        (lambda: steps(every=None), "go together"),
        (lambda: steps(every=1), "duration"),
        (lambda: steps(every="2D"), "whole number of steps"),
        (lambda: steps(every="4D"), "whole number of steps"),
        (lambda: steps(every="1s"), "at most 1,000"),
        (lambda: stepped(Clock(), steps(elapsed="ag")), "nearest match is 'age'"),
        (lambda: stepped(Clock(), steps(elapsed="sold")), "not an outcome"),
        (lambda: stepped(Clock(), steps(elapsed="arm")), "plain number"),
        (lambda: stepped(Clock(), reward=None), "reward reads 'age'"),
        (lambda: stepped(Clock(), steps("4D")).ask(), "index 3"),
        (lambda: stepped(Clock()).ask({"age": 40}), "Leave it out of the context"),
        (lambda: pb.Bandit(shop(), ARMS, deadline=DAILY), "'age' in elapsed="),
    ],
)
def test_steps_that_cannot_work_are_refused(call, message):
    with pytest.raises(pb.DataError, match=message):
        call()


def test_a_model_with_steps_simulates_its_own_delays():
    policy = pb.policies.Thompson(deadline=DAILY, interval="1h", floor=1 / 3)
    options = {"reward": "rate", "truth": {"hazard": HAZARDS}, "trials": 1, "random_seed": 1}
    result = pb.simulate(delayed(), ARMS, policies={"even": policy}, horizon=900, **options)
    rounds = (
        result[["action_arm", "outcome_sold", "outcome_age"]]
        .to_dataframe()
        .query("action_arm == 'B'")
    )
    waiting = np.cumprod([1, *(1 - HAZARDS[1])])
    when = np.where(rounds["outcome_sold"], rounds["outcome_age"], 0)
    assert_shares(when, [waiting[-1], *-np.diff(waiting)])


@pytest.mark.parametrize("world", ["its own model", "a plain model with feedback"])
def test_in_a_simulation_steps_find_the_slow_offer_that_a_short_deadline_misses(world):
    def delay(rng, observation):
        return 5 if observation.index == 0 else int(rng.integers(30, 70))

    short = pb.Deadline("1D", {"sold": 0})
    policies = {
        "steps": pb.policies.Thompson(
            model=delayed(), reward="rate", deadline=DAILY, interval="1h"
        ),
        "short": pb.policies.Thompson(model=beta_arms(), deadline=short, interval="1h"),
    }
    options = {"model": delayed(), "reward": "rate", "truth": {"hazard": HAZARDS}}
    if world != "its own model":
        options = {"model": beta_arms(), "truth": {"p": [0.3, 0.6, 0.2]}}
        options["feedback"] = pb.Feedback(delay=delay)
    result = pb.simulate(
        actions=ARMS, policies=policies, horizon=500, trials=3, random_seed=1, **options
    )
    with_steps, without = result["regret"][..., 300:].mean(["trial", "round"])
    assert with_steps < 0.08 < 0.2 < without


def test_steps_are_the_same_from_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("pmbandit.log.stores.shared._FEWEST_UNSAVED", 3)
    bandit = stepped(clock := Clock(), storage=tmp_path / "run.db")
    for _ in range(4):
        made = bandit.ask_batch(3)
        clock.advance(1)
        bandit.tell(made[0], 1)
        other = pb.Bandit.open(delayed(), tmp_path / "run.db", clock=clock, read_only=True)
        assert weights(other) == weights(bandit) and other.recall(0).context == {}
