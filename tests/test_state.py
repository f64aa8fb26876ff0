"""Pickles, threads, retractions and interruptions."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from pmbandit.model import cache
from pmbandit.model.rebuild import rebuilt_model
from tests.models import beta_arms, counts

ARMS = {"arm": ["A", "B", "C"]}


def arms(**options):
    return pb.Bandit(beta_arms(), ARMS, counts(A=(3, 1), B=(1, 3)), random_seed=1, **options)


def play(bandit, rounds=3):
    values = []
    for _ in range(rounds):
        decision = bandit.ask()
        bandit.tell(decision, decision.index % 2)
        values.append(decision.value)
    return values


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sampler": "smc"},
        {"window": 5, "caution": pb.Caution(0.5, draws=20), "propensities": 10},
        {"optimizer": lambda f, actions, rng: {"arm": "B"}},
    ],
)
def test_a_pickle_carries_on_alike_until_it_is_reseeded(options):
    bandit = arms(**options)
    pending = bandit.ask()
    play(bandit)
    copy, other = (pickle.loads(pickle.dumps(bandit)) for _ in range(2))
    other.reseed(2)
    for each in (bandit, copy, other):
        each.tell(pending, 1)
    assert play(bandit) == play(copy) != play(other)


@pytest.mark.slow
def test_a_pickle_carries_on_in_another_process():
    bandit = arms(window=5)
    play(bandit)
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).ask().value)"
    run = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(bandit), capture_output=True, check=True
    )
    assert float(run.stdout) == pytest.approx(bandit.ask().value)


@pytest.mark.parametrize(("is_stored", "rounds"), [(False, 200), (True, 10)])
def test_threads_share_a_bandit(is_stored, rounds, tmp_path):
    bandit = arms(storage=tmp_path / "run.db" if is_stored else None)
    with ThreadPoolExecutor(4) as pool:
        values = np.ravel(list(pool.map(play, [bandit] * 4, [rounds] * 4)))
    assert len(set(values)) >= 4 * rounds - 3  # Now and then a chain stands still.
    assert bandit.decisions["status"].tolist() == ["told"] * 4 * rounds
    assert bandit._state.posterior.rows.table.weight() == len(bandit.history) == 8 + 4 * rounds


def test_a_retracted_outcome_is_forgotten():
    bandit = pb.Bandit(beta_arms(), {"arm": ["A"]}, random_seed=1)
    decision = bandit.ask()
    with pytest.raises(pb.DataError, match="pending"):
        bandit.retract(decision)
    for mistake in ({}, 1):
        bandit.tell(decision, mistake)
        bandit.retract(decision.id)
        assert bandit.history.empty
    bandit.tell(decision, 0)
    assert bandit.summary()["mean"].item() == pytest.approx(1 / 3, abs=0.03)


def test_recall_gives_the_decision_again():
    bandit = arms(propensities=10)
    decision = bandit.ask()
    bandit.tell(decision, 1)
    again = bandit.recall(0)
    for name in ("id", "action", "context", "index", "value", "propensity"):
        assert getattr(again, name) == getattr(decision, name)
    assert np.array_equal(again.theta["p"], decision.theta["p"])


def interrupted(call, bandit, line):
    """Raise KeyboardInterrupt at a line of the books that a call keeps. Say whether it was hit."""
    lines = count()

    def trace(frame, event, argument):
        if frame.f_globals.get("__name__", "").split(".")[-1] not in BOOKKEEPERS:
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        call(bandit)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(previous)
    return False


BOOKKEEPERS = {
    "state",
    "ledger",
    "calls",
    "counting",
    "posterior",
    "compression",
    "window",
    "timeline",
    "pool",
}
CALLS = {
    "ask_batch": lambda bandit: bandit.ask_batch(2),
    "tell_batch": lambda bandit: bandit.tell_batch([1, 2], [1, {}]),
    "observe": lambda bandit: bandit.observe({"arm": "C", "sold": 1}),
    "retract": lambda bandit: bandit.retract(0),
}


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize("call", CALLS)
def test_an_interruption_at_any_line_leaves_no_trace(call, window):
    bandit = arms(window=window)
    bandit.tell(bandit.ask_batch(3)[0], 1)
    twin, line = pickle.loads(pickle.dumps(bandit)), 0
    while interrupted(CALLS[call], bandit, line):
        line += 1
    CALLS[call](twin)
    assert line > 10
    assert bandit.decisions.equals(twin.decisions)
    assert bandit.history.equals(twin.history)
    assert play(bandit) == play(twin)


def test_what_is_added_to_the_model_later_reaches_no_copy_of_a_bandit():
    model = beta_arms.__wrapped__()
    bandit = pb.Bandit(model, ARMS, random_seed=1)
    bandit.ask()
    with model:
        pm.Potential("later", -100 * pm.Normal("extra", model["p"]).sum())
    pickled = pickle.dumps(bandit)
    cache._recent.popleft()  # As in another process, which compiles the model for itself.
    assert play(pickle.loads(pickled)) == play(bandit)
    assert rebuilt_model(bandit._model, bandit._model.no_rows).potentials == []
