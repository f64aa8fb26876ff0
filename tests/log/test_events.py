"""The log's commit point, and writers that meet while a sampler runs."""

import sqlite3
from contextlib import closing
from functools import cache

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.log.events import Asked, Observed, Reported
from pmbandit.log.ledger import Log
from pmbandit.rows.schema import Column, Schema
from tests.log.helpers import meanwhile
from tests.models import beta_arms

SCHEMA = Schema((Column("y", 0, is_outcome=True),), ())
ACTIONS = pb.Finite({"arm": [0]})
KINDS = st.sampled_from(["ask", "tell", "close", "retract", "observe"])


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(KINDS, st.integers(0, 2), st.booleans()), max_size=40))
def test_events_that_were_not_committed_leave_no_trace(steps):
    log, statuses, rows, keyed = Log(SCHEMA), [], {}, {}
    for value, (kind, number, is_committed) in enumerate(steps):
        cells = np.full((1, 1), float(value))
        if kind == "ask":
            event = Asked(cells * np.nan, None, ACTIONS, 0, None, 0.0, False, None, 0.0)
            event = event._replace(key=str(len(statuses)))
        elif kind == "observe":
            event = Observed(kind, cells, 0.0, [None, "one", "two"][number])
        elif number < len(statuses) and (statuses[number] == "pending") != (kind == "retract"):
            event = Reported(kind, number, 0.0, cells)
        else:
            continue
        mark = log.mark()
        log.append(event)
        if not is_committed:
            log.append(Observed("observe", -cells, 0.0, "one"))
            log.roll_back(mark)
            assert log.mark() == mark
        elif kind == "ask":
            statuses.append("pending")
        elif kind == "observe":
            (keyed if number else rows)[event.key or ("observed", value)] = value
        else:
            statuses[number] = {"tell": "told", "close": "closed", "retract": "pending"}[kind]
            rows.pop(number, None)
            rows |= {number: value} if kind == "tell" else {}
        assert [log.progress(number).status for number in range(log.decisions)] == statuses
        assert log.ids == {str(n): n for n in range(log.archive.decisions, len(statuses))}
        log = log.archived() if value % 7 == 6 else log
        lines = [*log.lines()[log.lines()["arrival"] >= 0], *log.observed()]
        lines.sort(key=lambda line: line["arrival"])
        assert [line["rows"].item() for line in lines] == list(rows.values())
        assert {key: each.rows.item() for key, each in log.keyed.items()} == keyed


@pytest.fixture
def pair(tmp_path):
    return [pb.Bandit(beta_arms(), ["A"], storage=tmp_path / "run.db") for _ in range(2)]


@pytest.mark.parametrize("method", ["drawn", "conditioned"])
def test_the_file_is_free_while_the_sampler_runs(pair, method, monkeypatch, tmp_path):
    def lock():
        with closing(sqlite3.connect(tmp_path / "run.db", timeout=0)) as connection:
            connection.execute("BEGIN EXCLUSIVE")

    meanwhile(monkeypatch, method, lock)
    pair[0].tell(pair[0].ask(), 1)
    assert len(pair[1].history) == 1


def test_decisions_made_at_once_get_ids_of_their_own(pair, monkeypatch):
    meanwhile(monkeypatch, "drawn", lambda: pair[1].tell(pair[1].ask(), 0))
    decisions = pair[0].ask_batch(2)
    assert [decision.id for decision in decisions] == [1, 2]
    pair[0].tell_batch(decisions, [1, 1])
    assert pair[0].decisions.equals(pair[1].decisions)
    assert pair[0].history["sold"].tolist() == [0, 1, 1]


def test_outcomes_told_at_once_count_once_each(pair, monkeypatch):
    pair[0].ask_batch(3)
    meanwhile(monkeypatch, "conditioned", lambda: pair[1].tell(0, 0))
    pair[0].tell(1, 1)
    pair[0].history  # noqa: B018
    meanwhile(monkeypatch, "conditioned", lambda: pair[1].tell(2, 0))
    with pytest.raises(pb.DataError, match="already told"):
        pair[0].tell(2, 1)
    for bandit in pair:
        assert bandit.history["sold"].tolist() == [0, 1, 0]
        assert bandit._learnt().posterior.rows.table.weight() == 3


@cache
def narrow():
    with pm.Model() as model:
        pm.Data("arm", np.zeros(0, dtype=int))
        centre = pm.Uniform("centre", -10, 10)
        pm.Uniform("reward", centre - 1, centre + 1, observed=pm.Data("y", np.zeros(0)))
    return model


@pytest.mark.slow
def test_rows_that_are_impossible_together_are_not_both_stored(monkeypatch, tmp_path):
    first, second = (pb.Bandit(narrow(), [0], storage=tmp_path / "run.db") for _ in range(2))
    meanwhile(monkeypatch, "conditioned", lambda: second.observe({"y": -5.0}))
    with pytest.raises(pb.DataError, match="impossible"):
        first.observe({"y": 5.0})
    assert first.history["y"].tolist() == [-5]
