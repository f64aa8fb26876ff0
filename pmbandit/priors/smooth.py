"""A prior on bounded functions with Lipschitz derivatives."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmbandit.priors import arguments

# Beyond these, rounding in the truncated power basis starts to show.
MOST_SMOOTHNESS = 4
MOST_PIECES = 64
# The largest standard deviation of a bounded quantity before shrinking, as a share of its bound.
SPREAD = 0.5
# The order of the norm that stands in for the maximum. It must be even.
NORM_ORDER = 16


def smooth_function(
    name: str,
    x: Any,
    *,
    ceiling: float,
    smoothness: int,
    lipschitz: float,
    pieces: int = 12,
    dims: str | None = None,
) -> pt.TensorVariable:
    """Add a random member of Grant and Leslie's class F(C, M, L) to the current model.

    Every draw maps [0, 1] into [0, C], and it and its first M derivatives are L-Lipschitz.

    Parameters
    ----------
    name
        The name of the Deterministic. The one free variable is ``{name}_weights``: standard
        normal, of length ``pieces + smoothness + 1``.
    x
        A column of points in [0, 1].
    ceiling, smoothness, lipschitz
        C, M (at most 4) and L.
    pieces
        The number of polynomial pieces, at most 64. It sets the finest detail of a draw.
    dims
        The name of the row dimension.

    Returns
    -------
    TensorVariable
        The function at each row, or NaN where the row is outside [0, 1].

    Notes
    -----
    A draw is a B-spline of degree M + 1 with evenly spaced knots. Its values lie between its
    coefficients, and its derivatives between their scaled differences, so a polytope of
    coefficients lies in the class. The coefficients start as the normal vector of greatest entropy
    that fits the polytope, and a smooth one-to-one map shrinks them into it.
    """
    ceiling = arguments.positive(name, "ceiling", ceiling)
    lipschitz = arguments.positive(name, "lipschitz", lipschitz)
    degree = arguments.whole(name, "smoothness", smoothness, 0, MOST_SMOOTHNESS) + 1
    pieces = arguments.whole(name, "pieces", pieces, 1, MOST_PIECES)
    points = arguments.input_matrix(name, x, 1)

    limits = _limits(ceiling, degree, lipschitz, pieces)
    factor = SPREAD * _widest_normal(limits)
    weights = pm.Normal(f"{name}_weights", shape=pieces + degree)
    usage = pt.dot(limits @ factor, weights)
    shrunk = weights * (1 + pt.sum(usage**NORM_ORDER)) ** (-1 / NORM_ORDER)

    powers = pt.maximum(pieces * points - np.arange(-degree, pieces, dtype=float), 0) ** degree
    spline = pt.dot(powers, pt.dot(_to_truncated_powers(degree, pieces) @ factor, shrunk))
    return pm.Deterministic(name, ceiling / 2 + spline + arguments.nan_outside(points), dims=dims)


def _limits(ceiling: float, degree: int, lipschitz: float, pieces: int) -> np.ndarray:
    """Return A such that C/2 plus the B-spline with coefficients c is in the class if |Ac| ≤ 1."""
    identity = np.eye(pieces + degree)
    slopes = [np.diff(identity, order, axis=0) * pieces**order for order in range(1, degree + 1)]
    return np.vstack([identity / (ceiling / 2), np.vstack(slopes) / lipschitz])


def _widest_normal(limits: np.ndarray) -> np.ndarray:
    """Return F of nearly the greatest determinant such that no row of `limits @ F` exceeds norm 1.

    This is the dual of a D-optimal design, which the multiplicative iteration solves.
    """
    importance = np.ones(len(limits))
    for _ in range(50):
        # QR, because the normal equations would square a large condition number.
        triangle = np.linalg.qr(np.sqrt(importance)[:, None] * limits, mode="r")
        # Fixed signs make the meaning of the weights the same with every LAPACK.
        factor = np.linalg.inv(triangle) * np.sign(np.diag(triangle))
        variance = ((limits @ factor) ** 2).sum(axis=1)
        importance *= variance
    return factor / np.sqrt(variance.max())


def _to_truncated_powers(degree: int, pieces: int) -> np.ndarray:
    """Return the map from B-spline coefficients to those of max(t - knot, 0) ** degree."""
    padded = np.pad(np.eye(pieces + degree), [(degree + 1, 0), (0, 0)])
    return np.diff(padded, degree + 1, axis=0) / math.factorial(degree)
