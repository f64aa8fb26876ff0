"""The settings that a log stores."""

import json
from datetime import timedelta
from functools import partial

import numpy as np
import pytest

import pmbandit as pb
from pmbandit.log.stores import shared
from tests.log.helpers import ARMS, SHARED, Clock, delayed, meanwhile, shop, sql, weights
from tests.models import beta_arms, counts, slopes

WEEK = pb.Deadline("7D", {"sold": 0})


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


def opened(storage, actions=ARMS, **options):
    return pb.Bandit(shop(), actions, storage=storage, random_seed=1, **options)


def stored(storage):
    lines = sql(storage, "SELECT data FROM events WHERE kind = 'settings' ORDER BY number")
    return [json.loads(text) for (text,) in lines]


def limit(quantity="rate", upper=0.9, probability=0.6):
    return pb.Constraint(quantity, upper=upper, probability=probability)


def first(outlook, rng):
    return 0


def last(outlook, rng):
    return len(outlook.actions) - 1


# For each option: a value, the same spelt otherwise, and one that differs.
SPELLINGS = [
    ("reward", "rate", shop()["rate"], "1 - rate"),
    ("reward", "2*rate", " 2 * rate", None),
    ("rule", pb.rules.Greedy(epsilon=0.1), pb.rules.Greedy(epsilon=np.float64(0.1)), None),
    (
        "rule",
        pb.rules.Lookahead(horizon=9),
        pb.rules.Lookahead(horizon=9),
        pb.rules.Lookahead(horizon=8),
    ),
    ("rule", None, pb.rules.Thompson(), pb.rules.TopTwo()),
    ("deadline", WEEK, [pb.Deadline(timedelta(hours=168), {"sold": False})], None),
    ("deadline", WEEK, WEEK, pb.Deadline("7D", {"sold": 0}, late="count")),
    ("window", "36h", "1.5D", 129_600),
    ("window", 50, np.int64(50), 51),
    ("half_life", 50, 50.0, None),
    ("half_life", "1.5s", timedelta(seconds=1.5), "1s"),
    ("constraints", [limit(), limit(upper=1)], (limit(upper=1.0), limit(shop()["rate"])), limit()),
    (
        "constraints",
        limit(probability="drawn"),
        [limit(probability="drawn")],
        limit(probability=0.5),
    ),
    ("constraints", None, [], limit()),
    ("caution", 0.1, pb.Caution(0.1), pb.Caution(0.1, quantile=0.2)),
    ("caution", np.inf, pb.Caution(np.inf), 0),
    ("floor", [0.2, 0, 0.1], {"C": 0.1, 0: 0.2}, [0.1, 0, 0.2]),
    ("floor", 0.1, np.float64(0.1), None),
    ("propensities", True, 1000, 50),
    ("propensities", None, False, True),
    ("fallback", "B", {"arm": 1}, "safest"),
]


@pytest.mark.parametrize(("name", "value", "same", "other"), SPELLINGS)
def test_a_setting_is_kept_matched_and_changed_only_on_purpose(path, name, value, same, other):
    opened(path, **{name: value})
    for options in ({}, {name: same}, {name: same, "reconfigure": True}, {"reconfigure": True}):
        opened(path, **options)
    with pytest.raises(pb.DataError, match=f"{name} is .* in the log, and .* here"):
        opened(path, **{name: other})
    assert len(stored(path)) == 1
    opened(path, **{name: other}, reconfigure=True)
    before, after = stored(path)
    assert [n for n in before if before[n] != after[n]] == [name]
    opened(path, **{name: other})
    assert pb.Bandit.open(shop(), path)._state.setup.stored == after


def test_the_stored_reward_and_rule_decide(path):
    history = counts(A=(1, 30), B=(15, 15), C=(30, 1))
    opened(path, history=history, reward="-rate", rule=pb.rules.Greedy())
    assert {each.action["arm"] for each in opened(path).ask_batch(20)} == {"A"}


def test_a_deadlines_steps_are_stored(path):
    clock, deadline = Clock(), pb.Deadline("3D", {"sold": 0}, every="1D", elapsed="age")
    pb.Bandit(delayed(), ARMS, reward="rate", deadline=deadline, storage=path, clock=clock).ask()
    clock.advance(2)
    assert pb.Bandit.open(delayed(), path, clock=clock).history["age"].tolist() == [1, 2]


def test_one_kind_of_drift_replaces_the_other(path):
    opened(path, window=5)
    opened(path, half_life=None)
    with pytest.raises(pb.DataError, match=r"window is 5.*half_life is none"):
        opened(path, half_life=5)
    opened(path, half_life=5, reconfigure=True)
    assert (stored(path)[1]["window"], stored(path)[1]["half_life"]) == (None, 5)


