"""An upper bound on what noisy observations can reveal about a Gaussian process."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pmbandit.errors import DataError
from pmbandit.options import require_number
from pmbandit.theory.arrays import Floats, finite, round_counts


@dataclass(frozen=True, eq=False)
class Spectrum:
    """For each m, the largest variance of any action in the first m eigenvectors, and the rest."""

    head: Floats
    tail: Floats

    @classmethod
    def of(cls, covariance: ArrayLike) -> "Spectrum":
        matrix = finite("covariance", covariance)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
            raise DataError(f"covariance must be (actions × actions); got shape {matrix.shape}.")
        eigenvalues, vectors = np.linalg.eigh(matrix)
        rounding = 1e-6 * np.abs(eigenvalues).max()
        if np.abs(matrix - matrix.T).max() > rounding or eigenvalues[0] < -rounding:
            raise DataError("covariance must be symmetric and positive semi-definite.")
        parts = vectors**2 * np.maximum(eigenvalues, 0)
        head = parts[:, ::-1].cumsum(axis=1).max(axis=0)
        tail = parts.cumsum(axis=1).max(axis=0)[::-1]
        return cls(head, np.append(tail[1:], 0.0))

    def information_gain(self, horizons: Floats, sigma: float) -> Floats:
        def gain(rank: int, variance: float) -> Floats:
            used = np.minimum(max(rank, 1), horizons)
            return used / 2 * np.log1p(horizons * variance / (used * sigma**2))

        least = np.full_like(horizons, np.inf)
        for rank, (head, tail) in enumerate(zip(self.head, self.tail, strict=True), start=1):
            least = np.minimum(least, gain(rank, head) + gain(len(self.head) - rank, tail))
        return least


def information_gain_bound(covariance: ArrayLike, horizons: ArrayLike, *, sigma: float) -> Floats:
    """Bound γ_T, the most that T observations with Normal(0, σ²) noise can reveal, in nats.

    A covariance of rank m with variances up to v gives at most (m/2) ln(1 + Tv/(mσ²)), because
    for a given trace a determinant is largest with equal eigenvalues. The gain from a sum of
    covariances is at most the sum of their gains, so this splits `covariance` after each of its
    eigenvectors in turn and takes the best split.
    """
    return Spectrum.of(covariance).information_gain(
        round_counts("horizons", horizons), require_number("sigma", sigma)
    )
