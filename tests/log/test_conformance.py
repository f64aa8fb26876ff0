"""Random sequences of every call, on each store, against a plain model of the log."""

import pickle
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field

import pandas as pd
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
from tests.log.helpers import ARMS, Clock, shop, weights

pytestmark = pytest.mark.filterwarnings("ignore::pmbandit.DataWarning")

OUTCOMES = ("sold", "returned")
LABELS, FLAGS, PICKS = st.sampled_from("ABC"), st.integers(0, 1), st.integers(0, 99)
TOLD = st.dictionaries(st.sampled_from(OUTCOMES), FLAGS)
ROWS = st.lists(
    st.fixed_dictionaries({"arm": LABELS, "sold": FLAGS, "returned": FLAGS}), max_size=2
)
WAITS = [{}, {"sold": 2}, {"sold": 1, "returned": 3}]
DRIFTS = [{}, {}, {"window": 3}, {"window": "3D"}, {"half_life": 4}, {"half_life": "2D"}]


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


class Experiment(RuleBasedStateMachine):
    def __init__(self, new_storage):
        super().__init__()
        self.new_storage, self.storage, self.clock = new_storage, new_storage(), Clock()
        self.today, self.step, self.decisions, self.observed, self.keys = 0, 0, [], {}, {}

    @initialize(
        waits=st.sampled_from(WAITS),
        late=st.sampled_from(["ignore", "count"]),
        drift=st.sampled_from(DRIFTS),
    )
    def start(self, waits, late, drift):
        is_by_count = any(isinstance(value, int) for value in drift.values())
        self.waits, self.late, self.drift = {} if is_by_count else waits, late, drift
        self.workers = [self.opened(), self.opened()] if self.storage else [self.opened()]

    def opened(self):
        deadlines = [pb.Deadline(f"{d}D", {n: 0}, late=self.late) for n, d in self.waits.items()]
        options = {"deadline": deadlines, "clock": self.clock, "random_seed": 1, **self.drift}
        return pb.Bandit(
            shop(has_returns=True), ARMS, reward="rate", storage=self.storage, **options
        )

    def worker(self, pick):
        return self.workers[pick % len(self.workers)]

    def note(self, entry, values):
        self.step += 1
        entry.values |= values
        entry.first_told = dict.fromkeys(values, self.today) | entry.first_told
        entry.arrival = entry.arrival or (self.step if entry.values else None)

    @rule(who=PICKS, count=st.integers(1, 3), pending=st.sampled_from([True, True, False]))
    def ask(self, who, count, pending):
        bandit = self.worker(who)
        made = (
            bandit.ask_batch(count, pending=pending) if count > 1 else [bandit.ask(pending=pending)]
        )
        for decision in made:
            assert decision.id == len(self.decisions)
            arm = decision.action["arm"]
            self.decisions.append(Entry(self.today, arm, arm, is_closed=not pending))

    @precondition(lambda self: self.decisions)
    @rule(who=PICKS, pairs=st.lists(st.tuples(PICKS, TOLD), min_size=1, max_size=2))
    def tell(self, who, pairs):
        told = {pick % len(self.decisions): values for pick, values in pairs}
        entries = [(self.decisions[number], values) for number, values in told.items()]
        is_bad = any(e.status in ("told", "closed") or e.values.keys() & v for e, v in entries)
        with pytest.raises(pb.DataError) if is_bad else nullcontext():
            if len(told) == 1:
                self.worker(who).tell(*next(iter(told.items())))
            else:
                self.worker(who).tell_batch([*told], [*told.values()])
            for entry, values in entries:
                self.note(entry, values)
                entry.is_closed = not values

    @precondition(lambda self: self.decisions)
    @rule(
        who=PICKS,
        cells=st.lists(st.tuples(PICKS, TOLD, st.none() | LABELS), max_size=2),
        correct=st.booleans(),
    )
    def tell_table(self, who, cells, correct):
        sheet, is_bad, changes = self.worker(who).sheet(), False, []
        edits = {pick % len(self.decisions): rest for pick, *rest in cells}
        for number, (values, arm) in sorted(edits.items()):
            entry = self.decisions[number]
            for name, value in values.items():
                sheet.loc[number, f"outcome_{name}"] = value
            sheet.loc[number, "action_arm"] = arm = arm or entry.arm
            new = {name: v for name, v in values.items() if entry.values.get(name) != v}
            is_bad |= bool(new.keys() & entry.values or (new and entry.is_closed))
            is_bad |= arm != entry.arm and bool(entry.values or entry.arm != entry.suggested)
            changes += [(entry, new, arm)] * bool(new or arm != entry.arm)
        with pytest.raises(pb.DataError) if is_bad and not correct else nullcontext():
            self.worker(who).tell_table(sheet[::-1], correct=correct)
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
        self.worker(who).observe(rows, key=key)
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
        suggested = made.get("suggested_arm", made["action_arm"])
        assert suggested.tolist() == [entry.suggested for entry in self.decisions]
        for name in OUTCOMES:
            told = [entry.values.get(name, -1) for entry in self.decisions]
            assert made[f"outcome_{name}"].fillna(-1).tolist() == told
        assert self.waits or made["status"].tolist() == [entry.status for entry in self.decisions]

        expected, totals = self.rows(), [Counter(), Counter()]
        for arm, values, weight in expected:
            for name, value in values.items():
                totals[OUTCOMES.index(name)]["ABC".index(arm), value] += weight
        assert weights(bandit) == [pytest.approx(dict(total)) for total in totals]
        shown = [
            (row.pop("arm"), sorted((n, v) for n, v in row.items() if pd.notna(v)))
            for row in bandit.history.to_dict("records")
        ]
        in_order = sorted if self.waits else list
        assert in_order(shown) == in_order((arm, sorted(v.items())) for arm, v, _ in expected)

    def rows(self):
        entries = [*self.decisions, *(entry for rows in self.observed.values() for entry in rows)]
        entries.sort(key=lambda entry: entry.arrival or 0)
        pairs = [(e, v) for e in entries if (v := e.counted(self.today, self.waits, self.late))]
        found = []
        for place, (entry, values) in enumerate(pairs):
            days, later = self.today - entry.day, len(pairs) - 1 - place
            by_span = {
                3: later < 3,
                "3D": days <= 3,
                4: 0.5 ** (later / 4),
                "2D": 0.5 ** (days / 2),
            }
            if weight := by_span.get(next(iter(self.drift.values()), None), 1):
                found.append((entry.arm, values, weight))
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


def test_a_planted_bug_is_found(monkeypatch):
    def without_waiting(self, rows, lines, now):
        settle(self, rows, lines, now + self.seconds)

    settle = deadline.Wait.settle
    monkeypatch.setattr(deadline.Wait, "settle", without_waiting)
    with pytest.raises(AssertionError):
        play(lambda: None, 100, phases=[Phase.generate], report_multiple_bugs=False)
