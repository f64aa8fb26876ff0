"""Continuous action sets in well-scaled coordinates, which is how the searches see them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from pmbandit.actions import Box, Ellipsoid, Polytope, Simplex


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


class Cube:
    """A `Box` without integer ranges, as the unit cube."""

    def __init__(self, box: Box) -> None:
        self._parts = []
        size = 0
        for name, (lower, upper) in intervals(box).items():
            self._parts.append((name, slice(size, size + np.size(lower)), lower, upper))
            size += np.size(lower)
        self.lower, self.centre, self.upper = np.zeros(size), np.full(size, 0.5), np.ones(size)
        self.constraints: list[dict[str, Any]] = []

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


class Shares:
    """A `Simplex`, as shares of its total."""

    def __init__(self, simplex: Simplex) -> None:
        self._simplex = simplex
        self.lower, self.upper = np.zeros(simplex.size), np.ones(simplex.size)
        self.centre = self.upper / simplex.size
        self.constraints: list[dict[str, Any]] = [
            {"type": "eq", "fun": lambda point: point.sum() - 1, "jac": np.ones_like}
        ]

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
        return {self._simplex.column: points * self._simplex.total}

    def slopes(self, gradient: Mapping[str, np.ndarray]) -> np.ndarray:
        slopes = gradient[self._simplex.column] * self._simplex.total
        return slopes - slopes.mean(axis=1, keepdims=True)


class Ball:
    """An `Ellipsoid`, as the unit ball."""

    def __init__(self, ellipsoid: Ellipsoid) -> None:
        self._ellipsoid = ellipsoid
        self.centre = np.zeros(len(ellipsoid.center))
        self.lower, self.upper = self.centre - 1, self.centre + 1
        self.constraints: list[dict[str, Any]] = [
            {
                "type": "ineq",
                "fun": lambda point: 1 - point @ point,
                "jac": lambda point: -2 * point,
            }
        ]

    def scatter(self, count: int, rng: np.random.Generator) -> np.ndarray:
        points = rng.standard_normal((count, len(self.centre)))
        radii = (1.2 * rng.random((count, 1))) ** (1 / len(self.centre))
        return self.confine(points * radii / np.linalg.norm(points, axis=1, keepdims=True))

    def confine(self, points: np.ndarray) -> np.ndarray:
        return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)

    def columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        return {self._ellipsoid.column: self._ellipsoid.center + points @ self._ellipsoid.axes.T}

    def slopes(self, gradient: Mapping[str, np.ndarray]) -> np.ndarray:
        return gradient[self._ellipsoid.column] @ self._ellipsoid.axes


class Rounded:
    """A `Polytope` without integers, in the coordinates of its `interior`."""

    def __init__(self, polytope: Polytope) -> None:
        self._polytope, self._interior = polytope, polytope.interior
        walls = self._interior.walls
        self.centre = np.zeros(walls.shape[1])
        self.lower, self.upper = self.centre - len(walls), self.centre + len(walls)
        self.constraints: list[dict[str, Any]] = [
            {"type": "ineq", "fun": lambda point: 1 - walls @ point, "jac": lambda _: -walls}
        ]

    def scatter(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.confine(1.2 * self._interior.walk(count, 6, rng))

    def confine(self, points: np.ndarray) -> np.ndarray:
        return points / (points @ self._interior.walls.T).max(axis=1, keepdims=True, initial=1)

    def columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        values = self._interior.centre + points @ self._interior.axes.T
        return {self._polytope.column: np.clip(values, *self._polytope.bounds.T)}

    def slopes(self, gradient: Mapping[str, np.ndarray]) -> np.ndarray:
        return gradient[self._polytope.column] @ self._interior.axes


def as_region(actions: Box | Simplex | Ellipsoid | Polytope) -> Region:
    """Give the region of a set that has no integer variables."""
    if isinstance(actions, Box):
        return Cube(actions)
    if isinstance(actions, Simplex):
        return Shares(actions)
    return Ball(actions) if isinstance(actions, Ellipsoid) else Rounded(actions)


def intervals(box: Box) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Give the bounds of a box's continuous columns."""
    return {name: ends for name, ends in box.bounds.items() if not isinstance(ends, range)}


@lru_cache(maxsize=8)
def _design(count: int, size: int) -> np.ndarray:
    from scipy.stats import qmc

    return qmc.Sobol(size, rng=0).random(count)