def test_a_floor_and_a_fallback_follow_their_actions(path):
    opened(path, floor=[1, 0, 0], fallback="B")
    reordered = pb.Bandit(beta_arms(("C", "B", "A")), {"arm": [0, 1, 2]}, storage=path)
    assert reordered.ask().action == {"arm": 2}
    with pytest.raises(pb.DataError, match="floor="):
        opened(path, ["B", "C"])
    assert opened(path, ["B", "C"], floor={"C": 1}, reconfigure=True).ask().action == {"arm": "C"}


def test_settings_that_were_stored_without_actions_match_later_ones(path):
    options = {"floor": {"A": 0.5}, "fallback": "B"}
    opened(path, None, **options)
    assert opened(path, **options).ask().propensities[0] >= 0.5


@pytest.mark.parametrize(
    ("name", "value", "other"),
    [
        ("rule", first, last),
        ("rule", partial(first), lambda outlook, rng: 0),
        ("reward", shop()["rate"] * 2, shop()["rate"] * -2),
        ("constraints", limit(shop()["rate"] / 2), limit(shop()["rate"] / 3)),
    ],
)
def test_what_cannot_be_stored_must_be_passed_again(path, name, value, other):
    opened(path, **{name: value})
    for options in ({}, {"reconfigure": True}):
        with pytest.raises(pb.DataError, match=f"cannot store. Pass {name}= again"):
            opened(path, **options)
    with pytest.raises(pb.DataError, match="other settings"):
        opened(path, **{name: other})
    assert pb.Bandit.open(shop(), path, **{name: value}).ask().id == 0


@SHARED
def test_a_running_worker_follows_a_change(storage):
    clock = Clock()
    worker = opened(storage, rule=last, clock=clock)
    worker.tell(worker.ask_batch(3)[0], 1)
    opened(storage, rule=last, deadline=WEEK, floor={"A": 1}, clock=clock, reconfigure=True)
    assert worker.history.empty and worker.ask().action == {"arm": "A"}
    clock.advance(7)
    assert weights(worker) == [{(2, 1): 1, (2, 0): 2, (0, 0): 1}]


@SHARED
@pytest.mark.parametrize(
    "change", [{"reward": "-rate"}, {"rule": first}, {"actions": ["C"], "floor": {"C": 0.1}}]
)
def test_a_worker_that_cannot_follow_stops(storage, change):
    worker = opened(storage, ["A", "B"])
    worker.ask()
    opened(storage, **change, reconfigure=True)
    for call in (worker.ask, worker.summary, lambda: worker.tell(0, 1)):
        with pytest.raises(pb.StorageError, match="cannot follow"):
            call()


@SHARED
def test_no_decision_lands_under_settings_that_have_just_changed(storage, monkeypatch):
    worker = opened(storage, floor={"A": 1})
    meanwhile(monkeypatch, "drawn", lambda: opened(storage, floor={"B": 1}, reconfigure=True))
    assert worker.ask().action == {"arm": "B"}
    assert worker.decisions["action_arm"].tolist() == ["B"]


@SHARED
def test_two_changes_at_once_are_both_kept(storage, monkeypatch):
    def keep_after_another_change(self):
        monkeypatch.undo()
        opened(storage, constraints=limit(), reconfigure=True)
        return self.keep_columns()

    opened(storage)
    monkeypatch.setattr(shared.SharedStore, "keep_columns", keep_after_another_change)
    opened(storage, floor=0.1, reconfigure=True)
    assert stored(storage)[-1]["floor"] == 0.1 and stored(storage)[-1]["constraints"]


def test_a_change_that_is_refused_is_not_stored(path):
    opened(path)
    for options in ({"floor": 0.5}, {"fallback": "Z"}, {"deadline": WEEK, "window": "1D"}):
        with pytest.raises(pb.DataError):
            opened(path, **options, reconfigure=True)
    with pytest.raises(pb.DataError, match="True or False"):
        opened(path, floor=0.1, reconfigure="no")
    assert len(stored(path)) == 1


def test_settings_and_usual_actions_survive_a_checkpoint_and_a_copy(path, monkeypatch):
    monkeypatch.setattr(shared, "_FEWEST_UNSAVED", 3)
    opened(path, floor={"B": 1})
    opened(path, ["B", "C"]).ask_batch(5, actions=["B"])
    assert sql(path, "SELECT count(*) FROM checkpoints") != [(0,)]
    pb.copy_log(path, copy := path.with_stem("copy"))
    for storage in (path, copy):
        assert pb.Bandit.open(shop(), storage).ask().propensities.tolist() == [1, 0]


def test_a_continuous_set_and_its_fallback_come_back(path):
    options = {"reward": "gain", "constraints": limit("harm", 0.01), "fallback": {"x": 1, "z": 2}}
    pb.Bandit(slopes(), pb.Box(x=(1, 5), z=(1, 5)), storage=path, **options)
    with pytest.warns(pb.ConstraintWarning):
        assert pb.Bandit.open(slopes(), path).ask().action == {"x": 1, "z": 2}
