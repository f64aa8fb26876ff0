"""The log density that a sampler draws from: a model, conditioned on a table of rows."""

from typing import NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.progress import stop_if_abandoned
from pmbandit.rows.table import Table
from pmbandit.samplers.kernels.density import (
    GRADIENT,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    Density,
    are_resolved,
    evaluate_each,
)


class Target(NamedTuple):
    """Its methods take a matrix with one position in each row.

    A position is θ on the unconstrained scale, with the continuous coordinates first. A log density
    that is not finite is given as -inf.
    """

    model: CompiledModel
    table: Table

    @property
    def size(self) -> int:
        return len(self.model.parameters.start)

    @property
    def continuous_size(self) -> int:
        return self.model.parameters.position_layout.continuous_size

    @property
    def prior(self) -> "Target":
        """The same model without rows or Potentials."""
        return Target(self.model, self.model.no_rows)

    def density(self) -> Density:
        """Return the target as kernels take it, which is valid while the table is kept."""
        return Density.at(self.model.density.address, self.table.addresses, self.size)

    def log_densities(self, positions: np.ndarray) -> np.ndarray:
        outputs = self._outputs(positions, GRADIENT)
        return outputs[:, LOG_PRIOR] + outputs[:, LOG_LIKELIHOOD]

    def log_likelihoods(self, positions: np.ndarray) -> np.ndarray:
        return self._outputs(positions, GRADIENT)[:, LOG_LIKELIHOOD]

    def with_gradients(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log densities, and their gradients in the continuous coordinates."""
        outputs = self._outputs(positions, GRADIENT + self.continuous_size)
        return outputs[:, LOG_PRIOR] + outputs[:, LOG_LIKELIHOOD], outputs[:, GRADIENT:]

    def allows(self, positions: np.ndarray) -> np.ndarray:
        """Say at which positions the density is positive."""
        return np.isfinite(self.log_densities(positions))

    def is_resolved(self, positions: np.ndarray) -> np.ndarray:
        """Say at which positions the density is more than round-off."""
        return are_resolved(self.density(), self.continuous_size, np.ascontiguousarray(positions))

    def _outputs(self, positions: np.ndarray, width: int) -> np.ndarray:
        stop_if_abandoned()
        outputs = np.empty((len(positions), width))
        evaluate_each(self.density(), np.ascontiguousarray(positions), outputs)
        return outputs
