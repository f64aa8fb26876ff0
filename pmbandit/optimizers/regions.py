"""Continuous action sets in well-scaled coordinates, which is how the searches see them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from pmbandit.optimizers.geometry import Interior


class Region(Protocol):
    """A convex set of points, each a flat vector whose entries are of order one."""

    centre: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    constraints: list[dict[str, Any]]

    def scatter(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Spread points over the region and its boundary."""

    def confine(self, points: np.ndarray) -> np.ndarray:
        """Move each point that is outside the region to its boundary."""

    def columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Turn points into a batch of actions."""

    def slopes(self, gradient: Mapping[str, np.ndarray]) -> np.ndarray:
        """Turn gradients in the columns into gradients in the points."""


class Cube(Region):
    """A `Box` without integer ranges, as the unit cube."""

    def __init__(self, intervals: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> None:
        self._parts = []
        size = 0
        for name, (lower, upper) in intervals.items():
            self._parts.append((name, slice(size, size + np.size(lower)), lower, upper))
            size += np.size(lower)
        self.lower, self.centre, self.upper = np.zeros(size), np.full(size, 0.5), np.ones(size)
        self.constraints = []

    def scatter(self, count: int, rng: np.random.Generator) -> np.ndarray:
        size = len(self.centre)
        points = _design(count, size) + rng.random(size)
        points -= points >= 1
        # Maxima often lie on a face, so a margin of the design is pressed onto the faces.
        margin = min(0.5 * count ** (-1 / size), 0.1)
        return self.confine(points * (1 + 2 * margin) - margin)

    def confine(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(points, 0.0), 1.0)

    def columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        columns = {}
        for name, part, lower, upper in self._parts:
            share = points[:, part].reshape(len(points), *np.shape(lower))
            # This form hits both ends exactly.
            values = (1 - share) * lower + share * upper
            columns[name] = np.minimum(np.maximum(values, lower), upper)
        return columns

    def slopes(self, gradient: Mapping[str, np.ndarray]) -> np.ndarray:
        parts = [gradient[name] * (upper - lower) for name, _, lower, upper in self._parts]
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)


class Shares(Region):
    """A `Simplex`, as shares of its total."""

    def __init__(self, column: str, size: int, total: float) -> None:
        self._column, self._total = column, total
        self.lower, self.upper = np.zeros(size), np.ones(size)
        self.centre = self.upper / size
        self.constraints = [{"type": "eq", "fun": lambda z: z.sum() - 1, "jac": np.ones_like}]

    def scatter(self, count: int, rng: np.random.Generator) -> np.ndarray:
        # High powers crowd towards the faces and the corners.
        powers = rng.choice([1, 1, 3, 10], (count, 1))
        points = rng.exponential(size=(count, len(self.centre))) ** powers
        return points / points.sum(axis=1, keepdims=True)

    def confine(self, points: np.ndarray) -> np.ndarray:
        # The Euclidean projection lowers every entry by one amount, and stops each at zero.
        sums = np.sort(points, axis=1)[:, ::-1].cumsum(axis=1)
        cut = ((sums - 1) / np.arange(1, points.shape[1] + 1)).max(axis=1, keepdims=True)
        return np.maximum(points - cut, 0)

    def columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        return {self._column: points * self._total}

    def slopes(self, gradient: Mapping[str, np.ndarray]) -> np.ndarray:
        slopes = gradient[self._column] * self._total
        return slopes - slopes.mean(axis=1, keepdims=True)


class Ball(Region):
    """An `Ellipsoid`, as the unit ball."""

    def __init__(self, column: str, center: np.ndarray, axes: np.ndarray) -> None:
        self._column, self._center, self._axes = column, center, axes
        self.centre = np.zeros(len(center))
        self.lower, self.upper = self.centre - 1, self.centre + 1
        self.constraints = [{"type": "ineq", "fun": lambda z: 1 - z @ z, "jac": lambda z: -2 * z}]

    def scatter(self, count: int, rng: np.random.Generator) -> np.ndarray:
        points = rng.standard_normal((count, len(self.centre)))
        radii = (1.2 * rng.random((count, 1))) ** (1 / len(self.centre))
        return self.confine(points * radii / np.linalg.norm(points, axis=1, keepdims=True))

    def confine(self, points: np.ndarray) -> np.ndarray:
        return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)

    def columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        return {self._column: self._center + points @ self._axes.T}

    def slopes(self, gradient: Mapping[str, np.ndarray]) -> np.ndarray:
        return gradient[self._column] @ self._axes


class Rounded(Region):
    """A `Polytope` without integers, in the coordinates of its `interior`."""

    def __init__(self, column: str, bounds: np.ndarray, interior: Interior) -> None:
        self._column, self._bounds, self._interior = column, bounds, interior
        walls = self._interior.walls
        self.centre = np.zeros(walls.shape[1])
        self.lower, self.upper = self.centre - len(walls), self.centre + len(walls)
        self.constraints = [
            {"type": "ineq", "fun": lambda z: 1 - walls @ z, "jac": lambda _: -walls}
        ]

    def scatter(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.confine(1.2 * self._interior.walk(count, 6, rng))

    def confine(self, points: np.ndarray) -> np.ndarray:
        return points / (points @ self._interior.walls.T).max(axis=1, keepdims=True, initial=1)

    def columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        values = self._interior.centre + points @ self._interior.axes.T
        return {self._column: np.clip(values, *self._bounds.T)}

    def slopes(self, gradient: Mapping[str, np.ndarray]) -> np.ndarray:
        return gradient[self._column] @ self._interior.axes


@lru_cache(maxsize=8)
def _design(count: int, size: int) -> np.ndarray:
    from scipy.stats import qmc

    return qmc.Sobol(size, rng=0).random(count)
