"""Ways in which a log once lost track of its experiment. They go on from tests/test_cases.py."""

import copy
import multiprocessing
import os
import pickle
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from tests.log.helpers import ARMS, SHARED, Clock, arms, forks, in_child, shop, sql, weights
from tests.models import beta_arms, counts

pytestmark = pytest.mark.filterwarnings("ignore::pmbandit.ModelWarning")  # Outcomes are made up.

DAYS_3, DAYS_14 = (pb.Deadline(after, {"sold": 0}) for after in ("3D", "14D"))
AT_MOST_HALF = pb.Constraint("rate", upper=0.5, probability=0.9)


def guarded(storage=None, history=None, **options):
    return pb.Bandit(shop(), ARMS, history, storage=storage, random_seed=1, **options)


@SHARED
def test_69_constraints_and_a_floor_outlast_a_reopening(storage):
    history = counts(A=(2, 38), B=(10, 30), C=(36, 4))
    guarded(storage, history, constraints=AT_MOST_HALF, floor={"A": 0.3})
    made = [decision.action["arm"] for decision in guarded(storage).ask_batch(300)]
    assert "C" not in made and 60 < made.count("A") < 120


@SHARED
def test_69_a_deadline_and_a_half_life_outlast_a_reopening(storage):
    clock = Clock()
    bandit = arms(storage, deadline=DAYS_3, half_life="4D", clock=clock)
    bandit.tell(bandit.ask_batch(10, actions=["A"])[0], 1)
    clock.advance(4)
    assert weights(arms(storage, clock=clock)) == [pytest.approx({(0, 1): 0.5, (0, 0): 4.5})]


@SHARED
def test_70_a_second_deadline_is_refused(storage):
    arms(storage, deadline=DAYS_3)
    with pytest.raises(pb.DataError, match=r"3D.*in the log.*14D.*here.*reconfigure=True"):
        arms(storage, deadline=DAYS_14)


@SHARED
def test_71_opening_makes_no_log_and_looking_makes_no_decision(storage):
    with pytest.raises(pb.StorageError, match="There is none"):
        pb.Bandit.open(beta_arms(), storage)
    assert not os.path.exists(storage)
    arms(storage).ask(key="ada")
    before = sql(storage, "SELECT * FROM events")
    bandit = pb.Bandit.open(beta_arms(), storage, read_only=True)
    for call in (
        bandit.ask,
        lambda: bandit.ask(key="ada"),
        lambda: bandit.tell(0, 1),
        lambda: bandit.observe(counts(A=(1, 0))),
        lambda: pickle.loads(pickle.dumps(bandit)).ask_batch(2),
        lambda: pb.Bandit.open(beta_arms(), storage, read_only=True, floor=0.1, reconfigure=True),
    ):
        with pytest.raises(pb.StorageError, match="read_only"):
            call()
    assert list(bandit.summary().index) == list("ABC")
    assert sql(storage, "SELECT * FROM events") == before


def test_72_a_key_has_one_decision(storage):
    clock = Clock()
    bandit = arms(storage, deadline=DAYS_3, clock=clock)
    assert len({(d.id, d.action["arm"]) for d in (bandit.ask(key="ada") for _ in range(6))}) == 1
    customers = pd.DataFrame({"customer": range(1000)})
    plans = [
        [(d.id, d.action) for d in each.ask_batch(customers, key="customer", draws=100)]
        for each in (bandit, bandit, arms(storage, clock=clock) if storage else bandit)
    ]
    clock.advance(3)
    assert plans[0] == plans[1] == plans[2] and len(bandit.history) == 1001


def test_73_a_sale_made_in_time_counts_however_late_it_is_told(storage):
    clock = Clock()
    bandit, start = arms(storage, deadline=DAYS_3, clock=clock), clock.now
    bandit.ask_batch(4, actions=["A"])
    clock.now += timedelta(days=3, minutes=5)
    assert bandit.history["sold"].sum() == 0
    times = [start + timedelta(hours=hours) for hours in (1, 71.9, 72.05)]
    bandit.tell_table({"id": [0, 1, 2], "sold": [1, 1, 1], "when": times}, at="when")
    assert weights(bandit) == [{(0, 1): 2, (0, 0): 2}]
    assert bandit.decisions["status"].tolist() == ["told", "told", "late", "expired"]


def test_74_no_safe_action_means_no_decision_or_a_logged_fallback(storage):
    history = counts(A=(30, 10), B=(36, 4), C=(38, 2))
    bandit = guarded(storage, history, constraints=AT_MOST_HALF)
    with pytest.raises(pb.ConstraintError, match=r"rate ≤ 0.5.*fallback="):
        bandit.ask_batch(3)
    assert bandit.decisions.empty
    for fallback, arm in (("safest", "A"), ("B", "B")):
        options = {"constraints": AT_MOST_HALF, "fallback": fallback, "reconfigure": True}
        bandit = guarded(storage, history, **options)
        with pytest.warns(pb.ConstraintWarning, match="fallback"):
            decision = bandit.ask()
        assert decision.fallback and decision.action == {"arm": arm}
        bandit = guarded(storage) if storage else bandit
        assert bandit.decisions["fallback"].all() and bandit.recall(decision.id).fallback


