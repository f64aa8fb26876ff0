"""Ctrl-C ends long compiled work, and leaves no trace of it."""

import itertools
import signal
import threading
import time

import numpy as np
import pytest

import pmbandit as pb
from pmbandit import progress
from pmbandit.samplers import lanes
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.moves import Moves
from tests import models

HISTORY = models.counts(A=(3, 1), B=(1, 5))
SURPRISE = models.counts(B=(900, 0))


def new_bandit():
    return pb.Bandit(models.beta_arms(), [*"ABC"], HISTORY, random_seed=1)


def press_ctrl_c():
    time.sleep(0.2)  # Python's own threading code, on the way to a wait, is not safe from it.
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def abandon(call, is_abandoned):
    """Make a call that Ctrl-C ends, and then wait for the threads that it leaves."""
    before = {*threading.enumerate()}
    with pytest.raises(KeyboardInterrupt):
        call()
    is_abandoned.set()
    for thread in {*threading.enumerate()} - before:
        thread.join(60)


@pytest.mark.parametrize(
    "call",
    [lambda b: b.observe(SURPRISE), lambda b: b.posterior(), lambda b: b.ask_batch(500)],
    ids=["warm-up", "posterior", "batch"],
)
def test_ctrl_c_during_a_kernel_leaves_the_bandit_as_it_was(monkeypatch, call):
    bandit, twin, run = new_bandit(), new_bandit(), Moves.run
    is_abandoned, calls, waits = threading.Event(), itertools.count(), []

    def stuck(*arguments, **options):
        """Like a kernel, a wait in another thread cannot be interrupted."""
        thread = threading.current_thread()
        if thread is not threading.main_thread():
            if not next(calls):
                press_ctrl_c()
            # A batch waits for its lanes, whose kernels are one draw long.
            is_lane = "Pool" in thread.name
            waits.append(is_abandoned.wait(1 if is_lane else 60) or is_lane)
        return run(*arguments, **options)

    monkeypatch.setattr(lanes, "_threads", lambda *_: 2)
    monkeypatch.setattr(Moves, "run", stuck)
    abandon(lambda: call(bandit), is_abandoned)
    assert all(waits)
    assert 0 < len(waits) < 10
    assert len(bandit.history) == len(HISTORY)
    assert [d.value for d in bandit.ask_batch(3)] == [d.value for d in twin.ask_batch(3)]


@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_ends_the_drawing_of_a_large_pool(monkeypatch, cores):
    bandit, positions, drawn = new_bandit(), Chain.positions, []
    is_abandoned, calls = threading.Event(), itertools.count()

    def counted(chain, table, count, rng, spacing):
        if not next(calls):
            press_ctrl_c()
        is_abandoned.wait(60)
        drawn.append(len(result := positions(chain, table, count, rng, spacing)))
        return result

    monkeypatch.setattr(lanes, "_threads", lambda *_: cores)
    monkeypatch.setattr(Chain, "positions", counted)
    abandon(lambda: bandit.ask_batch(10, draws=200_000), is_abandoned)
    assert next(calls) > 0
    assert drawn == []


def test_ctrl_c_during_a_finaliser_still_ends_the_work():
    is_abandoned, steps = threading.Event(), []

    class Garbage:
        def __del__(self):
            press_ctrl_c()
            is_abandoned.wait(60)

    @progress.interruptible("Sampling")
    def work(rng):
        Garbage()
        steps.append("collected")
        progress.stop_if_abandoned()
        steps.append("went on")

    abandon(lambda: work(np.random.default_rng(0)), is_abandoned)
    assert steps == ["collected"]


def test_work_in_another_thread_draws_the_same():
    def values():
        bandit = new_bandit()
        bandit.observe(SURPRISE)
        return [decision.value for decision in bandit.ask_batch(3)]

    with progress.directly():
        expected = values()
    assert values() == expected


def test_long_work_shows_its_label_and_passes_on_its_error(monkeypatch, capsys):
    @progress.interruptible("Warming up")
    def work(rng):
        threading.Event().wait(0.5)
        raise pb.SamplerError("no luck")

    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with pytest.raises(pb.SamplerError, match="no luck"):
        work(np.random.default_rng(0))
    assert "Warming up" in capsys.readouterr().err
