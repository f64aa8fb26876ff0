"""Posteriors with separate modes: each is found, and gets its share of the draws."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmbandit as pb
from pmbandit.samplers import warmup
from pmbandit.samplers.modes import starts
from pmbandit.samplers.settings import BUDGET, MONITORING, PROPOSALS, SEARCH
from tests.samplers import hard
from tests.statistics import assert_independent, assert_moments, assert_shares
from tests.zoo import ZOO

MISSES = {"x": np.repeat([0.0, 0.25, 0.55, 0.62, 1.0], 4), "y": np.zeros(20)}
EDGES = [0, 0.25, 0.6, 1]


def bump_bandit(**options):
    problem = ZOO["bump"]()
    return pb.Bandit(problem.model, problem.actions, MISSES, reward="f", random_seed=1, **options)


def assert_in_proportion(decisions):
    peaks = np.linspace(0, 1, 4001)
    means = np.exp(-0.5 * ((MISSES["x"] - peaks[:, None]) / 0.05) ** 2)
    weights = special.softmax(stats.norm.logpdf(0, means, 0.2).sum(axis=1))
    exact = np.histogram(peaks, EDGES, weights=weights)[0]
    assert exact.min() > 0.05
    assert_shares(np.digitize([d.theta["peak"] for d in decisions], EDGES) - 1, exact)


@pytest.mark.parametrize("sampler", ["auto", "nuts", "smc"])
def test_one_bandit_visits_each_mode_in_proportion(sampler):
    bandit = bump_bandit(sampler=sampler)
    decisions = [bandit.ask() for _ in range(4000)]
    assert_in_proportion(decisions)
    assert_independent([decision.theta["peak"] for decision in decisions])
    assert len({decision.theta["peak"] for decision in decisions}) == 4000


@pytest.mark.slow
def test_so_does_thompson_step_over_seeds():
    problem = ZOO["bump"]()
    arguments = (problem.model, problem.actions, MISSES)
    assert_in_proportion(
        [pb.thompson_step(*arguments, reward="f", random_seed=s) for s in range(500)]
    )


def test_chains_that_cannot_cross_between_modes_say_so(monkeypatch, override):
    override(BUDGET, slices_a_transition=0, evaluations_a_draw=1000)
    override(PROPOSALS, most_jumps=0)
    monkeypatch.setattr(
        warmup,
        "_with_regions_for_chains",
        lambda moves, target, ends, rng: (moves, ends.positions),
    )
    bandit = pb.Bandit(
        hard.circular(), [1.0], {"x": [1.0] * 10, "y": [2.5] * 10}, reward="f", random_seed=1
    )
    with pytest.warns(pb.SamplerWarning, match="did not come to agree.*Constrain"):
        bandit.ask()


def test_more_modes_than_a_search_can_map_are_flagged():
    history = {"x": [1e4] * 10**5, "y": [2.5] * 10**5}
    bandit = pb.Bandit(hard.circular(), [1.0], history, reward="f", random_seed=1)
    with pytest.warns(pb.SamplerWarning, match="more separate modes.*narrowing a prior") as caught:
        bandit.ask()
    assert caught[0].filename == __file__
    assert bandit.decisions["doubtful"].all()
    with pytest.warns(pb.SamplerWarning, match="more separate modes"):
        bandit.posterior(10)


def far_from_the_prior():
    """Return whether the chain is at the mode that overtook the first after 54 of 63 rows."""
    history = {"arm": [0] * 63, "y": np.random.default_rng(0).normal(20, 0.5, 63)}
    bandit = hard.opened(hard.unknown_noise(), range(2), history, singly=True, random_seed=1)
    return bandit.ask().theta["mu"][0] > 15


def test_a_mode_is_watched_between_searches(override):
    assert far_from_the_prior()
    override(MONITORING, least_headroom=np.inf, narrowing=np.inf, follow_up_rows=np.inf)
    assert not far_from_the_prior()


def test_that_mode_is_found_from_where_the_likelihood_points(monkeypatch, override):
    # Starts far beyond the prior's draws often reach it too.
    monkeypatch.setattr(
        starts, "overdispersed", lambda prior_range, count, rng: prior_range.draws[:0]
    )
    assert far_from_the_prior()
    override(SEARCH, likelihood_steps=(0,))
    assert not far_from_the_prior()


@pytest.mark.slow
def test_a_peak_made_of_a_rise_and_a_fall_is_weighed_rightly():
    with pm.Model() as model:
        ratio = pm.Data("x", np.zeros(0)) / pm.LogNormal("peak", 0, 1.5)
        pm.Normal("obs", ratio * pm.math.exp(1 - ratio), 0.1, observed=pm.Data("y", np.zeros(0)))
    logs = np.linspace(-6, 6, 20001)
    errors = np.exp(1 - np.exp(-logs) - logs) - 0.5
    exact = special.softmax(stats.norm.logpdf(logs, 0, 1.5) + 10 * stats.norm.logpdf(errors / 0.1))
    bandit = pb.Bandit(model, [1.0], {"x": [1.0] * 10, "y": [0.5] * 10}, random_seed=1)
    share = np.mean([bandit.ask().theta["peak"] > 1 for _ in range(2000)])
    assert share == pytest.approx(exact[logs > 0].sum(), abs=0.06)


def split_arms(arms, split, seed, count):
    """Return draws of which side `split` arms are on, and the chance of the far one."""
    y = np.zeros((arms, 6))
    y[:split] = [0, 2] * 3
    history = {"arm": np.repeat(np.arange(arms), 6), "y": y.ravel()}
    bandit = pb.Bandit(hard.heavy_tailed_arms(arms), range(arms), history, random_seed=seed)
    grid = np.linspace(-3, 5, 4001)
    log_density = stats.t.logpdf(y[0, :, None], 3, grid, 0.1).sum(axis=0) - grid**2 / 2
    return hard.draws(bandit, "mu", count)[:, :split] > 1, special.softmax(log_density)[
        grid > 1
    ].sum()


def test_one_arm_of_many_has_a_second_mode_with_a_small_basin(monkeypatch):
    def is_always_found():
        return all(split_arms(16, 1, seed, 60)[0].any() for seed in range(40))

    assert is_always_found()
    monkeypatch.setattr(starts, "beyond_valleys", lambda target, prior_range, peak, rng: peak[None])
    assert not is_always_found()


@pytest.mark.slow
@pytest.mark.parametrize(("arms", "split"), [(8, 8), (150, 2)])
def test_arms_with_two_modes_each(arms, split):
    is_far, chance = split_arms(arms, split, 1, 1000)
    assert_moments(is_far, chance, np.sqrt(chance * (1 - chance)))
    assert_independent(is_far)


def test_mirror_modes_that_lie_close_on_the_priors_scale():
    history = {"x": np.zeros(100_000), "y": np.full(100_000, 0.09)}
    bandit = pb.Bandit(hard.square_and_line(300), [1.0], history, random_seed=1)
    assert_shares((hard.draws(bandit, "w", 1000) > 0).astype(int), [0.5, 0.5])


def test_a_mode_far_beyond_the_prior_that_its_draws_climb_away_from():
    with pm.Model() as model:
        c = pm.TruncatedNormal("c", 0, 0.07, lower=-0.07)
        pm.Normal("reward", (hard.column("x") - c) ** 2, 0.5, observed=hard.column("y"))
    x = np.tile([0.0, 1.0, 2.0], 300)
    history = {"x": x, "y": (x - 2.2) ** 2 + 2.0}
    grid = np.linspace(-0.07, 4, 8000)
    fit = stats.norm.logpdf(history["y"][:3, None], (x[:3, None] - grid) ** 2, 0.5).sum(axis=0)
    found = [pb.thompson_step(model, [0.0], history, random_seed=s).theta["c"] for s in range(40)]
    assert_moments(found, *hard.moments(grid, 300 * fit + stats.norm.logpdf(grid, 0, 0.07)))


@cache
def against_walls():
    with pm.Model() as model:
        edge = pm.Deterministic("f", pm.math.sin(pm.Normal("w", 0, 5) * hard.column("x")))
        pm.Pareto("reward", 1e5, pm.math.exp(edge), observed=hard.column("y"))
    return model


def test_every_one_of_many_peaks_at_walls_gets_its_share():
    """No curvature describes them, and they are too narrow for a jump from the prior to hit."""
    history = {"x": [1.0], "y": [np.exp(0.5)]}
    walls = np.sort(np.add.outer(2 * np.pi * np.arange(-4, 5), [np.pi / 6, 5 * np.pi / 6]).ravel())
    weights = stats.norm.pdf(walls, 0, 5)
    bandits = (
        pb.Bandit(against_walls(), [1.0], history, reward="f", random_seed=s) for s in range(4)
    )
    found = np.concatenate([hard.draws(bandit, "w", 250) for bandit in bandits])
    is_far = np.abs(found) > 6
    far = weights[np.abs(walls) > 6].sum() / weights.sum()
    assert_shares(is_far.astype(int), [1 - far, far])