def test_75_another_experiments_sheet_and_a_sorted_column_are_refused(new_storage):
    ours, twin, other = (arms(new_storage(), random_seed=seed) for seed in (1, 1, 2))
    for bandit in (ours, twin, other):
        bandit.ask_batch(30)
    own = ours.sheet()
    for sheet, options, message in [
        (other.sheet(), {"override": True}, "not this bandit's"),
        (twin.sheet(), {}, "not this bandit's"),
        (own.assign(id=own["id"][::-1].to_numpy()), {"override": True}, "not this bandit's"),
        (other.sheet().drop(columns="decision_code"), {}, "override=True"),
        (own.assign(action_arm=sorted(own["action_arm"])), {"correct": True}, "override=True"),
    ]:
        with pytest.raises(pb.DataError, match=message):
            ours.tell_table(sheet.assign(outcome_sold=1), **options)
    assert ours.sheet().equals(own)


@pytest.mark.parametrize("labels", ["ABC", ("red", "green", "blue")])
def test_76_another_bandits_decision_is_refused(new_storage, labels):
    ours, other = (
        arms(new_storage(), clock=Clock()),
        arms(new_storage(), None, labels, clock=Clock()),
    )
    own, foreign = ours.ask(), other.ask()
    assert own.value == foreign.value
    for call in (lambda: ours.tell(foreign, 1), lambda: ours.tell_batch([foreign], [1])):
        with pytest.raises(pb.DataError, match="another bandit"):
            call()
    pickle.loads(pickle.dumps(ours)).tell(pickle.loads(pickle.dumps(own)), 1)


@forks
@pytest.mark.parametrize("options", [{}, {"rule": pb.rules.Greedy(draws=2)}, {"sampler": "smc"}])
def test_77_copies_of_a_bandit_without_a_seed_draw_differently(options):
    bandit = arms(None, counts(A=(1, 1), B=(1, 1)), random_seed=None, **options)
    bandit.ask()
    pickled, queue = pickle.dumps(bandit), multiprocessing.SimpleQueue()

    def values(each):
        return tuple(decision.value for decision in each.ask_batch(3))

    for _ in range(2):
        assert in_child(lambda: queue.put(values(bandit))) == 0
    copies = [pickle.loads(pickled), pickle.loads(pickled), copy.deepcopy(bandit), bandit]
    assert len({queue.get(), queue.get(), *map(values, copies)}) == 6


@pytest.mark.parametrize("call", ["look", "ask", "tell"])
@pytest.mark.parametrize("days", [365, 20])
def test_78_all_is_well_once_the_clock_is_right(new_storage, call, days):
    def run(leap):
        clock, storage = Clock(), new_storage()
        bandit = arms(storage, deadline=DAYS_3, window="10D", clock=clock)
        for _ in range(5):
            bandit.tell(bandit.ask_batch(4, actions=["A"])[0], 1)
            clock.advance(1)
        clock.advance(leap)
        {
            "look": bandit.summary,
            "ask": lambda: bandit.ask(actions=["B"]),
            "tell": lambda: bandit.tell(17, 1),
        }[call]()
        clock.advance(-leap)
        seen = [weights(bandit), bandit.decisions["status"].tolist()]
        bandit.tell(18, 1)
        for _ in range(2):
            clock.advance(3)
            bandit = arms(storage, clock=clock) if storage else bandit
            seen += [weights(bandit), bandit.decisions["status"].tolist()]
        return seen

    assert run(days) == run(0)


@SHARED
def test_78_a_worker_whose_clock_is_ahead_makes_no_sale_late(storage):
    right, ahead = Clock(), Clock()
    ahead.advance(365)
    good, bad = arms(storage, deadline=DAYS_3, clock=right), arms(storage, clock=ahead)
    for _ in range(3):
        bad.tell(good.ask(actions=["A"]), 1)
        good.tell(bad.ask(actions=["B"]), 1)
        right.advance(1), ahead.advance(1)
    right.advance(3)
    assert weights(good) == weights(arms(storage, clock=right)) == [{(0, 1): 3, (1, 1): 3}]


@pytest.mark.parametrize("hour", [9, 23, 0])
def test_79_an_instant_is_one_key_in_any_time_zone(hour):
    bandit, instant = arms(), datetime(2030, 1, 31, hour, tzinfo=UTC)
    for key in (instant.astimezone(ZoneInfo("Europe/Paris")), instant, pd.Timestamp(instant)):
        bandit.observe(counts(A=(1, 0)), key=key)
    assert len(bandit.history) == 1


# Cases 80 to 82 need a server, and are in test_postgres.py.


@pytest.mark.parametrize("name", ["run.db", "./run.db", "link.html", "run.db-wal", "other.db"])
def test_83_a_report_does_not_overwrite_a_log(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bandit, other = arms("run.db", counts(A=(1, 1))), arms("other.db")
    os.link("run.db", "link.html")
    with pytest.raises(pb.DataError, match="overwrite"):
        bandit.report(name)
    assert (len(bandit.history), len(other.history)) == (2, 0)


def test_84_opening_keyed_rows_takes_work_in_proportion(tmp_path):
    def work(count):
        """Count the calls, and the keys in all the mappings that the log has had."""
        path = tmp_path / f"{count}.db"
        arms(path).observe(counts(A=(1, 0)), key=0)
        sql(
            path,
            f"""WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
            INSERT INTO events (time, kind, data, key)
            SELECT time, kind, data, '"' || i || '"' FROM n, events WHERE kind = 'observe'""",
        )
        mappings, lines = {}, []

        def trace(frame, event, argument):
            lines.append(None)
            if keyed := getattr(frame.f_locals.get("log"), "keyed", None):
                mappings[id(keyed)] = keyed

        sys.setprofile(trace)
        try:
            bandit = arms(path)
        finally:
            sys.setprofile(None)
        assert len(bandit.history) == count + 1
        return len(lines) + sum(map(len, mappings.values()))

    assert np.isclose(work(800) / work(400), 1.7, atol=0.5)
