"""The rows at which a draw of a Gaussian process is going to be evaluated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pmbandit.rows.schema import Column


@dataclass(frozen=True, eq=False)
class Points:
    rows: np.ndarray
    """All of them. Or, where they are too many, some of which any first few are well spread."""
    probes: np.ndarray
    """Random ones, at which the error of a draw is measured. There are none if `rows` has all."""

    def of(self, columns: Sequence[Column]) -> tuple[np.ndarray, np.ndarray]:
        """Return the cells of some columns in `rows` and in `probes`, where they are known."""
        rows, probes = (
            np.hstack([each[:, column.span] for column in columns])
            for each in (self.rows, self.probes)
        )
        return rows[~np.isnan(rows).any(axis=1)], probes[~np.isnan(probes).any(axis=1)]
