"""Ordered choices of several items, as one row."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmbandit.actions.base import ActionSet, Choice
from pmbandit.actions.combinations import CombinationSet
from pmbandit.actions.values import as_column, check_keys, check_name, outside, show
from pmbandit.errors import DataError
from pmbandit.options import require_count
from pmbandit.rows.columns import listed, read_values
from pmbandit.rows.schema import Schema

_MOST_CELLS = 10**7
"""A step of the search scores every item in one place, which takes n × k numbers."""


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Rankings(CombinationSet):
    """Every list of `k` different items, in any order. A list is one row, unlike a `TopK`'s.

    So the reward may depend on the order, or on the items together, as in a cascade or an
    assortment. A set of up to a few thousand lists is searched exactly, and a larger one by
    replacing and swapping items until none of those moves helps.

    Parameters
    ----------
    column
        The name of a ``pm.Data`` that has `k` integers in each row.
    n
        The number of items, which are then 0, 1, ..., n - 1. Or a list of them, such as labels.
    k
        The length of a list.
    """

    column: str
    items: np.ndarray
    k: int

    def __init__(self, column: str, n: Any, k: int) -> None:
        column, k = check_name(column), require_count("Rankings' k", k)
        if np.iterable(n) and not isinstance(n, str):
            items = as_column(column, listed(n, "the items"))
        else:
            items = as_column(column, range(require_count("Rankings' n", n, 1, _MOST_CELLS)))
        if items.ndim != 1 or len(np.unique(items)) < len(items):
            raise DataError(f"The items must be single values, and distinct, not {show(items)}.")
        if k > len(items):
            raise DataError(
                f"Rankings cannot list {k} of {len(items)} items. Lower k or add items."
            )
        if k * len(items) > _MOST_CELLS:
            raise DataError(
                f"Rankings of {k:,} among {len(items):,} items are too many to search: n × k may "
                f"be at most {_MOST_CELLS:,}. Offer fewer items in each round."
            )
        vars(self).update(column=column, items=items, k=int(k))

    def __repr__(self) -> str:
        return f"Rankings({self.column!r}, n={len(self.items)}, k={self.k})"

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Check that an action lists `k` different items."""
        check_keys(action, self.names)
        given = np.asarray(action[self.column], dtype=object)
        places = [self._places.get(item) for item in given] if given.shape == (self.k,) else []
        if None in places or len(set(places)) != self.k:
            reason = f"it must list {self.k} different items of {show(self.items)}"
            raise outside(self.column, action[self.column], reason)
        return self._choice(np.array(places))

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give lists that have every item among them."""
        count = math.ceil(len(self.items) / self.k)
        return self._columns(np.arange(count * self.k).reshape(count, -1) % len(self.items))

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {item: place for place, item in enumerate(self.items.tolist())}

    def _matched(self, schema: Schema) -> ActionSet:
        """Refuse numbers that could be coords or positions, as a table's are refused."""
        column = schema.find(self.column, "the action set")
        read_values(column, self.examples()[self.column], "the action set")
        return self

    def _columns(self, members: np.ndarray) -> Mapping[str, Any]:
        return {self.column: self.items[members]}

    @property
    def _cell_count(self) -> int:
        return math.perm(len(self.items), self.k) * self.k

    @property
    def _neighbourhood_count(self) -> int:
        return self.k

    def _members(self) -> Iterator[Any]:
        return itertools.permutations(range(len(self.items)), self.k)

    def _random(self, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(len(self.items), self.k, replace=False)

    def _neighbours(self, member: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
        """Put each item in the place `number`. One that is listed already swaps places."""
        neighbours = np.tile(member, (len(self.items), 1))
        neighbours[member, np.arange(self.k)] = member[number]
        neighbours[:, number] = np.arange(len(self.items))
        return neighbours

    def _definition(self) -> dict[str, Any]:
        return {"column": self.column, "n": self.items, "k": self.k}
