"""What is particular to a server: its address, its password and its connections."""

import pickle
import sys
import traceback
from urllib.parse import urlsplit

import pandas as pd
import pytest

import pmbandit as pb
from pmbandit.log.stores.postgres import Postgres
from tests.log.helpers import FORMAT_1, arms, forks, in_child, sql
from tests.models import counts


@pytest.fixture
def address(new_experiment):
    return new_experiment()


@pytest.fixture
def losing(monkeypatch):
    """Break the connection at the next commit of events, and refuse some new ones after that."""
    import psycopg

    execute, connect, faults = psycopg.Connection.execute, psycopg.connect, {}

    def executed(self, query, *values):
        is_due = query == "COMMIT" and "is_made" in faults
        if not is_due or not execute(self, "SELECT pg_current_xact_id_if_assigned()").fetchone()[0]:
            return execute(self, query, *values)
        if faults.pop("is_made"):
            execute(self, query)
        self.close()
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    def connected(*arguments, **options):
        if "is_made" not in faults and faults.pop("stays_away", False):
            raise psycopg.OperationalError("connection refused")
        return connect(*arguments, **options)

    monkeypatch.setattr(psycopg.Connection, "execute", executed)
    monkeypatch.setattr(psycopg, "connect", connected)
    return faults.update


def test_experiments_in_one_database_are_apart(new_experiment):
    first, second = arms(new_experiment()), arms(new_experiment())
    first.tell(first.ask(), 1)
    assert second.ask().id == 0 and second.history.empty


def test_a_lost_connection_raises_and_the_next_call_recovers(address):
    bandit = arms(address)
    decision = bandit.ask()
    (connection,) = bandit._store.database._connections.values()
    sql(address, f"SELECT pg_terminate_backend({connection.info.backend_pid}, 10000)")
    with pytest.raises(pb.StorageError, match="connects anew"):
        bandit.tell(decision, 1)
    bandit.tell(decision, 1)
    assert len(arms(address).history) == 1


def test_a_commit_whose_reply_is_lost_is_confirmed(address, losing):
    bandit = arms(address)
    bandit.ask()
    for call in (bandit.ask, lambda: bandit.tell(1, 1), lambda: bandit.observe(counts(A=(1, 0)))):
        losing(is_made=True)
        call()
    for each in (bandit, arms(address)):
        assert (len(each.decisions), len(each.history)) == (2, 2)


@pytest.mark.parametrize("is_made", [True, False])
def test_rows_that_are_sent_again_after_an_unknown_commit_count_once(address, losing, is_made):
    bandit, rows = arms(address), counts(A=(1, 1))
    losing(is_made=is_made, stays_away=True)
    with pytest.raises(pb.StorageError):
        bandit.observe(rows)
    bandit.observe(rows)
    assert len(bandit.history) == len(arms(address).history) == 2
    bandit.observe(rows)
    assert len(bandit.history) == 4


def test_an_outcome_that_is_told_again_after_an_unknown_commit_counts_once(address, losing):
    bandit = arms(address)
    decision = bandit.ask()
    losing(is_made=True, stays_away=True)
    with pytest.raises(pb.StorageError):
        bandit.tell(decision, 1)
    with pytest.raises(pb.DataError, match="already told"):
        bandit.tell(decision, 1)
    assert len(bandit.history) == 1


@forks
def test_a_fork_and_a_pickle_have_connections_of_their_own(address):
    bandit = arms(address)
    bandit.ask()
    assert in_child(bandit.ask) == 0
    assert [pickle.loads(pickle.dumps(bandit)).ask().id, bandit.ask().id] == [2, 3]


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://tester:{}@{}/postgres",
        "postgresql://tester:{}%zz@{}/postgres",
        "postgresql://tester:{0}@{0}@{1}/postgres",
        "postgresql://tester:{0}/{0}@{1}/postgres",
        "postgresql://tester:{}@{}/postgres?sslmode=odd",
        "postgresql://tester:{}@{}/postgres?experiment=a;b",
        "postgresql://tester@{1}/postgres?password={0}&{0}",
        "postgresql://tester@{1}/postgres?password={0}",
        "postgresql:/tester:{}@{}/postgres",
        "mysql://tester:{}@{}/postgres",
        "host={1} password={0}",
    ],
)
def test_no_password_reaches_a_message(server_address, form):
    secret = "sesame".upper()
    storage = form.format(secret, urlsplit(server_address).netloc.rpartition("@")[2])
    with pytest.raises(pb.PMBanditError) as caught:
        arms(storage)
    assert secret not in "".join(traceback.format_exception(caught.value))


def test_no_password_reaches_a_repr(address):
    bandit, secret = arms(address), urlsplit(address).password
    assert secret and secret not in repr([bandit, vars(bandit), vars(bandit._store)])


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(pb.StorageError, match=r"pmbandit\[postgres\]"):
        Postgres("postgresql:///unused").is_blank()


def test_a_log_is_copied_to_a_server_and_back(address, tmp_path):
    pb.copy_log(FORMAT_1, address)
    pb.copy_log(address, back := tmp_path / "back.db")
    original = arms(FORMAT_1)
    for copy in (arms(address), arms(back)):
        pd.testing.assert_frame_equal(copy.decisions, original.decisions)
        pd.testing.assert_frame_equal(copy.history, original.history)
        assert copy.recall(5).theta["p"].tolist() == original.recall(5).theta["p"].tolist()
    with pytest.raises(pb.StorageError, match="exists already"):
        pb.copy_log(back, address)
    with pytest.raises(pb.StorageError, match="none to copy"):
        pb.copy_log(tmp_path / "absent.db", tmp_path / "new.db")
