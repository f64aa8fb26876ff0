"""Continuous action sets in well-scaled coordinates, which is how the searches see them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from pmbandit.actions import Box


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
        for name, (lower, upper) in box.bounds.items():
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


@lru_cache(maxsize=8)
def _design(count: int, size: int) -> np.ndarray:
    from scipy.stats import qmc

    return qmc.Sobol(size, rng=0).random(count)
