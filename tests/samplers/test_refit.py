"""PyMC's own samplers, on a copy of the model."""

import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from tests import models
from tests.models import ONE_ARM
from tests.statistics import assert_moments

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "sampler",
    [pb.Refit(), pb.Refit(method="smc"), pb.Refit(step=lambda model: pm.Slice([model["mu"]]))],
    ids=["nuts", "smc", "own step"],
)
def test_each_method_gives_the_closed_form(sampler):
    history = {"y": [1.0, 2.0, 3.0]}
    bandit = pb.Bandit(models.normal_mean(), ONE_ARM, history, sampler=sampler, random_seed=1)
    assert bandit.ask().value != bandit.ask().value
    assert_moments(bandit.posterior(1000).posterior["mu"].values[:, ::10].ravel(), 1.5, 0.5)
    assert len(models.normal_mean()["y"].get_value()) == 0


def test_a_latent_variable_for_each_row_goes_to_refit():
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0))
        f = pm.Deterministic("f", pm.Normal("beta") * x)
        pm.Normal("reward", f + pm.Normal("shift", shape=x.shape[0]), 1, observed=y)
    bandit = pb.Bandit(model, [1.0], reward="f", random_seed=1)
    assert isinstance(bandit.sampler, pb.Refit)
    assert list(bandit.ask().theta) == ["beta"]
    bandit.observe({"x": [1.0] * 6, "y": [2.0] * 6})  # Equal rows, each with a shift of its own.
    assert_moments(bandit.posterior(1000).posterior["beta"].values[:, ::10].ravel(), 1.5, 0.5)
    with pytest.raises(pb.ModelError, match=r"'shift' has one value a row.*sampler='refit'"):
        pb.thompson_step(model, [1.0], reward="f", sampler="nuts")
