from datetime import date

import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from pmbandit.log import calls
from tests.log.helpers import SHARED, arms, sql, weights
from tests.models import counts


def test_a_key_is_repeated_restated_and_withdrawn(storage):
    bandit = arms(storage)
    bandit.observe(counts(B=(1, 0)), key="tuesday")
    for rows, expected in [
        (counts(A=(2, 1)), {(0, 1): 2, (0, 0): 1}),
        (counts(A=(2, 1)), {(0, 1): 2, (0, 0): 1}),
        (counts(A=(0, 4)), {(0, 0): 4}),
        ([], {}),
    ]:
        bandit.observe(rows, key="monday")
        assert weights(bandit) == [expected | {(1, 1): 1}]


@pytest.mark.parametrize(
    "day", [date(2030, 1, 31), pd.Timestamp("2030-01-31"), np.datetime64("2030-01-31")]
)
def test_a_day_is_one_key_however_it_is_written(day):
    bandit = arms()
    bandit.observe(counts(A=(5, 0)), key="2030-01-31")
    bandit.observe(counts(A=(1, 0)), key=day)
    assert len(bandit.history) == 1


@pytest.mark.parametrize("key", ["", 1.5, pd.NaT, ["monday"]])
def test_a_bad_key_is_refused(key):
    with pytest.raises(pb.DataError, match="key must be"):
        arms().observe(counts(A=(1, 0)), key=key)


def test_a_refused_restatement_leaves_the_old_rows():
    bandit = arms()
    bandit.observe(counts(A=(1, 0)), key=1)
    with pytest.raises(pb.DataError, match="impossible"):
        bandit.observe({"arm": "A", "sold": 2}, key=1)
    assert weights(bandit) == [{(0, 1): 1}]


@SHARED
def test_rows_that_take_several_events_are_replaced_whole_under_any_text(storage, monkeypatch):
    monkeypatch.setattr(calls, "_CELLS", 4)
    key = "o'clock\0 %s ?; \ud800"
    for rows in (counts(A=(5, 0)), counts(B=(0, 3)), counts(B=(0, 3))):
        arms(storage).observe(rows, key=key)
    assert weights(arms(storage)) == [{(1, 0): 3}]
    assert sql(storage, "SELECT count(*) FROM events") == [(6,)]


def test_people_who_will_come_in_totals_are_not_left_pending(storage):
    bandit = arms(storage, deadline=pb.Deadline("1us", {"sold": 0}))
    bandit.ask_batch(3, pending=False), bandit.ask(pending=False)
    assert bandit.decisions["status"].tolist() == ["closed"] * 4
    assert bandit.history.empty


def test_an_action_whose_outcomes_come_in_totals_is_still_worth_exploring():
    bandit = arms(None, counts(A=(60, 40)), rule=pb.rules.Lookahead(horizon=1000))
    bandit.ask_batch(200, actions=["B"], pending=False)
    assert bandit.ask(actions=["A", "B"]).action == {"arm": "B"}
