import multiprocessing
import os
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import count
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from pmbandit.posterior import Posterior
from tests.models import beta_arms

SHARED = pytest.mark.parametrize("new_storage", ["sqlite", "postgres"], indirect=True)
FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format_{n}.db") for n in (1, 2))
ARMS = {"arm": ["A", "B", "C"]}


def forks(test):
    test = pytest.mark.skipif(os.name != "posix", reason="It forks.")(test)
    return pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")(test)


def in_child(target):
    child = multiprocessing.get_context("fork").Process(target=target, daemon=True)
    child.start()
    child.join(60)
    return child.exitcode


def killed_at(limit, work):
    """Do some work in a child process, which dies before the SQL statement of that number."""

    def count_down(*_):
        if next(statements) == limit:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA cache_size = 0")  # Changes reach the disk at once.
        connection.set_trace_callback(count_down)
        return connection

    def counted(method):
        return lambda *arguments, **options: count_down() or method(*arguments, **options)

    statements, connect = count(), sqlite3.connect
    sqlite3.connect = traced
    if psycopg := sys.modules.get("psycopg"):
        cursor = psycopg.Cursor
        cursor.execute, cursor.executemany = map(counted, (cursor.execute, cursor.executemany))
    work()


class Clock:
    def __init__(self):
        self.now = datetime(2030, 1, 1, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, days):
        self.now += timedelta(days=days)


def arms(storage=None, history=None, labels="ABC", **options):
    options = {"storage": storage, "random_seed": 1} | options
    return pb.Bandit(beta_arms(tuple(labels)), {"arm": list(labels)}, history, **options)


@cache
def shop(*, has_phone=False, has_returns=False):
    """Beta arms, with a further context or a further outcome."""
    with pm.Model(coords={"variant": list("ABC")}) as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        rate = pm.Beta("p", 1, 1, dims="variant")[arm]
        if has_phone:
            rate = rate * (1 - 0.5 * pm.Data("on_phone", np.zeros(0)))
        pm.Deterministic("rate", rate)
        pm.Bernoulli("purchase", rate, observed=pm.Data("sold", np.zeros(0, dtype=int)))
        if has_returns:
            returned = pm.Data("returned", np.zeros(0, dtype=int))
            pm.Bernoulli("return", pm.Beta("q", 1, 1, dims="variant")[arm], observed=returned)
    return model


@cache
def delayed(steps=3):
    """Three offers, each with a chance of a sale in each step of the wait."""
    with pm.Model(coords={"variant": list("ABC"), "step": range(steps)}) as model:
        arm, age, sold = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("arm", "age", "sold"))
        hazard = pm.Beta("hazard", 1, 1, dims=("variant", "step"))
        pm.Deterministic("rate", (1 - (1 - hazard).prod(axis=1))[arm])
        pm.Bernoulli("purchase", hazard[arm, age - 1], observed=sold)
    return model


def weights(bandit):
    """What the sampler is given: for each outcome, a weight by the values of a row."""
    found, table = [], bandit._learnt().posterior.rows.table
    for weights, *columns in table.used()[:-1]:
        found.append({})
        for weight, *key in zip(weights, *columns, strict=True):
            found[-1][tuple(key)] = found[-1].get(tuple(key), 0) + weight
    return found


def meanwhile(monkeypatch, method, call):
    """Run `call` in the middle of the sampler's next piece of work."""
    original = getattr(Posterior, method)

    def interleaved(*arguments):
        monkeypatch.undo()
        call()
        return original(*arguments)

    monkeypatch.setattr(Posterior, method, interleaved)


def sql(storage, statement):
    if not str(storage).startswith("postgres"):
        with closing(sqlite3.connect(storage)) as connection, connection:
            return connection.execute(statement).fetchall()
    import psycopg

    (name,) = parse_qs(urlsplit(storage).query)["experiment"]
    with psycopg.connect(storage.rpartition("experiment=")[0][:-1]) as connection:
        connection.execute(f'SET search_path = "pmbandit_{name}"')
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []


@contextmanager
def without_rights(write):
    """Give the path of a file that `write` makes, and that may then only be read."""
    with tempfile.TemporaryDirectory() as folder:
        path, user = Path(folder, "run.db"), os.geteuid()
        write(path)
        path.chmod(0o444), path.parent.chmod(0o755)
        os.seteuid(user or 65534)  # Permissions do not bind root.
        try:
            yield path
        finally:
            os.seteuid(user)
