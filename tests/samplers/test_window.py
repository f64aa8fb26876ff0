import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.posterior import Posterior
from pmbandit.samplers.drift.ages import read_span
from tests.models import ONE_ARM, beta_arms, counts, flat_line, normal_mean
from tests.statistics import assert_moments, moment_scores
from tests.zoo import ZOO

ARMS = {"arm": ["A", "B", "C"]}
SAMPLERS = pytest.mark.parametrize("sampler", ["nuts", pb.SMC(particles=300)], ids=["nuts", "smc"])


def standardised_draws(sampler, window, oracle_window, rounds=200):
    """The first draw after each row, against the closed form, while the mean jumps about."""
    rng = np.random.default_rng(1)
    outcomes = rng.normal(8 * (np.arange(rounds) // 25 % 2), 3)
    bandit = pb.Bandit(normal_mean(10.0), ONE_ARM, sampler=sampler, window=window, random_seed=1)
    draws = []
    for number, outcome in enumerate(outcomes):
        seen = outcomes[max(number - oracle_window, 0) : number]
        precision, decision = len(seen) + 0.01, bandit.ask()
        draws.append((decision.theta["mu"] - seen.sum() / precision) * np.sqrt(precision))
        bandit.tell(decision, outcome)
    return draws


@SAMPLERS
@pytest.mark.parametrize("window", [pytest.param(1, marks=pytest.mark.slow), 11])
def test_draws_follow_the_closed_form(sampler, window):
    assert_moments(standardised_draws(sampler, window, window), 0, 1)


def test_a_window_that_is_one_row_off_is_seen():
    assert np.abs(moment_scores(standardised_draws("nuts", 4, 3), 0, 1)).max() > 3.5


@pytest.mark.slow
def test_refit_takes_a_window():
    bandit = pb.Bandit(normal_mean(10.0), ONE_ARM, sampler="refit", window=4, random_seed=1)
    for outcome in [9.0] * 5 + [1.0] * 4:
        bandit.observe({"arm": 0, "y": outcome})
    assert bandit.summary(draws=200)["mean"].item() == pytest.approx(1, abs=0.15)


@pytest.mark.slow
@SAMPLERS
def test_an_arm_returns_to_its_wide_prior_when_its_last_row_leaves(sampler):
    with pm.Model() as model:
        arm, y = pm.Data("arm", np.zeros(0, dtype=int)), pm.Data("y", np.zeros(0))
        pm.Normal("reward", pm.Normal("mu", 0, 100, shape=2)[arm], 1, observed=y)
    bandit = pb.Bandit(model, {"arm": [0, 1]}, sampler=sampler, window=5, random_seed=1)
    draws = []
    for number in range(6 * 150):
        bandit.observe({"arm": int(number % 6 > 0), "y": 0.0})
        draws.append(bandit.ask().theta["mu"][0])
    assert_moments(np.reshape(draws, (-1, 6))[:, [0, 4, 5]], 0, [1, 1, 100])


@pytest.mark.slow
def test_support_reopens_when_a_row_leaves():
    with pm.Model() as model:
        pm.Data("arm", np.zeros(0, dtype=int))
        y = pm.Data("y", np.zeros(0))
        centre = pm.Uniform("centre", -10, 10)
        pm.Uniform("reward", centre - 1, centre + 1, observed=y)
    bandit = pb.Bandit(model, ONE_ARM, sampler=pb.SMC(particles=300), window=3, random_seed=1)
    outcomes, ranks = 3 * np.sin(np.arange(300) / 4), []
    for number, outcome in enumerate(outcomes):
        bandit.observe({"arm": 0, "y": outcome})
        seen = outcomes[max(number - 2, 0) : number + 1]
        low, high = seen.max() - 1, seen.min() + 1
        ranks.append((bandit.ask().theta["centre"] - low) / (high - low))
    assert_moments(ranks, 0.5, np.sqrt(1 / 12))


@pytest.mark.slow
def test_a_flat_prior_waits_until_the_window_pins_it_down():
    bandit = pb.Bandit(flat_line(), {"x": [0.0, 1.0]}, window=3, random_seed=1)
    for number in range(6):
        bandit.observe({"x": number % 2, "y": 50.0 * (number % 2)})
    assert bandit.ask().theta["slope"] == pytest.approx(50, abs=6)


@pytest.mark.slow
def test_a_late_second_outcome_counts_only_while_its_row_is_in_the_window():
    problem = ZOO["click_and_spend"]()
    options = {"reward": problem.reward, "window": 3, "random_seed": 1}
    bandit = pb.Bandit(problem.model, problem.actions, [], **options)
    first, second = (column.name for column in bandit._model.schema.outcomes)
    decisions = bandit.ask_batch(5)
    for decision in decisions:
        bandit.tell(decision, {first: 1})
    bandit.tell_batch(decisions[::3], {second: [2.0, 3.0]})
    assert bandit.history[second].fillna(0).tolist() == [0, 3, 0]
    assert sorted(block[0].sum() for block in bandit._state.posterior.rows.table.used()[:-1]) == [
        1,
        3,
    ]


class Tally:
    """A sampler and its chain, which only add up the outcomes that they are given."""

    def __init__(self, total=0.0):
        self.total = total

    def start(self, model, table, rng):
        return Tally().condition(None, table, rng)

    def condition(self, before, change, rng):
        assert before is None or self.total == Tally().start(None, before, rng).total
        weights, *columns = change.used()[0]
        return Tally(self.total + round(weights @ columns[-1]))  # Pooling leaves round-off.


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 20), st.lists(st.integers(1, 6), min_size=1, max_size=8))
def test_the_chain_has_seen_exactly_the_rows_of_the_window(size, batches):
    model = compile_model(normal_mean())
    outcomes = 2.0 ** np.arange(sum(batches))
    rows = model.rows.read({"y": outcomes}, "the rows")
    posterior, end = Posterior.of(model, Tally(), read_span(size, None)), 0
    for batch in batches:
        end += batch
        posterior = posterior.conditioned(rows[end - batch : end], None)
        assert posterior.state.total == outcomes[:end][-size:].sum()
        assert len(posterior.rows.parts) <= size.bit_length() + 1


