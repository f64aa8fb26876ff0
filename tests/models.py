"""The small models that tests share. Each is built once, since each new graph costs a compile."""

from functools import cache

import numpy as np
import pymc as pm

ONE_ARM = {"arm": [0]}


@cache
def linear():
    """Russo and Van Roy's linear experiment: ten features, and unit noise."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 10)))
        y = pm.Data("y", np.zeros(0))
        theta = pm.Normal("theta", 0, np.sqrt(10), shape=10)
        pm.Normal("reward", x @ theta, 1, observed=y)
    return model


class LinearPosterior:
    """The closed form for `linear`."""

    def __init__(self):
        self.precision, self.shift = np.eye(10) / 10, np.zeros(10)

    def add(self, x, y):
        self.precision += np.outer(x, x)
        self.shift += y * x

    def whiten(self, theta):
        mean = np.linalg.solve(self.precision, self.shift)
        return (theta - mean) @ np.linalg.cholesky(self.precision)


@cache
def normal_mean(prior_sd=1.0):
    """One mean with unit noise. Every arm pays the same, and the outcome's placeholder is int."""
    with pm.Model() as model:
        pm.Data("arm", np.zeros(0, dtype=int))
        y = pm.Data("y", np.zeros(0, dtype=int))
        mu = pm.Normal("mu", 0, prior_sd)
        pm.Normal("reward", mu, 1, observed=y)
    return model


@cache
def beta_arms(labels=("A", "B", "C")):
    """Independent Beta(1, 1) arms with Bernoulli outcomes."""
    with pm.Model(coords={"variant": labels}) as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        sold = pm.Data("sold", np.zeros(0, dtype=int))
        p = pm.Beta("p", 1, 1, dims="variant")
        pm.Bernoulli("purchase", p[arm], observed=sold)
    return model


def counts(**successes_and_failures):
    """A history for `beta_arms`, from label=(successes, failures)."""
    return [
        {"arm": arm, "sold": sold}
        for arm, (successes, failures) in successes_and_failures.items()
        for sold in [1] * successes + [0] * failures
    ]


@cache
def contextual():
    """Two arms with a slope on a one-feature context, built on one placeholder row."""
    with pm.Model() as model:
        arm = pm.Data("arm", [0])
        segment = pm.Data("segment", [0])
        price = pm.Data("price", [[1.0]])
        y = pm.Data("y", [0.0])
        mu = pm.Normal("mu", 0, 1, shape=(2, 3))
        slope = pm.Normal("slope", 0, 1, shape=1)
        pm.Normal("reward", mu[arm, segment] + price @ slope, 1, observed=y)
    return model


@cache
def poisson_rate():
    """A log rate, with rewards that are right, tied, undefined and of the wrong shape."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(0))
        visits = pm.Data("visits", np.zeros(0, dtype=int))
        log_rate = pm.Normal("log_rate", 0, 10)
        pm.Poisson("count", pm.math.exp(log_rate), observed=visits)
        pm.Deterministic("shifted", log_rate + x)
        pm.Deterministic("logarithm", log_rate + pm.math.log(x))
    return model


@cache
def flat_line():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(0))
        y = pm.Data("y", np.zeros(0))
        intercept, slope = pm.Flat("intercept"), pm.Flat("slope")
        pm.Normal("reward", intercept + slope * x, 1, observed=y)
    return model


@cache
def square_root():
    """A likelihood that is NaN on half of the prior."""
    with pm.Model() as model:
        pm.Data("arm", np.zeros(0, dtype=int))
        y = pm.Data("y", np.zeros(0))
        mu = pm.Normal("mu", 0, 1)
        pm.Normal("reward", pm.math.sqrt(mu), 1, observed=y)
    return model


@cache
def squared_mean():
    """Two modes, at ±w, which only rows with x ≠ 0 tell apart."""
    with pm.Model() as model:
        x, y, w = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0)), pm.Normal("w", 0, 3)
        pm.Normal("reward", w**2 + w * x, 1, observed=y)
    return model


@cache
def probes():
    """A noisy look along `x`, which has a `cost` and, if it `pays`, earns what it looks at."""
    with pm.Model() as model:
        mean = pm.Data("x", np.zeros((0, 3))) @ pm.Normal("theta", shape=3)
        pm.Normal("seen", mean, pm.Data("sd", np.zeros(0)), observed=pm.Data("y", np.zeros(0)))
        pm.Deterministic(
            "value", pm.Data("pays", np.zeros(0)) * mean - pm.Data("cost", np.zeros(0))
        )
    return model


@cache
def slopes():
    """The reward grows with x and z. The harm is w (x + 2 z), and w is Normal(1, 0.1)."""
    with pm.Model() as model:
        x, z, y = (pm.Data(name, np.zeros(0)) for name in "xzy")
        pm.Deterministic("gain", pm.LogNormal("scale") * pm.math.sqrt(x * z))
        harm = pm.Deterministic("harm", pm.Normal("w", 1, 0.1) * (x + 2 * z))
        pm.Normal("seen", harm, 1, observed=y)
    return model
