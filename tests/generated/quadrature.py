"""The oracle for a small model: stratified quadrature on adaptive cells, done twice over."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from tests.generated.axes import Levels
from tests.generated.case import Arrays
from tests.generated.cells import Cells

EFFORTS = (1, 4)
GREAT_EFFORTS = (16,)
"""For a second look: two quick runs can both lose a thin ridge at the same place."""
SEARCH_ROUNDS, SEARCH_CELLS, SEARCH_POWERS = 48, 20, 0.25 ** np.arange(8)
POLISH_ROUNDS = 12
POLISH_CELLS = {1: 10, 2: 200, 3: 800}
NODES = {1: 20_000, 2: 25_000, 3: 45_000}
BATCH = 1024
"""Points evaluated at once, which keeps their rows in the processor's cache."""

LEAST_EFFECTIVE_SIZE = 20_000
LARGEST_CDF_GAP = 0.012
LARGEST_EVIDENCE_GAP = 0.03
LARGEST_SCORE = 4.0
"""Further out the nodes are too sparse to tell one score from another."""


class NotConverged(Exception):
    """Two independent quadratures of one density disagree."""


@dataclass(frozen=True, eq=False)
class Quadrature:
    """A posterior as weighted nodes."""

    theta: Arrays
    log_weights: np.ndarray
    quantities: Callable[[Arrays], Arrays]

    @cached_property
    def log_evidence(self):
        return special.logsumexp(self.log_weights)

    @cached_property
    def weights(self):
        return special.softmax(self.log_weights)

    @cached_property
    def effective_size(self):
        return 1 / np.sum(self.weights**2)

    @cached_property
    def _marginals(self):
        marginals = {}
        for name, values in self.quantities(self.theta).items():
            order = np.argsort(values)
            marginals[name] = values[order], np.append(0, np.cumsum(self.weights[order]))
        return marginals

    def cdf(self, name, values, side="right"):
        nodes, cumulative = self._marginals[name]
        return cumulative[np.searchsorted(nodes, values, side)]

    def quantiles(self, shares):
        return {
            name: nodes[np.searchsorted(cumulative, shares) - 1]
            for name, (nodes, cumulative) in self._marginals.items()
        }

    def scores(self, theta, rng):
        scores = {}
        for name, values in self.quantities(theta).items():
            # A value with mass of its own takes a random place within its step of the CDF.
            shares = rng.uniform(self.cdf(name, values, "left"), self.cdf(name, values))
            scores[name] = special.ndtri(shares.clip(0, 1)).clip(-LARGEST_SCORE, LARGEST_SCORE)
        return scores

    def draw(self, count, rng):
        picked = rng.choice(len(self.weights), count, p=self.weights)
        return {name: values[picked] for name, values in self.theta.items()}

    def __str__(self):
        found = self.quantiles([0.02, 0.16, 0.5, 0.84, 0.98])
        lines = [f"  {name}: {values}" for name, values in found.items()]
        title = f"oracle, worth {self.effective_size:.0f} draws; 2, 16, 50, 84 and 98% points:"
        return "\n".join([title, *lines])


def integrate(log_density, axes, quantities, hints, rng, efforts=EFFORTS):
    """Return the posterior, or raise `NotConverged`.

    `log_density` and `quantities` take a vector for each name of `axes`. `hints` are values of θ
    near which a mode may lie, however narrow.
    """
    for effort in efforts:
        first, second = (_once(log_density, axes, quantities, hints, effort, rng) for _ in range(2))
        theta = {name: np.append(first.theta[name], second.theta[name]) for name in axes}
        log_weights = np.append(first.log_weights, second.log_weights) - np.log(2)
        both = Quadrature(theta, log_weights, quantities)
        if both.effective_size >= LEAST_EFFECTIVE_SIZE and _agree(first, second):
            return both
    raise NotConverged


def _agree(first, second):
    gaps = [
        np.abs(first.cdf(name, values) - second.cdf(name, values)).max()
        for name, values in first.quantiles(np.linspace(0.005, 0.995, 199)).items()
    ]
    evidence_gap = abs(first.log_evidence - second.log_evidence)
    return max(gaps) <= LARGEST_CDF_GAP and evidence_gap <= LARGEST_EVIDENCE_GAP


def _once(log_density, axes, quantities, hints, effort, rng):
    low, high = np.transpose([axis.interval(rng) for axis in axes.values()])
    with np.errstate(all="ignore"):
        cells = Cells(_in_coordinates(log_density, axes), low, high, rng)
        cells.record(_variants(hints, axes))
        for _ in range(SEARCH_ROUNDS):
            cells.refine(SEARCH_POWERS, effort * SEARCH_CELLS)
        for _ in range(POLISH_ROUNDS * effort):
            cells.refine([1.0, 0.5], POLISH_CELLS[len(axes)])
            cells.refine([0.1], POLISH_CELLS[len(axes)] // 3)  # Follows a thin ridge to its ends.
        points, log_weights = cells.nodes(effort * NODES[len(axes)])
    if not np.isfinite(log_weights.max()):
        raise NotConverged
    return Quadrature(_theta_at(points, axes), log_weights, quantities)


def _theta_at(points, axes):
    theta = {}
    for (name, axis), coordinate in zip(axes.items(), points.T, strict=True):
        theta[name] = axis.value(coordinate, theta)
    return theta


def _in_coordinates(log_density, axes):
    def on_batch(points):
        jacobians = (a.log_jacobian(c) for a, c in zip(axes.values(), points.T, strict=True))
        heights = log_density(_theta_at(points, axes)) + sum(jacobians)
        return np.where(np.isfinite(heights), heights, -np.inf)

    return lambda points: np.concatenate(
        [on_batch(batch) for batch in np.array_split(points, len(points) // BATCH + 1)]
    )


def _variants(hints, axes):
    """Return the hints' coordinates, with every sign and at every level. Some will be NaN."""
    options = [range(a.count) if isinstance(a, Levels) else [1, -1] for a in axes.values()]
    points = []
    for hint, choices in itertools.product(hints, itertools.product(*options)):
        theta = {
            name: choice if isinstance(axis, Levels) else choice * hint[name]
            for (name, axis), choice in zip(axes.items(), choices, strict=True)
        }
        points.append([axis.coordinate(theta[name], theta) for name, axis in axes.items()])
    return np.reshape(points, (-1, len(axes)))
