"""Decisions that have a key."""

import uuid
from io import StringIO

import numpy as np
import pandas as pd
import pytest

import pmbandit as pb
from pmbandit.log.stores import shared
from tests.log.helpers import ARMS, SHARED, arms, meanwhile, shop, sql
from tests.models import beta_arms


@pytest.mark.parametrize(
    "actions",
    [ARMS, {"arm": [2, 0, 1]}, pb.Box(arm=range(3)), pb.TopK(ARMS, 2), pb.TopK({"arm": [0, 1]}, 1)],
    ids=repr,
)
def test_a_repeat_has_the_form_of_the_first_answer(storage, actions):
    bandit = pb.Bandit(beta_arms(), actions, storage=storage, random_seed=1)
    first = bandit.ask(key="ada")
    again = (pb.Bandit(beta_arms(), actions, storage=storage) if storage else bandit).ask(key="ada")
    for name in ("id", "action", "index", "theta", "value", "key"):
        np.testing.assert_equal(getattr(again, name), getattr(first, name))
    bandit.tell(again, np.ones(np.shape(first.index), dtype=int).tolist())


def test_a_customer_keeps_an_action_through_other_contexts_and_offers():
    bandit = pb.Bandit(shop(has_phone=True), ARMS, random_seed=1)
    bandit.tell(bandit.ask({"on_phone": 1}, actions={"arm": ["B"]}, key=7), 1)
    for key, actions, index in [
        ("7", "ABC", 1),
        (np.int32(7), "CAB", 2),
        (7.0, "A", None),
    ]:
        again = bandit.ask({"on_phone": 0}, actions={"arm": [*actions]}, key=key)
        assert (again.id, again.action, again.index) == (0, {"arm": "B"}, index)
    assert again.context == {"on_phone": 1} and len(bandit.decisions) == 1


def test_a_batch_decides_only_its_new_keys_and_each_once(storage):
    bandit = arms(storage)
    bandit.ask(key="ben", actions=["A"])
    made = bandit.ask_batch(4, key=["ada", "ben", "cy", "ada"], distinct=True, pending=False)
    assert [decision.id for decision in made] == [1, 0, 2, 1]
    table = bandit.decisions
    assert table["key"].tolist() == ["ben", "ada", "cy"] and table["action_arm"].is_unique
    assert table["status"].tolist() == ["pending", "closed", "closed"]


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"who": ["ada", "ben"], "on_phone": [1, 0]}, index=[5, 3]),
        pd.DataFrame({"who": ["ada", "ben"], "on_phone": [1, 0]}).set_index("who"),
        {" Who": np.array(["ada", "ben"]), "on_phone": [1, 0]},
        [{"who": "ada", "on_phone": 1}, {"who": "ben", "on_phone": 0}],
    ],
)
def test_keys_come_from_any_table(table):
    bandit = pb.Bandit(shop(has_phone=True), ARMS, random_seed=1)
    made = bandit.ask_batch(table, key="who")
    assert [(d.key, d.context["on_phone"]) for d in made] == [("ada", 1), ("ben", 0)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: b.ask(key=""), "key must be"),
        (lambda b: b.ask(key=np.nan), "key must be"),
        (lambda b: b.ask(key=1e17), "key must be"),
        (lambda b: b.ask(key="x" * 3000), "too long"),
        (lambda b: b.ask_batch(2, key="monday"), "no table of contexts"),
        (lambda b: b.ask_batch(2, key=7), "a key for each"),
        (lambda b: b.ask_batch(2, key={"a", "b"}), "a key for each"),
        (lambda b: b.ask_batch(2, key=["a"]), "2 decisions and 1 keys"),
        (lambda b: b.ask_batch({"name": ["a"]}, key="nam"), "nearest match is 'name'"),
        (lambda b: b.ask_batch({"name": ["a", None]}, key="name"), "Row 1"),
        (lambda b: b.ask_batch(pd.DataFrame({"n": [1, 2]}), key=pd.Series([1, 2])[::-1]), "index"),
        (lambda b: b.recall(key="eve"), "No decision has the key 'eve'"),
        (lambda b: b.recall(), "id, or its key"),
        (lambda b: b.recall(0, key="ada"), "id, or its key"),
        (lambda b: b.tell_table({"key": ["ada", "eve"], "sold": [1, 1]}), "key 'eve'"),
        (lambda b: b.tell_table({"id": [0], "key": ["ben"], "sold": [1]}), "has the key 'ada'"),
    ],
)
def test_a_bad_key_is_refused_and_nothing_is_kept(call, message):
    bandit = arms()
    bandit.ask_batch(2, key=["ada", "ben"])
    with pytest.raises(pb.DataError, match=message):
        call(bandit)
    assert bandit.decisions["status"].tolist() == ["pending"] * 2


