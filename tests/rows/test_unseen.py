"""NaN means "not seen", for a row of a slate and for an entry of an array."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.rows.compression import compressed
from pmbandit.samplers.target import Target
from tests import models
from tests.log.helpers import Clock
from tests.statistics import assert_moments

NAN = np.nan
SLATES = pb.TopK({"arm": [*"ABC"]}, 3)
SCALES = {"scale": [1.0, 2.0]}


@cache
def vector(family="lognormal"):
    with pm.Model() as model:
        means = pm.Data("scale", np.zeros(0))[:, None] * pm.Normal("mu", shape=3)
        y = pm.Data("y", np.zeros((0, 3)))
        if family == "lognormal":
            pm.LogNormal("obs", means, 1, observed=y)
        else:
            pm.MvNormal("obs", means, 0.5 + np.eye(3), observed=y)
        pm.Deterministic("f", means.sum(axis=1))
    return model


def vector_bandit(**options):
    return pb.Bandit(vector(), {"scale": [1.0]}, reward="f", random_seed=1, **options)


def assert_normal_means(bandit, logs):
    """Compare the draws with the closed form, for rows whose scale is 1."""
    precisions = 1 + np.isfinite(logs).sum(axis=0)
    draws = [decision.theta["mu"] for decision in bandit.ask_batch(600)]
    assert_moments(draws, np.nansum(logs, axis=0) / precisions, precisions**-0.5)


def test_101_a_slate_teaches_only_the_rows_that_were_seen(tmp_path):
    with pm.Model() as model:
        rates = pm.Beta("p", 1, 1, shape=4)[pm.Data("arm", np.zeros(0, int))]
        pm.Bernoulli("click", rates, observed=pm.Data("y", np.zeros(0, int)))
    arguments = model, pb.TopK({"arm": range(4)}, 4)
    bandit = pb.Bandit(*arguments, storage=tmp_path / "log")
    decision = bandit.ask()
    bandit.tell(decision, [0, 1, NAN, NAN])
    bandit.tell(bandit.ask(), [NAN] * 4)
    for each in (bandit, pb.Bandit(*arguments, storage=tmp_path / "log")):
        assert each.history.to_dict("list") == {"arm": [*decision.action["arm"][:2]], "y": [0, 1]}
        assert (each.decisions["status"] == "closed").all()


def test_a_deadline_does_not_fill_in_what_was_not_seen():
    clock, deadline = Clock(), pb.Deadline("1h", {"sold": 0})
    bandit = pb.Bandit(models.beta_arms(), SLATES, deadline=deadline, clock=clock)
    bandit.tell_batch(bandit.ask_batch(2), [[1, NAN, NAN], [NAN, 1, 1]])
    clock.advance(1)
    assert bandit.history["sold"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("policy", ["auto", pb.policies.IndependentThompson()], ids=str)
def test_101_so_does_a_slate_from_an_environment(policy):
    def top_only(columns, rng):
        rates = np.array([0.1, 0.1, 0.9])[np.searchsorted([*"ABC"], columns["arm"])]
        return rates, np.where(np.arange(len(rates)) < 1, rng.random(len(rates)) < rates, NAN)

    slates, options = pb.TopK({"arm": [*"ABC"]}, 2), {"horizon": 60, "random_seed": 1}
    result = pb.simulate(
        models.beta_arms(), slates, environment=top_only, policies={"p": policy}, **options
    )
    assert result["outcome_sold"].isnull().all(["policy", "trial", "round"]).values.tolist() == [
        0,
        1,
    ]
    assert result["regret"][..., 30:].mean() < 0.1


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32))
def test_an_arrays_likelihood_is_that_of_its_seen_entries(seed):
    rng, model = np.random.default_rng(seed), compile_model(vector(), "f")
    scale, mu = rng.choice([1.0, 2.0], 25), rng.normal(size=3)
    y = np.where(rng.random((25, 3)) < 0.4, NAN, rng.choice([0.5, 3.0], (25, 3)))
    y[np.isnan(y).all(axis=1), 2] = 1.0
    rows = model.rows.read({"scale": scale, "y": y}, "the rows")
    target = Target(model, compressed(model.schema, rows, potentials=True))
    means = scale[:, None] * mu
    exact = np.nansum(stats.lognorm.logpdf(y, 1, scale=np.exp(means)))
    assert target.log_likelihoods(mu[None]) == pytest.approx(exact)
    gradient = np.nansum(scale[:, None] * (np.log(y) - means), axis=0) - mu
    np.testing.assert_allclose(target.with_gradients(mu[None])[1][0], gradient)


@pytest.mark.parametrize(
    "options", [{}, {"window": 9}, {"deadline": pb.Deadline("1h", {"y": [1] * 3})}], ids=str
)
def test_101_an_array_teaches_only_the_entries_that_were_seen(tmp_path, options):
    logs, clock = np.array([[NAN, 2, 1], [NAN, 3, NAN], [-2, NAN, NAN]]), Clock()
    bandit = vector_bandit(storage=tmp_path / "log", clock=clock, **options)
    for outcome in np.exp(logs):
        bandit.tell(bandit.ask(), outcome)
    clock.advance(1)
    assert (bandit.decisions["status"] == "told").all()
    np.testing.assert_allclose(np.log(np.stack(bandit.history["y"])), logs)
    assert_normal_means(vector_bandit(storage=tmp_path / "log", clock=clock), logs)


def test_an_entry_that_a_sheet_adds_later_is_learnt():
    bandit = vector_bandit()
    bandit.tell(bandit.ask(), [NAN, np.exp(2), NAN])
    bandit.tell_table({"id": [0], "y[0]": [np.exp(-3)]})
    assert_normal_means(bandit, np.array([[-3, 2, NAN]]))


def test_the_check_and_the_report_read_the_seen_entries():
    rng = np.random.default_rng(0)
    y = np.where(rng.random((300, 3)) < [0.5, 0.5, 0], NAN, rng.lognormal([1, 0, -1], 1, (300, 3)))
    bandit = vector_bandit(history={"scale": np.ones(300), "y": y})
    assert bandit.check().passed and "nan" not in bandit.report().html.lower().split()
    y[:, 0] **= 3
    assert "'y[0]'" in vector_bandit(history={"scale": np.ones(300), "y": y}).check().faults[0]


def test_a_joint_likelihood_needs_every_entry():
    bandit = pb.Bandit(vector("mvnormal"), SCALES, reward="f")
    with pytest.raises(pb.DataError, match=r"needs every entry.*independently"):
        bandit.tell(bandit.ask(), [1, NAN, 2])
