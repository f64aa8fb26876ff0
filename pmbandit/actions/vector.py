"""What the sets of vectors share. A vector fills one column, or a named column for each entry."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pmbandit.actions.base import ActionSet, Choice, Scored
from pmbandit.actions.values import as_floats, check_keys, check_name, read_only
from pmbandit.errors import DataError
from pmbandit.optimizers.multistart import search_region
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.regions import Region
from pmbandit.rows.labels import Axis, reordered
from pmbandit.rows.schema import Schema


def read_column(column: Any) -> tuple[str | tuple[str, ...], list[Axis]]:
    """Return one name or several, and the axis that several give a vector."""
    if isinstance(column, str | set | frozenset) or not isinstance(column, Iterable):
        return check_name(column), []
    names = tuple(map(check_name, column))
    if not 0 < len(names) == len(set(names)):
        raise DataError(f"Name at least one action column, and none twice, not {list(names)}.")
    return names, [Axis(None, names)]


class VectorSet(ActionSet):
    """Its searches see one vector column, whose key is `column` even if that is several names."""

    column: Any
    _VECTOR_AXES: ClassVar[tuple[tuple[str, int], ...]] = ()

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        """The one column, or one for each entry."""
        return (self.column,) if isinstance(self.column, str) else self.column

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Check that an action is in the set, and undo round-off."""
        check_keys(action, self.names)
        shape = self._inside().shape if isinstance(self.column, str) else ()
        parts = [as_floats(action[name], f"The action's {name!r}", shape) for name in self.names]
        return self._choice(self._located(np.hstack(parts)))

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give a member or two, of which one is fractional where it can be."""
        return self._columns(self._examples())

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw a member: uniformly, or from a polytope roughly so."""
        return self._choice(self._sample(rng))

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        joined = f if isinstance(self.column, str) else _Joined(f, self)
        choice = self._choice(self._best(joined, rng, effort))
        return choice, self._score(f, choice)

    def _best(self, f: Objective, rng: np.random.Generator, effort: Effort) -> np.ndarray:
        inner = f.predictor
        slope = self._slope(inner) if effort.may_solve(inner, self.names) else np.array(np.nan)
        if not np.isfinite(slope).all():
            effort.require_search(self.names)
            return self._located(self._search_curved(inner, rng, effort).astype(float))
        if slope.any():  # The solvers' tolerances are absolute, and a norm can underflow.
            return self._located(self._extreme(slope / np.abs(slope).max(), rng))
        return self._sample(rng)

    def _choice(self, point: np.ndarray) -> Choice:
        if isinstance(self.column, str):
            return Choice({self.column: read_only(point)}, None)
        return Choice(
            {name: each.item() for name, each in self._columns(point[None]).items()}, None
        )

    def _columns(self, points: np.ndarray) -> dict[str, np.ndarray]:
        if isinstance(self.column, str):
            return {self.column: points}
        return dict(zip(self.column, points.T, strict=True))

    def _require_size(self, size: int) -> None:
        if not isinstance(self.column, str) and len(self.column) != size:
            raise DataError(
                f"The {type(self).__name__} has {size} entries, and the columns "
                f"{list(self.column)}. Give one entry for each."
            )

    def _matched(self, schema: Schema) -> "VectorSet":
        """`_written` holds the vector's axis, and `_VECTOR_AXES` says where it is in each field."""
        if not self._written or not isinstance(self.column, str):
            return self
        fields, wanted = self._definition(), schema.find(self.column, "the action set").axes
        order = reordered(np.arange(len(self._inside())), self._written, wanted, repr(self))
        for name, place in self._VECTOR_AXES:
            fields[name] = fields[name].take(order, place)
        return self._from_definition(fields)

    def _search_curved(self, f: Objective, rng: np.random.Generator, effort: Effort) -> np.ndarray:
        """Give the best point for an f that is not known to be affine."""
        return search_region(f, self._region(), rng, effort)[self.column]

    def _slope(self, f: Objective) -> np.ndarray:
        return f.gradient({self.column: np.array([self._inside()])})[self.column][0]

    @abstractmethod
    def _located(self, point: np.ndarray) -> np.ndarray:
        """Do for a point what `locate` does."""

    @abstractmethod
    def _examples(self) -> np.ndarray: ...

    @abstractmethod
    def _sample(self, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def _inside(self) -> np.ndarray:
        """Give any member."""

    @abstractmethod
    def _extreme(self, slope: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Give the member that lies furthest along a slope."""

    @abstractmethod
    def _region(self) -> Region:
        """Give the set as the continuous searches see it."""


@dataclass(frozen=True)
class _Joined:
    """An objective of named columns, as one of their vector."""

    f: Objective
    actions: VectorSet

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        return self.f(self.actions._columns(columns[self.actions.column]))

    def gradient(self, columns: Mapping[str, Any], /) -> Mapping[str, np.ndarray]:
        points = columns[self.actions.column]
        found, zeros = self.f.gradient(self.actions._columns(points)), np.zeros(len(points))
        slopes = [found.get(name, zeros) for name in self.actions.names]
        return {self.actions.column: np.column_stack(slopes)}

    @property
    def predictor(self) -> Objective:
        return self if self.f.predictor is self.f else _Joined(self.f.predictor, self.actions)

    def is_linear(self, names: Collection[str], /) -> bool:
        return self.f.is_linear(names)
