"""Draw a whole function from a Gaussian process that is known, with noise, at some inputs.

The values at those inputs and at the points that the draw is for are drawn jointly and exactly, by
pathwise conditioning (Wilson and others, 2020). A pivoted Cholesky factorisation picks *anchors*
among them, until the rest follow from the anchors. Anywhere else, the function is the process's
mean given the anchors, so it lacks some variance, which is measured.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.errors import ModelError
from pmbandit.samplers.settings import PROCESSES


class Basis(NamedTuple):
    """A process as a sum of functions with independent standard normal coefficients."""

    anchors: np.ndarray
    factor: np.ndarray
    """The Cholesky factor of the anchors' covariance."""
    at_inputs: np.ndarray
    """Each function's value at each of the history's inputs."""
    at_probes: np.ndarray
    unexplained: np.ndarray
    """The prior variance that the functions leave out at each probe."""

    @classmethod
    def of(
        cls,
        kernel: Callable[[np.ndarray], np.ndarray],
        inputs: np.ndarray,
        points: np.ndarray,
        probes: np.ndarray,
    ) -> "Basis":
        cells, count = np.concatenate([inputs, points, probes]), len(inputs) + len(points)
        covariance = kernel(cells)
        variances = covariance.diagonal().copy()
        if not np.isfinite(covariance).all():
            raise ModelError(
                f"A Gaussian process's kernel is not finite at the inputs "
                f"{cells[np.isfinite(covariance).sum(axis=1).argmin()]}. Narrow the action set, or "
                "make the kernel defined on all of it."
            )
        tolerance = PROCESSES.pivot_tolerance * variances.max(initial=0.0)
        triangle, pivots, rank, _ = scipy.linalg.lapack.dpstrf(
            covariance[:count, :count], tolerance, lower=True
        )
        functions, order = np.tril(triangle[:, :rank]), pivots - 1
        left = variances[order] - np.vecdot(functions, functions)
        if left.min() < -PROCESSES.indefinite_above * variances.max():
            raise ModelError(
                "A Gaussian process's kernel is not positive semi-definite on these actions, as "
                "Cosine is not in several dimensions. Use another, or centre very large inputs."
            )
        at_probes = _solved(functions[:rank], covariance[order[:rank], count:]).T
        return cls(
            anchors=cells[order[:rank]],
            factor=functions[:rank],
            at_inputs=functions[order.argsort()[: len(inputs)]],
            at_probes=at_probes,
            unexplained=(variances[count:] - np.vecdot(at_probes, at_probes)).clip(min=0.0),
        )

    def given(self, precisions: np.ndarray) -> "Conditioned":
        """Take in how precisely the process is known at each of the history's inputs."""
        scaled = np.sqrt(precisions)[:, None] * self.at_inputs
        left, singular, right = np.linalg.svd(scaled, full_matrices=False)
        return Conditioned(self, np.sqrt(precisions)[:, None] * left, singular, right)


class Conditioned(NamedTuple):
    """The history informs the coefficients along a few orthogonal `directions` only."""

    basis: Basis
    readings: np.ndarray
    """Values at the inputs, times this, measure each direction's `strength` with unit noise."""
    strengths: np.ndarray
    directions: np.ndarray

    @property
    def missing_variance(self) -> float:
        """The share of the posterior's variance at the probes that a draw lacks."""
        at_probes, unexplained = self.basis.at_probes, self.basis.unexplained.sum()
        along = at_probes @ self.directions.T
        elsewhere = np.sum((at_probes - along @ self.directions) ** 2)
        kept = elsewhere + np.sum(along**2 / (1 + self.strengths**2))
        return float(unexplained / (unexplained + kept)) if unexplained else 0.0

    def weights(self, values: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the anchors' weights in `count` draws, given the values at the inputs."""
        coefficients = rng.standard_normal((count, len(self.basis.anchors)))
        along, precisions = coefficients @ self.directions.T, 1 + self.strengths**2
        means = self.strengths * (values @ self.readings) / precisions
        coefficients += (means + along / np.sqrt(precisions) - along) @ self.directions
        return _solved(self.basis.factor, coefficients.T, trans="T").T


def _solved(factor: np.ndarray, right: np.ndarray, trans: str = "N") -> np.ndarray:
    if not right.size:
        return right
    return scipy.linalg.solve_triangular(factor, right, trans, lower=True, check_finite=False)
