"""Ways to split a budget."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pmbandit.actions.values import TOLERANCE, as_floats, outside
from pmbandit.actions.vector import VectorSet, read_column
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
        The name of a column that holds a vector a row, or a list of names, one for each entry.
    size
        The number of entries, which a list of names implies.
    total
        The budget, which is spent in full.
    """

    column: Any
    size: Any = None
    _: KW_ONLY
    total: float = 1.0

    def __post_init__(self) -> None:
        column, named = read_column(self.column)
        size = len(column) if named and self.size is None else self.size
        vars(self).update(
            column=column,
            size=require_count("The Simplex's size", size, 1, MOST_ROWS),
            total=float(as_floats(self.total, "The Simplex's total", ())),
        )
        self._require_size(self.size)
        if self.total <= 0:
            raise DataError(f"The Simplex's total must be positive, not {self.total}.")

    def _located(self, point: np.ndarray) -> np.ndarray:
        if point.min() < -TOLERANCE * self.total:
            raise outside(self.column, point, "it has a negative entry")
        if abs(point.sum() - self.total) > TOLERANCE * self.total:
            raise outside(self.column, point, f"it sums to {point.sum()}, not {self.total}")
        point = np.maximum(point, 0)
        return point * (self.total / point.sum())

    def _examples(self) -> np.ndarray:
        points = np.zeros((2, self.size))
        points[:, 0] = self.total
        moved = min(self.total, 1) / np.pi
        points[1, 0] -= moved
        points[1, -1] += moved
        return points

    def _sample(self, rng: np.random.Generator) -> np.ndarray:
        return self._located(self.total * rng.dirichlet(np.ones(self.size)))

    def _definition(self) -> dict[str, Any]:
        return {"column": self.column, "size": self.size, "total": self.total}

    def _inside(self) -> np.ndarray:
        return np.full(self.size, self.total / self.size)

    def _extreme(self, slope: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.total * (np.arange(self.size) == best_of(slope, rng))

    def _region(self) -> Shares:
        return Shares(self.column, self.size, self.total)
