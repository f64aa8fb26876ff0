"""Ctrl-C ends long compiled work, and leaves no trace of it."""

import signal
import threading

import numpy as np
import pytest

import pmbandit as pb
from pmbandit import progress
from pmbandit.samplers import lanes
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.nuts import NutsChain
from tests import models

HISTORY = models.counts(A=(3, 1), B=(1, 5))
SURPRISE = models.counts(B=(900, 0))


def new_bandit():
    return pb.Bandit(models.beta_arms(), [*"ABC"], HISTORY, random_seed=1)


@pytest.mark.parametrize(
    "call",
    [lambda b: b.observe(SURPRISE), lambda b: b.posterior(), lambda b: b.ask_batch(500)],
    ids=["warm-up", "posterior", "batch"],
)
def test_ctrl_c_during_a_kernel_leaves_the_bandit_as_it_was(monkeypatch, call):
    bandit, twin, run = new_bandit(), new_bandit(), Moves.run
    main, has_ended, kernels = threading.main_thread(), threading.Event(), []

    def stuck(*arguments, **options):
        """Like a kernel, a wait in another thread cannot be interrupted."""
        if threading.current_thread() is not main and not kernels:
            kernels.append(threading.current_thread())
            try:
                signal.pthread_kill(main.ident, signal.SIGINT)
                has_ended.wait(0.5)
            finally:  # The stop may come before the wait has begun.
                has_ended.wait(0.5 if "Pool" in kernels[0].name else 60)
        return run(*arguments, **options)

    monkeypatch.setattr(lanes, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(lanes, "_cores", lambda: 2)
    monkeypatch.setattr(Moves, "run", stuck)
    with pytest.raises(KeyboardInterrupt):
        call(bandit)
    assert kernels[0].is_alive() or "Pool" in kernels[0].name
    has_ended.set()
    kernels[0].join()
    assert len(bandit.history) == len(HISTORY)
    assert [d.value for d in bandit.ask_batch(3)] == [d.value for d in twin.ask_batch(3)]


@pytest.mark.parametrize("cores", [1, 2])
def test_ctrl_c_ends_the_drawing_of_a_large_pool(monkeypatch, cores):
    bandit, positions, drawn = new_bandit(), NutsChain.positions, []
    before, is_interrupted = {*threading.enumerate()}, threading.Event()

    def counted(chain, table, count, rng):
        drawn.append(count)
        if len(drawn) == cores:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        is_interrupted.wait(60)
        return positions(chain, table, count, rng)

    monkeypatch.setattr(lanes, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(lanes, "_cores", lambda: cores)
    monkeypatch.setattr(NutsChain, "positions", counted)
    with pytest.raises(KeyboardInterrupt):
        bandit.ask_batch(10, draws=200_000)
    is_interrupted.set()
    for thread in {*threading.enumerate()} - before:
        thread.join()
    assert sum(drawn) < 20_000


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
