"""Published posteriors, fed row by row."""

import numpy as np
import pytest

import pmbandit as pb
from tests.posteriordb import POSTERIORS, REFERENCE_DRAWS
from tests.statistics import limit

DRAWS, TAIL = 3000, 0.05


def assert_tails(draws, lower, upper):
    """Check the shares beyond the reference's 5% and 95% points, which have errors of their own."""
    shares = np.array([np.mean(draws < lower, axis=0), np.mean(draws > upper, axis=0)])
    error = np.sqrt(TAIL * (1 - TAIL) * (1 / len(draws) + 1 / REFERENCE_DRAWS))
    assert np.abs(shares - TAIL).max() < limit(shares.size) * error, shares


def test_wrong_tails_fail_where_the_mean_and_sd_are_right():
    rng = np.random.default_rng(1)
    assert_tails(rng.normal(size=(DRAWS, 10)), -1.645, 1.645)
    with pytest.raises(AssertionError):
        assert_tails(rng.gamma(4, 0.5, (DRAWS, 10)) - 2, -1.645, 1.645)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pmbandit.SamplerWarning")  # Judged by the reference instead.
@pytest.mark.parametrize("sampler", ["nuts", "smc"])
@pytest.mark.parametrize("name", POSTERIORS)
def test_draws_match_the_reference(name, sampler):
    known = POSTERIORS[name]()
    if sampler == "smc" and not known.proper:
        pytest.skip("SMC needs a proper prior")
    rows, first = known.rows, known.first_rows
    bandit = pb.Bandit(
        known.model, known.actions, rows[:first], reward="f", sampler=sampler, random_seed=1
    )
    for row in range(first, len(rows)):
        bandit.ask()
        bandit.observe(rows[row : row + 1])
    draws = np.array([known.report(bandit.ask().theta) for _ in range(DRAWS)])
    mean, sd = known.reference["mean"].to_numpy(), known.reference["sd"].to_numpy()
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.15
    # One draw from far out in a heavy tail must not decide the sd.
    assert np.abs(((draws - mean) / sd).clip(-10, 10).std(axis=0) - 1).max() < 0.12
    assert_tails(draws, *known.reference[["q05", "q95"]].to_numpy().T)
