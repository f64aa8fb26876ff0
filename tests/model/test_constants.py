"""Models that differ only in numbers and sizes share their code, and nothing else."""

from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor
import pytest
from hypothesis import Phase, given, settings, strategies as st
from scipy import stats
from scipy.special import expit

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.graphs import constants
from pmbandit.rows.compression import compressed
from pmbandit.samplers.target import Target
from tests.statistics import assert_moments


def shop(mean, sd, rate, features):
    with pm.Model() as model:
        arm, y = pm.Data("arm", np.zeros(0, int)), pm.Data("y", np.zeros(0, int))
        weights = pm.Normal("weights", mean, sd, shape=features.shape[1])
        logit = pm.Exponential("gain", rate) * (pm.Data("features", features) @ weights)
        pm.Bernoulli("sold", logit_p=logit[arm], observed=y)
    return compile_model(model, None)


def assert_scipys_density(mean, sd, rate, arms, width):
    rng = np.random.default_rng(arms)
    features, arm, y = (
        rng.normal(size=(arms, width)),
        rng.integers(arms, size=9),
        rng.random(9) < 0.5,
    )
    model = shop(mean, sd, rate, features)

    def exact(position):
        theta = model.layout.values(model.constrain(position))
        chances = expit(theta["gain"] * (features @ theta["weights"]))[arm]
        return (
            stats.norm.logpdf(theta["weights"], mean, sd).sum()
            + stats.expon.logpdf(theta["gain"], scale=1 / rate)
            + np.log(theta["gain"])
            + stats.bernoulli.logpmf(y, chances).sum()
        )

    rows, at = model.rows.read({"arm": arm, "y": y}, "rows"), rng.normal(size=width + 1) / 2
    [height], [slope] = Target(
        model, compressed(model.schema, rows, potentials=True)
    ).with_gradients(at[None])
    assert height == pytest.approx(exact(at))
    steps = 1e-6 * np.eye(len(at))
    assert slope == pytest.approx([(exact(at + h) - exact(at - h)) / 2e-6 for h in steps], abs=1e-4)
    return model


@settings(max_examples=6, phases=[Phase.generate], deadline=None, derandomize=True)
@given(
    st.sampled_from([0, 1, -1, 0.3]),
    st.sampled_from([1, 2, 0.5, 7.3]),
    st.sampled_from([1, 2, 0.2]),
    st.integers(2, 40),
    st.integers(2, 6),
)
def test_any_numbers_and_sizes_give_scipys_density(mean, sd, rate, arms, width):
    assert_scipys_density(mean, sd, rate, arms, width)


def test_other_numbers_and_sizes_share_the_code_but_not_a_checkpoint():
    cases = [(0, 1, 1, 5, 3), (0.4, 2.5, 3, 5, 3), (0, 1, 1, 9, 3), (0, 1, 1, 5, 7)]
    models = [assert_scipys_density(*case) for case in cases]
    assert len({model.density._key for model in models}) == 1
    assert len({model.density_key for model in models}) == len(cases)


def test_the_density_check_fails_if_numbers_are_mixed_up(monkeypatch):
    wrong = SimpleNamespace(
        shared=lambda v, shape: pytensor.shared(np.array(1.01 * v), shape=shape)
    )
    monkeypatch.setattr(constants, "pytensor", wrong)
    with pytest.raises(AssertionError):
        assert_scipys_density(0.45, 2.2, 3, 5, 3)


@pytest.mark.slow
def test_a_model_with_more_columns_and_numbers_than_a_call_can_gather():
    sds = 1 + np.arange(34) / 10
    with pm.Model() as model:
        theta = pm.Normal("theta", 0, 1, shape=len(sds))
        mean = sum(pm.Data(f"x{n}", np.zeros(0)) * theta[n] * sd for n, sd in enumerate(sds))
        pm.Normal("reward", mean, 1, observed=pm.Data("y", np.zeros(0)))
    table = {f"x{n}": column for n, column in enumerate(np.eye(len(sds)))}
    bandit = pb.Bandit(model, table, table | {"y": np.ones(len(sds))}, random_seed=1)
    draws = [decision.theta["theta"] for decision in bandit.ask_batch(500)]
    assert_moments(draws, sds / (1 + sds**2), (1 + sds**2) ** -0.5)
