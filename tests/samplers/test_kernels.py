"""The pieces of NUTS, against algebra and known distributions."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from pmbandit.model import compile_model
from pmbandit.samplers import metric
from pmbandit.samplers.kernels.streams import fill_normal, new_stream
from pmbandit.samplers.kernels.trajectory import advance, new_trace
from tests import models
from tests.statistics import FALSE_ALARM, assert_moments, lag_one


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 8), st.integers(0, 2**32))
def test_on_a_gaussian_the_metric_is_the_covariance_wherever_the_points_lie(size, seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, size)) + 3 * np.eye(size)
    covariance = root @ root.T + np.eye(size)
    positions = 5 + rng.exponential(size=(50, size))
    gradients = -np.linalg.solve(covariance, positions.T).T
    fit = metric.refit(np.diag(rng.uniform(0.5, 2, size)), positions, gradients, 1e-12)
    np.testing.assert_allclose(fit.factor.T @ fit.factor, covariance, atol=1e-4)
    assert fit.misfit() < 1e-6


def test_a_diagonal_metric_finds_each_scale():
    rng = np.random.default_rng(0)
    scales = rng.uniform(0.5, 3, metric.LARGEST_DENSE + 1)
    positions = rng.normal(size=(30, len(scales)))
    fit = metric.refit(np.ones((1, len(scales))), positions, -positions / scales**2, 0.0)
    np.testing.assert_allclose(fit.factor[0], scales)
    assert fit.misfit() < 1e-6


def test_the_kernels_normal_draws():
    draws = np.empty(100_001)
    fill_normal(new_stream(1), draws)
    assert stats.kstest(draws, "norm").pvalue > FALSE_ALARM
    assert abs(lag_one(draws**2)) < 0.012


@pytest.mark.parametrize(("step", "depth", "rows"), [(0.15, 10, 3), (1.5, 10, 1), (0.4, 2, 3)])
def test_one_transition_keeps_exact_draws_exact(step, depth, rows):
    """Large steps make the multinomial weights matter, and small ones the U-turn rules."""
    model = compile_model(models.beta_arms())
    starts = np.random.default_rng(0).logistic(size=(30_000, 3))
    factor = np.array([[1.0, 0.5, 0], [0, 2, 0], [0.3, 0, 1]]) if rows == 3 else np.ones((1, 3))
    target = (model.density.address, model.no_rows.addresses)
    trace = new_trace(*starts.shape)
    for seed, start in enumerate(starts):
        advance(*target, start, factor, step, depth, 0.0, 0.0, seed, trace[seed : seed + 1])
    ends = trace[:, :3]
    assert np.mean(ends != starts) > 0.7
    assert_moments(ends, 0, np.pi / np.sqrt(3))
