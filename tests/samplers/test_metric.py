"""Metrics and their fits, against linear algebra."""

import numba
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.kernels.integrator import drift, whiten_gradient
from pmbandit.samplers.settings import METRICS

SEEDS = st.integers(0, 2**32)
QUICK = settings(derandomize=True, deadline=None, max_examples=30)
LARGE = METRICS.largest_dense + 72


def matrix(root, size):
    return metric.offsets(root, np.eye(size))


@numba.njit
def by_kernels(root, momentum, out, position, force):
    drift(root, position, momentum, 0.5)
    whiten_gradient(root, out, force)


def random_low_rank(size, stretches, rng):
    directions = np.linalg.qr(rng.normal(size=(size, len(stretches))))[0].T
    return metric.low_rank(rng.uniform(0.5, 3, size), directions, np.array(stretches))


def conditioning(root, truth, size):
    return np.linalg.cond(metric.whiten(root, matrix(truth, size)))


@QUICK
@given(st.integers(1, 8), SEEDS)
def test_on_a_gaussian_the_metric_is_the_covariance_wherever_the_points_lie(size, seed):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(size, size)) + 3 * np.eye(size)
    covariance = root @ root.T + np.eye(size)
    positions = 5 + rng.exponential(size=(50, size))
    gradients = -np.linalg.solve(covariance, positions.T).T
    fit = fisher.refit(np.diag(rng.uniform(0.5, 2, size)), positions, gradients, 1e-12)
    np.testing.assert_allclose(fit.covariance_root.T @ fit.covariance_root, covariance, atol=1e-4)
    assert fit.non_gaussianity < 1e-6


@QUICK
@given(st.integers(4, 9), SEEDS)
def test_a_low_rank_root_acts_as_its_matrix_does_here_and_in_the_kernels(size, seed):
    rng = np.random.default_rng(seed)
    root, vector = random_low_rank(size, [0.01, 30.0], rng), rng.normal(size=size)
    dense = matrix(root, size)
    for function in (metric.whiten, metric.whitened_gradients):
        np.testing.assert_allclose(function(root, vector), function(dense, vector), atol=1e-9)
    np.testing.assert_allclose(metric.marginal_scales(root), metric.marginal_scales(dense))
    assert metric.log_volume(root) == pytest.approx(metric.log_volume(dense))
    position, force = np.zeros(size), np.empty(size)
    by_kernels(root, vector, np.concatenate([[0, 0], vector]), position, force)
    np.testing.assert_allclose([position, force], [vector @ dense / 2, dense @ vector], atol=1e-9)


@pytest.mark.parametrize("stretches", [[], [0.01], [50.0, 0.02, 0.05]])
def test_low_rank_fits_find_strong_correlations(stretches):
    rng = np.random.default_rng(0)
    truth, root = random_low_rank(LARGE, stretches, rng), metric.diagonal(np.ones(LARGE))
    inverse = np.linalg.inv(matrix(truth, LARGE))
    for _ in range(12):
        noise = rng.normal(size=(fisher.points_needed(LARGE), LARGE))
        root = fisher.refit(
            root, metric.offsets(truth, noise), -noise @ inverse.T, 2.0
        ).covariance_root
    assert conditioning(root, truth, LARGE) < 10
    assert len(root) <= 1 + 4 * len(stretches)
    best_diagonal = metric.diagonal(metric.parts(truth)[0])
    assert conditioning(best_diagonal, truth, LARGE) >= (99 if stretches else 0.99)
