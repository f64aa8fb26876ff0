"""What the sets share whose one action is a whole combination, such as a ranking or a path."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from pmbandit.actions.base import ActionSet, Choice, Scored
from pmbandit.actions.values import read_only
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.scores import any_of, best_of, best_rows

_MOST_LISTED_CELLS = 20_000
"""A set whose members have no more entries in all is searched exactly, by scoring each."""
_STARTS = 3
"""A larger one is searched by local moves from this many random members."""


class CombinationSet(ActionSet):
    """A member is a vector that fills one column. The reward may be any function of it."""

    column: str

    @property
    def names(self) -> tuple[str, ...]:  # type: ignore[override]
        """The one column."""
        return (self.column,)

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw a member uniformly."""
        return self._choice(self._random(rng))

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        if self._cell_count <= _MOST_LISTED_CELLS * effort.factor:
            members = self._listed
        else:
            effort.require_search(self.names)
            starts = (self._random(rng) for _ in range(_STARTS * effort.factor))
            members = np.array([self._improved(f.predictor, start, rng) for start in starts])
        positions, score = best_rows(f, self._columns(members))
        return self._choice(members[any_of(positions, rng)]), score

    def _improved(self, f: Objective, member: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Move to the best neighbour in each neighbourhood in turn, until none is better."""
        score, has_improved = f(self._columns(member[None])).item(), True
        while has_improved:
            has_improved = False
            for number in range(self._neighbourhood_count):
                neighbours = self._neighbours(member, number, rng)
                scores = f(self._columns(neighbours))
                best = best_of(scores, rng)
                if scores[best] > score:
                    member, score, has_improved = neighbours[best], scores[best], True
        return member

    @cached_property
    def _listed(self) -> np.ndarray:
        return read_only(np.array([*self._members()]))

    def _choice(self, member: np.ndarray) -> Choice:
        return Choice(
            {self.column: read_only(self._columns(member[None])[self.column][0].copy())}, None
        )

    def _columns(self, members: np.ndarray) -> Mapping[str, Any]:
        """Give members, one in each row, as a batch of candidates."""
        return {self.column: members}

    @property
    @abstractmethod
    def _cell_count(self) -> int:
        """The number of members times the length of one."""

    @property
    @abstractmethod
    def _neighbourhood_count(self) -> int: ...

    @abstractmethod
    def _members(self) -> Iterator[Any]: ...

    @abstractmethod
    def _random(self, rng: np.random.Generator) -> np.ndarray: ...

    @abstractmethod
    def _neighbours(self, member: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
        """Give the members of one neighbourhood of `member`, one in each row."""
