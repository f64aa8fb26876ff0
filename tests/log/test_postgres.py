"""What is particular to a server: its address, its password and its connections."""

import pickle
import sys
import time
import traceback
from urllib.parse import urlsplit

import pandas as pd
import pytest

import pmbandit as pb
from pmbandit.log.stores import shared
from pmbandit.log.stores.postgres import Postgres
from tests.log.helpers import ARMS, FORMAT_1, arms, forks, in_child, shop, sql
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


def test_a_connection_that_was_dropped_while_idle_fails_no_call(address):
    bandit = arms(address)
    decision = bandit.ask()
    (connection,) = bandit._store.database._connections.values()
    sql(address, f"SELECT pg_terminate_backend({connection.info.backend_pid}, 10000)")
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
        "Server={1};Uid=tester;Pwd={0}",
        "'postgresql://tester:{}@{}/postgres'",
        '"postgres://tester:{}@{}/postgres"',
        "jdbc:postgresql://{1}/postgres?user=tester&password={0}",
        "DATABASE_URL=postgresql://tester:{}@{}/postgres",
        "export URL='mysql://tester:{}@{}/postgres'",
        "u:{}@{}/postgres",
        "postgresql%3A%2F%2Ftester%3A{}%40{}",
        "PGPASSWORD={} psql -h {}",
        '{{"password": "{}", "host": "{}"}}',
        "postgresql://tester%3A{}@{}/postgres",
        "postgresql://tester:{}/postgres",
        "postgresql://tester@{1}/postgres;password={0}",
        "postgresql://tester@{1}/postgres password={0}",
        "postgresql://tester@{1}/postgres?sslmode=password%3D{0}",
    ],
)
def test_no_password_reaches_a_message(server_address, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    secret = "sesame".upper()
    storage = form.format(secret, urlsplit(server_address).netloc.rpartition("@")[2])
    with pytest.raises(pb.PMBanditError) as caught:
        arms(storage)
    assert secret not in "".join(traceback.format_exception(caught.value))
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("is_option", [False, True])
def test_no_password_reaches_a_pickle(address, is_option, monkeypatch):
    secret = urlsplit(address).password
    if is_option:
        address = f"{address.replace(f':{secret}', '')}&password={secret}&sslpassword={secret}"
    pickled = pickle.dumps(arms(address))
    assert secret.encode() not in pickled
    monkeypatch.setattr("pmbandit.log.stores.server_address._secrets", {})  # As in a new process.
    with pytest.raises(pb.StorageError, match="PGPASSWORD"):
        pickle.loads(pickled).ask()
    monkeypatch.setenv("PGPASSWORD", secret)
    assert pickle.loads(pickled).ask().id == 0


@pytest.mark.parametrize(
    "storage", ["host=db dbname=shop user=app", "dbname=shop", "service=shop", " user = app"]
)
def test_keywords_for_a_server_make_no_file(storage, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(pb.DataError, match="postgresql://"):
        arms(storage)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize("name", ["day=1/user=ada.db", "ada@lab.db", "postgres.db"])
def test_a_path_that_only_resembles_an_address_is_a_file(name, tmp_path):
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    assert arms(str(path)).ask().id == 0 and path.exists()


def test_a_new_log_needs_a_name_and_one_that_had_none_still_opens(new_database):
    address = new_database()
    with pytest.raises(pb.StorageError, match="experiment=spring"):
        arms(address)
    arms(f"{address}?experiment=default").ask()
    assert arms(address).ask().id == 1


SERVERS = {
    "rounding": ("", "ALTER DATABASE {} SET extra_float_digits = 0"),
    "ascii": ("ENCODING SQL_ASCII LOCALE 'C'",),
    "latin": ("ENCODING LATIN1 LOCALE 'C'", "ALTER DATABASE {} SET bytea_output = escape"),
    "published": ("", "CREATE PUBLICATION everything FOR ALL TABLES"),
    "impatient": ("", "ALTER DATABASE {} SET idle_session_timeout = 200"),
}


@pytest.mark.parametrize("server", SERVERS)
def test_a_servers_settings_change_nothing(new_database, server, monkeypatch):
    def opened(**options):
        model = shop(has_phone=bool(options))
        return pb.Bandit(model, ARMS, reward="rate", storage=address, **options)

    monkeypatch.setattr(shared, "_FEWEST_UNSAVED", 3)
    address = f"{new_database(*SERVERS[server])}?experiment=spring"
    bandit = opened()
    made = bandit.ask_batch(3)
    time.sleep(0.4 * (server == "impatient"))
    bandit.tell_batch(made, [0, 1, 1])
    bandit.observe(counts(A=(1, 0)), key="été 🎲")
    assert opened().decisions.equals(bandit.decisions)
    opened(fill={"on_phone": 1})
    assert opened(fill={}).history["on_phone"].tolist() == [1] * 4


def test_no_password_reaches_a_repr(address):
    bandit, secret = arms(address), urlsplit(address).password
    assert secret and secret not in repr([bandit, vars(bandit), vars(bandit._store)])


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(pb.StorageError, match=r"psycopg\[binary\]"):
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
