"""Real processes on one log. They are forked, since each import of PyMC takes seconds."""

import json
import multiprocessing
import os
import tempfile
import time
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import pmbandit as pb
from tests.log import server as servers
from tests.log.helpers import arms, sql
from tests.models import counts

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name != "posix", reason="It forks."),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore::pmbandit.ModelWarning"),  # The outcomes are made up.
]


def started(target, *arguments):
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    process.start()
    return process


@pytest.fixture(autouse=True)
def compiled():
    bandit = arms(None)
    bandit.tell(bandit.ask(), 1)


def write_until_killed(bandit, pipe, first):
    """Every call that returns is acknowledged. Those that a dead server fails are given up.

    Each writer goes through the same customers from `first` on, and so races with the others.
    """
    for number in count(first):
        with suppress(pb.StorageError):
            keys = [f"customer {number}.{place}" for place in range(3)]
            made = bandit.ask_batch(3, key=keys)
            pipe.send(("asked", {each.key: (each.id, each.value) for each in made}))
            bandit.tell_table({"key": keys, "sold": [number % 2] * 3})
            pipe.send(("told", dict.fromkeys(keys, number % 2)))
            bandit.observe(counts(A=(1, 2)), key=number)
            pipe.send(("observed", {str(number): 3}))
            pipe.send(("unkeyed", {each.id: each.value for each in bandit.ask_batch(3)}))


def assert_kills_lose_nothing(storage, kills, server=None):
    """Four workers write at once. Each is killed at a random moment, and another takes over."""

    def new_writer():
        len(parent.history)
        ours, theirs = multiprocessing.Pipe(duplex=False)
        first = max(map(int, acknowledged["observed"]), default=0)
        return started(write_until_killed, parent, theirs, first), ours

    def kill(writer, pipe):
        assert pipe.poll(60) and writer.is_alive()
        time.sleep(rng.uniform(0, 0.04))
        writer.kill(), writer.join()
        with suppress(EOFError):
            while pipe.poll():
                kind, values = pipe.recv()
                for name, value in values.items():
                    assert acknowledged[kind].setdefault(name, value) == value
                calls[kind] += 1

    rng, parent, calls = np.random.default_rng(1), arms(storage), Counter()
    parent._watch.skip_to(np.inf)  # Or each writer would be killed while it checks the model.
    acknowledged = {"asked": {}, "told": {}, "observed": {}, "unkeyed": {}}
    writers = [new_writer() for _ in range(4)]
    try:
        for number in range(kills):
            kill(*writers.pop(0))
            if server and number % 25 == 10:
                server.kill(), server.start()
            writers += [new_writer()] if number < kills - 4 else []
    finally:
        for writer, _ in writers:
            writer.kill()

    bandit, (asked, told, observed, unkeyed) = arms(storage), acknowledged.values()
    made = bandit.decisions
    by_key = made.dropna(subset="key").reset_index().set_index("key")
    assert by_key.index.is_unique and calls["asked"] > len(asked) / 3  # Some were asked again.
    assert [*by_key.loc[[*asked], ["id", "value"]].itertuples(index=False)] == [*asked.values()]
    assert by_key["outcome_sold"][[*told]].tolist() == [*told.values()]
    assert made["value"][[*unkeyed]].tolist() == [*unkeyed.values()]
    assert len(unkeyed) == 3 * calls["unkeyed"]
    keys = {json.loads(k) for (k,) in sql(storage, "SELECT key FROM events WHERE kind = 'observe'")}
    assert observed.keys() <= keys
    commits = sql(storage, "SELECT count(*) FROM events WHERE kind = 'ask' GROUP BY token")
    tells = sql(storage, "SELECT count(*) FROM events WHERE kind = 'tell' GROUP BY decision")
    assert (set(commits), set(tells)) == ({(3,)}, {(1,)})
    # A call that raised may yet have been stored, and the next then makes the same draws.
    batches = np.reshape([*unkeyed.values()], (-1, 3))  # One draw may repeat, as a chain can stay.
    assert len(np.unique(batches, axis=0)) == len(batches)
    assert len(bandit.history) == (made["status"] == "told").sum() + 3 * len(keys)
    assert len(made) % 3 == len(bandit.history) % 3 == 0
    # Each death may leave one call that was committed, but not yet acknowledged.
    heard = (len(asked) + len(told) + len(unkeyed)) // 3 + len(observed)
    unheard = (len(made) + len(bandit.history)) // 3 - heard
    assert unheard <= 1.2 * kills
    sql(storage, "DELETE FROM checkpoints")
    assert arms(storage).decisions.equals(made)
    print(f"{calls.total()} calls were acknowledged, and {unheard} more were committed.")


@pytest.mark.parametrize("kills", [40, 200, 1000])
def test_killed_writers_lose_and_duplicate_nothing_in_a_file(tmp_path, kills):
    assert_kills_lose_nothing(tmp_path / "run.db", kills)


@pytest.mark.skipif(not servers.program("initdb"), reason="PostgreSQL is not installed.")
@pytest.mark.parametrize("kills", [40, 200, 1000])
def test_killed_writers_and_servers_lose_and_duplicate_nothing(kills):
    with servers.running() as server:
        assert_kills_lose_nothing(f"{server.address}?experiment=kills", kills, server)


def decide(bandit_or_path, folder):
    bandit = bandit_or_path if isinstance(bandit_or_path, pb.Bandit) else arms(bandit_or_path)
    values = []
    for _ in range(500):
        decision = bandit.ask()
        bandit.tell(decision, decision.id % 2)
        values.append(decision.value)
    np.save(folder / f"{os.getpid()}.npy", np.unique(values))  # A chain may stand still.


@pytest.fixture
def quick_folder():
    """Locks work alike in memory, where 4,000 commits do not each wait for a disk."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as name:
        yield Path(name)


@pytest.mark.parametrize("is_inherited", [False, True])
def test_four_processes_share_a_file(quick_folder, is_inherited):
    path = source = quick_folder / "run.db"
    if is_inherited:
        source = arms(path)
        source.ask_batch(0)
    for worker in [started(decide, source, quick_folder) for _ in range(4)]:
        worker.join()
        assert worker.exitcode == 0
    made = arms(path).decisions
    assert made.index.tolist() == list(range(2000))
    assert made["outcome_sold"].tolist() == [0, 1] * 1000
    drawn = np.concatenate([np.load(file) for file in quick_folder.glob("*.npy")])
    assert len(drawn) == made["value"].nunique() > 1950


def fill_the_disk(path):
    import resource

    bandit = arms(path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    with pytest.raises(pb.StorageError, match="space"):
        for _ in count():
            bandit.tell(bandit.ask(), 1)
    assert len(bandit.history) > 10
    assert bandit.decisions.equals(arms(path).decisions)


def test_a_write_that_the_system_refuses_leaves_memory_in_step(tmp_path):
    writer = started(fill_the_disk, tmp_path / "run.db")
    writer.join()
    assert writer.exitcode == 0
