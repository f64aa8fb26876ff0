"""Coordinates for quadrature, in which a parameter's whole support is a modest interval.

`known` holds the values of the parameters declared before this one.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class Line:
    """Linear near the centre and logarithmic far from it, which tames heavy tails."""

    scale: float
    reach: float
    centre: str | None = None
    """A parameter to measure from, which lays the neck of a funnel along an axis."""

    def interval(self, rng):
        end = np.arcsinh(self.reach / self.scale)
        return -end - rng.random(), end + rng.random()

    def value(self, coordinate, known):
        return known.get(self.centre, 0) + self.scale * np.sinh(coordinate)

    def coordinate(self, value, known):
        return np.arcsinh((value - known.get(self.centre, 0)) / self.scale)

    def log_jacobian(self, coordinate):
        return np.log(self.scale * np.cosh(coordinate))


@dataclass(frozen=True)
class HalfLine:
    scale: float
    low: float = 0.0

    def interval(self, rng):
        return -34 - rng.random(), 14 + rng.random()

    def value(self, coordinate, known):
        return self.low + self.scale * np.exp(coordinate)

    def coordinate(self, value, known):
        return np.log((value - self.low) / self.scale)

    def log_jacobian(self, coordinate):
        return np.log(self.scale) + coordinate


@dataclass(frozen=True)
class Segment:
    low: float
    high: float

    def interval(self, rng):
        return -34 - rng.random(), 30 + rng.random()

    def value(self, coordinate, known):
        return self.low + (self.high - self.low) * special.expit(coordinate)

    def coordinate(self, value, known):
        return special.logit((value - self.low) / (self.high - self.low))

    def log_jacobian(self, coordinate):
        slope = special.log_expit(coordinate) + special.log_expit(-coordinate)
        return np.log(self.high - self.low) + slope


@dataclass(frozen=True)
class Levels:
    """A unit interval for each level. With a power of two of them, halving separates them."""

    count: int

    def interval(self, rng):
        return 0, self.count

    def value(self, coordinate, known):
        return np.floor(coordinate)

    def coordinate(self, value, known):
        return value + 0.5

    def log_jacobian(self, coordinate):
        return 0.0
