"""Outcomes that are categorical, censored, mixed, user-defined or several."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from tests.zoo.problem import Problem
from tests.zoo.regressions import features


def dirichlet():
    coords = {"offer_name": list("ABCDE"), "reply_name": ["leave", "browse", "buy"]}
    with pm.Model(coords=coords) as model:
        offer = pm.Data("offer", np.zeros(0, dtype=int))
        reply = pm.Data("reply", np.zeros(0, dtype=int))
        p = pm.Dirichlet("p", np.ones((5, 3)), dims=("offer_name", "reply_name"))
        pm.Categorical("replied", p[offer], observed=reply)
        pm.Deterministic("utility", p[offer] @ np.array([0.0, 1.0, 4.0]))
    shares = np.array([[6, 3, 1], [4, 4, 2], [5, 2, 3], [2, 7, 1], [7, 1, 2]]) / 10
    return Problem(
        model=model, actions={"offer": np.arange(5)}, reward="utility", truth={"p": shares}
    )


def ordered_logistic():
    """Forward draws of the cutpoints are not ordered."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 2)))
        stars = pm.Data("stars", np.zeros(0, dtype=int))
        beta = pm.Normal("beta", 0, 1, shape=2)
        cutpoints = pm.Normal(
            "cutpoints", [-1.0, 0.0, 1.0], 1, transform=pm.distributions.transforms.ordered
        )
        eta = x @ beta
        pm.OrderedLogistic("rating", eta=eta, cutpoints=cutpoints, compute_p=False, observed=stars)
        pm.Deterministic("mean_stars", pm.math.sigmoid(eta[:, None] - cutpoints).sum(axis=1))
    return Problem(
        model=model,
        actions={"x": features(10, 2, seed=13)},
        reward="mean_stars",
        truth={"beta": np.array([0.9, -0.5]), "cutpoints": np.array([-1.0, 0.2, 1.3])},
    )


def censored_weibull():
    """A life test that stops at a limit, which differs from row to row."""
    with pm.Model() as model:
        design = pm.Data("design", np.zeros(0, dtype=int))
        limit = pm.Data("limit", np.zeros(0))
        hours = pm.Data("hours", np.zeros(0))
        scale = pm.LogNormal("scale", 1, 0.5, shape=5)
        shape = pm.LogNormal("shape", 0.4, 0.3)
        life = pm.Weibull.dist(alpha=shape, beta=scale[design])
        pm.Censored("lifetime", life, lower=None, upper=limit, observed=hours)
        pm.Deterministic("median_life", scale[design] * np.log(2) ** (1 / shape))
    return Problem(
        model=model,
        actions={"design": np.arange(5)},
        reward="median_life",
        contexts={"limit": np.array([3.0, 4.0, 6.0])},
        truth={"scale": np.array([2.0, 3.5, 2.6, 1.8, 3.0]), "shape": 1.6},
    )


def zero_inflated():
    with pm.Model() as model:
        lake = pm.Data("lake", np.zeros(0, dtype=int))
        fish = pm.Data("fish", np.zeros(0, dtype=int))
        psi = pm.Beta("psi", 3, 2)
        rate = pm.Gamma("rate", 3, 1, shape=5)
        pm.ZeroInflatedPoisson("catch", psi=psi, mu=rate[lake], observed=fish)
    return Problem(
        model=model,
        actions={"lake": np.arange(5)},
        reward=psi * rate[lake],
        truth={"psi": 0.65, "rate": np.array([2.0, 3.8, 1.2, 3.0, 2.5])},
    )


def hurdle():
    with pm.Model() as model:
        discount = pm.Data("discount", np.zeros(0))
        basket = pm.Data("basket", np.zeros(0))
        buy = pm.Normal("buy", [0, 1], 1)
        size = pm.Normal("size", [1, -0.5], 0.5)
        sigma = pm.HalfNormal("sigma", 0.7)
        psi = pm.math.sigmoid(buy[0] + buy[1] * discount)
        mu = size[0] + size[1] * discount
        pm.HurdleLogNormal("spend", psi=psi, mu=mu, sigma=sigma, observed=basket)
        pm.Deterministic("takings", psi * pm.math.exp(mu + sigma**2 / 2))
    return Problem(
        model=model,
        actions={"discount": np.linspace(0, 1, 6)},
        reward="takings",
        truth={"buy": np.array([-0.5, 2.0]), "size": np.array([1.0, -0.7]), "sigma": 0.5},
    )


def mixture():
    """Some customers respond to the action and the rest do not."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 2)))
        y = pm.Data("y", np.zeros(0))
        share = pm.Dirichlet("share", [4.0, 4.0])
        lift = pm.Normal("lift", 2, 0.7)
        beta = pm.Normal("beta", 0, 1, shape=2)
        sigma = pm.LogNormal("sigma", -0.5, 0.3)
        responder = lift + x @ beta
        means = pt.stack([pt.zeros_like(responder), responder], axis=1)
        pm.NormalMixture("response", w=share, mu=means, sigma=sigma, observed=y)
        pm.Deterministic("mean", share[1] * responder)
    return Problem(
        model=model,
        actions={"x": features(10, 2, seed=14)},
        reward="mean",
        truth={
            "share": np.array([0.4, 0.6]),
            "lift": 2.2,
            "beta": np.array([0.7, -0.4]),
            "sigma": 0.6,
        },
    )


def rayleigh_logp(value, scale):
    return pt.log(value) - 2 * pt.log(scale) - (value / scale) ** 2 / 2


def rayleigh_random(scale, rng=None, size=None):
    return rng.rayleigh(scale, size=size)


def custom_dist():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 2)))
        speed = pm.Data("speed", np.zeros(0))
        intercept = pm.Normal("intercept", 1, 0.5)
        beta = pm.Normal("beta", 0, 0.5, shape=2)
        scale = pm.math.exp(intercept + x @ beta)
        pm.CustomDist("wind", scale, logp=rayleigh_logp, random=rayleigh_random, observed=speed)
    return Problem(
        model=model,
        actions={"x": features(10, 2, seed=15)},
        reward=scale * np.sqrt(np.pi / 2),
        truth={"intercept": 1.1, "beta": np.array([0.3, -0.2])},
    )


def click_and_spend():
    """Two outcomes. In real use the spend is NaN without a click; simulated rows have both."""
    with pm.Model() as model:
        ad = pm.Data("ad", np.zeros(0, dtype=int))
        clicked = pm.Data("clicked", np.zeros(0, dtype=int))
        spent = pm.Data("spent", np.zeros(0))
        p = pm.Beta("p", 2, 4, shape=5)
        mu = pm.Normal("mu", 1, 0.5, shape=5)
        sigma = pm.HalfNormal("sigma", 0.5)
        pm.Bernoulli("click", p[ad], observed=clicked)
        pm.LogNormal("spend", mu[ad], sigma, observed=spent)
        pm.Deterministic("value", p[ad] * pm.math.exp(mu[ad] + sigma**2 / 2))
    return Problem(
        model=model,
        actions={"ad": np.arange(5)},
        reward="value",
        truth={
            "p": np.array([0.45, 0.2, 0.35, 0.3, 0.15]),
            "mu": np.array([0.6, 1.5, 1.3, 0.9, 1.0]),
            "sigma": 0.5,
        },
    )
