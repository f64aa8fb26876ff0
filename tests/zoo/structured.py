"""Arms, and priors that tie them together."""

import numpy as np
import pymc as pm

from pmbandit import priors
from tests.zoo.problem import Problem
from tests.zoo.regressions import features


def beta_arms():
    with pm.Model(coords={"variant": ["control", "blue", "green", "large", "video"]}) as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        converted = pm.Data("converted", np.zeros(0, dtype=int))
        p = pm.Beta("p", 1, 1, dims="variant")
        pm.Bernoulli("conversion", p[arm], observed=converted)
    return Problem(
        model=model,
        actions={"arm": np.arange(5)},
        truth={"p": np.array([0.3, 0.45, 0.35, 0.55, 0.2])},
    )


def hierarchical():
    with pm.Model(coords={"store": list("ABCDEFGH")}) as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int), dims="visit")
        y = pm.Data("y", np.zeros(0), dims="visit")
        mu = pm.Normal("mu", 0, 1)
        tau = pm.HalfNormal("tau", 1)
        offset = pm.Normal("offset", dims="store")
        effect = pm.Deterministic("effect", mu + tau * offset, dims="store")
        sigma = pm.LogNormal("sigma", 0, 0.4)
        pm.Normal("sales", effect[arm], sigma, observed=y, dims="visit")
    offsets = np.array([-1.2, 0.4, 1.1, -0.3, 0.0, 1.5, -0.8, 0.6])
    return Problem(
        model=model,
        actions={"arm": np.arange(8)},
        truth={"mu": 0.3, "tau": 0.5, "offset": offsets, "sigma": 1.0},
    )


def lkj():
    """Each arm has an intercept and a slope on the context, which are correlated."""
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        age = pm.Data("age", np.zeros(0))
        y = pm.Data("y", np.zeros(0))
        factor, _, _ = pm.LKJCholeskyCov("factor", n=2, eta=2, sd_dist=pm.HalfNormal.dist(1))
        raw = pm.Normal("raw", shape=(5, 2))
        effects = raw @ factor.T
        pm.Normal("response", effects[arm, 0] + effects[arm, 1] * age, 1, observed=y)
    raw_truth = np.array([[0.5, -1.0], [1.0, 0.6], [-0.8, 0.2], [0.1, 1.2], [-1.1, -0.5]])
    return Problem(
        model=model,
        actions={"arm": np.arange(5)},
        contexts={"age": np.linspace(-1.5, 1.5, 7)},
        truth={"factor": np.array([0.7, 0.25, 0.45]), "raw": raw_truth},
    )


def horseshoe():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 6)))
        y = pm.Data("y", np.zeros(0))
        beta = priors.horseshoe("beta", global_scale=0.2, slab_scale=1.5, shape=6)
        pm.Normal("response", x @ beta, 1, observed=y)
    return Problem(
        model=model,
        actions={"x": features(30, 6, seed=6)},
        truth={
            "beta_raw": np.array([1.2, 0.2, -0.3, -1.0, 0.1, 0.4]),
            "beta_local": np.array([8.0, 0.4, 0.3, 4.0, 0.6, 0.2]),
            "beta_global": 0.9,
            "beta_slab": 1.0,
        },
    )


def prior_potential():
    """A Potential pulls neighbouring arms together, so forward draws are not the prior."""
    with pm.Model() as model:
        level = pm.Data("level", np.zeros(0, dtype=int))
        y = pm.Data("y", np.zeros(0))
        effect = pm.Normal("effect", 0, 1.5, shape=6)
        pm.Potential("smoothness", -2 * pm.math.sum((effect[1:] - effect[:-1]) ** 2))
        pm.Normal("response", effect[level], 1, observed=y)
    return Problem(
        model=model,
        actions={"level": np.arange(6)},
        truth={"effect": np.array([-0.4, 0.0, 0.5, 0.8, 0.4, 0.1])},
    )


def zero_sum():
    coords = {"headline_name": ["plain", "question", "urgent"], "image_name": ["cat", "chart"]}
    with pm.Model(coords=coords) as model:
        headline = pm.Data("headline", [0], dims="row")
        image = pm.Data("image", [0], dims="row")
        y = pm.Data("y", [0.0], dims="row")
        mean = pm.Normal("mean", 0, 2)
        by_headline = pm.ZeroSumNormal("by_headline", sigma=0.7, dims="headline_name")
        by_image = pm.ZeroSumNormal("by_image", sigma=0.7, dims="image_name")
        mu = mean + by_headline[headline] + by_image[image]
        pm.Normal("dwell", mu, 1, observed=y, dims="row")
    return Problem(
        model=model,
        actions={"headline": np.repeat(np.arange(3), 2), "image": np.tile(np.arange(2), 3)},
        truth={
            "mean": 1.0,
            "by_headline": np.array([-0.4, 0.3, 0.1]),
            "by_image": np.array([0.2, -0.2]),
        },
    )


def feature_table():
    """`table` is static data, not a column."""
    with pm.Model() as model:
        table = pm.Data("table", features(20, 4, seed=7))
        item = pm.Data("item", np.zeros(0, dtype=int))
        rating = pm.Data("rating", np.zeros(0))
        taste = pm.Normal("taste", 0, 1, shape=4)
        sigma = pm.HalfNormal("sigma", 1)
        pm.Normal("rated", table[item] @ taste, sigma, observed=rating)
    return Problem(
        model=model,
        actions={"item": np.arange(20)},
        truth={"taste": np.array([0.7, -0.2, 0.4, -0.9]), "sigma": 0.8},
    )
