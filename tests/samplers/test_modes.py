"""Posteriors with separate modes: SMC weighs them rightly, and NUTS is not trusted alone."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pmbandit as pb
from pmbandit.samplers import choice
from tests.zoo import ZOO

MISSES = {"x": np.repeat([0.0, 0.25, 0.55, 0.62, 1.0], 4), "y": np.zeros(20)}
EDGES = [0, 0.25, 0.6, 1]


def bump_bandit(**options):
    problem = ZOO["bump"]()
    return pb.Bandit(problem.model, problem.actions, MISSES, reward="f", random_seed=1, **options)


def largest_error(decisions):
    peaks = np.linspace(0, 1, 4001)
    means = np.exp(-0.5 * ((MISSES["x"] - peaks[:, None]) / 0.05) ** 2)
    weights = special.softmax(stats.norm.logpdf(0, means, 0.2).sum(axis=1))
    exact = np.histogram(peaks, EDGES, weights=weights)[0]
    shares = np.histogram([d.action["x"] for d in decisions], EDGES)[0] / len(decisions)
    assert exact.min() > 0.05
    return np.abs(shares - exact).max()


def test_one_bandit_visits_each_mode_in_proportion():
    bandit = bump_bandit()
    decisions = [bandit.ask() for _ in range(2000)]
    assert isinstance(bandit.sampler, pb.SMC)
    assert "several separate modes" in repr(bandit)
    assert largest_error(decisions) < 0.05
    assert len({decision.theta["peak"] for decision in decisions}) > 1990


@pytest.mark.slow
def test_so_does_thompson_step_over_seeds():
    problem = ZOO["bump"]()
    arguments = (problem.model, problem.actions, MISSES)
    decisions = [pb.thompson_step(*arguments, reward="f", random_seed=s) for s in range(2000)]
    assert largest_error(decisions) < 0.05


def test_nuts_alone_misses_modes_and_warns():
    bandit = bump_bandit(sampler="nuts")
    with pytest.warns(pb.SamplerWarning, match="separate modes.*sampler='smc'"):
        decisions = [bandit.ask() for _ in range(100)]
    assert largest_error(decisions) > 0.05


def test_auto_leaves_nuts_when_restarts_disagree(monkeypatch):
    monkeypatch.setattr(choice, "LARGEST_FOR_SMC", 0)
    bandit = bump_bandit()
    assert isinstance(bandit.sampler, pb.NUTS)
    assert largest_error([bandit.ask() for _ in range(2000)]) < 0.05
    assert isinstance(bandit.sampler, pb.SMC)
    assert "restarts" in bandit.sampler_reason


@pytest.mark.slow
def test_a_peak_made_of_a_rise_and_a_fall_is_weighed_rightly():
    with pm.Model() as model:
        ratio = pm.Data("x", np.zeros(0)) / pm.LogNormal("peak", 0, 1.5)
        pm.Normal("obs", ratio * pm.math.exp(1 - ratio), 0.1, observed=pm.Data("y", np.zeros(0)))
    logs = np.linspace(-6, 6, 20001)
    errors = np.exp(1 - np.exp(-logs) - logs) - 0.5
    exact = special.softmax(stats.norm.logpdf(logs, 0, 1.5) + 10 * stats.norm.logpdf(errors / 0.1))
    bandit = pb.Bandit(model, [1.0], {"x": [1.0] * 10, "y": [0.5] * 10}, random_seed=1)
    share = np.mean([bandit.ask().theta["peak"] > 1 for _ in range(2000)])
    assert share == pytest.approx(exact[logs > 0].sum(), abs=0.06)
