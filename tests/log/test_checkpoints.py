from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.log.stores import shared
from pmbandit.log.stores.lines import Lines
from pmbandit.reports.check import watch
from pmbandit.samplers import saving
from tests.log.helpers import ARMS, SHARED, Clock, arms, sql, weights
from tests.models import counts
from tests.statistics import assert_moments

pytestmark = SHARED
ROWS = counts(A=(12, 8), B=(2, 18))


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(shared, "_FEWEST_UNSAVED", 30)


@pytest.fixture
def work(monkeypatch):
    """Counts the events that are parsed, and the warm-ups on a history."""
    done, applied, start = {"events": 0, "warm-ups": 0}, Lines.apply, pb.NUTS.start

    def counting_events(self, log, lines, file):
        done["events"] += len(lines)
        return applied(self, log, lines, file)

    def counting_starts(self, model, table, rng):
        done["warm-ups"] += 1
        return start(self, model, table, rng)

    def watch():
        monkeypatch.setattr(Lines, "apply", counting_events)
        monkeypatch.setattr(pb.NUTS, "start", counting_starts)
        return done

    return watch


def begun(storage, **options):
    """The checkpoint has all but the last event."""
    bandit = arms(storage, **options)
    made = bandit.ask_batch(4, actions={"arm": ["C"]})
    bandit.observe(ROWS, key="monday")
    bandit.tell(made[0], 1)
    return bandit


def assert_draws(bandit, prior=1):
    exact = stats.beta(np.array([12, 2, 1]) + prior, np.array([8, 18, 0]) + prior)
    assert_moments([made.theta["p"] for made in bandit.ask_batch(300)], exact.mean(), exact.std())


@pytest.mark.parametrize("sampler", ["nuts", pb.SMC(particles=300)], ids=["nuts", "smc"])
def test_reopening_reads_only_later_events_and_needs_no_warm_up(storage, work, sampler):
    old, done = begun(storage, sampler=sampler), work()
    new = arms(storage, sampler=sampler)
    assert done == {"events": 1, "warm-ups": 0}
    pd.testing.assert_frame_equal(new.decisions, old.decisions)
    assert new.recall(1).theta["p"][2] == new.recall(1).value
    assert_draws(new)


@cache
def firm_arms(strength):
    with pm.Model(coords={"variant": list("ABC")}) as model:
        p = pm.Beta("p", strength, strength, dims="variant")[pm.Data("arm", np.zeros(0, int))]
        pm.Bernoulli("purchase", p, observed=pm.Data("sold", np.zeros(0, dtype=int)))
    return model


@pytest.mark.parametrize("has_key", [True, False])
def test_another_prior_keeps_the_rows_and_rebuilds_the_chain(storage, work, monkeypatch, has_key):
    if not has_key:  # The heights of the density are then all that tells the models apart.
        monkeypatch.setattr(saving, "_target", lambda model, settings: "")
    begun(storage)
    done = work()
    bandit = pb.Bandit(firm_arms(30), ARMS, storage=storage, random_seed=1)
    assert done == {"events": 1, "warm-ups": 1}
    pb.Bandit(firm_arms(30), ARMS, storage=storage)
    assert done == {"events": 1, "warm-ups": 1}
    assert_draws(bandit, prior=30)


def test_a_chain_is_not_used_for_rows_that_no_longer_count(storage):
    clock = Clock()
    begun(storage, clock=clock).observe([], key="monday")
    assert weights(arms(storage, clock=clock)) == [{(2, 1): 1}]
    clock.advance(2)
    waiting = arms(storage, clock=clock, deadline=pb.Deadline("1D", {"sold": 0}), reconfigure=True)
    assert weights(waiting) == [{(2, 1): 1, (2, 0): 3}]


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM checkpoints WHERE part = 1",
        "UPDATE checkpoints SET content = substr(content, 2) WHERE part = 0",
        "UPDATE checkpoints SET content = substr(content, 1, 50)",
        "UPDATE checkpoints SET content = 'x' WHERE part = 1",
    ],
)
def test_a_damaged_checkpoint_is_passed_over_and_replaced(storage, damage, work):
    expected = weights(begun(storage))
    sql(storage, damage)
    done = work()
    assert weights(arms(storage)) == weights(arms(storage)) == expected
    assert done == {"events": 7, "warm-ups": 1}


def test_an_edit_by_hand_wins_over_the_checkpoint(storage):
    old = begun(storage)
    sql(storage, """UPDATE events SET data = replace(data, '"B"', '"A"') WHERE kind = 'observe'""")
    assert weights(arms(storage)) == [{(0, 1): 14, (0, 0): 26, (2, 1): 1}]
    with pytest.raises(pb.StorageError, match="edited"):
        old.ask()


def test_decisions_keep_their_own_action_sets_through_many_restarts(storage):
    for actions in (None, None, None, {"arm": ["A"]}, None):
        arms(storage).ask_batch(30, actions=actions)
    bandit, truth = arms(storage), {"p": [0.1, 0.2, 0.9]}
    bandit.tell(100, 1)
    regret = bandit.regret(truth)
    assert not regret[90:120].any()
    sql(storage, "DELETE FROM checkpoints")
    assert regret.equals(arms(storage).regret(truth))


def test_a_look_with_a_future_clock_leaves_no_trace(storage):
    future, deadline = Clock(), pb.Deadline("7D", {"sold": 0})
    arms(storage, clock=Clock(), deadline=deadline).ask_batch(40)
    future.advance(30)
    sql(storage, "DELETE FROM checkpoints")
    assert len(arms(storage, clock=future, deadline=deadline).history) == 40
    assert arms(storage, clock=Clock(), deadline=deadline).history.empty


def test_a_restart_repeats_a_check_unless_this_model_has_lately_passed(storage, monkeypatch):
    def checks_on_restart(model):
        checks.clear()
        pb.Bandit(model, ARMS, storage=storage, clock=clock, random_seed=1).ask()
        return len(checks)

    clock, checks, checked = Clock(), [], watch.checked
    monkeypatch.setattr(watch, "checked", lambda *given: checks.append(1) or checked(*given))
    begun(storage, clock=clock).observe(counts(B=(0, 40)))
    assert [checks_on_restart(firm_arms(1)) for _ in range(2)] == [1, 0]
    clock.advance(1)
    assert [checks_on_restart(firm_arms(1)) for _ in range(2)] == [1, 0]
    for _ in range(2):
        with pytest.warns(pb.ModelWarning):
            checks_on_restart(firm_arms(3000))
