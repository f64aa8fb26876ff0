"""Ways to split a budget."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pmbandit.actions.base import Choice
from pmbandit.actions.values import TOLERANCE, as_floats, check_name, outside, read_only
from pmbandit.actions.vector import VectorSet
from pmbandit.errors import DataError
from pmbandit.optimizers.regions import Shares
from pmbandit.optimizers.scores import best_of
from pmbandit.options import require_count
from pmbandit.rows.columns import MOST_ROWS


@dataclass(frozen=True, eq=False)
class Simplex(VectorSet):
    """The vectors of `size` non-negative entries that sum to `total`.

    Parameters
    ----------
    column
        The name of a column that holds a vector a row.
    size
        The number of entries.
    total
        The budget, which is spent in full.
    """

    column: str
    size: int
    _: KW_ONLY
    total: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(
            column=check_name(self.column),
            size=require_count("The Simplex's size", self.size, 1, MOST_ROWS),
            total=float(as_floats(self.total, "The Simplex's total", ())),
        )
        if self.total <= 0:
            raise DataError(f"The Simplex's total must be positive, not {self.total}.")

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Check an action's signs and sum, and undo round-off."""
        point = self._point(action, self.size)
        if point.min() < -TOLERANCE * self.total:
            raise outside(self.column, point, "it has a negative entry")
        if abs(point.sum() - self.total) > TOLERANCE * self.total:
            raise outside(self.column, point, f"it sums to {point.sum()}, not {self.total}")
        point = np.maximum(point, 0)
        return Choice({self.column: read_only(point * (self.total / point.sum()))}, None)

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give a corner, and a split that is fractional where it can be."""
        points = np.zeros((2, self.size))
        points[:, 0] = self.total
        moved = min(self.total, 1) / np.pi
        points[1, 0] -= moved
        points[1, -1] += moved
        return {self.column: points}

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw a split uniformly."""
        return self.locate({self.column: self.total * rng.dirichlet(np.ones(self.size))})

    def _definition(self) -> dict[str, Any]:
        return {"column": self.column, "size": self.size, "total": self.total}

    def _inside(self) -> np.ndarray:
        return np.full(self.size, self.total / self.size)

    def _extreme(self, slope: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.total * (np.arange(self.size) == best_of(slope, rng))

    def _region(self) -> Shares:
        return Shares(self.column, self.size, self.total)
