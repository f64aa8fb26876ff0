"""A damaged log is named as such, and a fault in the code that reads one is not."""

import shutil
import sqlite3
from contextlib import closing, suppress
from itertools import product

import pytest

import pmbandit as pb
from pmbandit.log import ledger
from pmbandit.log.stores import checkpoint, codec, columns, shared
from tests.log.helpers import Clock, arms
from tests.models import counts

NONSENSE = [None, "", "x", "[]", "{}", "7", 7, b"\xff", '{"arm":"A"}', '{"arm":[{}],"sold":[[1]]}']


@pytest.fixture
def path(tmp_path):
    bandit = arms(path := tmp_path / "run.db", clock=(clock := Clock()), propensities=5)
    bandit.tell(bandit.ask(key="ada"), 1, at=clock.now)
    bandit.observe(counts(A=(1, 0)), key="monday")
    return path


@pytest.mark.parametrize(
    ("table", "where", "fields"),
    [
        ("events", "kind = 'ask'", "time kind decision data context action_set position value"),
        ("events", "kind = 'ask'", "theta chances key token"),
        ("events", "kind = 'tell'", "decision data times"),
        ("events", "kind = 'observe'", "data key"),
        ("events", "kind = 'settings'", "data"),
        ("log", "1", "columns actions"),
        ("action_sets", "1", "definition"),
    ],
)
def test_nonsense_in_any_field_gives_no_raw_error(path, table, where, fields):
    refused = 0
    for field, value in product(fields.split(), NONSENSE):
        copy = shutil.copy(path, path.with_stem("copy"))
        with closing(sqlite3.connect(copy)) as file, file, suppress(sqlite3.IntegrityError):
            file.execute(f"UPDATE {table} SET {field} = ? WHERE {where}", [value])
        try:
            bandit = arms(copy)
            bandit.recall(0), bandit.decisions
        except pb.PMBanditError:
            refused += 1
    assert refused >= 4 * len(fields.split())


@pytest.mark.parametrize("error", [TypeError, ValueError, KeyError, AttributeError])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (codec, "read_rows"),
        (codec, "write_rows"),
        (ledger, "_standing"),
        (columns, "reconciled"),
        (checkpoint, "as_log"),
    ],
)
def test_a_fault_of_ours_is_raised_as_it_is(path, monkeypatch, owner, name, error):
    def broken(*arguments):
        raise error("planted")

    if owner is checkpoint:
        monkeypatch.setattr(shared, "_FEWEST_UNSAVED", 1)
        arms(path)
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(error, match="planted") as caught:
        arms(path).ask()
    assert type(caught.value) is error
