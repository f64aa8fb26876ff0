"""Forward draws of θ."""

import math
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.exceptions import TruncationError
from pytensor.graph.basic import Variable

from pmbandit.model.checks import exactness
from pmbandit.model.graphs.batches import Batches, batches
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.layout import join
from pmbandit.model.meaning.parameters import Parameters

# A flat prior, a CustomDist with only a logp, an invalid parameter, or too narrow a truncation.
_CANNOT_DRAW = (NotImplementedError, ValueError, TruncationError, np.linalg.LinAlgError)

_LEAST_BATCH = 64
"""A small batch could miss an invalid parameter by luck, and so pass for an unbiased one."""

_MOST_BATCHES = 20


def is_flat(rv: Variable) -> bool:
    return isinstance(rv.owner.op, FlatRV | HalfFlatRV)


class PriorDraws:
    """Forward draws of θ, and what is known of how they differ from the prior."""

    def __init__(self, expressions: Expressions, parameters: Parameters) -> None:
        self._expressions, self._parameters = expressions, parameters
        model, variables = expressions.model, parameters.variables
        self._transforms = {rv: model.rvs_to_transforms[rv] for rv in variables}
        likelihood = expressions.roles.likelihood_potentials
        self._potentials = [p for p in model.potentials if p not in likelihood]
        self.improper = [rv.name for rv in variables if is_flat(rv)]
        """The variables with a flat prior."""
        self.only_restricts = all(
            map(exactness.only_restricts, variables, self._transforms.values())
        )
        """Whether the draws that give a finite position follow the prior, Potentials aside."""

    @cached_property
    def is_exact(self) -> bool:
        """Whether `exact` draws from the very prior that the density describes."""
        if self._potentials and self._parameters.log_potentials is None:
            return False  # They read a latent variable of the rows.
        return exactness.is_exact(self._expressions, self._parameters.variables, self._potentials)

    def positions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the finite positions among `count` draws, which ignore the Potentials.

        There are none if the prior cannot be drawn.
        """
        try:
            _, positions, _ = self._draw(count, rng)
        except _CANNOT_DRAW:
            return np.empty((0, len(self._parameters.start)))
        return np.ascontiguousarray(positions[np.isfinite(positions).all(axis=1)])

    def exact(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` independent draws of the prior, as flat θ and as positions.

        There are fewer if a restriction rules out nearly all, and none unless `is_exact` holds
        and the prior can be drawn. A draw that rounds to the edge of its support is kept, since
        to drop it would bias the rest, and its position is not finite.
        """
        sizes = self._parameters.theta_layout.size, self._parameters.position_layout.size
        none = np.empty((0, sizes[0])), np.empty((0, sizes[1]))
        thetas, positions = none
        for _ in range(_MOST_BATCHES):
            if len(thetas) >= count or not self.is_exact:
                break
            try:
                more_thetas, more_positions, is_allowed = self._draw(max(count, _LEAST_BATCH), rng)
            except _CANNOT_DRAW:
                return none
            if math.isnan(more_thetas[is_allowed].max(initial=0.0)):
                return none
            thetas = np.concatenate([thetas, more_thetas[is_allowed]])
            positions = np.concatenate([positions, more_positions[is_allowed]])
        return thetas[:count], positions[:count]

    @cached_property
    def _draw(self) -> Batches:
        """Draws flat θ, its position, and whether every restriction allows it."""
        values = {
            rv: rv if transform is None else transform.forward(rv, *rv.owner.inputs)
            for rv, transform in self._transforms.items()
        }
        outputs = [join(list(values)), join(list(values.values())), self._is_allowed(values)]
        return batches(self._expressions.on_rows(self._expressions.detach(outputs), {}, 2))

    def _is_allowed(self, values: dict[Variable, Variable]) -> Variable:
        conditions = list(map(exactness.allowed_by, self._potentials)) if self.is_exact else []
        for rv, transform in self._transforms.items():
            if any(isinstance(link, exactness.RESTRICTING) for link in exactness.links(transform)):
                conditions.append(~pt.isnan(values[rv]) | pt.isnan(rv).any())
        is_allowed = pt.constant(np.array(True))
        for condition in conditions:
            is_allowed &= pt.all(condition)
        return is_allowed
