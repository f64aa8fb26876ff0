"""The times of outcomes, and clocks that are wrong."""

import time
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from pmbandit.log.stores import shared
from tests.log.helpers import ARMS, SHARED, Clock, arms, shop, sql, weights
from tests.models import counts

DAYS_3 = pb.Deadline("3D", {"sold": 0})


def day(number):
    return Clock().now + timedelta(days=number)


def overdue(storage=None, **options):
    """A bandit on its fifth day, with three decisions from its first."""
    clock = Clock()
    bandit = arms(storage, deadline=DAYS_3, clock=clock, **options)
    bandit.ask_batch(3, actions=["A"])
    clock.advance(5)
    return bandit, clock


@pytest.mark.parametrize(
    "at",
    [
        day(3),
        pd.Timestamp(day(3)),
        day(3).astimezone(timezone(timedelta(hours=9))),
        "2030-01-04T00:00:00Z",
        " 2030-01-04 01:00+01:00",
    ],
    ids=repr,
)
def test_a_time_is_read_in_any_form_that_has_a_zone(at):
    bandit, _ = overdue()
    bandit.tell(0, 1, at=at)
    bandit.tell_batch([1], [1], at=at)
    bandit.tell_table({"id": [2], "sold": [1], "at": [at]}, at="at")
    assert bandit.decisions["status"].tolist() == ["told"] * 3


def test_each_outcome_of_a_batch_has_its_own_time(storage):
    bandit, clock = overdue(storage)
    bandit.tell_batch([0, 1, 2], [1, 1, 1], at=pd.Series([day(1), day(3.001), pd.NaT]))
    bandit = arms(storage, clock=clock) if storage else bandit
    assert bandit.decisions["status"].tolist() == ["told", "late", "late"]


def test_outcomes_of_one_decision_keep_their_own_times(storage):
    clock, deadline = Clock(), pb.Deadline("3D", {"sold": 0, "returned": 0})
    options = {"reward": "rate", "deadline": deadline, "clock": clock, "storage": storage}
    bandit = pb.Bandit(shop(has_returns=True), ["A"], **options)
    bandit.ask()
    clock.advance(5)
    bandit.tell(0, {"sold": 1}, at=day(1))
    bandit.tell_table({"id": [0], "sold": [1], "returned": [1], "at": [day(4)]}, at="at")
    assert weights(bandit) == [{(0, 1): 1}, {(0, 0): 1}]


def test_the_earliest_time_stands_unless_it_is_corrected(storage):
    def status(*times, **options):
        sheet = [{"id": 0, "sold": 1, "when": day(number)} for number in times]
        bandit.tell_table(sheet, at="when", **options)
        return bandit.decisions["status"][0]

    bandit, _ = overdue(storage)
    assert [status(4), status(4.5, 2), status(4), status(2)] == ["late", "told", "told", "told"]
    assert bandit._state.log.progress(0).previous.previous.place < 0  # Repeats added no event.
    assert status(4, correct=True) == "late"
    bandit.retract(0)
    assert status(4.5) == "late" and status(1) == "told"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.tell(0, 1, at=datetime(2030, 1, 2)), "time zone"),
        (lambda b: b.tell(0, 1, at="2030-01-02"), "time zone"),
        (lambda b: b.tell(0, 1, at="01/02/2030 09:00+00:00"), "time zone"),
        (lambda b: b.tell(0, 1, at=np.datetime64("2030-01-02")), "time zone"),
        (lambda b: b.tell(0, 1, at=1893542400), "time zone"),
        (lambda b: b.tell(0, 1, at=[day(1)]), "time zone"),
        (lambda b: b.tell(0, 1, at=day(-0.01)), "before the decision"),
        (lambda b: b.tell(0, 1, at=day(5.01)), "now only"),
        (lambda b: b.tell_batch([0, 1], [1, 1], at=[day(1)]), "1 times"),
        (lambda b: b.tell_batch([0, 1], [1, 1], at=[day(1), day(9)]), "Entry 1"),
        (lambda b: b.tell_batch([0, 1], [1, 1], at=pd.Series([day(1), day(2)], [1, 0])), "index"),
        (lambda b: b.tell_table({"id": [0], "sold": [1]}, at="when"), "no column 'when'"),
        (lambda b: b.tell_table({"id": [0], "sold": [1]}, at=day(1)), "name of"),
        (lambda b: b.tell_table({"id": [0], "sold": [1], "t": ["soon"]}, at="t"), "row 0"),
        (lambda b: b.tell_table({"id": [0], "sold": [1], "t": [day(-1)]}, at="t"), "before"),
        (
            lambda b: b.tell_table([{"id": 0, "sold": 1, "t": day(n)} for n in (1, 9)], at="t"),
            "only",
        ),
    ],
)
def test_a_time_that_cannot_be_right_is_refused(call, message):
    bandit, _ = overdue()
    with pytest.raises(pb.DataError, match=message):
        call(bandit)
    assert set(bandit.decisions["status"]) == {"expired"}


