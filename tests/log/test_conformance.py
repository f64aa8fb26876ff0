"""Random sequences of every call, on each store, against a plain model of the log."""

import pickle
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import HealthCheck, Phase, settings, strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

import pmbandit as pb
from pmbandit.log import deadline
from pmbandit.log.stores import shared
from tests.log.helpers import ARMS, Clock, weights

pytestmark = pytest.mark.filterwarnings(
    "ignore::pmbandit.DataWarning", "ignore::pmbandit.ModelWarning"
)

OUTCOMES = ("sold", "returned")
LABELS, FLAGS, PICKS = st.sampled_from("ABC"), st.integers(0, 1), st.integers(0, 99)
TOLD = st.dictionaries(st.sampled_from(OUTCOMES), FLAGS)
ROWS = st.lists(
    st.fixed_dictionaries({"arm": LABELS, "sold": FLAGS, "returned": FLAGS}), max_size=2
)
KEYS = st.sampled_from(["ada", "ben", "cy", 7, "=é"])
DAYS_AGO = st.none() | st.integers(0, 3)
WAITS = [{}, {"sold": 2}, {"sold": 2, "returned": 1}, {"sold": 1, "returned": 3}]
DRIFTS = [{}, {}, {"window": 3}, {"window": "4D"}, {"half_life": 4}, {"half_life": "2D"}]
SETTINGS = {
    "waits": st.sampled_from(WAITS),
    "has_steps": st.booleans(),
    "late": st.sampled_from(["ignore", "count"]),
    "drift": st.sampled_from(DRIFTS),
    "only": st.none() | LABELS,
}


@cache
def shop():
    """A purchase may be likelier in one step of the wait than in another."""
    with pm.Model(coords={"variant": list("ABC")}) as model:
        arm, age, sold, returned = (
            pm.Data(name, np.zeros(0, dtype=int)) for name in ("arm", "age", *OUTCOMES)
        )
        rate = pm.Deterministic("rate", pm.Beta("p", 1, 1, dims="variant")[arm])
        pm.Bernoulli("purchase", rate / age, observed=sold)
        pm.Bernoulli("return", pm.Beta("q", 1, 1, dims="variant")[arm], observed=returned)
    return model


@dataclass
class Entry:
    """A decision, or an observed row."""

    day: int
    suggested: str | None
    arm: str
    values: dict = field(default_factory=dict)
    first_told: dict = field(default_factory=dict)
    arrival: float | None = None
    is_closed: bool = False
    key: str | None = None

    @property
    def status(self):
        return "closed" if self.is_closed else ["pending", "partial", "told"][len(self.values)]

    def counted(self, today, waits, late):
        found = dict(self.values)
        for name, days in waits.items() if self.suggested else ():
            if late == "ignore" and self.first_told.get(name, 0) > self.day + days:
                found.pop(name, None)
            if not self.is_closed:
                found.setdefault(name, 0)
            if today < self.day + days:
                found.pop(name, None)
        return found

    def steps(self, today, days, late):
        """Return the step and the value of `sold` in each row that a daily step has added."""
        found, came = [], self.first_told.get("sold", 0) - self.day
        is_sold = self.values.get("sold") == 1 and (came <= days or late == "count")
        for step in range(1, min(today - self.day, days) + 1):
            if is_sold and (came <= step or step == days):
                return [*found, (step, 1)]
            found.append((step, 0))
        return [] if self.is_closed and "sold" not in self.values else found


