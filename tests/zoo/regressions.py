"""Generalised linear models."""

import numpy as np
import pymc as pm

from tests.zoo.problem import Problem


def features(actions, columns, seed):
    return np.random.default_rng(seed).uniform(-1, 1, (actions, columns)).round(2)


def logistic():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 3)))
        y = pm.Data("y", np.zeros(0, dtype=int))
        intercept = pm.StudentT("intercept", nu=4, sigma=1.5)
        beta = pm.StudentT("beta", nu=4, sigma=1.5, shape=3)
        pm.Bernoulli("click", logit_p=intercept + x @ beta, observed=y)
    return Problem(
        model=model,
        actions={"x": features(15, 3, seed=1)},
        truth={"intercept": -0.5, "beta": np.array([1.0, -0.7, 0.3])},
    )


def probit():
    """Dummy rows, a named row dimension and named features."""
    with pm.Model(coords={"feature": ["size", "colour", "discount"]}) as model:
        x = pm.Data("x", np.ones((4, 3)), dims=("row", "feature"))
        y = pm.Data("y", np.array([0, 1, 0, 1]), dims="row")
        beta = pm.StudentT("beta", nu=5, sigma=1, dims="feature")
        p = pm.Deterministic("p", pm.math.invprobit(pm.math.dot(x, beta)), dims="row")
        pm.Bernoulli("bought", p, observed=y, dims="row")
    return Problem(
        model=model,
        actions={"x": features(12, 3, seed=2)},
        reward="p",
        truth={"beta": np.array([0.6, -0.4, 0.2])},
    )


def poisson():
    """The best hour depends on the context."""
    with pm.Model() as model:
        hour = pm.Data("hour", np.zeros(0))
        weekend = pm.Data("weekend", np.zeros(0))
        visits = pm.Data("visits", np.zeros(0, dtype=int))
        base = pm.Normal("base", 1, 0.7)
        slope = pm.Normal("slope", 0, 0.5)
        shift = pm.Normal("shift", 0, 0.5)
        bend = pm.HalfNormal("bend", 0.7)
        time = (hour - 14) / 6
        rate = pm.math.exp(base + (slope + shift * weekend) * time - bend * time**2)
        pm.Poisson("count", rate, observed=visits)
    return Problem(
        model=model,
        actions={"hour": np.arange(8.0, 21.0)},
        contexts={"weekend": np.array([0.0, 0, 0, 0, 0, 1, 1])},
        truth={"base": 1.3, "slope": -0.3, "shift": 0.7, "bend": 0.6},
    )


def negative_binomial():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((1, 2)))
        y = pm.Data("y", [0])
        intercept = pm.Normal("intercept", 1, 1)
        beta = pm.Normal("beta", 0, 0.5, shape=2)
        alpha = pm.Gamma("alpha", 4, 1)
        mu = pm.math.exp(intercept + x @ beta)
        pm.NegativeBinomial("orders", mu=mu, alpha=alpha, observed=y, shape=x.shape[0])
    return Problem(
        model=model,
        actions={"x": features(10, 2, seed=3)},
        truth={"intercept": 1.2, "beta": np.array([0.5, -0.3]), "alpha": 3.0},
    )


def binomial():
    """The reward does not read the number of trials."""
    with pm.Model() as model:
        banner = pm.Data("banner", np.zeros(0, dtype=int))
        trials = pm.Data("trials", np.zeros(0, dtype=int))
        clicks = pm.Data("clicks", np.zeros(0, dtype=int))
        log_odds = pm.Normal("log_odds", -2, 1, shape=5)
        rate = pm.Deterministic("rate", pm.math.sigmoid(log_odds[banner]))
        pm.Binomial("clicked", n=trials, p=rate, observed=clicks)
    return Problem(
        model=model,
        actions={"banner": np.arange(5)},
        reward="rate",
        contexts={"trials": np.array([5, 10, 20, 40])},
        truth={"log_odds": np.array([-2.4, -1.6, -2.0, -1.3, -2.8])},
    )


def gamma():
    """A cost to minimise."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 2)))
        seconds = pm.Data("seconds", np.zeros(0))
        intercept = pm.Normal("intercept", 0.5, 0.7)
        beta = pm.Normal("beta", 0, 0.5, shape=2)
        shape = pm.LogNormal("shape", 1.2, 0.4)
        latency = pm.math.exp(intercept + x @ beta)
        pm.Gamma("wait", alpha=shape, beta=shape / latency, observed=seconds)
    return Problem(
        model=model,
        actions={"x": features(10, 2, seed=4)},
        reward=-latency,
        truth={"intercept": 0.7, "beta": np.array([-0.4, 0.25]), "shape": 4.0},
    )


def student_t():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 3)))
        y = pm.Data("y", np.zeros(0))
        beta = pm.Normal("beta", 0, 1, shape=3)
        sigma = pm.HalfNormal("sigma", 1)
        nu = pm.Gamma("nu", 4, 0.5)
        mu = pm.Deterministic("mu", x @ beta)
        pm.StudentT("response", nu=nu, mu=mu, sigma=sigma, observed=y)
    return Problem(
        model=model,
        actions={"x": features(20, 3, seed=5)},
        reward="mu",
        truth={"beta": np.array([0.8, -0.5, 0.2]), "sigma": 0.6, "nu": 4.0},
    )


def laplace():
    """Two scalar action columns, with list placeholders."""
    with pm.Model() as model:
        heat = pm.Data("heat", [0.0, 0.0])
        stir = pm.Data("stir", [0.0, 0.0])
        y = pm.Data("y", [0.0, 0.0])
        b = pm.Normal("b", 0, 1, shape=4)
        noise = pm.Exponential("noise", 1)
        mu = b[0] + b[1] * heat + b[2] * stir + b[3] * heat * stir
        pm.Laplace("purity", mu=mu, b=noise, observed=y)
    levels = np.array([-1.0, 0.0, 1.0])
    return Problem(
        model=model,
        actions={"heat": np.repeat(levels, 3), "stir": np.tile(levels, 3)},
        truth={"b": np.array([0.5, 0.4, -0.3, 0.2]), "noise": 0.7},
    )
