"""Small models whose posteriors defeat a lone chain, each with an oracle of its own."""

import warnings
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

import pmbandit as pb
from tests.statistics import assert_moments


def column(name, dtype=float):
    return pm.Data(name, np.zeros(0, dtype=dtype))


def opened(model, actions, history, *, singly=False, **options):
    """Return a bandit that has loaded the history, or has met it a row at a time between asks."""
    if not singly:
        return pb.Bandit(model, actions, history, **options)
    bandit = pb.Bandit(model, actions, [], **options)
    for row in zip(*history.values(), strict=True):
        bandit.ask()
        bandit.observe({name: [value] for name, value in zip(history, row, strict=True)})
    return bandit


def draws(bandit, name, count):
    return np.array([bandit.ask().theta[name] for _ in range(count)])


def assert_right_or_flagged(bandit, name, count, scores=np.asarray):
    """`scores` makes the draws standard Normal. Even flagged ones must roam about that widely."""
    with warnings.catch_warnings(action="ignore", category=pb.SamplerWarning):
        found = scores(draws(bandit, name, count))
    is_trusted = ~bandit.decisions["doubtful"].to_numpy()[-count:]
    if is_trusted.sum() >= 20:
        assert_moments(found[is_trusted], 0, 1)
    assert np.all(np.abs(found.mean(axis=0)) < 1), found.mean(axis=0)
    assert np.all(np.abs(np.log(found.std(axis=0))) < np.log(2)), found.std(axis=0)


def moments(values, log_weights):
    weights = special.softmax(log_weights)
    mean = np.sum(weights * values)
    return mean, np.sqrt(np.sum(weights * (values - mean) ** 2))


@cache
def intercept_and_effects(arms):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 10) + pm.Normal("e", shape=arms)[column("arm", int)]
        pm.Normal("reward", mean, 0.1, observed=column("y"))
    return model


@cache
def binomial_hierarchy(arms):
    with pm.Model() as model:
        logits = pm.Normal("a", -2, 2) + pm.HalfNormal("spread") * pm.Normal("z", shape=arms)
        pm.Binomial("k", 200_000, logit_p=logits[column("arm", int)], observed=column("y", int))
    return model


@cache
def unknown_noise(arms=2):
    with pm.Model() as model:
        arm = column("arm", int)
        mu, sigma = pm.Normal("mu", shape=arms), pm.HalfNormal("sigma", 10, shape=arms)
        pm.Normal("reward", mu[arm], sigma[arm], observed=column("y"))
    return model


def unknown_noise_posterior(outcomes):
    """Return a grid of one arm's μ, and its log marginal posterior."""
    mu, log_sigma = np.linspace(-6, 25, 6001), np.linspace(-3, 5, 800)[:, None]
    squares = np.sum(outcomes**2) - 2 * mu * outcomes.sum() + len(outcomes) * mu**2
    variance = np.exp(2 * log_sigma)
    joint = (1 - len(outcomes)) * log_sigma - squares / (2 * variance) - variance / 200 - mu**2 / 2
    return mu, special.logsumexp(joint, axis=0)


@cache
def circular():
    with pm.Model() as model:
        angle = pm.Normal("w", 0, 5) * column("x")
        pm.VonMises("reward", angle, 20, observed=column("y"))
        pm.Deterministic("f", angle)
    return model


@cache
def heavy_tailed(wrapper):
    with pm.Model() as model:
        mean = pm.Deterministic("f", pm.Normal("w", 0, 10) * column("x"))
        if wrapper == "truncated":
            noise = pm.StudentT.dist(3, mu=mean, sigma=0.3)
            pm.Truncated("reward", noise, lower=-100, observed=column("y"))
        else:
            observed = pm.Data("y", np.zeros((0, 1)))
            pm.MvStudentT("reward", nu=3, mu=mean[:, None], scale=[[0.09]], observed=observed)
    return model


@cache
def signed_slope():
    with pm.Model() as model:
        chance = pm.math.sigmoid((column("x") - pm.Normal("c", 0, 2)) / pm.Normal("s"))
        pm.Bernoulli("reward", chance, observed=column("y", int))
    return model


SCHOOLS = {
    "arm": np.arange(8),
    "error": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
    "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
}


@cache
def centred_schools(count=8):
    with pm.Model() as model:
        effects = pm.Normal("effect", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=count)
        pm.Normal("reward", effects[column("arm", int)], column("error"), observed=column("y"))
    return model


