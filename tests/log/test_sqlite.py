"""What is particular to a file: its locks and its damage."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

import pmbandit as pb
from pmbandit.log.stores import connections, database
from pmbandit.log.stores.database import Transaction
from pmbandit.log.stores.sqlite import SQLite, file_uri
from tests.log.helpers import FORMAT_1, FORMAT_2, Clock, arms, forks, in_child, without_rights
from tests.models import counts


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.db"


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
        assert len(query.fetchall()) == 3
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


@pytest.fixture
def busy(path, monkeypatch):
    """A bandit whose connection is being kept, however slow the machine is."""
    monkeypatch.setattr(connections, "PAUSE", 1e6)
    monkeypatch.setattr(connections, "BUSY_COMMITS", 2)
    bandit = arms(path)
    bandit.tell(bandit.ask(), 1)
    assert connections.is_open(path)
    yield bandit
    monkeypatch.undo()
    wait_until_closed(path)


def wait_until_closed(path):
    give_up = time.monotonic() + 60
    while connections.is_open(path):
        assert time.monotonic() < give_up
        time.sleep(0.01)


def test_a_busy_file_is_closed_and_whole_after_a_pause(busy, path, monkeypatch):
    monkeypatch.setattr(connections, "PAUSE", 0.0)
    wait_until_closed(path)
    with connections._lock:
        assert os.listdir(path.parent) == [path.name]
    assert len(arms(shutil.copy(path, path.with_stem("copy"))).history) == 1


@forks
def test_a_fork_shares_no_connection_to_a_busy_file(busy):
    def ask_apart():
        assert not connections._uses
        connections.PAUSE = 0.0
        busy.ask()

    assert in_child(ask_apart) == 0
    assert busy.ask().id == 2


def test_a_busy_file_that_is_removed_is_noticed_and_can_be_made_anew(busy, path):
    path.unlink()
    new = arms(path)
    assert new.ask().id == 0 and new.history.empty
    with pytest.raises(pb.StorageError, match="replaced"):
        busy.ask()


@pytest.mark.slow
def test_a_process_ends_although_a_thread_keeps_its_file_busy(path):
    code = """if True:
        import sys, threading, time
        from pathlib import Path
        from pmbandit.log.stores import connections
        from pmbandit.log.stores.sqlite import SQLite

        def commit_forever():
            while True:
                SQLite(path).run(lambda file: None, write=True, create=True)

        path, connections.PAUSE = Path(sys.argv[1]), 1e6
        threading.Thread(target=commit_forever, daemon=True).start()
        while not connections.is_open(path) or connections._uses[path].commits < 50:
            time.sleep(0.01)
    """
    subprocess.run([sys.executable, "-c", code, path], check=True, timeout=120)


def test_commits_ask_for_a_full_flush(path):
    arms(path)
    names = ("fullfsync", "checkpoint_fullfsync", "synchronous")
    found = SQLite(path).run(lambda file: [file.scalar(f"PRAGMA {n}") for n in names], write=True)
    assert found == [1, 1, 3]


def test_a_windows_network_path_has_no_host_in_its_address():
    address = file_uri(PureWindowsPath(r"\\office\lab share\run.db"))
    assert address == "file:////office/lab%20share/run.db"
    assert file_uri(PureWindowsPath(r"C:\lab\run.db")) == "file:///C:/lab/run.db"
