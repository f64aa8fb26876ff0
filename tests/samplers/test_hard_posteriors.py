"""Posteriors that a lone chain gets wrong in silence. A warning fails a test that needs none."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmbandit as pb
from tests import models
from tests.samplers import hard
from tests.samplers.hard import assert_right_or_flagged, draws, moments, opened
from tests.statistics import assert_independent, assert_moments, assert_shares

SAMPLERS = pytest.mark.parametrize("sampler", ["auto", "smc"])
FEEDS = pytest.mark.parametrize("singly", [False, True], ids=["loaded", "row by row"])
slow = pytest.mark.slow


def assert_chance(events, chance):
    assert_shares(np.asarray(events, dtype=int), [1 - chance, chance])
    assert_independent(np.asarray(events, dtype=float))


def test_an_intercept_with_200_arms_is_right_from_the_first_ask():
    rng = np.random.default_rng(0)
    arms = np.repeat(np.arange(199), 20)
    y = rng.normal(2 + rng.normal(size=200)[arms], 0.1)
    x = np.column_stack([np.ones(len(arms)), np.eye(200)[arms]])
    covariance = np.linalg.inv(x.T @ x / 0.01 + np.diag([0.01, *np.ones(200)]))
    model, history = hard.intercept_and_effects(200), {"arm": arms, "y": y}
    steps = [pb.thompson_step(model, range(200), history, random_seed=seed) for seed in range(60)]
    found = np.array([[step.theta["a"], *step.theta["e"]] for step in steps])
    errors = found - covariance @ x.T @ y / 0.01
    assert_moments(errors[:, [0, 200]], 0, np.sqrt(covariance.diagonal()[[0, 200]]))
    assert_moments(np.linalg.solve(np.linalg.cholesky(covariance), errors.T).ravel(), 0, 1)


@slow
def test_so_is_a_non_centred_hierarchy_with_200_000_views_an_arm():
    rng = np.random.default_rng(0)
    y = rng.binomial(200_000, special.expit(rng.normal(-2, 0.5, 200)))
    # So many views make each arm's logit a Normal observation, of known variance.
    logits, variances = special.logit(y / 200_000), 1 / y + 1 / (200_000 - y)
    a, spread = np.meshgrid(np.linspace(-2.3, -1.7, 200), np.linspace(0.3, 0.8, 200))
    sds = np.sqrt(spread[..., None] ** 2 + variances)
    log_density = stats.norm.logpdf(logits, a[..., None], sds).sum(axis=-1)
    log_density += stats.norm.logpdf(a, -2, 2) + stats.norm.logpdf(spread)
    model, history = hard.binomial_hierarchy(200), {"arm": range(200), "y": y}
    steps = [pb.thompson_step(model, range(200), history, random_seed=seed) for seed in range(30)]
    found = [[step.theta["a"], step.theta["spread"]] for step in steps]
    assert_moments(found, *np.transpose([moments(a, log_density), moments(spread, log_density)]))


@FEEDS
@SAMPLERS
def test_rows_far_from_the_prior_are_not_put_down_to_noise(sampler, singly):
    arms = np.tile([0, 1], 70)
    y = np.random.default_rng(0).normal(np.array([20, 10])[arms], 0.5)
    options = {"singly": singly, "sampler": sampler, "random_seed": 1}
    bandit = opened(hard.unknown_noise(), range(2), {"arm": arms, "y": y}, **options)
    exact = [moments(*hard.unknown_noise_posterior(y[arms == arm])) for arm in range(2)]
    assert exact[0][0] == pytest.approx(20, abs=0.2)
    assert_moments(draws(bandit, "mu", 1000), *np.transpose(exact))


@slow
@pytest.mark.parametrize("seed", range(1, 8, 2))
def test_nor_are_those_of_an_arm_that_joins_a_long_history(seed):
    arms = np.concatenate([np.tile(np.arange(9), 300), np.full(80, 9)])
    y = np.random.default_rng(0).normal(20.0 * (arms == 9), 0.5)
    bandit = pb.Bandit(
        hard.unknown_noise(10), range(10), {"arm": arms[:-80], "y": y[:-80]}, random_seed=seed
    )
    for outcome in y[-80:]:
        bandit.ask()
        bandit.observe({"arm": [9], "y": [outcome]})
    assert_moments(draws(bandit, "mu", 500)[:, 9], *moments(*hard.unknown_noise_posterior(y[-80:])))


@FEEDS
@SAMPLERS
def test_a_periodic_likelihood(sampler, singly):
    options = {"singly": singly, "sampler": sampler, "reward": "f", "random_seed": 1}
    bandit = opened(hard.circular(), [1.0], {"x": [1.0] * 10, "y": [2.5] * 10}, **options)
    assert_chance(draws(bandit, "w", 3000) > 0, 0.555)


@slow
@FEEDS
@pytest.mark.parametrize("wrapper", ["truncated", "multivariate"])
def test_heavy_tails_inside_a_wrapper(wrapper, singly):
    y = np.repeat([-5.0, 5.0], 4).reshape((8,) if wrapper == "truncated" else (8, 1))
    options = {"singly": singly, "reward": "f", "random_seed": 1}
    bandit = opened(hard.heavy_tailed(wrapper), [1.0], {"x": [1.0] * 8, "y": y}, **options)
    assert_chance(draws(bandit, "w", 3000) > 0, 0.5)


@slow
@FEEDS
def test_a_slope_of_unknown_sign(singly):
    history = {"x": np.zeros(40), "y": np.arange(40) % 10 > 0}
    bandit = opened(hard.signed_slope(), [-1.0, 1.0], history, singly=singly, random_seed=1)
    assert_chance([bandit.ask().index for _ in range(3000)], 0.5)


@FEEDS
def test_the_neck_of_the_eight_schools_funnel(singly):
    actions = {"arm": range(8), "error": np.ones(8)}
    bandit = opened(hard.centred_schools(), actions, hard.SCHOOLS, singly=singly, random_seed=1)
    log_tau, log_density = hard.schools_posterior(hard.SCHOOLS)
    edges = np.log([1e-9, 0.02, 0.1, 0.5, 1e3])
    exact = np.histogram(log_tau, edges, weights=special.softmax(log_density))[0]
    assert exact[:3].sum() == pytest.approx(0.10, abs=0.005)
    found = np.log(draws(bandit, "tau", 4000))
    assert_shares(np.digitize(found, edges) - 1, exact)
    assert_independent(found)


@slow
def test_the_neck_of_a_funnel_of_200_arms():
    y = np.random.default_rng(0).normal(3, 1, 200)
    history = {"arm": np.arange(200), "error": np.ones(200), "y": y}
    actions = {"arm": range(200), "error": np.ones(200)}
    found = np.log(
        draws(pb.Bandit(hard.centred_schools(200), actions, history, random_seed=1), "tau", 1000)
    )
    assert_moments(found, *moments(*hard.schools_posterior(history)))
    assert_independent(found)


@slow
@FEEDS
def test_a_switch_on_a_coefficient_that_the_rows_pin_down(singly):
    rng = np.random.default_rng(3)
    x = rng.choice([-1.0, 1.0], (5000, 1))
    y = rng.normal(size=5000)
    y += x[:, 0] * (0.06 - y @ x / 5000)
    (exact,) = hard.chance_of_on(x, y)
    assert exact == pytest.approx(0.92, abs=0.005)
    bandit = opened(hard.switched(), x[:1], {"x": x, "y": y}, singly=singly, random_seed=1)
    assert_chance(draws(bandit, "on", 3000)[:, 0], exact)


@slow
def test_twelve_such_switches():
    x = np.repeat(np.eye(12), 2000, axis=0)
    y = x @ np.linspace(0.06, 0.1, 12)
    bandit = pb.Bandit(hard.switched(12), np.eye(12), {"x": x, "y": y}, random_seed=1)
    found, exact = draws(bandit, "on", 2000), hard.chance_of_on(x, y)
    assert_moments(found, exact, np.sqrt(exact * (1 - exact)))
    assert_independent(found)


@FEEDS
@SAMPLERS
def test_a_posterior_piled_against_a_wall(sampler, singly):
    history = {"arm": [0] * 200, "y": np.random.default_rng(0).uniform(0, 3, 200)}
    options = {"singly": singly, "sampler": sampler, "random_seed": 1}
    tops = np.log(draws(opened(hard.unknown_top(), range(2), history, **options), "top", 3000))
    grid = np.log(history["y"].max()) + (np.arange(4000) + 0.5) / 40_000
    mean, sd = moments(grid, stats.norm.logpdf(grid) - 200 * grid)
    assert_moments(tops, [mean, 0], [sd, 1])
    assert_independent(tops)
    assert_chance(tops[:, 1] > tops[:, 0], 0.135)


@slow
@SAMPLERS
def test_a_gradient_that_is_often_not_finite_is_right_or_flagged(sampler):
    x = np.linspace(-2, 2, 30)
    history = {"x": x, "y": np.random.default_rng(0).normal(np.abs(x), 0.3)}
    bandit = pb.Bandit(
        hard.stick_breaking(), [0.0], history, reward="f", sampler=sampler, random_seed=1
    )
    assert_right_or_flagged(bandit, "unread", 40)


@SAMPLERS
def test_a_mode_that_early_rows_rule_out_and_later_ones_favour(sampler):
    x = np.concatenate([np.zeros(2000), np.full(130, 0.1)])
    y = 4 + 2 * x * np.concatenate([np.ones(2060), -np.ones(70)])
    bandit = pb.Bandit(
        hard.square_and_line(),
        [1.0],
        {"x": x[:2060], "y": y[:2060]},
        sampler=sampler,
        random_seed=1,
    )
    assert (draws(bandit, "w", 200) > 0).all()
    for row in range(2060, 2123):
        bandit.observe({"x": [x[row]], "y": [y[row]]})
    grid = np.linspace(-2.1, 2.1, 8400)
    log_density = stats.norm.logpdf(y[:2123, None], grid**2 + grid * x[:2123, None], 0.5).sum(
        axis=0
    )
    exact = special.softmax(log_density + stats.norm.logpdf(grid, 0, 3))[grid < 0].sum()
    assert 0.6 < exact < 0.9
    assert_chance(draws(bandit, "w", 2000) < 0, exact)


@slow
@SAMPLERS
def test_with_no_rows_a_deep_funnel_gives_draws_of_the_prior(sampler):
    bandit = pb.Bandit(
        hard.random_walks(), {"day": [0], "x": [1.0]}, [], sampler=sampler, random_seed=1
    )
    thetas = [bandit.ask().theta for _ in range(500)]
    assert_moments(stats.norm.ppf([np.exp(-50 * theta["level_sd"]) for theta in thetas]), 0, 1)
    assert_moments(
        np.ravel([np.diff(theta["slope"]) / theta["slope_sd"] for theta in thetas]), 0, 1
    )
    bandit = pb.Bandit(hard.centred_hsgp(), [1.0, 9.0], [], sampler=sampler, random_seed=1)
    assert_moments(np.log(draws(bandit, "length", 500)), 0, 0.5)


@FEEDS
@SAMPLERS
def test_ordinary_rows_after_one_that_is_ten_billion_times_larger(sampler, singly):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(51, 10))
    x[0, 0] = 1e10
    y = rng.normal(x[:, 1:].sum(axis=1))
    options = {"singly": singly, "sampler": sampler, "random_seed": 1}
    found = draws(opened(models.linear(), np.eye(10), {"x": x, "y": y}, **options), "theta", 1000)
    units = np.array([1e-10, *np.ones(9)])
    covariance = np.linalg.inv((x * units).T @ (x * units) + np.diag(units**2 / 10))
    errors = found / units - covariance @ (x * units).T @ y
    assert_moments(np.linalg.solve(np.linalg.cholesky(covariance), errors.T).T, 0, 1)


@slow
def test_round_off_far_out_in_a_prior_is_not_taken_for_a_mode():
    y = np.random.default_rng(0).binomial(50, np.linspace(0.1, 0.5, 12))
    bandit = opened(
        hard.beta_hierarchy(), range(12), {"arm": range(12), "y": y}, singly=True, random_seed=1
    )
    mean, logs = np.meshgrid(np.linspace(0.005, 0.995, 100), np.arange(0.005, 9, 0.01))
    shapes = (share[..., None] * np.exp(logs)[..., None] for share in (mean, 1 - mean))
    log_density = stats.betabinom.logpmf(y, 50, *shapes).sum(axis=-1) - 1.5 * logs
    assert_moments(np.log(draws(bandit, "strength", 500)), *moments(logs, log_density))


@slow
def test_vague_gamma_priors_are_right_or_flagged():
    history = {"arm": [0, 0, 1, 2], "y": [3, 5, 0, 1]}
    bandit = pb.Bandit(hard.vague_rates(), range(6), history, random_seed=1)

    def scores(rates):
        shares = stats.gamma.cdf(rates[:, [0, 2]], [8.001, 1.001], scale=[1 / 2.001, 1 / 1.001])
        return stats.norm.ppf(shares)

    assert_right_or_flagged(bandit, "rate", 300, scores)


@slow
def test_a_truncated_likelihood_allows_no_invalid_scale():
    """Below 0, the density and its normaliser are both -inf, and must not cancel."""
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0))
        noise = pm.Laplace.dist(x, pm.Normal("scale", 1, 1))
        pm.Truncated("seen", noise, upper=1, observed=y)
        pm.Deterministic("f", x * model["scale"])
    y, scales = np.array([-2.0, -0.7, -0.1, 0.3, 0.8]), np.arange(0.005, 8, 0.01)
    law = stats.laplace(0, scales[:, None])
    log_density = (law.logpdf(y) - law.logcdf(1)).sum(axis=1) + stats.norm.logpdf(scales, 1)
    bandit = pb.Bandit(model, {"x": [0, 1]}, {"x": 0 * y, "y": y}, reward="f", random_seed=1)
    assert_moments(draws(bandit, "scale", 500), *moments(scales, log_density))


@slow
def test_a_scale_times_an_offset_that_the_rows_pin_down():
    """The posterior is a thin hyperbola, over a thousandfold range of the scale."""
    with pm.Model() as model:
        effect = pm.HalfCauchy("scale", 100) * pm.Normal("offset", 0, 10) * hard.column("x")
        pm.Normal("seen", effect, 0.3, observed=hard.column("y"))
    bandit = pb.Bandit(model, {"x": [0, 1]}, {"x": [1], "y": [16.0]}, random_seed=2)
    logs = np.arange(-3, 14, 0.01)
    log_density = stats.halfcauchy.logpdf(np.exp(logs), scale=100) + logs
    log_density += stats.norm.logpdf(16, 0, np.hypot(10 * np.exp(logs), 0.3))
    found = np.log(draws(bandit, "scale", 4000))
    assert_moments(found, *moments(logs, log_density))
    assert_independent(found)
