"""A model changes while its experiment runs."""

import pandas as pd
import pytest

import pmbandit as pb
from tests.log.helpers import ARMS, FORMAT_1, SHARED, Clock, arms, shop, sql, weights
from tests.models import counts

pytestmark = SHARED


def opened(storage, *, has_phone=False, has_returns=False, **options):
    model = shop(has_phone=has_phone, has_returns=has_returns)
    return pb.Bandit(model, ARMS, reward="rate", storage=storage, random_seed=1, **options)


def begun(storage):
    bandit = opened(storage, history=counts(A=(1, 1)))
    bandit.tell_batch(bandit.ask_batch(8)[:3], [1, 0, 1])
    return bandit


def test_an_outcome_reaches_its_old_decision_after_a_column_is_added(storage):
    before = begun(storage).decisions
    bandit = opened(storage, has_phone=True, fill={"on_phone": 0}, history=counts(A=(1, 1)))
    pd.testing.assert_frame_equal(bandit.decisions[before.columns], before)
    assert bandit.ask({"on_phone": 1}).id == 8
    bandit.tell(5, 1)
    later = opened(storage, has_phone=True)  # The log remembers its fill.
    assert later.decisions["context_on_phone"].tolist() == [0] * 8 + [1]
    assert later.decisions["status"][[5, 8]].tolist() == ["told", "pending"]
    last = {"arm": before["action_arm"][5], "on_phone": 0, "sold": 1}
    assert later.history.iloc[-1].to_dict() == last


def test_a_new_column_needs_a_fill_and_keeps_it(storage):
    begun(storage)
    with pytest.raises(pb.StorageError, match=r"'on_phone' is new.*fill="):
        opened(storage, has_phone=True)
    with pytest.raises(pb.DataError, match="on_phone"):
        opened(storage, has_phone=True, fill={"on_fone": 0})
    with pytest.raises(pb.DataError, match="one value of 'on_phone', for all the stored rows"):
        opened(storage, has_phone=True, fill={"on_phone": [0, 1, 0]})
    opened(storage, has_phone=True, fill={"on_phone": 0})
    with pytest.raises(pb.DataError, match="has filled 'on_phone' with 0"):
        opened(storage, has_phone=True, fill={"on_phone": 1})


def test_a_new_outcome_may_be_unknown_in_the_old_rows(storage):
    sold = weights(begun(storage))
    bandit = opened(storage, has_returns=True, fill={"returned": None})
    assert weights(bandit) == [*sold, {}]
    bandit.tell(0, {"returned": 1})
    assert sum(weights(opened(storage, has_returns=True))[1].values()) == 1


def test_a_dropped_column_keeps_its_values_for_a_later_model(storage):
    wide = opened(storage, has_phone=True)
    wide.ask({"on_phone": 1})
    narrow = opened(storage)
    narrow.tell(0, 1)
    assert list(narrow.history) == ["arm", "sold"]
    assert wide.history[["on_phone", "sold"]].values.tolist() == [[1, 1]]
    narrow.tell(narrow.ask(), 0)
    with pytest.warns(pb.DataWarning, match=r"without 'on_phone'.*fill="):
        assert len(wide.history) == 1
    filled = opened(storage, has_phone=True, fill={"on_phone": 0})
    assert filled.history["on_phone"].tolist() == [1, 0]


def test_an_old_worker_carries_on_beside_one_with_a_new_label(storage):
    old, new = arms(storage), arms(storage, labels="DABC")
    first, second = new.ask_batch(2, actions={"arm": ["D"]})
    new.tell(first, 1)
    with pytest.warns(pb.DataWarning, match=r"'D'.*does not learn"):
        old.tell(old.ask(), 0)
    old.tell(second.id, 1)
    assert old.decisions.equals(new.decisions)
    assert (len(old.history), len(new.history)) == (1, 3)
    with pytest.warns(pb.DataWarning, match="'D'"):
        assert arms(storage).ask().action["arm"] in "ABC"


def test_a_label_that_the_log_began_with_is_required(storage):
    arms(storage).observe(counts(C=(1, 0)))
    with pytest.raises(pb.StorageError, match=r"'C'.*Keep every label"):
        arms(storage, labels="AB")


def test_a_new_outcomes_deadline_gives_older_decisions_no_default(storage):
    clock, deadline = Clock(), pb.Deadline("7D", {"returned": 0})
    opened(storage, clock=clock).ask_batch(5)
    options = {"has_returns": True, "deadline": deadline, "clock": clock}
    bandit = opened(storage, fill={"returned": None}, reconfigure=True, **options)
    bandit.tell(0, {"returned": 1})
    bandit.ask_batch(2, actions=["B"])
    clock.advance(7)
    assert weights(bandit) == weights(opened(storage, **options)) == [{}, {(1, 0): 2}]


def test_a_refused_opening_stores_no_fill(storage):
    begun(storage)
    with pytest.raises(pb.DataError, match="other rows"):
        opened(storage, has_phone=True, fill={"on_phone": 1}, history=counts(B=(1, 0)))
    assert not opened(storage, has_phone=True, fill={"on_phone": 0}).history["on_phone"].any()


def test_a_fill_for_an_outcome_that_the_log_has_invents_nothing(storage):
    pb.copy_log(FORMAT_1, storage)
    columns = sql(storage, "SELECT columns FROM log")
    assert arms(storage, fill={"sold": 0}).decisions.equals(arms(FORMAT_1).decisions)
    assert sql(storage, "SELECT columns FROM log") == columns
