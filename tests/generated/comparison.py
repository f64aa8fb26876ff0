"""Compare normal scores with a standard Normal. Every figure comes with a z-score."""

from typing import NamedTuple

import numpy as np
from scipy import stats

FALSE_ALARM = 0.01
"""The chance that a whole run calls any model wrong, if all draws are right."""
TAIL = 0.02
PROMISED_AUTOCORRELATION = 0.035
LEAST_SERIES = 50
"""Fewer draws say nothing about tails or autocorrelation."""


class Figure(NamedTuple):
    sample: str
    quantity: str
    statistic: str
    value: float
    z: float

    def __str__(self):
        figure = f"{self.statistic} of {self.quantity} {self.value:.3g}"
        return f"{self.sample}: {figure} (z {self.z:.1f})"


def limit(comparisons, models):
    """Return the |z| that fails, by Bonferroni's bound over all figures of all models."""
    return stats.norm.isf(FALSE_ALARM / (2 * models * max(comparisons, 1)))


def compare(sample, scores, is_trusted, effective_size, *, is_series):
    """Return the figures of the trusted draws, which are a chain's or else independent."""
    count = np.count_nonzero(is_trusted)
    if not count:
        return []
    slack = _slack(count, effective_size, is_series)
    figures = []
    for quantity, values in scores.items():
        kept = values[is_trusted]
        found = {"mean": _mean(kept), "sd": _sd(kept)}
        if is_series and count >= LEAST_SERIES:
            found |= {"lower tail": _lower_tail(kept), "upper tail": _lower_tail(-kept)}
        figures += [Figure(sample, quantity, name, v, z / slack) for name, (v, z) in found.items()]
        pairs = is_trusted[1:] & is_trusted[:-1]
        if is_series and pairs.sum() >= LEAST_SERIES:
            value, z = _autocorrelation(values[:-1][pairs], values[1:][pairs])
            figures.append(Figure(sample, quantity, "autocorrelation", value, z))
    return figures


def _slack(count, effective_size, is_series):
    """Widen standard errors for the autocorrelation that is allowed, and the oracle's own error."""
    allowed = PROMISED_AUTOCORRELATION if is_series else 0
    return np.sqrt((1 + allowed) / (1 - allowed) + count / effective_size)


def _mean(scores):
    return scores.mean(), scores.mean() * np.sqrt(len(scores))


def _sd(scores):
    """Measure the spread about the true mean, so that even one draw has a known distribution."""
    squares, null = np.sum(scores**2), stats.chi2(len(scores))
    return np.sqrt(squares / len(scores)), _z(null.cdf(squares), null.sf(squares))


def _lower_tail(scores):
    count, null = np.sum(scores < stats.norm.ppf(TAIL)), stats.binom(len(scores), TAIL)
    return count / len(scores), _z(null.cdf(count), null.sf(count - 1))


def _z(at_most, at_least):
    """Turn exact tail probabilities into a z-score, as Normal approximations fail this far out."""
    size = stats.norm.isf(np.clip(min(at_most, at_least), 1e-300, 0.5))
    return size if at_least < at_most else -size


def _autocorrelation(earlier, later):
    """Only what exceeds the promise counts. A chain that stands still has a correlation of 1."""
    is_stuck = np.ptp(earlier) == 0 or np.ptp(later) == 0
    value = 1.0 if is_stuck else np.corrcoef(earlier, later)[0, 1]
    return value, max(abs(value) - PROMISED_AUTOCORRELATION, 0) * np.sqrt(len(later))


def smallest_errors(draws, threshold, effective_size):
    """Return the errors that a series of `draws` shows half of the time."""
    z = threshold * _slack(draws, effective_size, is_series=True)
    null = stats.binom(draws, TAIL)
    return {
        "mean": z / np.sqrt(draws),
        "sd": z / np.sqrt(2 * draws),
        "thin tail": max(null.ppf(stats.norm.sf(z)) - 1, 0) / draws,
        "thick tail": (null.isf(stats.norm.sf(z)) + 1) / draws,
        "autocorrelation": PROMISED_AUTOCORRELATION + threshold / np.sqrt(draws),
    }
