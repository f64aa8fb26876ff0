"""Compare draws with known answers, by their Monte Carlo error."""

import numpy as np
from scipy import integrate, stats

FALSE_ALARM = 1e-3
"""The chance that one call fails on right draws, however many comparisons it makes."""


def limit(comparisons=1):
    return stats.norm.isf(FALSE_ALARM / (2 * comparisons))


def moment_scores(draws, mean, sd):
    """Return z-scores of the mean and of the variance of each column of independent draws."""
    standard = (np.asarray(draws, dtype=float) - mean) / sd
    root = np.sqrt(len(standard))
    squares = standard**2
    mean_square = squares.mean(axis=0)
    # A few draws understate the squares' spread, so it is held to a Normal's at least.
    error = np.maximum(squares.std(axis=0) / mean_square, np.sqrt(2)) / root
    # Their mean is skewed, and its cube root is not (Wilson and Hilferty).
    cube_root = (np.cbrt(mean_square) - 1 + error**2 / 9) * 3 / error
    return np.array([standard.mean(axis=0) * root, cube_root])


def assert_moments(draws, mean, sd):
    scores = moment_scores(draws, mean, sd)
    assert np.abs(scores).max() < limit(scores.size), f"z-scores of mean and variance: {scores}"


def assert_shares(choices, expected, *, slack=0.0):
    """Check how often each position was chosen. `slack` allows for a rounded expectation."""
    counts = np.bincount(choices, minlength=len(expected))
    shares, expected = counts / len(choices), np.asarray(expected)
    error = np.sqrt(expected * (1 - expected) / len(choices))
    assert np.all(np.abs(shares - expected) <= limit(len(expected)) * error + slack), shares


def chances_of_being_best(rates):
    """By quadrature, for independent rates whose largest is surely over 0.05."""

    def density(p):
        return rates.pdf(p) * rates.cdf(p).prod() / rates.cdf(p)

    return integrate.quad_vec(density, 0.05, 1)[0]


def lag_one(series):
    return np.corrcoef(series[1:], series[:-1])[0, 1]


def assert_independent(draws, promised=0.035):
    """Check each column's lag-1 autocorrelation, and its distance's, against the promise."""
    columns = np.reshape(draws, (len(draws), -1))
    scores = stats.norm.ppf((stats.rankdata(columns, axis=0) - 0.5) / len(columns))
    series = [column for column in np.hstack([scores, np.abs(scores)]).T if column.std() > 1e-9]
    found = np.array([lag_one(column) for column in series])
    assert found.max() < promised + limit(len(found)) / np.sqrt(len(columns)), found
