"""Balls and ellipsoids."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.actions.values import TOLERANCE, as_floats, outside, read_only, show
from pmbandit.actions.vector import VectorSet, read_column
from pmbandit.errors import DataError
from pmbandit.optimizers.regions import Ball
from pmbandit.rows.labels import axes_of, in_order


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Ellipsoid(VectorSet):
    """The vectors x with (x - center)ᵀ shape⁻¹ (x - center) ≤ radius².

    Parameters
    ----------
    column
        The name of a column that holds a vector a row, or a list of names, one for each entry.
    center
        A vector.
    radius
        A positive number.
    shape
        A symmetric positive definite matrix, read like a covariance. The default gives a ball.

    Attributes
    ----------
    axes
        The matrix that maps the unit ball to the set, less its centre.
    """

    column: Any
    center: np.ndarray
    radius: float
    shape: np.ndarray
    axes: np.ndarray
    _VECTOR_AXES = ("center", 0), ("shape", 0), ("shape", 1)

    def __init__(self, column: Any, center: Any, *, radius: float = 1.0, shape: Any = None) -> None:
        column, named = read_column(column)
        terms = named or axes_of(center, shape)[:1]
        vars(self).update(_written=terms)
        center = in_order(center, terms, "The center")
        shape = in_order(shape, 2 * terms, "The shape")
        center = as_floats(center, "The Ellipsoid's center")
        if center.ndim != 1 or center.size == 0:
            raise DataError(
                f"The Ellipsoid's center must be a vector, such as np.zeros(3), not {show(center)}."
            )
        radius = float(as_floats(radius, "The Ellipsoid's radius", ()))
        if radius <= 0:
            raise DataError(f"The Ellipsoid's radius must be positive, not {radius}.")
        size = len(center)
        shape = np.eye(size) if shape is None else shape
        shape = as_floats(shape, "The Ellipsoid's shape matrix", (size, size))
        spreads = np.sqrt(np.abs(np.diag(shape)))
        if (np.abs(shape - shape.T) > TOLERANCE * np.outer(spreads, spreads)).any():
            raise DataError("The Ellipsoid's shape matrix must be symmetric, like a covariance.")
        try:
            axes = read_only(radius * np.linalg.cholesky(shape))
        except np.linalg.LinAlgError:
            raise DataError(
                "The Ellipsoid's shape matrix must be positive definite, like a covariance."
            ) from None
        vars(self).update(column=column, center=center, radius=radius, shape=shape, axes=axes)
        self._require_size(size)

    def __repr__(self) -> str:
        is_ball = np.array_equal(self.shape, np.eye(len(self.center)))
        shape = "" if is_ball else f", shape={show(self.shape)}"
        return f"Ellipsoid({self.column!r}, {show(self.center)}, radius={self.radius}{shape})"

    def _located(self, point: np.ndarray) -> np.ndarray:
        in_ball = scipy.linalg.solve_triangular(self.axes, point - self.center, lower=True)
        reach = np.linalg.norm(in_ball)
        if reach > 1 + TOLERANCE:
            raise outside(self.column, point, f"it is {reach:.7g} radii from the centre")
        return self.center + (point - self.center) / reach if reach > 1 else point

    def _examples(self) -> np.ndarray:
        step = self.axes[:, 0] / max(1, np.abs(self.axes[:, 0]).max()) / np.pi
        return np.stack([self.center, self.center + step])

    def _sample(self, rng: np.random.Generator) -> np.ndarray:
        point = rng.standard_normal(len(self.center))
        point *= rng.random() ** (1 / len(point)) / np.linalg.norm(point)
        return self.center + self.axes @ point

    def _definition(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("column", "center", "radius", "shape")}

    def _inside(self) -> np.ndarray:
        return self.center

    def _extreme(self, slope: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        direction = slope @ self.axes
        return self.center + self.axes @ direction / np.linalg.norm(direction)

    def _region(self) -> Ball:
        return Ball(self.column, self.center, self.axes)
