import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from pmbandit import theory
from pmbandit.errors import DataError


def steepest(instance):
    """The largest divided difference of orders 1 to M + 1, across the bump and its edges."""
    reach = 1.2 * instance.half_width
    low, high = max(instance.maximizer - reach, 0), min(instance.maximizer + reach, 1)
    x, step = np.linspace(low, high, 201, retstep=True)
    values = replace(instance, baseline=0).mean(x)
    orders = range(1, instance.smoothness + 2)
    return max(np.abs(np.diff(values, order)).max() / step**order for order in orders)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.integers(1, 10**7),
    st.integers(0, 4),
    st.floats(0.1, 1e4),
    st.floats(0.1, 5),
    st.floats(0, 1),
)
def test_instances_lie_in_the_class(horizon, smoothness, lipschitz, ceiling, maximizer):
    instance = theory.hard_instance(
        horizon, smoothness=smoothness, lipschitz=lipschitz, ceiling=ceiling, maximizer=maximizer
    )
    values = instance.mean(np.linspace(0, 1, 500))
    assert 0 <= values.min() <= values.max() <= instance.maximum <= ceiling
    assert instance.mean(maximizer) == instance.maximum
    # The lower limit shows that a bump twice as high would fail.
    assert 0.6 * lipschitz < steepest(instance) <= lipschitz * (1 + 1e-4)


def test_equation_8_by_hand():
    # δ³ = σ²L/(2T) = 1/1000
    instance = pickle.loads(pickle.dumps(theory.hard_instance(1000, lipschitz=2, maximizer=0.3)))
    assert instance.mean([0.2, 0.275, 0.3, 0.35]) == pytest.approx([0.5, 0.55, 0.6, 0.5])


@pytest.mark.parametrize("smoothness", range(4))
def test_missing_the_bump_costs_the_lower_rate(smoothness):
    short, long = (
        horizon * theory.hard_instance(horizon, smoothness=smoothness, lipschitz=100).height
        for horizon in (10**5, 10**6)
    )
    assert np.log10(long / short) == pytest.approx(theory.smooth_lower_rate(smoothness).exponent)


def test_bad_instances():
    with pytest.raises(DataError, match="maximizer"):
        theory.hard_instance(10, maximizer=2)
    with pytest.raises(DataError, match=r"\[0, 1\]"):
        theory.hard_instance(10).mean(1.5)
