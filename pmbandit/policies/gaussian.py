"""Bayesian linear regression with known noise, one row at a time."""

import math

import numpy as np

from pmbandit.kernel import kernel


class Gaussian:
    """A normal belief about coefficients, whose covariance is `factor @ factor.T`.

    Potter's update of the factor keeps the covariance positive, and allows a singular prior.
    Features must be C-ordered float64.
    """

    def __init__(self, mean: np.ndarray, factor: np.ndarray, noise_sd: float) -> None:
        self.mean, self.factor, self._noise = mean, np.ascontiguousarray(factor), noise_sd**2.0
        self.log_determinant = 0.0
        """Of the precision, less that of the prior's."""

    def update(self, features: np.ndarray, payoff: float) -> None:
        self.log_determinant += _update(self.mean, self.factor, self._noise, features, payoff)

    def upper_bounds(self, features: np.ndarray, width: float) -> np.ndarray:
        """Return the mean plus `width` standard deviations, for each line of `features`."""
        return _upper_bounds(self.mean, self.factor, features, float(width))

    def sds(self, features: np.ndarray) -> np.ndarray:
        return np.linalg.norm(features @ self.factor, axis=1)


def ridge(size: int, regularization: float) -> Gaussian:
    """Return the belief whose mean is the ridge estimate, and whose covariance is V⁻¹."""
    return Gaussian(np.zeros(size), np.eye(size) / math.sqrt(regularization), 1.0)


@kernel()
def _update(
    mean: np.ndarray, factor: np.ndarray, noise: float, features: np.ndarray, payoff: float
) -> float:
    projected = features @ factor
    variance = projected @ projected + noise
    gain = factor @ projected
    step = (payoff - features @ mean) / variance
    shrinkage = 1 / (variance + math.sqrt(variance * noise))
    for row in range(len(mean)):
        mean[row] += gain[row] * step
        for column in range(len(mean)):
            factor[row, column] -= shrinkage * gain[row] * projected[column]
    return math.log(variance / noise)


@kernel()
def _upper_bounds(
    mean: np.ndarray, factor: np.ndarray, features: np.ndarray, width: float
) -> np.ndarray:
    bounds, projected = features @ mean, features @ factor
    for row in range(len(bounds)):
        variance = 0.0
        for column in range(len(mean)):
            variance += projected[row, column] ** 2
        bounds[row] += width * math.sqrt(variance)
    return bounds
