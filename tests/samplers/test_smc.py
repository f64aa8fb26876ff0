"""SMC's evidence, and the priors and likelihoods that only it can take."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.samplers import auto
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.particles import Particles
from tests import models
from tests.models import ONE_ARM
from tests.samplers import hard
from tests.statistics import assert_moments, assert_shares, limit
from tests.zoo import ZOO

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 10)) / 3
Y = X @ RNG.normal(0, 3, 10) + RNG.normal(size=40)

FEEDS = {
    "batch": [np.arange(40)],
    "singly": np.arange(40)[:, None],
    "reordered": np.array_split(RNG.permutation(40), 7),
}


def fed(batches, seed):
    bandit = pb.Bandit(models.linear(), X, sampler="smc", random_seed=seed)
    for batch in batches:
        bandit.observe({"x": X[batch], "y": Y[batch]})
    return bandit


@pytest.mark.parametrize("batches", FEEDS.values(), ids=FEEDS)
def test_any_feed_gives_the_closed_forms_evidence_and_posterior(batches):
    bandits = [fed(batches, seed) for seed in range(5)]
    estimates = [bandit.ask().diagnostics["log_marginal_likelihood"] for bandit in bandits]
    exact = stats.multivariate_normal(cov=10 * X @ X.T + np.eye(40)).logpdf(Y)
    # About 25 stages, each with a variance near 1 / 500. Losing one row would cost 1.5.
    assert abs(np.mean(estimates) - exact) < limit() * np.sqrt(25 / 500 / len(estimates))
    covariance = np.linalg.inv(X.T @ X + np.eye(10) / 10)
    draws = [bandit.ask().theta["theta"] for bandit in bandits for _ in range(500)]
    assert_moments(draws, covariance @ X.T @ Y, np.sqrt(np.diag(covariance)))
    assert len(np.unique(draws, axis=0)) > 0.98 * len(draws)


def test_a_draw_starts_from_a_particle_and_not_from_the_last_draw(monkeypatch):
    bandit, draw, starts = fed(FEEDS["batch"], 1), Chain.draw, []

    def watched(chain, table, rng, start=None):
        starts.append(start[0])
        return draw(chain, table, rng, start)

    monkeypatch.setattr(Chain, "draw", watched)
    bandit.ask_batch(20)
    particles = bandit._state.posterior.state.particles.positions.tolist()
    assert len(starts) >= 20
    assert all(start.tolist() in particles for start in starts)


def test_one_row_a_million_times_sharper_than_the_prior():
    history = {"x": 1e6 * np.eye(10)[:1], "y": [2e6]}
    bandit = pb.Bandit(models.linear(), X, history, sampler="smc", random_seed=1)
    draws = [bandit.ask().theta["theta"][:2] for _ in range(2000)]
    assert_moments(draws, [2, 0], [1e-6, np.sqrt(10)])


@pytest.mark.slow
def test_noiseless_outcomes_rule_values_out_and_a_contradiction_is_refused():
    problem = ZOO["noiseless"]()
    history = {"arm": range(7), "y": [0] * 7}
    bandit = pb.Bandit(problem.model, problem.actions, history, reward="pays", random_seed=1)
    with pytest.raises(pb.DataError, match="impossible"):
        bandit.observe({"arm": [3], "y": [1]})
    assert_shares([bandit.ask().index for _ in range(3000)], [0] * 7 + [1 / 3] * 3)


def with_prior(write):
    with pm.Model() as model:
        pm.Data("arm", np.zeros(0, dtype=int))
        pm.Normal("reward", write(), 1, observed=pm.Data("y", np.zeros(0)))
    return model


@pytest.mark.slow
def test_a_priors_potential_is_in_the_draws_and_not_in_the_evidence():
    def write():
        mu = pm.Normal("mu")
        pm.Potential("tilt", 7 - 1.5 * (mu - 4) ** 2)  # Makes the prior Normal(3, 1/2).
        return mu

    bandit = pb.Bandit(with_prior(write), ONE_ARM, sampler="smc", random_seed=1)
    assert_moments([bandit.ask().value for _ in range(2000)], 3, 0.5)
    bandit.observe({"y": [2.0]})
    evidence = bandit.ask().diagnostics["log_marginal_likelihood"]
    assert evidence == pytest.approx(stats.norm.logpdf(2, 3, np.sqrt(1.25)), abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, 8], ids=["by rejection", "by moves"])
def test_an_ordered_prior_gives_order_statistics(size):
    def write():
        order = {"transform": pm.distributions.transforms.ordered, "initval": np.arange(size)}
        return pm.Normal("cuts", shape=size, **order)[0]

    bandit = pb.Bandit(with_prior(write), ONE_ARM, sampler="smc", random_seed=1)
    exact = np.sort(np.random.default_rng(0).normal(size=(10**6, size)))
    draws = [bandit.ask().theta["cuts"] for _ in range(1500)]
    assert_moments(draws, exact.mean(axis=0), exact.std(axis=0))


@pytest.mark.slow
def test_a_discrete_index_never_reads_outside_its_table():
    model = with_prior(lambda: pt.as_tensor([0.0, 1.0, 3.0])[pm.Categorical("k", [0.5, 0.3, 0.2])])
    bandit = pb.Bandit(model, ONE_ARM, {"y": [1.5]}, random_seed=1)
    weights = np.array([0.5, 0.3, 0.2]) * stats.norm.pdf(1.5, [0, 1, 3])
    assert_shares([bandit.ask().theta["k"] for _ in range(3000)], weights / weights.sum())


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["smc", "nuts"])
def test_bounded_noise_narrows_to_a_sliver(sampler):
    with pm.Model() as model:
        pm.Data("arm", np.zeros(0, dtype=int))
        mu = pm.Normal("mu", 0, 10)
        pm.Uniform("reward", mu - 1, mu + 1, observed=pm.Data("y", np.zeros(0)))
    bandit = pb.Bandit(model, ONE_ARM, sampler=sampler, random_seed=1)
    for outcome in (3.0, 2.5, 3.6, 2.1, 3.95, 2.01, 3.99):
        bandit.tell(bandit.ask(), outcome)
    assert_moments([bandit.ask().value for _ in range(1500)], 3, 0.02 / np.sqrt(12))


def play_past_a_handover(monkeypatch):
    """Return the whitened draws from then on, and the transitions that each round made."""
    monkeypatch.setattr(auto, "long_history", lambda model: 300)
    rng, run, made = np.random.default_rng(1), Moves.run, []

    def counted(moves, target, starts, length, *arguments):
        made[-1] += len(starts) * length
        return run(moves, target, starts, length, *arguments)

    monkeypatch.setattr(Moves, "run", counted)
    x = rng.normal(size=(3000, 10))
    y = rng.normal(x.sum(axis=1))
    bandit = pb.Bandit(models.linear(), X, random_seed=1)
    exact, whitened = models.LinearPosterior(), []
    for row in range(len(x)):
        made.append(0)
        whitened.append(exact.whiten(bandit.ask().theta["theta"]))
        assert isinstance(bandit.sampler, pb.NUTS if row < 300 else pb.SMC)
        bandit.observe({"x": x[row], "y": y[row]})
        exact.add(x[row], y[row])
    assert "history this long" in bandit.sampler_reason
    return np.array(whitened[300:]), np.array(made[300:])


def test_auto_hands_a_long_history_over_to_smc_bit_by_bit_and_stays_exact(monkeypatch):
    whitened, transitions = play_past_a_handover(monkeypatch)
    assert_moments(whitened[::5], 0, 1)
    assert transitions.max() < 50


def test_that_check_fails_if_particles_ignore_new_rows(monkeypatch):
    monkeypatch.setattr(Particles, "reweighted", lambda particles, new_rows: particles)
    with pytest.raises(AssertionError, match="z-scores"):
        assert_moments(play_past_a_handover(monkeypatch)[0][::5], 0, 1)


@pytest.mark.slow
def test_particles_from_the_chain_serve_most_rounds_of_a_long_history():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(21_500, 10))
    y, exact = rng.normal(x.sum(axis=1)), models.LinearPosterior()
    bandit = pb.Bandit(models.linear(), X, {"x": x[:20_000], "y": y[:20_000]}, random_seed=1)
    exact.precision += x[:20_000].T @ x[:20_000]
    exact.shift += y[:20_000] @ x[:20_000]
    whitened = []
    for row in range(20_000, len(x)):
        decision = bandit.ask()
        if "n_steps" not in decision.diagnostics:
            whitened.append(exact.whiten(decision.theta["theta"]))
        bandit.observe({"x": x[row], "y": y[row]})
        exact.add(x[row], y[row])
    assert len(whitened) > 500
    assert_moments(whitened[::10], 0, 1)


def needle_shares():
    """Ask after rows that single out the last of more levels than there are particles."""
    with pm.Model() as model:
        arm, best = pm.Data("arm", np.zeros(0, int)), pm.DiscreteUniform("best", 0, 1999)
        chance = pt.switch(pt.eq(arm, best), 0.9, 0.1)
        pm.Bernoulli("hit", chance, observed=pm.Data("y", np.zeros(0, int)))
    history = {"arm": [1999] * 4, "y": [1] * 4}
    found = [
        pb.thompson_step(model, ONE_ARM, history, random_seed=seed).theta["best"] == 1999
        for seed in range(100)
    ]
    return np.array(found, int), np.array([1999, 9**4]) / (1999 + 9**4)


@pytest.mark.slow
def test_a_level_that_no_particle_holds_is_still_drawn():
    assert_shares(*needle_shares())


def test_particles_that_were_copied_and_not_moved_apart_are_not_counted(monkeypatch):
    def effective():
        return fed(FEEDS["batch"], 1).ask().diagnostics["effective_particles"]

    def still(moves, target, starts, *arguments):
        result = run(moves, target, starts, *arguments)
        if len(starts) == 1000:
            result.trace.positions[:] = starts[:, None]
        return result

    assert effective() > 400
    run = Moves.run
    monkeypatch.setattr(Moves, "run", still)
    assert effective() < 50


def test_particles_that_lost_the_main_mode_give_neither_draws_nor_evidence():
    history = {"arm": [0] * 70, "y": np.random.default_rng(0).normal(20, 0.5, 70)}
    decision = pb.thompson_step(
        hard.unknown_noise(), range(2), history, sampler="smc", random_seed=1
    )
    assert decision.theta["mu"][0] == pytest.approx(20, abs=0.5)
    assert np.isnan(decision.diagnostics["log_marginal_likelihood"])
    assert decision.diagnostics["effective_particles"] == 0
