import os
import pickle
import shutil
import sqlite3
import warnings
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.log.stores import codec
from pmbandit.log.stores.database import Transaction
from pmbandit.model import compile_model
from pmbandit.rows.compression import CompressedRows
from pmbandit.rows.schema import Column, Schema
from tests.log.helpers import FORMAT_1, sql, without_rights
from tests.models import ONE_ARM, beta_arms, contextual, counts, normal_mean
from tests.zoo import ZOO

ARMS = {"arm": [0, 1, 2]}
SEED_ROWS = counts(A=(3, 1), B=(1, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run #1?.db"


def arms(path, history=None, **options):
    return pb.Bandit(beta_arms(), ARMS, history, storage=path, random_seed=1, **options)


def busy(path):
    """A bandit whose log holds every kind of event."""
    bandit = arms(path, SEED_ROWS, propensities=20)
    bandit.tell_batch(bandit.ask_batch(5)[:4], [1, 0, {}, 1])
    bandit.retract(1)
    bandit.observe({"arm": "C", "sold": 0})
    bandit.tell(bandit.ask(actions={"arm": ["C"]}), 1)
    return bandit


def assert_agree(first, second):
    pd.testing.assert_frame_equal(first.decisions, second.decisions)
    pd.testing.assert_frame_equal(first.history, second.history)
    assert (
        first._learnt().posterior.rows.table.weight()
        == second._learnt().posterior.rows.table.weight()
        == len(first.history)
    )


def test_reopening_resumes(path):
    first, second = busy(path), arms(path)
    assert_agree(first, second)
    truth = {"p": [0.2, 0.9, 0.4]}
    assert second.regret(truth).equals(first.regret(truth))
    assert sql(path, "SELECT count(*) FROM action_sets") == [(2,)]
    second.tell(4, 0)
    assert second.ask().id == 6
    assert_agree(first, second)
    assert os.listdir(path.parent) == [path.name]


def test_the_stored_file_of_format_1_opens(path):
    shutil.copy(FORMAT_1, path)
    bandit = arms(path, SEED_ROWS)
    statuses = ["told", "pending", "closed", "told", "pending", "told"]
    assert bandit.decisions["status"].tolist() == statuses
    assert bandit.history["sold"].tolist() == [1, 1, 1, 0, 1, 0, 0, 0, 1, 1, 0, 1]
    last = bandit.recall(5)
    assert (last.action, last.value) == ({"arm": "C"}, last.theta["p"][2])
    assert path.read_bytes() == FORMAT_1.read_bytes()
    bandit.tell(bandit.ask(), 1)


def test_one_seed_never_repeats_a_draw_on_one_file(path, tmp_path):
    def values(path):
        first, second = arms(path, SEED_ROWS), arms(path)
        found = [first.ask(), second.ask(), arms(path).ask()]
        copies = [pickle.loads(pickle.dumps(first)) for _ in range(2)]
        return [decision.value for decision in found + [each.ask() for each in (first, *copies)]]

    found = values(path)
    assert len(set(found)) == 6
    assert values(tmp_path / "again.db") == found


def test_two_bandits_see_each_others_outcomes(path):
    first, second = arms(path, window=50), arms(path)
    decision = first.ask()
    second.tell(decision, 1)
    with pytest.raises(pb.DataError, match="already told"):
        first.tell(decision, 1)
    second.observe(counts(A=(0, 15), B=(0, 15), C=(15, 0)))
    assert first.ask().index == 2
    first.retract(decision)
    assert_agree(first, second)


def test_history_only_seeds_a_new_log(path):
    busy(path)
    assert len(arms(path, SEED_ROWS[::-1]).history) == len(arms(path, []).history) == 12
    with pytest.raises(pb.DataError, match="observe"):
        arms(path, SEED_ROWS[1:])


def test_a_refused_history_makes_no_file(path):
    with pytest.raises(pb.DataError, match="impossible"):
        arms(path, {"arm": ["A"], "sold": [2]})
    assert not path.exists()


def test_labels_may_be_added_and_reordered(path):
    old = busy(path)
    new = pb.Bandit(beta_arms(("C", "D", "A", "B")), ["D", "A"], storage=path, random_seed=1)
    pd.testing.assert_frame_equal(new.decisions, old.decisions)
    assert new.regret({"p": [0.4, 1.0, 0.2, 0.9]}).equals(old.regret({"p": [0.2, 0.9, 0.4]}))
    a, b, c = old.recall(0).theta["p"]
    np.testing.assert_array_equal(new.recall(0).theta["p"], [c, np.nan, a, b])
    table = new.summary()
    sold = old.history.query("arm == 'A'")["sold"]
    assert table["mean"].tolist() == pytest.approx([0.5, (sold.sum() + 1) / (len(sold) + 2)], 0.08)
    assert table["last_draw"].isna().all()


def test_a_prior_may_change(path):
    pb.Bandit(normal_mean(), {"arm": [0]}, {"y": [5.0]}, storage=path)
    bandit = pb.Bandit(normal_mean(10.0), {"arm": [0]}, storage=path, random_seed=1)
    assert bandit.recommend().mean == pytest.approx(5 / 1.01, abs=0.15)


@pytest.mark.parametrize("actions", [pb.TopK(ARMS, 2), pb.Box(arm=range(1, 3))], ids=repr)
def test_other_sets_are_stored_by_label(path, actions):
    old = pb.Bandit(beta_arms(), actions, storage=path, random_seed=1)
    decisions = old.ask_batch(5)
    old.tell(decisions[0], [1, 0] if actions.several else 1)
    new = pb.Bandit(beta_arms(("C", "B", "A")), storage=path)
    assert_agree(old, new)
    assert np.allclose(new.regret({"p": [0.1, 0.5, 0.8]}), old.regret({"p": [0.8, 0.5, 0.1]}))
    labels = np.take(list("ABC"), decisions[0].action["arm"])
    assert np.array_equal(new.recall(0).action["arm"], labels)


def test_contexts_and_floats_come_back_exactly(path):
    options = {"history": [], "storage": path, "random_seed": 1}
    decision = pb.Bandit(contextual(), {"arm": [0, 1]}, **options).ask(
        {"segment": 2, "price": [1 / 3]}
    )
    bandit = pb.Bandit(contextual(), **options)
    bandit.tell(decision, 0.1 + 0.2)
    again = bandit.recall(0)
    assert (again.context["segment"], again.context["price"].tolist()) == (2, [1 / 3])
    assert np.array_equal(again.theta["mu"], decision.theta["mu"])
    assert pb.Bandit(contextual(), **options).history["y"].item() == 0.1 + 0.2


def test_a_box_is_stored(path):
    problem = ZOO["pricing"]()
    old = pb.Bandit(problem.model, problem.actions, reward="revenue", storage=path, random_seed=1)
    old.tell(old.ask(), 1)
    new = pb.Bandit(problem.model, reward="revenue", storage=path)
    assert_agree(old, new)
    assert np.allclose(new.regret(problem.truth), old.regret(problem.truth))


@pytest.mark.slow
def test_outcomes_may_come_one_at_a_time_across_restarts(path):
    problem = ZOO["click_and_spend"]()

    def reopened():
        return pb.Bandit(problem.model, problem.actions, [], reward=problem.reward, storage=path)

    watcher = reopened()
    first, second = (column.name for column in watcher._model.schema.outcomes)
    reopened().tell(watcher.ask(), {first: 1})
    assert watcher.decisions["status"].item() == "partial"
    reopened().tell(0, {second: 2.5})
    for bandit in (watcher, reopened()):
        assert bandit.history[[first, second]].to_numpy().tolist() == [[1, 2.5]]
        assert [block[0].sum() for block in bandit._learnt().posterior.rows.table.used()[:-1]] == [
            1,
            1,
        ]


ODD_LABELS = ('say "ça"', "'); DROP TABLE events; --", "1")
ODD_ACTION, ODD_OUTCOME = 'l\'été "2"', "x; DELETE FROM events"


@cache
def oddly_named():
    with pm.Model(coords={"variant": ODD_LABELS}) as model:
        arm = pm.Data(ODD_ACTION, np.zeros(0, dtype=int))
        sold = pm.Data(ODD_OUTCOME, np.zeros(0, dtype=int))
        pm.Bernoulli("purchase", pm.Beta("p", 1, 1, dims="variant")[arm], observed=sold)
    return model


def test_odd_names_and_labels_come_back(path):
    old = pb.Bandit(oddly_named(), storage=path, random_seed=1)
    for label in ODD_LABELS:
        old.tell(old.ask(actions={ODD_ACTION: [label]}), 1)
    new = pb.Bandit(oddly_named(), storage=path)
    assert new.history.to_dict("list") == {ODD_ACTION: list(ODD_LABELS), ODD_OUTCOME: [1, 1, 1]}
    assert_agree(old, new)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.text("aé'\"\\;\0 %\ud800🎲"), min_size=3, max_size=3, unique=True),
    st.lists(
        st.tuples(st.integers(0, 2), *[st.floats(allow_infinity=False)] * 3), min_size=1, max_size=3
    ),
)
def test_any_rows_come_back(names, cells):
    columns = (
        Column(names[0], 0, is_integer=True, levels=3, labels=tuple(names)),
        Column(names[1], 1, (2,)),
        Column(names[2], 3),
    )
    schema, rows = Schema(columns, ()), np.array(cells)
    tables = [rows, *rows[:, None]]
    _, found = codec.read_rows(schema, [codec.write_rows(schema, table) for table in tables])
    np.testing.assert_equal([rows for rows, _ in found], tables)


