"""Logs of formats 1 and 2 open whole, and their first write brings them up to date."""

import shutil
import sqlite3
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pandas as pd
import pytest

import pmbandit as pb
from tests.log.helpers import FORMAT_1, FORMAT_2, Clock, arms, forks, in_child, killed_at, sql
from tests.models import beta_arms

WEEK = pb.Deadline("7D", {"sold": 0})


def on_server(address):
    """Make the schema that format 2 had, with the stored file's contents."""
    import psycopg

    (name,) = parse_qs(urlsplit(address).query)["experiment"]
    schema = f'"pmbandit_{name}"'
    with (
        psycopg.connect(address.rpartition("experiment=")[0][:-1]) as server,
        closing(sqlite3.connect(f"file:{FORMAT_2}?immutable=1", uri=True)) as file,
    ):
        server.execute(f"CREATE SCHEMA {schema}; SET search_path = {schema}")
        server.execute(Path(__file__).with_name("format_2.sql").read_text())
        for table in ("log", "streams", "action_sets", "events"):
            for line in file.execute(f"SELECT * FROM {table}"):
                server.execute(
                    f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(line))})", line
                )
    return address


@pytest.fixture(params=["1", "2", "2 on a server"])
def new_old_log(request, tmp_path):
    if request.param == "2 on a server":
        new_experiment = request.getfixturevalue("new_experiment")
        return lambda: on_server(new_experiment())
    names, stored = count(), {"1": FORMAT_1, "2": FORMAT_2}[request.param]
    return lambda: shutil.copy(stored, tmp_path / f"{next(names)}.db")


@pytest.fixture
def opened():
    clock = Clock()
    clock.advance(9)
    return partial(arms, clock=clock)


def format_of(storage):
    is_file = isinstance(storage, Path)
    return sql(storage, "PRAGMA user_version" if is_file else "SELECT version FROM format")[0][0]


def test_the_first_write_migrates_and_records_the_writers_settings(new_old_log, opened):
    storage = new_old_log()
    events, bandit = sql(storage, "SELECT * FROM events"), opened(storage, deadline=WEEK)
    decisions, history = bandit.decisions, bandit.history
    assert format_of(storage) < 3
    made = bandit.ask(key="ada")
    assert format_of(storage) == 3
    after = sql(storage, "SELECT * FROM events ORDER BY number")
    assert [line[: len(events[0])] for line in after[:-2]] == events
    again = opened(storage)
    pd.testing.assert_frame_equal(again.decisions[:-1].drop(columns="key"), decisions)
    pd.testing.assert_frame_equal(again.history, history)
    assert again.ask(key="ada").id == made.id
    with pytest.raises(pb.DataError, match="7D"):
        opened(storage, deadline=None)


def test_looking_and_refused_calls_record_nothing(new_old_log, opened):
    storage = new_old_log()
    looker = pb.Bandit.open(beta_arms(), storage, read_only=True)
    # Most decisions of the one file chose among all the arms, and those of the other had only A.
    assert "".join(looker.summary().index) == ("ABC" if format_of(storage) == 1 else "A")
    with pytest.raises(pb.DataError):
        opened(storage, floor=0.1).tell(99, 1)
    assert format_of(storage) < 3


def test_a_worker_keeps_its_settings_or_stops_when_another_writes_first(new_old_log, opened):
    storage = new_old_log()
    first, alike, silent = opened(storage, floor=0.1), opened(storage, floor=0.1), opened(storage)
    other = opened(storage, floor=0.2)
    first.ask()
    assert min(alike.ask().propensities) >= 0.1 - 1e-9 <= min(silent.ask().propensities)
    with pytest.raises(pb.StorageError, match=r"floor is 0.1 in the log, and 0.2 here"):
        other.ask()


@forks
def test_a_kill_at_any_statement_of_a_migration_spoils_nothing(new_old_log, opened):
    formats, code = [], None
    while code != 0:
        bandit = opened(storage := new_old_log(), floor=0.1)
        retract = partial(bandit.retract, 0)
        before, code = bandit.decisions, in_child(partial(killed_at, len(formats), retract))
        formats.append(format_of(storage))
        after, is_migrated = opened(storage), formats[-1] == 3
        assert after.decisions[1:].equals(before[1:][after.decisions.columns])
        assert after.decisions["status"][0] == ("pending" if is_migrated else "told")
        assert (after.ask().propensity is not None) == is_migrated
    assert len(formats) - formats.count(3) > 20 and formats[-1] == 3


def test_a_published_log_of_format_2_is_migrated(new_database, opened):
    address = new_database("", "CREATE PUBLICATION everything FOR ALL TABLES")
    storage = on_server(f"{address}?experiment=spring")
    assert opened(storage).ask().id == 4 and format_of(storage) == 3


def test_the_actions_that_an_old_log_shows_become_its_usual_ones(new_old_log):
    storage = new_old_log()
    before = pb.Bandit.open(beta_arms(), storage, floor=0.1).ask().propensities
    assert len(pb.Bandit.open(beta_arms(), storage).ask().propensities) == len(before)
