import numpy as np
import pytest

from pmbandit import theory
from pmbandit.errors import DataError


def test_linear_by_hand():
    functions = theory.LinearClass(2, parameter_norm=1, feature_norm=3)
    # 6 × 1.581977 × ln(3 + 3 × 6²) + 1, with ln 111 = 4.709530
    assert functions.eluder_upper_bound(1) == pytest.approx(45.7022, rel=1e-5)
    # (1 + 6/2)² = 16
    assert functions.log_covering_number(2) == pytest.approx(np.log(16))


def test_generalized_linear_by_hand():
    functions = theory.GeneralizedLinearClass(
        2, parameter_norm=1, feature_norm=3, least_slope=0.25, greatest_slope=0.5
    )
    # r = 2: 24 × 1.581977 × ln(12 + 12 × 3²) + 1, with ln 120 = 4.787492
    assert functions.eluder_upper_bound(1) == pytest.approx(182.769, rel=1e-5)
    assert functions.log_covering_number(1) == pytest.approx(np.log(16))


def test_a_finite_class_counts_distinct_functions():
    functions = theory.FiniteClass([[1, 3], [1, 3], [2, 0]])
    assert (functions.size, functions.span) == (2, 3)
    assert functions.log_covering_number(0) == pytest.approx(np.log(2))


def test_bad_classes():
    with pytest.raises(DataError, match="parameter_norm"):
        theory.LinearClass(2, parameter_norm=np.inf, feature_norm=1)
    with pytest.raises(DataError, match="least_slope"):
        theory.GeneralizedLinearClass(
            2, parameter_norm=1, feature_norm=1, least_slope=0, greatest_slope=1
        )
