"""A box cut into cells, each halved until it holds little of a density's mass."""

import numpy as np
from scipy import special

FIRST_HALVINGS = 12
SPILL = 3
"""Trial points for each halved cell, spread over its surroundings."""


class Cells:
    """A binary tree of cells, each of which knows the highest point yet seen in it.

    A cell's volume times that height estimates its mass from above. Flattening the density by a
    power below 1 favours large cells that are not yet explored, and so finds narrow modes.
    """

    def __init__(self, log_density, low, high, rng):
        self._log_density, self._rng = log_density, rng
        self.low, self.high = np.array([low], float), np.array([high], float)
        self._summit = (self.low + self.high) / 2
        self._height = np.array([-np.inf])
        self._log_volume = np.log(self.high - self.low).sum(axis=1)
        self._child, self._axis = np.array([-1]), np.array([0])
        for depth in range(FIRST_HALVINGS):
            leaves = self.leaves()
            self._halve(leaves, np.full(len(leaves), depth % len(low)))
        self.record(self.points_in(self.leaves()))

    def leaves(self):
        return np.flatnonzero(self._child < 0)

    def log_masses(self, cells, power):
        return self._log_volume[cells] + power * self._height[cells]

    def points_in(self, cells, stretch=1.0):
        low, high = self.low[cells], self.high[cells]
        return (low + high) / 2 + stretch * (high - low) * self._rng.uniform(-0.5, 0.5, low.shape)

    def record(self, points):
        """Evaluate the points that lie in the box, and let them raise their cells' heights."""
        points = points[np.all((points > self.low[0]) & (points < self.high[0]), axis=1)]
        cells, heights = self._locate(points), self._log_density(points)
        np.maximum.at(self._height, cells, heights)
        is_summit = heights == self._height[cells]
        self._summit[cells[is_summit]] = points[is_summit]

    def refine(self, powers, count):
        """Halve the `count` heaviest cells under each power of the density."""
        leaves = self.leaves()
        ranked = [np.argpartition(-self.log_masses(leaves, p), count)[:count] for p in powers]
        chosen = leaves[np.unique(ranked)]
        chosen = chosen[np.isfinite(self._height[chosen])]
        # A ridge can cut the corner of a cell whose own points all missed it.
        around = self.points_in(np.repeat(chosen, SPILL), stretch=2.0)
        mirrored = self._halve(chosen, self._steepest_axes(chosen))
        self.record(np.concatenate([around, mirrored]))

    def nodes(self, count):
        """Return points that are spread over the cells by their masses, and their log weights."""
        leaves = self.leaves()
        shares = sum(
            part * special.softmax(self.log_masses(leaves, power))
            for power, part in {1.0: 0.75, 0.5: 0.2, 0.2: 0.05}.items()
        )
        marks = (np.arange(count) + self._rng.random()) / count
        picked = np.searchsorted(np.cumsum(shares) / shares.sum(), marks).clip(max=len(leaves) - 1)
        points = self.points_in(leaves[picked])
        log_volumes = self._log_volume[leaves[picked]] - np.log(count * shares[picked])
        return points, self._log_density(points) + log_volumes

    def _steepest_axes(self, cells):
        """Return the axis along which the density changes most from each cell's summit."""
        low, high, summit = self.low[cells], self.high[cells], self._summit[cells]
        far = low + (high - low) * np.where(summit > (low + high) / 2, 0.02, 0.98)
        size = summit.shape[1]
        probes = np.where(np.eye(size, dtype=bool), far[:, None], summit[:, None])
        heights = self._log_density(probes.reshape(-1, size)).reshape(-1, size)
        change = np.minimum(np.abs(heights - self._height[cells, None]), 1e100)
        return np.argmax(change * self._rng.uniform(0.5, 1, change.shape), axis=1)

    def _halve(self, cells, axes):
        """Give each cell two children, and return a point in each child that lacks the summit."""
        low, high, summit = self.low[cells], self.high[cells], self._summit[cells]
        is_cut, middle = np.arange(low.shape[1]) == axes[:, None], (low + high) / 2
        is_upper = (summit >= middle)[is_cut]
        self._child[cells], self._axis[cells] = len(self.low) + 2 * np.arange(len(cells)), axes
        height = self._height[cells]
        self.low = _with_pairs(self.low, low, np.where(is_cut, middle, low))
        self.high = _with_pairs(self.high, np.where(is_cut, middle, high), high)
        self._summit = _with_pairs(self._summit, summit, summit)
        self._height = _with_pairs(
            self._height, np.where(is_upper, -np.inf, height), np.where(is_upper, height, -np.inf)
        )
        self._log_volume = _with_pairs(self._log_volume, *[self._log_volume[cells] - np.log(2)] * 2)
        self._child = np.append(self._child, np.full(2 * len(cells), -1))
        self._axis = np.append(self._axis, np.zeros(2 * len(cells), int))
        return np.where(is_cut, 2 * middle - summit, summit)

    def _locate(self, points):
        cells, moving = np.zeros(len(points), int), np.arange(len(points))
        while len(moving):
            children, axes = self._child[cells[moving]], self._axis[cells[moving]]
            cells[moving] = children + (points[moving, axes] >= self.high[children, axes])
            moving = moving[self._child[cells[moving]] >= 0]
        return cells


def _with_pairs(array, first, second):
    return np.concatenate([array, np.stack([first, second], axis=1).reshape(-1, *array.shape[1:])])
