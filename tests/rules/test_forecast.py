"""What `Outlook.forecast` says that a play would show, against closed forms."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st
from scipy import integrate, stats

import pmbandit as pb
from pmbandit.rules.past import REMEMBERED, awaited_ids
from tests.models import beta_arms, contextual, counts, probes

SDS = [3.0, 6, 1e6]
NOISY = {"x": np.eye(3), "sd": SDS, "cost": np.zeros(3), "pays": np.ones(3)}


class Spy:
    """A rule that plays the first candidate, and keeps its forecast."""

    def __call__(self, outlook, rng):
        self.forecast = outlook.forecast(2000)
        self.strengths = self.forecast.signals.var(axis=0).sum(axis=1)
        return self.forecast.candidates[0]


def spied(model, actions, history=(), **options):
    spy = Spy()
    return pb.Bandit(model, actions, [*history], rule=spy, random_seed=1, **options), spy


def test_a_yes_or_no_outcome_has_its_exact_ratio_of_signal_to_noise():
    bandit, spy = spied(beta_arms(), ["A", "B", "C"], counts(A=(30, 10), B=(0, 300)))
    bandit.ask()
    # For a Beta(a, b), Var(p) / E[p (1 - p)] = 1 / (a + b).
    assert spy.strengths == pytest.approx([1 / 42, 1 / 302, 1 / 2], rel=0.2)


def test_noise_is_read_from_the_likelihood():
    bandit, spy = spied(probes(), NOISY, reward="value")
    bandit.ask()
    assert spy.strengths == pytest.approx(1 / np.square(SDS), rel=0.25, abs=1e-6)
    assert spy.strengths != pytest.approx(spy.forecast.rewards.var(axis=0), rel=0.5)


def test_heavy_tails_and_several_outcomes_add_their_information():
    with pm.Model() as model:
        mu = pm.Normal("mu", 0, 0.2, shape=2)[pm.Data("arm", np.zeros(0, dtype=int))]
        pm.Deterministic("value", mu)
        pm.Cauchy("wild", mu, 1, observed=pm.Data("y", np.zeros(0)))
        pm.Poisson("count", pm.math.exp(mu) / 2, observed=pm.Data("n", np.zeros(0, dtype=int)))
    bandit, spy = spied(model, [0, 1], reward="value")
    bandit.ask()
    # A rank keeps 12 (∫f²)² of a location's information. The Cauchy has no variance to go by.
    by_rank = 12 * integrate.quad(lambda y: stats.cauchy.pdf(y) ** 2, -np.inf, np.inf)[0] ** 2
    assert spy.strengths == pytest.approx(0.2**2 * (by_rank + 0.5), rel=0.35)


def test_pending_decisions_narrow_the_draws_as_their_outcomes_will():
    bandit, spy = spied(probes(), NOISY, reward="value")
    bandit.ask_batch(19)
    expected = [1 / (1 + 18 / SDS[0] ** 2), 1, 1]
    assert spy.forecast.rewards.var(axis=0) == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize("sizes", [[1025], [100, 100, 100], [1] * 60], ids=len)
def test_every_pending_decision_counts_however_many_and_in_whichever_call(sizes):
    actions = NOISY | {"sd": [np.sqrt(sum(sizes)), 1, 1]}
    bandit, spy = spied(probes(), actions, reward="value")
    for size in sizes:
        bandit.ask_batch(size)
    assert spy.forecast.rewards[:, 0].var() == pytest.approx(1 / 2, rel=0.2)


def test_contexts_that_take_turns_are_all_seen_to_be_pending():
    bandit, spy = spied(contextual(), {"arm": [0, 1]})
    bandit.ask_batch([{"segment": place % 2, "price": [0]} for place in range(420)])
    assert spy.forecast.later_rewards[..., 0].var(axis=0).max() < 0.05


@given(st.integers(0, 10**9), st.integers(0, 10**7))
@settings(derandomize=True, deadline=None)
def test_a_few_blocks_cover_nearly_all_that_is_awaited(start, count):
    log = SimpleNamespace(decisions=start + count, last_answered=start - 1)
    blocks = awaited_ids(log, range(start, start + count + 1), None)
    assert blocks.start == start and len(blocks) <= REMEMBERED
    assert 0.99 * count <= len(blocks) * blocks.step <= count


def test_pending_decisions_count_after_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("pmbandit.log.stores.shared._FEWEST_UNSAVED", 1)
    options = {"reward": "value", "storage": tmp_path / "log.db"}
    first, _ = spied(probes(), NOISY, **options)
    first.tell(first.ask_batch(19)[0], 0.0)
    bandit, spy = spied(probes(), NOISY, **options)
    assert bandit._state.log.archive.updates == 2  # The settings, and the outcome.
    bandit.ask()
    assert spy.forecast.rewards[:, 0].var() == pytest.approx(1 / (1 + 19 / SDS[0] ** 2), rel=0.2)


def test_an_action_whose_outcomes_never_come_is_found_to_show_little():
    bandit, spy = spied(beta_arms(), ["A", "B", "C"])
    for _ in range(9):
        bandit.tell(bandit.ask(), {})
    bandit.ask()
    assert spy.strengths == pytest.approx([0.05, 0.5, 0.5], rel=0.2)


def test_later_rewards_are_in_the_contexts_seen():
    history = [{"arm": 0, "segment": s, "price": [0], "y": 4 * s} for s in [0, 1, 2] * 15]
    bandit, spy = spied(contextual(), {"arm": [0, 1]}, history)
    for segment in [2, 1, 2, 0]:
        bandit.tell(bandit.ask({"segment": segment, "price": [0]}), {})
    expected = np.array([[2, 0], [1, 0], [2, 0]]) * 4 * 15 / 16
    assert spy.forecast.later_rewards.mean(axis=0) == pytest.approx(expected, abs=0.15)
