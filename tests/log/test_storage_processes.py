"""Real processes on one file. They are forked, since each import of PyMC takes seconds."""

import multiprocessing
import os
import tempfile
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import pmbandit as pb
from tests.models import beta_arms

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.name != "posix", reason="It forks."),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]


def arms(path):
    return pb.Bandit(beta_arms(), {"arm": ["A", "B", "C"]}, storage=path, random_seed=1)


def started(target, *arguments):
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments)
    process.start()
    return process


@pytest.fixture(autouse=True)
def compiled():
    bandit = arms(None)
    bandit.tell(bandit.ask(), 1)


def write_until_killed(path, pipe):
    bandit = arms(path)
    while True:
        decisions = bandit.ask_batch(3)
        pipe.send(("asked", {decision.id: decision.value for decision in decisions}))
        bandit.tell_batch(decisions, [decision.id % 2 for decision in decisions])
        pipe.send(("told", {decision.id: decision.id % 2 for decision in decisions}))


def test_a_killed_writer_loses_and_duplicates_nothing(tmp_path):
    path, rng = tmp_path / "run.db", np.random.default_rng(1)
    acknowledged, torn = {"asked": {}, "told": {}}, 0
    for kills in range(1, 51):
        ours, theirs = multiprocessing.Pipe(duplex=False)
        writer = started(write_until_killed, path, theirs)
        assert ours.poll(60)
        time.sleep(rng.uniform(0, 0.03))
        writer.kill(), writer.join()
        while ours.poll():
            kind, values = ours.recv()
            assert not values.keys() & acknowledged[kind].keys()
            acknowledged[kind] |= values
        torn += (tmp_path / "run.db-journal").exists()

        bandit = arms(path)
        made, (asked, told) = bandit.decisions, acknowledged.values()
        assert made["value"][list(asked)].tolist() == list(asked.values())
        assert made["outcome_sold"][list(told)].tolist() == list(told.values())
        assert made["value"][made["value"].diff() != 0].is_unique  # A chain may stand still.
        assert len(bandit.history) == (made["status"] == "told").sum()
        # Each kill may leave one call that was committed, but not yet acknowledged.
        assert len(made) + len(bandit.history) - len(asked) - len(told) <= 3 * kills
        assert len(made) % 3 == len(bandit.history) % 3 == 0
    print(f"{torn} of 50 kills came in the middle of a commit; {len(made)} decisions.")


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
    resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))
    with pytest.raises(pb.StorageError, match="space"):
        for _ in count():
            bandit.tell(bandit.ask(), 1)
    assert len(bandit.history) > 10
    assert bandit.decisions.equals(arms(path).decisions)


def test_a_write_that_the_system_refuses_leaves_memory_in_step(tmp_path):
    writer = started(fill_the_disk, tmp_path / "run.db")
    writer.join()
    assert writer.exitcode == 0
