"""What is particular to a file: its migration, its locks and its damage."""

import os
import shutil
import signal
import sqlite3
import threading
from contextlib import closing
from pathlib import PureWindowsPath

import pandas as pd
import pytest

import pmbandit as pb
from pmbandit.log.stores import database
from pmbandit.log.stores.database import Transaction
from pmbandit.log.stores.sqlite import SQLite, file_uri
from tests.log.helpers import FORMAT_1, FORMAT_2, Clock, arms, forks, in_child, sql, without_rights
from tests.models import counts


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


def test_format_1_is_migrated_whole_by_the_first_write(path):
    shutil.copy(FORMAT_1, path)
    events, bandit = sql(path, "SELECT * FROM events"), arms(path)
    decisions, history = bandit.decisions, bandit.history
    assert sql(path, "PRAGMA user_version") == [(1,)]
    bandit.observe(counts(A=(1, 0)), key="monday")
    assert sql(path, "PRAGMA user_version") == [(2,)]
    assert [line[:12] for line in sql(path, "SELECT * FROM events")[:-1]] == events
    pd.testing.assert_frame_equal(arms(path).decisions, decisions)
    pd.testing.assert_frame_equal(arms(path).history[:-1], history)


@forks
def test_a_kill_at_any_statement_of_the_migration_spoils_nothing(path):
    def migrate_until(limit):
        def count_down(statement):
            if next(statements) == limit:
                os.kill(os.getpid(), signal.SIGKILL)

        def traced(*arguments, **options):
            connection = connect(*arguments, **options)
            connection.execute("PRAGMA cache_size = 0")  # Changes reach the disk at once.
            connection.set_trace_callback(count_down)
            return connection

        statements, connect = iter(range(1000)), sqlite3.connect
        sqlite3.connect = traced
        bandit.retract(0)

    formats, code = [], None
    while code != 0:
        path = path.with_stem(f"run {len(formats)}")
        shutil.copy(FORMAT_1, path)
        bandit = arms(path)
        before, code = bandit.decisions, in_child(lambda: migrate_until(len(formats)))
        formats.append(sql(path, "PRAGMA user_version")[0][0])
        after = arms(path).decisions
        assert after[1:].equals(before[1:])
        assert after["status"][0] == ("told" if formats[-1] == 1 else "pending")
    assert formats.count(1) > 25 and formats[-1] == 2


@pytest.mark.skipif(os.name != "posix", reason="It relies on POSIX permissions.")
@pytest.mark.parametrize(("stored", "rows"), [(FORMAT_1, 12), (FORMAT_2, 4)])
def test_a_read_only_file_of_each_format_opens_for_reports(stored, rows):
    arms(None, counts(A=(1, 1))).summary()  # A stranger may not write to the compiler's cache.
    with without_rights(lambda path: shutil.copy(stored, path)) as path:
        bandit = arms(path)
        assert len(bandit.history) == rows and len(bandit.summary()) == 3
        assert os.listdir(path.parent) == [path.name] and path.read_bytes() == stored.read_bytes()


def test_the_stored_file_of_format_2_opens(path):
    shutil.copy(FORMAT_2, path)
    clock = Clock()
    clock.advance(9)
    bandit = arms(path, deadline=pb.Deadline("7D", {"sold": 0}), clock=clock)
    made = bandit.decisions
    assert made["status"].tolist() == ["told", "late", "expired", "closed"]
    assert made[["action_arm", "suggested_arm"]].loc[0].tolist() == ["B", "A"]
    bandit.observe([], key="monday")
    assert sorted(bandit.history["sold"]) == [0, 0, 1, 1]


@pytest.mark.parametrize("stored", [FORMAT_1, FORMAT_2])
def test_a_file_that_is_cut_by_a_few_bytes_is_refused(path, stored):
    for cut in range(1, 61):
        path.write_bytes(stored.read_bytes()[:-cut])
        with pytest.raises(pb.StorageError, match="damaged"):
            arms(path)


def test_a_backup_that_is_restored_and_regrown_is_noticed(path):
    worker = arms(path, clock=Clock())
    worker.ask()
    backup = path.read_bytes()
    worker.tell(worker.ask(), 1)
    path.write_bytes(backup)
    other = arms(path, clock=Clock())
    other.tell_batch(other.ask_batch(3), [0] * 3)
    for call in (worker.ask, lambda: worker.history):
        with pytest.raises(pb.StorageError, match="restored from a backup"):
            call()


def test_a_viewers_open_query_blocks_nothing(path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.0)
    bandit = arms(path)
    bandit.ask_batch(3)
    with closing(sqlite3.connect(path)) as viewer:
        query = viewer.execute("SELECT * FROM events")
        query.fetchone()
        bandit.tell(bandit.ask(), 1)
        assert len(query.fetchall()) == 2
    assert len(arms(path).history) == 1


def test_ctrl_c_ends_the_wait_for_a_lock(path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 1e6)
    bandit = arms(path)
    bandit.ask()
    with closing(sqlite3.connect(path)) as other, pytest.raises(KeyboardInterrupt):
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        bandit.ask()
    assert bandit.ask().id == 1


def test_a_lock_that_is_kept_is_reported(path, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.0)
    bandit = arms(path)
    with closing(sqlite3.connect(path)) as other, pytest.raises(pb.StorageError, match="locked"):
        other.execute("BEGIN IMMEDIATE")
        bandit.ask()


@forks
def test_a_fork_during_another_threads_commit_does_not_lock_the_child_out(path, monkeypatch):
    bandit, append, is_writing = arms(path), Transaction.append, threading.Event()
    bandit.tell(bandit.ask(), 1)

    def slowly(self, *arguments):
        append(self, *arguments)
        is_writing.set()
        threading.Event().wait(0.2)

    monkeypatch.setattr(Transaction, "append", slowly)
    (thread := threading.Thread(target=bandit.ask)).start()
    is_writing.wait()
    assert in_child(bandit.ask) == 0
    thread.join()
    assert len(bandit.decisions) == 3


def test_commits_ask_for_a_full_flush(path):
    arms(path)
    names = ("fullfsync", "checkpoint_fullfsync", "synchronous")
    found = SQLite(path).run(lambda file: [file.scalar(f"PRAGMA {n}") for n in names], write=True)
    assert found == [1, 1, 3]


def test_a_windows_network_path_has_no_host_in_its_address():
    address = file_uri(PureWindowsPath(r"\\office\lab share\run.db"))
    assert address == "file:////office/lab%20share/run.db"
    assert file_uri(PureWindowsPath(r"C:\lab\run.db")) == "file:///C:/lab/run.db"
