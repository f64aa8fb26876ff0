import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from pmbandit import theory
from pmbandit.errors import DataError
from tests.theory.oracles import brute_force_dimension, independent


def assert_witness(table, result):
    assert result.witness_epsilon >= result.epsilon
    assert len(result.witness) == result.value
    for i, action in enumerate(result.witness):
        assert independent(table, action, result.witness[:i], result.witness_epsilon**2 + 1e-11)
        assert not theory.is_dependent(table, action, result.witness[:i], result.witness_epsilon)


@pytest.mark.parametrize("n", range(1, 7))
def test_example_9_has_dimension_n_minus_one(n):
    table = np.eye(n, dtype=int)
    assert theory.eluder_dimension(table, 0.5).value == n - 1
    assert brute_force_dimension(table.tolist(), 0.5) == n - 1
    assert theory.eluder_dimension(table, 1).value == 0


@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.integers(1, 6),
    st.integers(1, 4),
    st.integers(0, 2**32),
    st.sampled_from([0.25, 1, 1.5, 2, 3]),
)
def test_random_classes_match_brute_force(functions, actions, seed, epsilon):
    table = np.random.default_rng(seed).integers(5, size=(functions, actions))
    exact = theory.eluder_dimension(table, epsilon)
    greedy = theory.greedy_eluder_dimension(table, epsilon)
    assert exact.value == brute_force_dimension(table.tolist(), epsilon)
    assert greedy.value <= exact.value <= actions
    assert theory.FiniteClass(table).eluder_upper_bound(epsilon) == exact.value
    assert theory.eluder_dimension(table * 0.1 + 0.7, epsilon * 0.1).value == exact.value
    assert_witness(table, exact)
    assert_witness(table, greedy)
    last = actions - 1
    assert theory.is_dependent(table, last, [0], epsilon) != independent(
        table, last, [0], epsilon**2
    )


def test_a_larger_scale_can_give_a_longer_sequence():
    # Every pair differs by 1 or more everywhere, so ε' = 0.5 alone would give 1.
    table = [[0, 0], [1, 3], [3, 1]]
    assert theory.is_dependent(table, 1, [0], 0.5)
    assert theory.is_dependent(table, 0, [1], 0.5)
    result = theory.eluder_dimension(table, 0.5)
    assert (result.value, result.witness_epsilon) == (2, 1)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 3), st.integers(0, 2**32), st.floats(0.01, 1), st.booleans())
def test_greedy_exact_and_closed_form_are_ordered(dimension, seed, epsilon, linear):
    points = np.random.default_rng(seed).normal(size=(17, dimension))
    points /= np.linalg.norm(points, axis=1).max()
    table = points[:10] @ points[10:].T
    norms = {"parameter_norm": 1, "feature_norm": 1}
    functions = theory.LinearClass(dimension, **norms)
    if not linear:
        table = np.tanh(table)
        functions = theory.GeneralizedLinearClass(
            dimension, **norms, least_slope=0.41, greatest_slope=1
        )
    exact = theory.eluder_dimension(table, epsilon)
    assert theory.greedy_eluder_dimension(table, epsilon).value <= exact.value
    assert exact.value <= functions.eluder_upper_bound(epsilon)
    assert_witness(table, exact)


def test_large_classes_are_refused_but_bracketed():
    table = np.eye(40)
    with pytest.raises(DataError, match="greedy_eluder_dimension"):
        theory.eluder_dimension(table, 0.5)
    with pytest.raises(DataError, match="too many"):
        theory.eluder_dimension(np.arange(33 * 12).reshape(33, 12), 0.5)
    assert theory.greedy_eluder_dimension(table, 0.5).value == 39
    assert theory.FiniteClass(table).eluder_upper_bound(0.5) == 40


def test_lower_bounds_say_so():
    assert "lower bound" in str(theory.greedy_eluder_dimension(np.eye(3), 0.5))
    assert "lower bound" in str(theory.eluder_dimension(theory.PriorDraws(np.eye(3)), 0.5))
    assert "lower bound" not in str(theory.eluder_dimension(np.eye(3), 0.5))


@pytest.mark.parametrize(
    ("values", "epsilon", "message"),
    [
        ([1, 2], 1, "one row a function"),
        ([[1, np.nan]], 1, "NaN"),
        ([["a"]], 1, "numbers"),
        ([[1]], 0, "epsilon"),
    ],
)
def test_bad_input(values, epsilon, message):
    with pytest.raises(DataError, match=message):
        theory.eluder_dimension(values, epsilon)