def overwrite_a_page(path):
    content = bytearray(path.read_bytes())
    content[-4096:-4000] = b"\xff" * 96
    path.write_bytes(content)


DAMAGES = {
    "newer": (lambda path: sql(path, "PRAGMA user_version = 4"), "format 4"),
    "foreign": (lambda path: sql(path, "PRAGMA application_id = 0"), "not a pmbandit log"),
    "text": (lambda path: path.write_text("arm,sold\nA,1\n"), "not a pmbandit log"),
    "one byte": (lambda path: path.write_text("\n"), "not a pmbandit log"),
    "cut short": (lambda path: os.truncate(path, 6000), "damaged"),
    "overwritten": (overwrite_a_page, "damaged"),
    "gap": (lambda path: sql(path, "DELETE FROM events WHERE number = 3"), "missing"),
    "garbled": (lambda path: sql(path, "UPDATE events SET data = '[' WHERE number = 3"), "Event 3"),
    "lost label": (
        lambda path: sql(path, """UPDATE events SET data = replace(data, '"C"', '"Z"')"""),
        "'Z'.*Keep every label",
    ),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_file_that_does_not_fit_is_refused_and_untouched(path, damage):
    shutil.copy(FORMAT_1, path)
    harm, message = DAMAGES[damage]
    harm(path)
    content = path.read_bytes()
    with pytest.raises(pb.StorageError, match=message):
        arms(path)
    assert path.read_bytes() == content


def test_changed_columns_are_refused(path):
    shutil.copy(FORMAT_1, path)
    with pytest.raises(pb.StorageError, match="columns have changed: 'arm'"):
        pb.Bandit(normal_mean(), ARMS, storage=path)
    assert path.read_bytes() == FORMAT_1.read_bytes()


def test_a_bad_path_is_refused(tmp_path):
    for path in (tmp_path / "absent" / "run.db", tmp_path):
        with pytest.raises(pb.StorageError, match="folder"):
            arms(path)
    for path in (":memory:", "", True):
        with pytest.raises(pb.DataError, match="path of a file"):
            arms(path)


def test_a_file_that_is_swapped_or_removed_is_noticed(path):
    bandit = arms(path)
    backup = path.read_bytes()
    bandit.ask()
    for content, message in ((backup, "missing"), (FORMAT_1.read_bytes(), "replaced")):
        path.write_bytes(content)
        with pytest.raises(pb.StorageError, match=message):
            bandit.ask()
    path.unlink()
    with pytest.raises(pb.StorageError, match="exist"):
        bandit.ask()


def test_a_full_disk_raises_and_memory_agrees_with_the_file(path, monkeypatch):
    bandit, connect = arms(path), sqlite3.connect
    decisions = bandit.ask_batch(200)

    def connect_without_room(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 1")
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_without_room)
    for call in (lambda: bandit.tell_batch(decisions, [1] * 200), lambda: bandit.ask_batch(200)):
        with pytest.raises(pb.StorageError, match="full"):
            call()
    monkeypatch.undo()
    assert_agree(bandit, arms(path))
    assert bandit.history.empty
    bandit.tell_batch(decisions, [1] * 200)
    assert_agree(bandit, arms(path))


@pytest.mark.skipif(os.name != "posix", reason="It relies on POSIX permissions.")
def test_a_read_only_file_can_be_read_but_raises_on_a_change():
    made = []
    with without_rights(lambda path: made.append(busy(path))) as path:
        (bandit,) = made
        for call in (bandit.ask, lambda: bandit.tell(1, 1), lambda: bandit.retract(0)):
            with pytest.raises(pb.StorageError, match="writable"):
                call()
        assert_agree(bandit, arms(path))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("call", ["tell", "observe"])
def test_a_timestamp_in_place_of_an_outcome_is_refused_or_can_be_taken_back(path, seed, call):
    def opened():
        return pb.Bandit(normal_mean(), ONE_ARM, storage=path, random_seed=seed)

    with warnings.catch_warnings(action="ignore", category=pb.SamplerWarning):
        bandit = opened()
        bandit.tell_batch(bandit.ask_batch(4)[:3], [0.1, 0.4, -0.2])
        with suppress(pb.DataError, pb.SamplerError):
            if call == "tell":
                bandit.tell(3, 1.7e18)
                opened().retract(3)
            else:
                bandit.observe({"arm": 0, "y": 1.7e18}, key="monday")
                opened().observe([], key="monday")
    assert len(opened().history) == 3
    assert abs(opened().ask().value) < 3


def test_an_interruption_before_the_commit_counts_once(path, monkeypatch):
    bandit, append = busy(path), Transaction.append

    def append_and_stop(self, *arguments):
        append(self, *arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Transaction, "append", append_and_stop)
        bandit.tell(1, 1)
    bandit.tell(1, 1)
    assert_agree(bandit, arms(path))
    assert len(bandit.history) == 13


def test_a_long_log_is_compressed_as_its_rows_would_be_one_by_one():
    model, rng = compile_model(beta_arms()), np.random.default_rng(1)
    rows = model.rows.read(
        {"arm": rng.integers(3, size=300), "sold": rng.integers(2, size=300)}, ""
    )
    at_once, singly = CompressedRows(model.schema), CompressedRows(model.schema)
    at_once.add(rows[:3]), at_once.add(rows[3:])
    for row in rows:
        singly.add(row[None])
    np.testing.assert_equal(at_once.table.used(), singly.table.used())


@cache
def named_features():
    with pm.Model(coords={"feature": list("abcdefghij")}) as model:
        x, y = pm.Data("x", np.zeros((0, 10)), dims=("row", "feature")), pm.Data("y", np.zeros(0))
        pm.Normal("reward", x @ pm.Normal("theta", 0, np.sqrt(10), shape=10), 1, observed=y)
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    ("actions", "context"),
    [
        ({"x": np.eye(10)}, None),
        (pb.Simplex("x", 10), None),
        (pb.Product({"a": [0, 1]}, pb.Box(b=(0, 1))), dict.fromkeys("cdefghij", 0.5)),
    ],
)
def test_a_matrix_is_stored_by_its_named_parts(path, actions, context):
    old = pb.Bandit(named_features(), actions, storage=path, random_seed=1)
    decision = old.ask(context)
    old.tell(decision, 1.5)
    new = pb.Bandit(named_features(), storage=path)
    assert_agree(old, new)
    np.testing.assert_equal(dict(new.recall(0).action), dict(decision.action))
    truth = {"theta": np.arange(10.0)}
    assert np.allclose(new.regret(truth), old.regret(truth))
    assert np.isfinite(new.recommend(context, actions=actions, draws=20).expected_loss)
