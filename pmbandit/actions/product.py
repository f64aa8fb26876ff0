"""Every combination of one action from each of several sets."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NoReturn, Self

import numpy as np

from pmbandit.actions.base import ActionSet, Choice, Scored
from pmbandit.actions.box import search_factors
from pmbandit.actions.coerce import as_action_set
from pmbandit.actions.values import check_keys
from pmbandit.errors import DataError
from pmbandit.optimizers.products import Factors
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.rows.schema import Schema


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Product(ActionSet):
    """Every combination of one action from each set, such as a creative and a price.

    Where every set is finite, an action's index is its position in the order of
    `itertools.product`, unless there are 2**63 actions or more.

    Parameters
    ----------
    *sets
        Action sets or tables, with no column in common.
    """

    sets: tuple[ActionSet, ...]

    def __init__(self, *sets: Any) -> None:
        factors: list[ActionSet] = []
        for given in sets:
            factor = as_action_set(given, _refuse_bare_column)
            if factor.several:
                raise DataError(
                    f"A Product cannot hold {factor!r}, which chooses several rows. Put every "
                    "column in that set's own table."
                )
            factors += factor.sets if isinstance(factor, Product) else [factor]
        if not factors:
            raise DataError("The Product is empty. Give it at least one action set.")
        names = tuple(name for factor in factors for name in factor.names)
        for name in names:
            if names.count(name) > 1:
                raise DataError(f"Two sets of the Product fill the column {name!r}. Keep one.")
        vars(self).update(sets=tuple(factors), names=names)

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.sets))})"

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Find each part of an action in its own set."""
        check_keys(action, self.names)
        return self.join([part.locate({n: action[n] for n in part.names}) for part in self.sets])

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give every example of every set, repeating those of the smaller sets."""
        columns = {name: rows for part in self.sets for name, rows in part.examples().items()}
        positions = np.arange(max(map(len, columns.values())))
        return {name: rows[positions % len(rows)] for name, rows in columns.items()}

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw from each set independently."""
        return self.join([part.sample(rng) for part in self.sets])

    def join(self, choices: Sequence[Choice]) -> Choice:
        """Combine one choice from each set."""
        action = {name: value for choice in choices for name, value in choice.action.items()}
        sizes = [len(part.examples()[part.names[0]]) for part in self.sets if part.is_table]
        if len(sizes) < len(self.sets) or math.prod(sizes) >= 2**63:
            return Choice(action, None)
        index: Any = 0
        for choice, size in zip(choices, sizes, strict=True):
            index = index * size + choice.index
        return Choice(action, index)

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        discrete, intervals, others = zip(*(part._factors() for part in self.sets), strict=True)
        factors = Factors([*chain(*discrete)], dict(ChainMap(*intervals[::-1])), [*chain(*others)])
        positions, action = search_factors(f, factors, rng, effort)
        index = self.join([Choice({}, position) for position in positions]).index
        choice = Choice({name: action[name] for name in self.names}, index)
        return choice, self._score(f, choice)

    def _matched(self, schema: Schema) -> "Product":
        sets = tuple(part._matched(schema) for part in self.sets)
        return self if sets == self.sets else Product(*sets)

    def _definition(self) -> dict[str, Any]:
        return {"sets": self.sets}

    @classmethod
    def _from_definition(cls, fields: Mapping[str, Any]) -> Self:
        return cls(*fields["sets"])


def _refuse_bare_column() -> NoReturn:
    raise DataError("Each set of a Product must name its column, as in {'arm': [0, 1, 2]}.")
