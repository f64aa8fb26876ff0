"""Residuals whose law under the model is known, and tests of their sums.

If the model is right, the data and a posterior draw are together a draw from the joint prior
(Johnson, 2007). Under that draw, a row's outcome and its simulated replicates are exchangeable,
whatever came before the row and however its action was chosen. So any score of the outcome that
treats them all alike has known cumulants, and its sums are martingales. Averaging over several
draws can only lighten their tails, by Jensen's inequality.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # It loads each subpackage at first use.

_POWERS = np.arange(1, 5)


@dataclass(frozen=True, eq=False)
class Scores:
    """Residuals, or sums of them, with their second to fourth cumulants under the model."""

    values: np.ndarray
    """Its first axis has those four. The others run over rows, groups or tests."""

    @classmethod
    def among(cls, values: np.ndarray) -> "Scores":
        """Score the first line of a matrix, given that it is exchangeable with the others."""
        centred = values - values.mean(axis=0)
        squares = centred * centred
        variance = squares.mean(axis=0)
        third = np.einsum("ij,ij->j", squares, centred) / len(values)
        fourth = np.einsum("ij,ij->j", squares, squares) / len(values)
        return cls(np.array([centred[0], variance, third, fourth - 3 * variance**2], dtype=float))

    @property
    def residual(self) -> np.ndarray:
        return self.values[0]

    @property
    def variance(self) -> np.ndarray:
        return self.values[1]

    def __getitem__(self, index: Any) -> "Scores":
        return Scores(self.values[:, index])

    def total(self) -> "Scores":
        return Scores(self.values.sum(axis=1))

    def grouped(self, groups: np.ndarray, count: int) -> "Scores":
        """Sum the rows of each group."""
        return Scores(np.array([np.bincount(groups, line, count) for line in self.values]))

    def weighted(self, weights: np.ndarray) -> "Scores":
        """Sum with weights, which must not depend on the outcome that they multiply."""
        return Scores(np.array([weights**n @ self.values[n - 1] for n in _POWERS]))

    def against_rest(self, whole: "Scores") -> "Scores":
        """Contrast each of these sums with the rest of a whole, so that a common level cancels."""
        share = self.variance / np.maximum(whole.variance, np.finfo(float).tiny)
        rest = whole.values[:, None] - self.values
        powers = _POWERS[:, None]
        return Scores((1 - share) ** powers * self.values + (-share) ** powers * rest)

    def z(self) -> np.ndarray:
        """Return the Normal deviate that has about the same tail probability as each sum.

        Sums of rare events are far from Normal. Each is taken for a shifted multiple of a Poisson
        count with the same skew, or with more if its kurtosis is higher than that would give. The
        deviate is the signed root of that count's deviance, after a continuity correction.
        """
        residual, variance, third, fourth = self.values
        is_informative = variance > 1e-12
        variance = np.where(is_informative, variance, 1.0)
        skew = third / variance
        jump = np.sign(residual) * skew + np.sqrt(np.maximum(fourth / variance - skew**2, 0))
        excess = np.maximum(np.abs(residual) - np.abs(jump) / 2, 0)
        ratio = np.maximum(jump * excess / variance, -1)
        ratio = np.where(np.abs(ratio) < 1e-4, 1e-4, ratio)  # The factor below tends to 1 at 0.
        factor = 2 * (scipy.special.xlog1py(1 + ratio, ratio) - ratio) / ratio**2
        return is_informative * np.sign(residual) * excess * np.sqrt(factor / variance)


def two_sided(z: Any, tests: float = 1) -> float:
    """Return the p-value of the largest of some deviates, by Bonferroni's bound on `tests`."""
    return min(float(2 * tests * scipy.special.ndtr(-np.max(np.abs(z), initial=0))), 1.0)


def scattered(z: np.ndarray) -> float:
    """Return the p-value of the sum of the squares of independent deviates."""
    return float(scipy.special.chdtrc(len(z), z @ z)) if len(z) else 1.0
