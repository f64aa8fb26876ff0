"""Published posteriors, fed row by row."""

import numpy as np
import pytest

import pmbandit as pb
from tests.posteriordb import POSTERIORS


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
    draws = np.array([known.report(bandit.ask().theta) for _ in range(3000)])
    mean, sd = known.reference["mean"].to_numpy(), known.reference["sd"].to_numpy()
    assert np.abs((draws.mean(axis=0) - mean) / sd).max() < 0.15
    assert np.abs(draws.std(axis=0) / sd - 1).max() < 0.12