@pytest.mark.parametrize("kept", [["id", "key", "decision_code"], ["id", "key"], ["key"]])
@pytest.mark.parametrize(
    "keys", [[7, 12], ["=1", "-x"], [uuid.UUID(int=1), "o'clock %s ?, \"é🎲"]], ids=repr
)
def test_keys_come_back_through_a_csv_file(storage, keys, kept):
    bandit = arms(storage)
    bandit.ask_batch(2, key=keys)
    text = bandit.sheet().assign(outcome_sold=[0, 1])[[*kept, "outcome_sold"]][::-1].to_csv()
    bandit.tell_table(pd.read_csv(StringIO(text)))
    assert bandit.decisions["outcome_sold"].tolist() == [0, 1]


@SHARED
def test_two_workers_that_ask_at_once_agree(storage, monkeypatch):
    ours, other, theirs = arms(storage), arms(storage), []
    meanwhile(monkeypatch, "drawn", lambda: theirs.append(other.ask(key="ben")))
    ada, ben = ours.ask_batch(2, key=["ada", "ben"])
    assert (ben.id, ben.action, ben.value) == (0, theirs[0].action, theirs[0].value)
    assert ada.id == 1 and len(other.decisions) == 2


@SHARED
def test_a_key_behind_a_checkpoint_is_found(storage, monkeypatch):
    monkeypatch.setattr(shared, "_FEWEST_UNSAVED", 10)
    made = arms(storage).ask_batch(600, key=range(600), draws=10)
    bandit = arms(storage)
    assert not bandit._state.log.ids
    again = bandit.ask_batch(601, key=range(601), draws=10)
    assert [(d.id, d.value) for d in again[:600]] == [(d.id, d.value) for d in made]
    bandit.tell_table({"key": [599, 600], "sold": [1, 0]})
    assert bandit.recall(key=599).id == 599 and len(bandit.history) == 2


def test_a_file_finds_keys_and_settings_without_a_scan(tmp_path, monkeypatch):
    def execute(self, query, *values):
        if "FROM events" in query:
            plans.extend(
                step[-1] for step in original(self, f"EXPLAIN QUERY PLAN {query}", *values)
            )
        return original(self, query, *values)

    monkeypatch.setattr(shared, "_FEWEST_UNSAVED", 10)
    arms(path := tmp_path / "run.db").ask_batch(20, key=range(20))
    bandit, plans, original = arms(path), [], shared.Transaction.execute
    monkeypatch.setattr(shared.Transaction, "execute", execute)
    bandit.ask(key=3), bandit.ask(key=99), bandit.tell_table({"key": [4], "sold": [1]})
    on_events = [plan for plan in plans if "events" in plan]
    assert any("INDEX keys" in plan for plan in on_events)
    assert all(plan.startswith("SEARCH") for plan in on_events)
    assert len(sql(path, "SELECT key FROM events WHERE kind = 'ask'")) == 21


def test_a_repeat_keeps_its_place_in_a_table_that_lists_an_action_twice():
    bandit = pb.Bandit(beta_arms(), {"arm": [*"AABB"]}, random_seed=1)
    first, again = ([d.index for d in bandit.ask_batch(20, key=range(20))] for _ in range(2))
    assert first == again and len({*first}) == 4


def test_spaces_around_a_key_and_the_form_of_its_accents_do_not_matter():
    bandit = arms()
    bandit.ask(key="B\u00e9n")
    bandit.tell_table({"key": [" Be\u0301n "], "sold": [1]})
    assert bandit.ask(key="Be\u0301n").id == 0 and len(bandit.history) == 1
