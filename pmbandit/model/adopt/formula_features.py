"""A term's columns of the design matrix, as a graph."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.model.adopt.tracing import as_matrix


@dataclass(frozen=True, eq=False)
class Features:
    """`source` itself, `table[source]` for codes, or `source @ table` for a matrix.

    The table is kept apart so that it can meet the coefficients first, once for all rows.
    """

    source: Variable
    table: np.ndarray | None = None

    @property
    def values(self) -> Variable:
        return self.source if self.table is None else self._through(pt.constant(self.table))

    def times(self, coefficients: Variable) -> Variable:
        """Multiply by coefficients whose first axis runs along the features."""
        if self.table is not None:
            return self._through(pt.dot(self.table.reshape(len(self.table), -1), coefficients))
        if self.source.ndim == coefficients.ndim == 1:
            return self.source * coefficients[0]
        return pt.dot(as_matrix(self.source), coefficients)

    def _through(self, table: Variable) -> Variable:
        return table[self.source] if self.source.ndim == 1 else pt.dot(self.source, table)


def interaction(parts: list[Features], widths: list[int]) -> Features:
    """Multiply each feature of each part by each of the others', with the last varying fastest."""
    if len(parts) == 1:
        return parts[0]
    if all(part.values.ndim == 1 for part in parts):
        return Features(pt.mul(*(part.values for part in parts)))
    picks = np.indices(widths).reshape(len(widths), -1)
    factors = [
        as_matrix(part.values) if part.values.ndim == 1 else part.values[:, pick]
        for part, pick in zip(parts, picks, strict=True)
    ]
    return Features(pt.mul(*factors))


def piecewise(
    basis: Callable[[np.ndarray], np.ndarray], edges: np.ndarray, degree: int, x: Variable
) -> Features:
    """Restate a basis that is a polynomial between `edges`, and whose outer pieces go on for ever.

    Its values at degree + 1 points settle each piece, so this is exact but for rounding.
    """
    middles, radii = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    points = np.polynomial.chebyshev.chebpts1(degree + 1)
    values = basis((middles + radii * points[:, None]).ravel())
    table = np.linalg.solve(np.vander(points, increasing=True), values.reshape(degree + 1, -1))
    starts, stops = np.r_[-np.inf, edges[1:-1]], np.r_[edges[1:-1], np.inf]
    powers = [((x[:, None] >= starts) & (x[:, None] < stops)).astype("float64")]
    for _ in range(degree):
        powers.append(powers[-1] * ((x[:, None] + -middles) / radii))
    return Features(pt.concatenate(powers, axis=1), table.reshape(values.shape))