def schools_posterior(history):
    """Return a grid of log τ, and its log marginal posterior."""
    log_tau = np.linspace(-16, 6, 4401)
    precisions = 1 / (history["error"] ** 2 + np.exp(2 * log_tau)[:, None])
    total, pull = precisions.sum(axis=1) + 1 / 25, precisions @ history["y"]
    fit = np.log(precisions).sum(axis=1) - np.log(total) - precisions @ history["y"] ** 2
    prior = log_tau + stats.halfcauchy.logpdf(np.exp(log_tau), scale=5)
    return log_tau, prior + (fit + pull**2 / total) / 2


@cache
def switched(size=1):
    with pm.Model() as model:
        slopes = pm.Bernoulli("on", 0.5, shape=size) * pm.Normal("w", 0, 10, shape=size)
        pm.Normal("reward", pm.Data("x", np.zeros((0, size))) @ slopes, 1, observed=column("y"))
    return model


def chance_of_on(x, y):
    """For each of some orthogonal columns."""
    precision = (x**2).sum(axis=0) + 1 / 100
    return special.expit((y @ x) ** 2 / (2 * precision) - np.log(100 * precision) / 2)


@cache
def unknown_top():
    with pm.Model() as model:
        top = pm.LogNormal("top", shape=2)
        pm.Uniform("reward", 0, top[column("arm", int)], observed=column("y"))
    return model


@cache
def stick_breaking():
    with pm.Model() as model:
        x = column("x")[:, None]
        breaks = pm.math.invprobit(
            pm.Normal("a", 0, 5, shape=6) + pm.Normal("b", 0, 5, shape=6) * x
        )
        left = pt.concatenate([pt.ones_like(x), pt.cumprod(1 - breaks, axis=1)[:, :-1]], axis=1)
        weights = breaks * left / (breaks * left).sum(axis=1, keepdims=True)
        lines = pm.Normal("c", 0, 10, shape=6) + pm.Normal("d", 0, 10, shape=6) * x
        pm.Normal("unread")
        pm.NormalMixture("reward", weights, lines, sigma=0.3, observed=column("y"))
        pm.Deterministic("f", (weights * lines).sum(axis=1))
    return model


@cache
def square_and_line(prior_sd=3):
    """Rows at x = 0 tell the size of w, and others its sign."""
    with pm.Model() as model:
        w = pm.Normal("w", 0, prior_sd)
        pm.Normal("reward", w**2 + w * column("x"), 0.5, observed=column("y"))
    return model


@cache
def random_walks():
    with pm.Model() as model:
        walks = [
            pm.GaussianRandomWalk(
                name, sigma=pm.Exponential(f"{name}_sd", 50), init_dist=pm.Normal.dist(), steps=100
            )
            for name in ("level", "slope")
        ]
        day = column("day", int)
        pm.Normal("reward", walks[0][day] + walks[1][day] * column("x"), 1, observed=column("y"))
    return model


@cache
def centred_hsgp():
    with pm.Model() as model:
        x = pm.Data("x", np.linspace(0, 10, 5))
        kernel = pm.HalfNormal("height") ** 2 * pm.gp.cov.ExpQuad(
            1, ls=pm.LogNormal("length", 0, 0.5)
        )
        gp = pm.gp.HSGP(m=[20], L=[8.0], cov_func=kernel, parametrization="centered")
        pm.Normal("reward", gp.prior("f", x[:, None]), 1, observed=pm.Data("y", np.zeros(5)))
    return model


@cache
def heavy_tailed_arms(arms):
    with pm.Model() as model:
        mu = pm.Normal("mu", shape=arms)[column("arm", int)]
        pm.StudentT("reward", nu=3, mu=mu, sigma=0.1, observed=column("y"))
    return model


@cache
def beta_hierarchy():
    with pm.Model() as model:
        mean, strength = pm.Uniform("mean"), pm.Pareto("strength", 1.5, 1)
        p = pm.Beta("p", mean * strength, (1 - mean) * strength, shape=12)
        pm.Binomial("reward", 50, p[column("arm", int)], observed=column("y", int))
    return model


@cache
def vague_rates():
    with pm.Model() as model:
        rates = pm.Gamma("rate", 0.001, 0.001, shape=6)
        pm.Poisson("reward", rates[column("arm", int)], observed=column("y", int))
    return model