@pytest.mark.parametrize("days", [365, 3, 1])
def test_a_clock_that_is_behind_may_look_but_not_write(storage, days):
    clock = Clock()
    bandit = arms(storage, deadline=DAYS_3, clock=clock)
    for _ in range(10):
        clock.advance(1)
        bandit.ask(actions=["A"])
    expected = weights(bandit)
    clock.advance(-days)
    for call in (bandit.ask, lambda: bandit.tell(9, 1), lambda: bandit.observe(counts(A=(1, 0)))):
        with pytest.raises(pb.DataError, match=r"clock reads.*events until 2030-01-11"):
            call()
    assert len(bandit.history) == max(7 - days, 0)
    if storage is not None:
        with pytest.warns(pb.DataWarning, match="Only the rows that counted by the earlier time"):
            arms(storage, deadline=DAYS_3, clock=clock)
    clock.advance(days)
    assert weights(bandit) == expected and bandit.ask().id == 10


def test_a_real_pause_of_a_year_is_no_fault(storage):
    bandit, clock = overdue(storage)
    clock.advance(365)
    bandit.tell(0, 1)
    assert bandit.ask().id == 3 and bandit.decisions["status"][0] == "late"


@SHARED
def test_a_leap_stays_mended_through_checkpoints_and_when_its_time_comes(storage, monkeypatch):
    monkeypatch.setattr(shared, "_FEWEST_UNSAVED", 2)
    clock = Clock()
    bandit = arms(storage, deadline=DAYS_3, window="15D", clock=clock)
    bandit.ask(actions=["A"])
    clock.advance(30)
    bandit.tell(0, 1), bandit.ask(actions=["B"]), bandit.observe(counts(C=(1, 0)), key="lab")
    clock.advance(-29)
    bandit.tell(1, 1, at=day(0.5))
    bandit.observe(counts(C=(0, 1)))
    clock.advance(4)
    expected = [{(0, 1): 1, (1, 1): 1, (2, 1): 1, (2, 0): 1}]
    assert weights(bandit) == weights(arms(storage, clock=clock)) == expected
    clock.advance(25)
    bandit.tell(bandit.ask(actions=["A"]), 1)
    clock.advance(3)
    assert weights(bandit) == weights(arms(storage, clock=clock)) == [{(0, 1): 1}]
    sql(storage, "DELETE FROM checkpoints")
    assert weights(arms(storage, clock=clock)) == [{(0, 1): 1}]


def test_a_machine_whose_clock_differs_from_the_servers_is_refused(new_experiment, monkeypatch):
    arms(address := new_experiment(), deadline=DAYS_3)
    ahead = (datetime.now(UTC) + timedelta(hours=1)).timestamp()
    with monkeypatch.context() as patch, pytest.raises(pb.DataError, match="server reads"):
        patch.setattr(time, "time", lambda: ahead)
        pb.Bandit(shop(), ARMS, storage=address)


@SHARED
def test_a_log_that_was_only_created_under_a_wrong_clock_can_be_used(storage):
    clock = Clock()
    clock.advance(365)
    arms(storage, deadline=DAYS_3, clock=clock)
    clock.advance(-365)
    arms(storage, clock=clock).ask()
    clock.advance(3)
    assert len(arms(storage, clock=clock).history) == 1
