"""Rewards that are nonlinear in a continuous action."""

import numpy as np
import pymc as pm

from pmbandit import priors
from pmbandit.actions import Box
from tests.zoo.problem import Problem


def normal_weights(variable, seed):
    return np.random.default_rng(seed).normal(size=variable.type.shape).round(2)


def pricing():
    with pm.Model() as model:
        price = pm.Data("price", np.zeros(0))
        sold = pm.Data("sold", np.zeros(0, dtype=int))
        appeal = pm.Normal("appeal", 3, 2)
        sensitivity = pm.LogNormal("sensitivity", -1, 1)
        p = pm.math.sigmoid(appeal - sensitivity * price)
        pm.Bernoulli("purchase", p, observed=sold)
        pm.Deterministic("revenue", price * p)
    return Problem(
        model=model,
        actions=Box(price=(1, 20)),
        reward="revenue",
        truth={"appeal": 3.5, "sensitivity": 0.4},
    )


def emax():
    """The benefit saturates and the harm does not."""
    with pm.Model() as model:
        dose = pm.Data("dose", np.zeros(0))
        y = pm.Data("y", np.zeros(0))
        placebo = pm.Normal("placebo", 0, 1)
        ceiling = pm.HalfNormal("ceiling", 4)
        ed50 = pm.LogNormal("ed50", np.log(20), 0.7)
        hill = pm.LogNormal("hill", 0.3, 0.3)
        sigma = pm.HalfNormal("sigma", 1)
        effect = placebo + ceiling * dose**hill / (ed50**hill + dose**hill)
        pm.Normal("response", effect, sigma, observed=y)
    return Problem(
        model=model,
        actions={"dose": np.array([0.0, 5, 10, 20, 40, 60, 80, 100])},
        reward=effect - 0.02 * dose,
        truth={"placebo": 0.2, "ceiling": 3.0, "ed50": 15.0, "hill": 1.5, "sigma": 0.8},
    )


def hsgp():
    """HSGP takes its centre and boundary from the placeholder rows, so they span the domain."""
    with pm.Model() as model:
        x = pm.Data("x", np.array([0.0, 10.0]))
        y = pm.Data("y", np.zeros(2))
        amplitude = pm.HalfNormal("amplitude", 1)
        lengthscale = pm.LogNormal("lengthscale", np.log(2), 0.25)
        covariance = amplitude**2 * pm.gp.cov.ExpQuad(1, ls=lengthscale)
        f = pm.gp.HSGP(m=[12], c=1.8, cov_func=covariance).prior("f", X=x[:, None])
        pm.Normal("response", f, 0.5, observed=y)
    weights = np.random.default_rng(9).normal(size=12).round(2)
    return Problem(
        model=model,
        actions={"x": np.linspace(0, 10, 21)},
        reward="f",
        truth={"amplitude": 1.0, "lengthscale": 2.0, "f_hsgp_coeffs": weights},
    )


def gp():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(0))
        y = pm.Data("y", np.zeros(0))
        f = priors.gaussian_process("f", x, domain=(0, 10), lengthscale_range=(1.5, 4))
        pm.Normal("response", f, 0.5, observed=y)
    weights = normal_weights(model["f_weights"], seed=10)
    return Problem(
        model=model,
        actions=Box(x=(0, 10)),
        reward="f",
        truth={"f_amplitude": 1.0, "f_lengthscale": 2.0, "f_weights": weights},
    )


def latent_gp():
    grid = np.linspace(0, 1, 10)[:, None]
    with pm.Model() as model:
        site = pm.Data("site", np.zeros(0, dtype=int))
        y = pm.Data("y", np.zeros(0))
        lengthscale = pm.LogNormal("lengthscale", np.log(0.3), 0.3)
        f = pm.gp.Latent(cov_func=pm.gp.cov.Matern52(1, ls=lengthscale)).prior("f", X=grid)
        pm.Normal("response", f[site], 0.7, observed=y)
    weights = np.random.default_rng(11).normal(size=10).round(2)
    return Problem(
        model=model,
        actions={"site": np.arange(10)},
        truth={"lengthscale": 0.3, "f_rotated_": weights},
    )


def bump():
    """After a few misses the peak may be in any of the gaps between them."""
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(0))
        y = pm.Data("y", np.zeros(0))
        peak = pm.Uniform("peak", 0, 1)
        f = pm.Deterministic("f", pm.math.exp(-0.5 * ((x - peak) / 0.05) ** 2))
        pm.Normal("response", f, 0.2, observed=y)
    return Problem(
        model=model, actions=Box(x=(0, 1)), reward="f", truth={"peak": 0.7}, reference="smc"
    )


def smooth_class():
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(0))
        y = pm.Data("y", np.zeros(0))
        f = priors.smooth_function("f", x, ceiling=1, smoothness=1, lipschitz=40, pieces=8)
        pm.Laplace("response", f, 0.2, observed=y)
    return Problem(
        model=model,
        actions={"x": np.linspace(0, 1, 25)},
        reward="f",
        truth={"f_weights": normal_weights(model["f_weights"], seed=12)},
    )
