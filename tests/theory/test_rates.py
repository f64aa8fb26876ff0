import pytest

from pmbandit import theory
from pmbandit.errors import DataError


def test_exponents():
    assert [theory.smooth_upper_rate(m).exponent for m in (0, 1)] == [5 / 6, 23 / 30]
    assert [theory.smooth_lower_rate(m).exponent for m in (0, 1)] == [2 / 3, 3 / 5]
    assert theory.smooth_upper_rate(0).label == "upper rate T^(5/6)"
    for rate in (theory.smooth_upper_rate, theory.smooth_lower_rate):
        assert 0.5 < rate(10**6).exponent < 0.50001


def test_rates_by_hand():
    assert theory.linear_rate(3)(100) == pytest.approx(30 * 4.605170)
    assert theory.linear_rate(8, nonzero=2)(100) == pytest.approx(40)
    assert theory.generalized_linear_rate(3, slope_ratio=2)(100) == pytest.approx(60 * 9.882539)
    assert theory.smooth_eluder_rate(1)(100) == pytest.approx(10)
    assert theory.smooth_eluder_rate(1).quantity == "eluder dimension"


def test_a_rescaled_rate_is_still_a_rate():
    rate = theory.smooth_lower_rate(0).through(8, 10)
    assert rate([8, 64]) == pytest.approx([10, 40])
    assert rate.kind == "rate"
    assert not isinstance(rate, theory.RegretBound)
    with pytest.raises(DataError, match="later horizon"):
        theory.linear_rate(2).through(1, 1)