def test_history_is_the_window_and_a_retraction_brings_a_row_back():
    bandit = pb.Bandit(beta_arms(), ARMS, counts(A=(2, 0), B=(0, 2)), window=3, random_seed=1)
    decision = bandit.ask(actions={"arm": ["C"]})
    bandit.tell(decision, 1)
    assert bandit.history["arm"].tolist() == ["B", "B", "C"]
    bandit.retract(decision)
    assert bandit.history["arm"].tolist() == ["A", "B", "B"]
    assert bandit.summary()["mean"].to_numpy() == pytest.approx([2 / 3, 1 / 4, 1 / 2], abs=0.04)


@SAMPLERS
def test_an_impossible_row_leaves_the_window_as_it_was(sampler):
    options = {"sampler": sampler, "window": 3, "random_seed": 1}
    bandit, twin = (pb.Bandit(beta_arms(), ARMS, counts(A=(2, 2)), **options) for _ in range(2))
    with pytest.raises(pb.DataError, match=r"'sold': 2.*impossible"):
        bandit.observe({"arm": "B", "sold": 2})
    assert bandit.history.equals(twin.history)
    assert bandit.ask().value == twin.ask().value


@pytest.mark.parametrize("window", [0, 2.5, True, "200"])
def test_a_bad_window_is_refused(window):
    with pytest.raises(pb.DataError, match="window"):
        pb.Bandit(beta_arms(), ARMS, window=window)


def share_after_reversal(window, seed):
    rng, means = np.random.default_rng(seed), np.array([0.7, 0.5, 0.3])
    bandit = pb.Bandit(beta_arms(), ARMS, window=window, random_seed=seed)
    for number in range(1500):
        decision = bandit.ask()
        bandit.tell(
            decision, rng.random() < (means if number < 1000 else means[::-1])[decision.index]
        )
    return (bandit.decisions["index"][1300:] == 2).mean()


@pytest.mark.slow
def test_a_window_follows_a_reversal():
    shares = [share_after_reversal(200, seed) for seed in range(12)]
    print(f"The new best arm got {np.mean(shares):.3f} ± {np.std(shares) / np.sqrt(11):.3f}.")
    assert np.mean(shares) > 0.8
