"""The measure of mixing, on series whose autocorrelation is known."""

import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import signal

from pmbandit.samplers.diagnostics.mixing import Mixing, autocorrelations
from pmbandit.samplers.settings import INDEPENDENCE


def autoregression(correlation, shape, rng):
    noise = math.sqrt(1 - correlation**2) * rng.normal(size=shape)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


def mixing_of(series, thinning=1, longest=64):
    count, length, size = series.shape
    chains = np.arange(count).repeat(length)
    return Mixing(autocorrelations(series.reshape(-1, size), chains, size - 1, thinning, longest))


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.floats(0.5, 0.95), st.sampled_from([1, 8]), st.integers(0, 2**32))
def test_the_count_is_what_geometric_decay_needs(correlation, thinning, seed):
    series = autoregression(correlation, (4, 8000, 3), np.random.default_rng(seed))
    exact = thinning * math.log(0.035) / math.log(correlation)
    assert 0.9 * exact < mixing_of(series, thinning, 16).needed() < 1.25 * exact


def test_a_faint_slow_part_is_not_hidden_by_a_fast_one():
    rng = np.random.default_rng(0)
    series = rng.normal(size=(4, 8000, 3))
    series[..., 2:] += 0.5 * autoregression(0.99, (4, 8000, 1), rng)
    assert mixing_of(series).needed() > 80
    assert mixing_of(series, longest=1).with_margin(2) == INDEPENDENCE.fewest_transitions


@pytest.mark.parametrize("fault", [None, "apart", "wider", "still"])
def test_chains_that_disagree_look_stuck(fault):
    series = np.random.default_rng(0).normal(size=(4, 128, 200))
    series[0, :, 7] = {"apart": series[0, :, 7] + 5, "wider": series[0, :, 7] * 30}.get(
        fault, series[0, :, 7]
    )
    if fault == "still":
        series[..., 7] = 1.0
    assert mixing_of(series).is_stuck() == (fault is not None)


def test_restarts_from_independent_points_do_not_hide_slow_mixing():
    """SMC starts each draw from a particle, so its chain is many short ones."""
    series = autoregression(0.8, (5000, 54, 3), np.random.default_rng(0))[:, -4:]
    exact = math.log(0.035) / math.log(0.8)
    assert mixing_of(series, longest=2).needed() == pytest.approx(exact, rel=0.15)
    assert mixing_of(series.reshape(1, -1, 3), longest=2).needed() < 0.6 * exact
