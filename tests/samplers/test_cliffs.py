"""A log link on unscaled columns, where most starts have a log density like -1e200."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
import scipy

import pmbandit as pb
from pmbandit.samplers import chain, nuts
from pmbandit.samplers.diagnostics.stranded import deepest_draw

SDS = np.array([100.0, 1.0, 1.0, 1.0])
REPLICAS = 60


@cache
def regression():
    with pm.Model() as model:
        x, offset = pm.Data("x", np.zeros((0, 4))), pm.Data("offset", np.zeros(0))
        rate = pm.math.exp(offset + x @ pm.Normal("b", 0, SDS))
        pm.Poisson("count", rate, observed=pm.Data("y", np.zeros(0, dtype=int)))
    return model


def history(scale, offset):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(40), rng.uniform(-1.5, 1.5, (40, 3)) * scale])
    y = rng.poisson(30 * np.exp(x[:, 1:] @ np.array([0.3, -0.2, 0.1]) / scale))
    return {"x": x, "offset": np.full(40, offset), "y": y}


def moments(rows):
    """By importance sampling, around a weighted regression of the log counts."""
    x, y, offset = rows["x"], rows["y"], rows["offset"]
    covariance = np.linalg.inv((x.T * y) @ x + np.diag(SDS**-2))
    root = np.linalg.cholesky(covariance)
    z = scipy.stats.t.rvs(8, size=(100_000, 4), random_state=1)
    b = covariance @ (x.T @ (y * (np.log(y) - offset))) + z @ root.T
    eta = offset + b @ x.T
    logs = eta @ y - np.exp(eta).sum(axis=1) - ((b / SDS) ** 2).sum(axis=1) / 2
    weights = scipy.special.softmax(logs - scipy.stats.t.logpdf(z, 8).sum(axis=1))
    return weights @ b, np.cov(b.T, aweights=weights)


def first_draw(rows, seed):
    actions = {"x": rows["x"][:2], "offset": rows["offset"][:2]}
    return pb.Bandit(regression(), actions, rows, random_seed=seed).ask().theta["b"]


@pytest.mark.parametrize(("scale", "offset"), [(100, 0.0), (1000, 0.0), (1000, 200.0)])
def test_first_draws_are_right_and_unflagged(scale, offset):
    rows = history(scale, offset)
    mean, covariance = moments(rows)
    draws = np.array([first_draw(rows, seed) for seed in range(REPLICAS)])
    z = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    assert np.abs(z.mean(axis=1)).max() < 4 / np.sqrt(REPLICAS)
    assert abs((z**2).mean() - 1) < 4 * np.sqrt(2 / z.size)


@pytest.mark.parametrize(
    ("shift", "has_peak"), [(200.0, False), (-10.0, False), (-10.0, True)], ids=str
)
def test_chains_that_agree_in_the_wrong_place_are_flagged(monkeypatch, shift, has_peak):
    """The planted faults: a warm-up that ends at a shifted intercept, and a search that did too."""
    search, warm_up = nuts.search, chain.warm_up

    def failed(target, *arguments):
        result = search(target, *arguments)
        positions = result.peaks.positions + np.array([shift, 0, 0, 0])
        heights = target.log_densities(positions)
        found.append(result)
        stalled = result.peaks._replace(
            positions=positions, log_densities=heights, is_smooth=np.array([False])
        )
        return result if has_peak else result._replace(peaks=stalled)

    def stuck(moves, target, result, *arguments):
        warm = warm_up(moves, target, found[0], *arguments)
        warm.trace.positions[:, 0] += shift
        return warm

    found = []
    monkeypatch.setattr(nuts, "search", failed)
    monkeypatch.setattr(chain, "warm_up", stuck)
    with pytest.warns(pb.SamplerWarning, match="far below the posterior's peak"):
        first_draw(history(1, 0.0), 0)


@pytest.mark.parametrize("size", [1, 3, 30, 3000])
def test_a_true_draw_is_never_that_deep(size):
    assert scipy.stats.gamma.sf(deepest_draw(size), size) < 1e-12


def test_a_metric_that_collapses_is_explained(monkeypatch):
    monkeypatch.setattr(chain, "warm_up", lambda *_: np.linalg.inv(np.zeros((2, 2))))
    with pytest.raises(pb.SamplerError, match="to a scale near 1"):
        first_draw(history(1, 0.0), 0)
