"""What the sets of one vector column share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from pmbandit.actions.base import ActionSet, Scored
from pmbandit.actions.values import as_floats, check_keys
from pmbandit.optimizers.multistart import search_region
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.regions import Region
from pmbandit.rows.labels import reordered
from pmbandit.rows.schema import Schema


class VectorSet(ActionSet):
    column: str
    _VECTOR_AXES: ClassVar[tuple[tuple[str, int], ...]] = ()

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        """The one column."""
        return (self.column,)

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        inner = f.predictor
        slope = self._slope(inner) if effort.may_solve(inner, self.names) else np.array(np.nan)
        if not np.isfinite(slope).all():
            effort.require_search(self.names)
            choice = self.locate(self._search_curved(inner, rng, effort))
        elif slope.any():
            # The solvers' tolerances are absolute, and a norm can underflow.
            choice = self.locate({self.column: self._extreme(slope / np.abs(slope).max(), rng)})
        else:
            choice = self.sample(rng)
        return choice, self._score(f, choice)

    def _matched(self, schema: Schema) -> "VectorSet":
        """`_written` holds the vector's axis, and `_VECTOR_AXES` says where it is in each field."""
        if not self._written:
            return self
        fields, wanted = self._definition(), schema.find(self.column, "the action set").axes
        order = reordered(np.arange(len(self._inside())), self._written, wanted, repr(self))
        for name, place in self._VECTOR_AXES:
            fields[name] = fields[name].take(order, place)
        return self._from_definition(fields)

    def _point(self, action: Mapping[str, Any], size: int) -> np.ndarray:
        check_keys(action, self.names)
        return as_floats(action[self.column], f"The action's {self.column!r}", (size,))

    def _search_curved(
        self, f: Objective, rng: np.random.Generator, effort: Effort
    ) -> dict[str, np.ndarray]:
        """Give the best action for an f that is not known to be affine."""
        return search_region(f, self._region(), rng, effort)

    def _slope(self, f: Objective) -> np.ndarray:
        return f.gradient({self.column: np.array([self._inside()])})[self.column][0]

    @abstractmethod
    def _inside(self) -> np.ndarray:
        """Give any member."""

    @abstractmethod
    def _extreme(self, slope: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Give the member that lies furthest along a slope."""

    @abstractmethod
    def _region(self) -> Region:
        """Give the set as the continuous searches see it."""
