"""Models that are not a table of independent rows, and the recipes that their refusals give."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from tests.gallery.example import refusal


def lagged(data):
    data = data.assign(**{f"x_{lag}": data["x"].shift(lag, fill_value=0) for lag in (1, 2)})
    with pm.Model() as model:
        carried = data[["x", "x_1", "x_2"]].to_numpy() @ pm.Beta("decay", 2, 2) ** np.arange(3)
        pm.Normal("obs", pm.Normal("b") * carried, 1, observed=data["y"])
    return model, data


@refusal("adstock.*context column", lagged)
def adstock(data):
    with pm.Model() as model:
        x, decay = pt.as_tensor(data["x"].values), pm.Beta("decay", 2, 2)
        lags = [pt.concatenate([pt.zeros(lag), x[: len(data) - lag]]) for lag in range(3)]
        carried = sum(decay**lag * values for lag, values in enumerate(lags))
        pm.Normal("obs", pm.Normal("b") * carried, 1, observed=data["y"])
    return model


def on_a_grid(data):
    data = data.assign(day=np.arange(len(data)) // 6)
    with pm.Model() as model:
        walk = pm.GaussianRandomWalk("walk", sigma=0.1, init_dist=pm.Normal.dist(), shape=20)
        pm.Normal(
            "obs",
            walk[data["day"].values] + pm.Normal("b") * data["x"].values,
            1,
            observed=data["y"],
        )
    return model, data


@refusal("'walk' is a walk along the rows.*grid of days", on_a_grid)
def walk(data):
    with pm.Model() as model:
        level = pm.GaussianRandomWalk(
            "walk", sigma=0.1, init_dist=pm.Normal.dist(), shape=len(data)
        )
        pm.Normal("obs", level + pm.Normal("b") * data["x"].values, 1, observed=data["y"])
    return model


@refusal("walk along the rows.*grid of days", on_a_grid)
def summed_steps(data):
    with pm.Model() as model:
        level = pm.Normal("steps", 0, 0.1, shape=len(data)).cumsum()
        pm.Normal("obs", level + pm.Normal("b") * data["x"].values, 1, observed=data["y"])
    return model


def whole(data):
    data = data.dropna()
    with pm.Model() as model:
        pm.Normal("obs", pm.Normal("b") * data["x"].values, 1, observed=data["y"])
    return model, data


@refusal("Minibatch.*whole arrays", whole)
def minibatch(data):
    with pm.Model() as model:
        x, y = pm.Minibatch(data["x"].values, data["y"].values, batch_size=10)
        pm.Normal("obs", pm.Normal("b") * x, 1, observed=y, total_size=len(data))
    return model


@refusal("masked array.*dropna", whole)
def masked(data):
    with pm.Model() as model, pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal(
            "obs",
            pm.Normal("b") * data["x"].values,
            1,
            observed=np.ma.masked_greater(data["y"].values, 2),
        )
    return model


def censoring(data):
    with pm.Model() as model:
        latent = pm.Normal.dist(pm.Normal("b") * data["x"].values, 1)
        pm.Censored("obs", latent, lower=-0.5, upper=2, observed=data["clipped"])
    return model, data


@refusal(r"split by a mask.*pm\.Censored", censoring)
def split(data):
    seen, x = (data["clipped"] < 2).values, data["x"].values
    with pm.Model() as model:
        slope = pm.Normal("b")
        pm.Normal("obs", slope * x[seen], 1, observed=data["clipped"][seen])
        pm.Potential("beyond", pm.logcdf(pm.Normal.dist(-slope * x[~seen], 1), -2))
    return model
