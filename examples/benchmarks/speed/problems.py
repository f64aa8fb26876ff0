"""The models that are timed, each with a truth to play against."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy.special import expit

import pmbandit as pb


@dataclass(frozen=True)
class Problem:
    model: pm.Model
    column: str
    actions: np.ndarray
    means: np.ndarray
    noise: Callable

    def outcome(self, index, rng):
        return self.noise(self.means[index], rng)


def normal(mean, rng):
    return mean + rng.standard_normal()


def bernoulli(mean, rng):
    return int(rng.random() < mean)


def features(rng, size=10):
    return rng.uniform(-1, 1, (100, size)) / np.sqrt(size)


def linear(rng):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 10)))
        theta = pm.Normal("theta", 0, np.sqrt(10), shape=10)
        pm.Normal("reward", x @ theta, 1, observed=pm.Data("y", np.zeros(0)))
    table = features(rng)
    return Problem(model, "x", table, table @ rng.normal(0, np.sqrt(10), 10), normal)


def logistic(rng):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 10)))
        theta = pm.StudentT("theta", nu=4, sigma=2, shape=10)
        pm.Bernoulli("reward", logit_p=x @ theta, observed=pm.Data("y", np.zeros(0, dtype=int)))
    table = features(rng)
    return Problem(model, "x", table, expit(table @ (2 * rng.standard_t(4, 10))), bernoulli)


def beta_arms(rng):
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        p = pm.Beta("p", 1, 1, shape=10)
        pm.Bernoulli("reward", p[arm], observed=pm.Data("y", np.zeros(0, dtype=int)))
    return Problem(model, "arm", np.arange(10), rng.random(10), bernoulli)


def hierarchical(rng):
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        means = pm.Normal("centre") + pm.HalfNormal("spread") * pm.Normal("offset", shape=1000)
        pm.Normal("reward", means[arm], 1, observed=pm.Data("y", np.zeros(0)))
    return Problem(model, "arm", np.arange(1000), rng.normal(0, 0.8, 1000), normal)


def horseshoe(rng):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 200)))
        beta = pb.priors.horseshoe("beta", global_scale=0.05, slab_scale=5, shape=200)
        pm.Normal("reward", x @ beta, 1, observed=pm.Data("y", np.zeros(0)))
    table = features(rng, 200)
    return Problem(model, "x", table, table[:, :5] @ rng.normal(0, 8, 5), normal)


def network(rng):
    """Five features, and eight hidden units: 48 weights."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, 5)))
        hidden = pm.math.tanh(x @ pm.Normal("first", shape=(5, 8)))
        mean = hidden @ pm.Normal("second", shape=8)
        pm.Normal("reward", mean, 1, observed=pm.Data("y", np.zeros(0)))
    table = features(rng, 5)
    means = np.tanh(table @ rng.normal(size=(5, 8))) @ rng.normal(size=8)
    return Problem(model, "x", table, means, normal)


def pricing():
    with pm.Model() as model:
        price = pm.Data("price", np.zeros(0))
        sold = pm.Data("sold", np.zeros(0, dtype=int))
        appeal = pm.Normal("appeal", 3, 2)
        sensitivity = pm.LogNormal("sensitivity", -1, 1)
        p = pm.math.sigmoid(appeal - sensitivity * price)
        pm.Bernoulli("purchase", p, observed=sold)
        pm.Deterministic("revenue", price * p)
    return model


def signed_contexts():
    with pm.Model() as model:
        arm, x = pm.Data("arm", np.zeros(0)), pm.Data("x", np.zeros((0, 10)))
        theta = pm.Normal("theta", 0, 1, shape=10)
        pm.Normal("reward", arm * (x @ theta), 1, observed=pm.Data("y", np.zeros(0)))
    return model


def hill():
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros((0, 3))), pm.Data("y", np.zeros(0))
        peak, fall = pm.Normal("peak", 0.5, 0.3, shape=3), pm.LogNormal("fall", 0, 0.5, shape=3)
        pm.Normal("height", -(fall * (x - peak) ** 2).sum(axis=1), 0.3, observed=y)
    return model


def mailing():
    """Four subject lines in six segments, partly pooled: 31 parameters."""
    with pm.Model() as model:
        line, segment, opened = (
            pm.Data(n, np.zeros(0, int)) for n in ("line", "segment", "opened")
        )
        effects = pm.HalfNormal("spread", 0.5) * pm.Normal("offset", shape=(4, 6))
        logit = pm.Normal("base", -1.5, 1, shape=6)[segment] + effects[line, segment]
        pm.Bernoulli("open", logit_p=logit, observed=opened)
    return model
