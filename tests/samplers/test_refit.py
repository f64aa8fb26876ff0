"""PyMC's own samplers, on a copy of the model."""

import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from tests import models
from tests.models import ONE_ARM
from tests.samplers import hard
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


FAR = {"arm": [0] * 70, "y": np.random.default_rng(0).normal(20, 0.5, 70)}


def test_a_mode_that_pymc_would_miss_is_found_or_flagged():
    decision = pb.thompson_step(hard.unknown_noise(), range(2), FAR, sampler="refit", random_seed=1)
    assert decision.theta["mu"][0] == pytest.approx(20, abs=0.5)
    with pytest.warns(pb.SamplerWarning, match="particles of pm.sample_smc"):
        pb.thompson_step(
            hard.unknown_noise(), range(2), FAR, sampler=pb.Refit(method="smc"), random_seed=1
        )


def test_chains_with_latent_variables_are_compared():
    with pm.Model() as model:
        x = hard.column("x")
        f = pm.Deterministic("f", pm.Normal("w", 0, 3) ** 2 * x)
        pm.Normal(
            "reward",
            f + pm.Normal("shift", 0, 0.1, shape=x.shape[0]),
            0.1,
            observed=hard.column("y"),
        )
    bandit = pb.Bandit(model, [1.0], {"x": [1.0] * 5, "y": [4.0] * 5}, reward="f", random_seed=1)
    with pytest.warns(pb.SamplerWarning, match="did not come to agree"):
        for _ in range(3):
            bandit.ask()
