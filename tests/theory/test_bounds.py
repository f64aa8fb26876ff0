import pickle
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from pmbandit import theory
from pmbandit.errors import DataError
from tests.theory import oracles

LINE = theory.LinearClass(1, parameter_norm=0.5, feature_norm=1)


def test_bounds_by_hand():
    # 8 + 4 √(400 × 29.63102)
    assert theory.finite_action_bound(4)(100) == pytest.approx(443.475, rel=1e-5)
    assert theory.finite_action_bound(4, reward_range=(-1, 2))(1) == pytest.approx(39.9411, 1e-5)
    # γ = ln 6; 1 + 2 √(10 × 1.791759 × ln(202/2.506628) / 0.693147), the log being 4.389329
    assert theory.information_gain_bound(np.eye(2), 10, sigma=1) == pytest.approx(np.log(6))
    assert theory.gaussian_process_bound(np.eye(2), sigma=1)(10) == pytest.approx(22.3037, 1e-5)
    # Dimension 2: 1 + 3 + 4 √(2 × 2 × 6.396930 × 100), with ln 600 = 6.396930
    for bound in (theory.finite_class_bound, theory.eluder_bound):
        assert bound(np.eye(3), sigma=0.5)(100) == pytest.approx(206.337, rel=1e-5)
    # κ = α = 0. b = 1 caps λ at 1/2, so β = ln 60000 / (0.5 × 0.75) = 29.33893: 3 + 400 √(2β)
    bound = theory.sub_exponential_bound(np.eye(3), sigma=0.5, b=1)
    assert bound(10_000) == pytest.approx(3067.06, rel=1e-5)


def test_free_parameters_are_optimised():
    scales, horizon = np.geomspace(1e-7, 1, 500), 10**6
    options = {"sigma": 1, "delta": 0.5 / horizon}

    def equation_4(kappa, beta):
        dimension = LINE.eluder_upper_bound(kappa)
        return horizon * kappa + dimension + 1 + 4 * np.sqrt(dimension * beta * horizon)

    beta = min(theory.sub_gaussian_radius(LINE, horizon, alpha=a / 100, **options) for a in scales)
    best = equation_4(1 / horizon, beta)
    assert theory.eluder_bound(LINE, sigma=1)(horizon) == pytest.approx(best, rel=1e-3)
    beta = min(
        theory.sub_exponential_radius(LINE, horizon, b=1, alpha=a / 100, **options) for a in scales
    )
    best = equation_4(scales, beta).min()
    assert theory.sub_exponential_bound(LINE, sigma=1, b=1)(horizon) == pytest.approx(best, 1e-3)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 4), st.integers(1, 5), st.floats(0.05, 3), st.integers(0, 2**32))
def test_information_gain_bound_exceeds_every_design(rank, horizon, sigma, seed):
    features = np.random.default_rng(seed).normal(size=(4, rank)) * 0.3 ** np.arange(rank)
    covariance = features @ features.T
    best = max(
        np.linalg.slogdet(np.eye(horizon) + covariance[np.ix_(design, design)] / sigma**2)[1] / 2
        for design in combinations_with_replacement(range(4), horizon)
    )
    assert theory.information_gain_bound(covariance, horizon, sigma=sigma) >= best - 1e-9


def problem(name, horizon, trials, rng):
    """Return a bound, and regrets on a problem that meets its assumptions."""
    table, size = rng.random((20, 5)), (horizon, trials, rng)
    if name == "finite_action":
        return theory.finite_action_bound(5), oracles.beta_bernoulli_regrets(5, *size)
    if name == "gaussian_process":
        covariance = np.exp(-(np.subtract.outer(range(10), range(10)) ** 2) / 4)
        regrets = oracles.gaussian_regrets(covariance, 0.5, *size)
        return theory.gaussian_process_bound(covariance, sigma=0.5), regrets
    if name == "finite_class":
        regrets = oracles.normal_thompson(table, 0.5, *size)[-1]
        return theory.finite_class_bound(table, sigma=0.5), regrets
    if name == "sub_exponential":
        regrets = oracles.laplace_thompson(table, 0.25, *size)[-1]
        return theory.sub_exponential_bound(table, sigma=0.5, b=0.36), regrets
    points = rng.normal(size=(120, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    regrets = oracles.normal_thompson(points[:100] @ points[100:].T, 0.5, *size)[-1]
    functions = theory.LinearClass(3, parameter_norm=1, feature_norm=1)
    return theory.eluder_bound(functions, sigma=0.5), regrets


@pytest.mark.parametrize(
    "name", ["finite_action", "gaussian_process", "finite_class", "sub_exponential", "eluder"]
)
def test_bounds_lie_above_bayesian_regret(name):
    horizon, trials = 1000, 200
    bound, regrets = problem(name, horizon, trials, np.random.default_rng(0))
    totals = regrets.cumsum(axis=1)
    mean, error = totals.mean(axis=0), totals.std(axis=0, ddof=1) / np.sqrt(trials)
    limits = pickle.loads(pickle.dumps(bound))(np.arange(1, horizon + 1))
    print(f"{name}: regret {mean[-1]:.1f} ± {error[-1]:.1f}, bound {limits[-1]:.0f}")
    assert bound.kind == "bound"
    assert (limits > mean + 4 * error).all()
    assert mean[-1] > 4 * error[-1]


@pytest.mark.parametrize(
    "bound",
    [theory.eluder_bound, theory.finite_class_bound, partial(theory.sub_exponential_bound, b=1)],
)
def test_class_bounds_refuse_lower_bounds(bound):
    draws = theory.PriorDraws(np.eye(3))
    greedy = theory.greedy_eluder_dimension(np.eye(3), 0.1)
    for lower in (draws, greedy, theory.eluder_dimension(draws, 0.1)):
        with pytest.raises(DataError, match="only a lower bound"):
            bound(lower, sigma=1)
    with pytest.raises(DataError, match="sigma"):
        bound(np.eye(3), sigma=-1)
    assert 0 <= bound([[2.0, 2.0]], sigma=1)(10) <= 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.finite_action_bound(np.inf), "actions"),
        (lambda: theory.finite_action_bound(2, reward_range=(0, np.inf)), "unbounded"),
        (lambda: theory.finite_action_bound(2)([0, 1]), "horizons"),
        (lambda: theory.gaussian_process_bound(2 * np.eye(2), sigma=1), "at most 1"),
        (lambda: theory.gaussian_process_bound([[1, 2], [2, 1]], sigma=1), "semi-definite"),
        (lambda: theory.finite_class_bound(LINE, sigma=1), "finite class"),
        (lambda: theory.FiniteClass(theory.PriorDraws(np.eye(2))), "lower bound"),
    ],
)
def test_broken_assumptions_are_refused(call, message):
    with pytest.raises(DataError, match=message):
        call()
