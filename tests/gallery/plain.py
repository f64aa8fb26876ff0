"""Models in plain PyMC that run with no edit."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from tests.gallery.example import example
from tests.gallery.tables import MODES, decay, journeys, survey, with_basis


@example(survey, "x")
def linear(data):
    with pm.Model() as model:
        mean = pm.Normal("Intercept", 0, 20) + pm.Normal("x", 0, 20) * data["x"].values
        pm.Normal("y", mean, pm.HalfCauchy("sigma", 10), observed=data["y"])
    return model


@example(survey, "x")
def robust(data):
    design = np.column_stack([np.ones(len(data)), data["x"], data["z"]])
    with pm.Model() as model:
        mean = pm.math.dot(design, pm.Normal("beta", 0, 5, shape=3))
        pm.StudentT(
            "obs", 3, mu=mean, sigma=pm.HalfNormal("sd"), observed=data["y"], shape=len(data)
        )
    return model


@example(survey, "z")
def logistic(data):
    with pm.Model(coords={"term": ["x", "z"], "person": data.index}) as model:
        slopes = pm.Normal("slopes", dims="term")
        p = pm.math.invlogit(pm.Normal("a") + data[["x", "z"]].to_numpy() @ slopes)
        pm.Bernoulli(
            "obs", pm.Deterministic("p", p, dims="person"), observed=data["bought"], dims="person"
        )
    return model


@example(survey, "x")
def binomial(data):
    with pm.Model() as model:
        logit = pm.Normal("a") + pm.Normal("b") * data["x"].values
        pm.Binomial("obs", n=data["trials"].values, logit_p=logit, observed=data["hits"].values)
    return model


@example(survey, "town")
def counts_with_dummies(data):
    dummies = pd.get_dummies(data["town"], drop_first=True).to_numpy(float)
    with pm.Model() as model:
        rate = pt.exp(pm.Normal("a") + dummies @ pm.Normal("b", shape=3)) * data["exposure"].values
        pm.NegativeBinomial(
            "obs", mu=rate, alpha=pm.Exponential("alpha", 0.2), observed=data["visits"]
        )
    return model


@example(survey, "x")
def zero_inflated(data):
    with pm.Model() as model:
        rate = pt.exp(pm.Normal("a") + pm.Normal("b") * data["x"].values)
        pm.ZeroInflatedPoisson("obs", pm.Beta("psi", 2, 2), rate, observed=data["visits"].values)
    return model


@example(survey, "town")
def varying_intercepts(data):
    codes, towns = data["town"].factorize()
    with pm.Model(coords={"town": towns}) as model:
        town = pm.Data("town_idx", codes, dims="obs_id")
        x = pm.Data("x_obs", data["x"].values, dims="obs_id")
        offsets = pm.Normal("offsets", dims="town") * pm.Exponential("tau", 1)
        mean = pm.Normal("a", 0, 5) + offsets[town] + pm.Normal("b") * x
        pm.Normal("obs", mean, pm.Exponential("sd", 1), observed=data["y"], dims="obs_id")
    return model


@example(survey, "town")
def correlated_slopes(data):
    town = pd.Categorical(data["town"]).codes
    with pm.Model() as model:
        spread = pm.Exponential.dist(1, shape=2)
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=spread)
        both = pm.Normal("centre", 0, 2, shape=2) + pt.dot(chol, pm.Normal("z", shape=(2, 4))).T
        mean = both[town, 0] + both[town, 1] * data["x"].values
        pm.Normal("y", mean, pm.Exponential("sigma", 1), observed=data["y"].values)
    return model


@example(survey, "x")
def ordinal(data):
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", [-1, 1], 2, transform=ordered, initval=np.array([-1.0, 1]))
        eta = pm.Normal("b") * data["x"].values
        pm.OrderedLogistic("obs", eta=eta, cutpoints=cuts, observed=data["grade"].cat.codes)
    return model


@example(survey, "x")
def censored(data):
    with pm.Model() as model:
        mean = pm.Normal("a") + pm.Normal("b") * data["x"].values
        latent = pm.Normal.dist(mean, pm.HalfNormal("sd"))
        pm.Censored("obs", latent, lower=-0.5, upper=2, observed=data["clipped"].values)
    return model


@example(survey, "x")
def truncated(data):
    with pm.Model() as model:
        mean = pm.Normal("a", 1) + pm.Normal("b") * data["x"].values
        pm.Truncated(
            "obs", pm.Normal.dist(mean, pm.HalfNormal("sd")), lower=0, observed=data["positive"]
        )
    return model


@example(survey, "x")
def hurdle(data):
    with pm.Model() as model:
        mean = pm.Normal("a") + pm.Normal("b") * data["x"].values
        options = {"mu": mean, "sigma": pm.HalfNormal("sd"), "observed": data["spend"].values}
        pm.HurdleLogNormal("obs", psi=pm.Beta("psi", 2, 2), **options)
    return model


@example(survey, "x")
def proportions(data):
    with pm.Model() as model:
        mean = pt.zeros(len(data)) + pm.Normal("a")
        mean = pm.math.sigmoid(mean + pm.Normal("b") * data["x"].values)
        pm.Beta(
            "obs", mu=mean, nu=pm.Gamma("nu", 4, 0.5), observed=data["share"], total_size=len(data)
        )
    return model


@example(survey, "x")
def known_errors(data):
    with pm.Model() as model:
        mean = pm.Normal("a") + pm.Normal("b") * data["x"].values
        pm.Normal("obs", mean, data["error"].values, observed=data["y"].values)
    return model


@example(with_basis, "basis")
def spline(data):
    with pm.Model() as model:
        weights = pm.Normal("w", 0, 3, size=data["basis"].shape[1])
        mean = pm.Deterministic("mu", pm.math.dot(np.asarray(data["basis"], order="F"), weights.T))
        pm.Normal("obs", mean, pm.Exponential("sd", 1), observed=data["y"])
    return model


@example(survey, "x")
def hsgp(data):
    with pm.Model() as model:
        kernel = pm.HalfNormal("eta", 2) ** 2 * pm.gp.cov.Matern52(1, pm.LogNormal("ell", 0.7, 0.3))
        f = pm.gp.HSGP(m=[8], c=1.5, cov_func=kernel).prior("f", X=data["x"].values[:, None])
        pm.Normal("obs", f, pm.HalfNormal("sd"), observed=data["y"].values)
    return model


@example(journeys, "bus_cost", reward="bus_share")
def discrete_choice(data):
    rows = len(data)
    with pm.Model(coords={"alternative": MODES, "obs": range(rows)}) as model:
        slope, alphas = pm.Normal("slope"), pm.Normal("alphas", shape=2)
        bus = np.zeros(rows) + slope * data["bus_cost"].values
        others = [
            alphas[place] + slope * data[f"{MODES[1 + place]}_cost"].values for place in (0, 1)
        ]
        shares = pm.math.softmax(pm.math.stack([bus, *others]).T, axis=1)
        pm.Deterministic("bus_share", shares[:, 0], dims="obs")
        chosen = pd.Categorical(data["mode"], MODES).codes
        pm.Categorical("choice", p=shares, observed=chosen, dims="obs")
    return model


@example(journeys, "bus_cost", reward="bus_share")
def multinomial(data):
    costs = data[[f"{mode}_cost" for mode in MODES]].to_numpy()
    with pm.Model() as model:
        shares = pm.math.softmax(pm.ZeroSumNormal("a", shape=3) + pm.Normal("b") * costs, axis=-1)
        pm.Deterministic("bus_share", shares[:, 0])
        pm.Multinomial("counts", n=data["people"].values, p=shares, observed=data[MODES].values)
    return model


@example(survey, "x")
def network(data):
    inputs = data[["x", "z"]].to_numpy("float32")
    with pm.Model() as model:
        first = pm.Normal("first", 0.5, 0.3, shape=(2, 2), initval=np.full((2, 2), 0.5))
        hidden = pm.math.tanh(pm.math.dot(inputs, first))
        p = pm.math.sigmoid(pm.math.dot(hidden, pm.Normal("second", shape=2)))
        pm.Bernoulli("out", p, observed=data["bought"].values, total_size=len(data))
    return model


@example(survey, "x", reward="mean")
def custom_density(data):
    def gumbel(mean, scale, size):
        return mean - scale * pt.log(pm.Exponential.dist(1, size=size))

    with pm.Model() as model:
        mean = pm.Deterministic("mean", pm.Normal("a") + pm.Normal("b") * data["x"].values)
        pm.CustomDist("obs", mean, pm.HalfNormal("s"), dist=gumbel, observed=data["y"].values)
    return model


@example(decay, "dose")
def ode(data):
    def rate(level, time, theta):
        return -theta[0] * level[0]

    with pm.Model() as model:
        solver = pm.ode.DifferentialEquation(rate, [1, 2, 3, 4], n_states=1, n_theta=1, t0=0)
        curve = solver(y0=[1.0], theta=[pm.LogNormal("rate", -1, 0.5)])[:, 0]
        pm.Normal(
            "obs", data["dose"].values * curve[data["hours"].values], 0.1, observed=data["level"]
        )
    return model