class Experiment(RuleBasedStateMachine):
    def __init__(self, new_storage):
        super().__init__()
        self.new_storage, self.storage, self.clock = new_storage, new_storage(), Clock()
        self.today, self.step, self.decisions, self.observed, self.keys = 0, 0, [], {}, {}

    @initialize(**SETTINGS)
    def start(self, **settings):
        self.workers = [self.opened(**self.options(**settings))]
        self.workers += [self.opened()] if self.storage else []

    def options(self, waits, has_steps, late, drift, only):
        """Take some settings as the true ones, and return them as options."""
        is_by_count = any(isinstance(value, int) for value in drift.values())
        self.waits, self.late, self.drift = {} if is_by_count else waits, late, drift
        self.has_steps, self.only = has_steps and bool(self.waits), only
        steps = {"sold": {"every": "1D", "elapsed": "age"}} if self.has_steps else {}
        deadlines = [
            pb.Deadline(f"{days}D", {name: 0}, late=late, **steps.get(name, {}))
            for name, days in self.waits.items()
        ]
        options = {"deadline": deadlines, "floor": only and {only: 1}, "propensities": False}
        return options | {"window": None, "half_life": None, "reward": "rate"} | drift

    def opened(self, **options):
        options |= {"storage": self.storage, "clock": self.clock, "random_seed": 1}
        return pb.Bandit(shop(), ARMS, **options)

    def worker(self, pick):
        return self.workers[pick % len(self.workers)]

    def note(self, entry, values, day=None):
        self.step += 1
        entry.values |= values
        for name in values:
            entry.first_told[name] = entry.first_told.get(name, self.today) if day is None else day
        entry.arrival = entry.arrival or (self.step if entry.values else None)

    def time(self, days_ago):
        """Return a day, and its time for `at=`."""
        if days_ago is None:
            return None, None
        return self.today - days_ago, self.clock.now - timedelta(days=days_ago)

    @precondition(lambda self: self.storage)
    @rule(who=PICKS, **SETTINGS)
    def reconfigure(self, who, **settings):
        def in_force():
            return self.waits, self.waits and self.late, self.has_steps, self.drift, self.only

        before, options = in_force(), self.options(**settings)
        with pytest.raises(pb.DataError, match="other") if in_force() != before else nullcontext():
            self.opened(**options)
        self.workers[who % 2] = self.opened(**options, reconfigure=True)

    @rule(
        who=PICKS,
        count=st.integers(1, 3),
        keys=st.none() | st.lists(KEYS, min_size=3, max_size=3),
        pending=st.sampled_from([True, True, False]),
    )
    def ask(self, who, count, keys, pending):
        bandit, context = self.worker(who), {} if self.has_steps else {"age": 1}
        if count > 1:
            made = bandit.ask_batch([context] * count, key=keys and keys[:count], pending=pending)
        else:
            made = [bandit.ask(context, key=keys and keys[0], pending=pending)]
        for decision, key in zip(made, map(str, keys) if keys else [None] * 3, strict=False):
            known = {entry.key: number for number, entry in enumerate(self.decisions) if entry.key}
            assert (decision.id, decision.key) == (known.get(key, len(self.decisions)), key)
            arm = decision.action["arm"]
            if key not in known:
                assert self.only in (None, arm)
                self.decisions.append(Entry(self.today, arm, arm, is_closed=not pending, key=key))
            assert arm == self.decisions[decision.id].suggested

    @precondition(lambda self: self.decisions)
    @rule(who=PICKS, pairs=st.lists(st.tuples(PICKS, TOLD), min_size=1, max_size=2), ago=DAYS_AGO)
    def tell(self, who, pairs, ago):
        bandit, (day, at) = self.worker(who), self.time(ago)
        told = {pick % len(self.decisions): values for pick, values in pairs}
        entries = [(self.decisions[number], values) for number, values in told.items()]
        is_bad = any(e.status in ("told", "closed") or e.values.keys() & v for e, v in entries)
        is_bad |= any(at and values and day < entry.day for entry, values in entries)
        with pytest.raises(pb.DataError) if is_bad else nullcontext():
            if len(told) == 1:
                ((entry, values),) = entries
                bandit.tell(bandit.recall(key=entry.key) if entry.key else min(told), values, at=at)
            else:
                bandit.tell_batch([*told], [*told.values()], at=[at] * len(told))
            for entry, values in entries:
                self.note(entry, values, day)
                entry.is_closed = not values

    @precondition(lambda self: any(entry.key for entry in self.decisions))
    @rule(who=PICKS, pick=PICKS, ago=st.integers(0, 3))
    def tell_purchase_by_key(self, who, pick, ago):
        keyed = [entry for entry in self.decisions if entry.key]
        entry, (day, at) = keyed[pick % len(keyed)], self.time(ago)
        sold = entry.values.get("sold")
        is_bad = day < entry.day or sold == 0 or (sold is None and entry.is_closed)
        with pytest.raises(pb.DataError) if is_bad else nullcontext():
            self.worker(who).tell_table([{"key": entry.key, "sold": 1, "when": at}], at="when")
            if sold is None or day < entry.first_told["sold"]:
                self.note(entry, {"sold": 1}, day)

    @precondition(lambda self: self.decisions)
    @rule(
        who=PICKS,
        cells=st.lists(st.tuples(PICKS, TOLD, st.none() | LABELS), max_size=2),
        correct=st.booleans(),
        override=st.booleans(),
    )
    def tell_table(self, who, cells, correct, override):
        sheet, changes = self.worker(who).sheet(), []
        is_correction = is_override = False
        edits = {pick % len(self.decisions): rest for pick, *rest in cells}
        for number, (values, arm) in sorted(edits.items()):
            entry = self.decisions[number]
            for name, value in values.items():
                sheet.loc[number, f"outcome_{name}"] = value
            sheet.loc[number, "action_arm"] = arm = arm or entry.arm
            new = {name: v for name, v in values.items() if entry.values.get(name) != v}
            is_override |= arm != entry.arm
            is_correction |= bool(new.keys() & entry.values or (new and entry.is_closed))
            is_correction |= arm != entry.arm and bool(entry.values or entry.arm != entry.suggested)
            changes += [(entry, new, arm)] * bool(new or arm != entry.arm)
        is_bad = (is_correction and not correct) or (is_override and not override)
        with pytest.raises(pb.DataError) if is_bad else nullcontext():
            self.worker(who).tell_table(sheet[::-1], correct=correct, override=override)
            for entry, new, entry.arm in changes:
                self.note(entry, new)
                entry.is_closed &= len(entry.values) < len(OUTCOMES)

    @precondition(lambda self: self.decisions)
    @rule(who=PICKS, pick=PICKS)
    def retract(self, who, pick):
        entry = self.decisions[number := pick % len(self.decisions)]
        is_bad = entry.status == "pending" and entry.arm == entry.suggested
        with pytest.raises(pb.DataError, match="pending") if is_bad else nullcontext():
            self.worker(who).retract(number)
        entry.values, entry.arrival, entry.is_closed, entry.arm = {}, None, False, entry.suggested

    @rule(who=PICKS, rows=ROWS, key=st.sampled_from([None, "monday", 7]))
    def observe(self, who, rows, key):
        self.worker(who).observe([row | {"age": 1} for row in rows], key=key)
        self.step += 1
        name, first = key or self.step + 0.5, (self.today, self.step)
        day, step = self.keys.setdefault(name, first) if rows else first
        self.observed[name] = [
            Entry(day, None, row["arm"], {n: row[n] for n in OUTCOMES}, arrival=step + place / 10)
            for place, row in enumerate(rows)
        ]

    @rule(days=st.integers(1, 2))
    def wait(self, days):
        self.today += days
        self.clock.advance(days)

    @rule(who=PICKS, how=st.sampled_from(["reopen", "pickle", "copy"]))
    def restart(self, who, how):
        if how == "pickle" or not self.storage:
            self.clock, self.workers = pickle.loads(pickle.dumps((self.clock, self.workers)))
            for bandit in self.workers:
                bandit._now.args[0].__dict__ = self.clock.__dict__
        elif how == "copy":
            pb.copy_log(self.storage, storage := self.new_storage())
            self.storage = storage
            self.workers = [self.opened(), self.opened()]
        else:
            self.workers[who % 2] = self.opened()

    @rule(who=PICKS)
    def look(self, who):
        bandit = self.worker(who)
        made = bandit.decisions
        assert made["action_arm"].tolist() == [entry.arm for entry in self.decisions]
        keys = made.get("key", pd.Series(index=made.index, dtype=object)).fillna("")
        assert keys.tolist() == [entry.key or "" for entry in self.decisions]
        suggested = made.get("suggested_arm", made["action_arm"])
        assert suggested.tolist() == [entry.suggested for entry in self.decisions]
        for name in OUTCOMES:
            told = [entry.values.get(name, -1) for entry in self.decisions]
            assert made[f"outcome_{name}"].fillna(-1).tolist() == told
        assert self.waits or made["status"].tolist() == [entry.status for entry in self.decisions]

        expected, totals = self.rows(), [Counter(), Counter()]
        for arm, age, values, weight in expected:
            if "sold" in values:
                totals[0]["ABC".index(arm), age, values["sold"]] += weight
            if "returned" in values:
                totals[1]["ABC".index(arm), values["returned"]] += weight
        assert weights(bandit) == [pytest.approx(dict(total)) for total in totals]
        shown = [
            (row.pop("arm"), row.pop("age"), sorted((n, v) for n, v in row.items() if pd.notna(v)))
            for row in bandit.history.to_dict("records")
        ]
        in_order = sorted if self.waits else list
        assert in_order(shown) == in_order((*row, sorted(v.items())) for *row, v, _ in expected)

    def rows(self):
        entries = [*self.decisions, *(entry for rows in self.observed.values() for entry in rows)]
        entries.sort(key=lambda entry: entry.arrival or 0)
        counted, found = [], []
        for entry in entries:
            values = entry.counted(self.today, self.waits, self.late)
            if self.has_steps and entry.suggested:
                steps = entry.steps(self.today, self.waits["sold"], self.late)
                counted += [(entry, age, {"sold": sold}) for age, sold in steps]
                values.pop("sold", None)
            counted += [(entry, 1, values)] if values else []
        for place, (entry, age, values) in enumerate(counted):
            days, later = self.today - entry.day, len(counted) - 1 - place
            by_span = {
                3: later < 3,
                "4D": days <= 4,
                4: 0.5 ** (later / 4),
                "2D": 0.5 ** (days / 2),
            }
            if weight := by_span.get(next(iter(self.drift.values()), None), 1):
                found.append((entry.arm, age, values, weight))
        return found

    def teardown(self):
        for who in range(len(getattr(self, "workers", ()))):
            self.look(who)


def play(new_storage, examples, **options):
    run_state_machine_as_test(
        lambda: Experiment(new_storage),
        settings=settings(
            derandomize=True,
            deadline=None,
            max_examples=examples,
            stateful_step_count=30,
            phases=[Phase.generate],  # Shrinking a failure would open hundreds of logs.
            suppress_health_check=list(HealthCheck),
            **options,
        ),
    )


@pytest.fixture(autouse=True)
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(shared, "_FEWEST_UNSAVED", 7)


@pytest.mark.parametrize("examples", [8, pytest.param(60, marks=pytest.mark.slow)])
def test_any_sequence_of_calls_agrees_with_the_plain_model(new_storage, examples):
    play(new_storage, examples)


@pytest.mark.parametrize(("kind", "method"), [(deadline.Wait, "settle"), (deadline.Steps, "over")])
def test_a_planted_bug_is_found(monkeypatch, kind, method):
    def without_waiting(self, *arguments):
        return original(self, *arguments[:-1], arguments[-1] + self.seconds)

    original = getattr(kind, method)
    monkeypatch.setattr(kind, method, without_waiting)
    with pytest.raises(AssertionError):
        play(lambda: None, 100, report_multiple_bugs=False)
