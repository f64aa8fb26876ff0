"""A large batch and a pool draw on several cores, and that changes nothing but their speed."""

import threading

import numpy as np
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.samplers import lanes
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.settings import BUDGET
from tests import models
from tests.statistics import assert_independent, assert_moments

EXACT = stats.beta([4, 2, 1], [2, 6, 1])


def drawn(count, sampler="auto"):
    history = models.counts(A=(3, 1), B=(1, 5))
    bandit = pb.Bandit(models.beta_arms(), [*"ABC"], history, sampler=sampler, random_seed=1)
    return np.array([decision.theta["p"] for decision in [*bandit.ask_batch(count), bandit.ask()]])


def pooled(count, sampler="auto"):
    history = models.counts(A=(3, 1), B=(1, 5))
    bandit = pb.Bandit(models.beta_arms(), [*"ABC"], history, sampler=sampler, random_seed=1)
    return bandit._state.posterior.thetas(count + 1, np.random.default_rng(1))


def assert_exact(draws):
    assert len(np.unique(draws, axis=0)) > 0.99 * len(draws)
    assert_moments(draws, EXACT.mean(), EXACT.std())
    assert_independent(draws)


@pytest.mark.parametrize("sampler", ["nuts", "smc"])
@pytest.mark.parametrize("draws", [drawn, pooled])
def test_threads_give_the_same_draws_and_they_are_exact(monkeypatch, override, draws, sampler):
    draw, threads, found = Chain.draw, set(), []

    def watched(*arguments, **options):
        threads.add(threading.current_thread().name)
        return draw(*arguments, **options)

    monkeypatch.setattr(Chain, "draw", watched)
    override(BUDGET, threaded_work=0)
    for cores in (1, 3):
        monkeypatch.setattr(lanes, "_cores", lambda cores=cores: cores)
        found.append(draws(6000, sampler))
        assert any("Pool" in name for name in threads) == (cores > 1)
    np.testing.assert_array_equal(*found)
    assert len(found[1]) == 6001
    assert_exact(found[1])


@pytest.mark.parametrize("draws", [drawn, pooled])
def test_that_check_fails_if_lanes_share_a_stream(monkeypatch, draws):
    monkeypatch.setattr(lanes, "seed_from", lambda rng: 1)
    with pytest.raises(AssertionError):
        assert_exact(draws(1000))
