"""Choices of several rows of a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pmbandit.actions.base import ActionSet, Choice, Scored
from pmbandit.actions.finite import Finite, matching_rows
from pmbandit.actions.values import check_keys, outside, read_only
from pmbandit.errors import DataError
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.scores import total
from pmbandit.options import require_count
from pmbandit.rows.schema import Schema


class SlateSet(ActionSet):
    """What the sets share whose choice is several of a table's `rows`."""

    rows: Finite
    several: ClassVar[bool] = True

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give every row."""
        return self.rows.columns

    def _matched(self, schema: Schema) -> ActionSet:
        if (rows := self.rows._matched(schema)) is self.rows:
            return self
        return self._from_definition(self._definition() | {"actions": rows})

    def _choice(self, positions: Any) -> Choice:
        index, columns = read_only(np.array(positions, dtype=np.int64)), self.rows.columns
        return Choice({name: read_only(column[index]) for name, column in columns.items()}, index)

    def _matches(self, action: Mapping[str, Any]) -> list[np.ndarray]:
        """For each row of an action, give the positions of the table's rows that equal it."""
        check_keys(action, self.names)
        columns = {name: np.asarray(action[name], dtype=object) for name in self.names}
        for name, values in columns.items():
            if values.ndim == 0 or values.shape[:1] != columns[self.names[0]].shape[:1]:
                raise outside(name, values, "every column needs one entry for each chosen row")
        return [
            matching_rows(self.rows, dict(zip(columns, row, strict=True)))
            for row in zip(*(values.tolist() for values in columns.values()), strict=True)
        ]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class TopK(SlateSet):
    """Any `k` different rows of a table, scored by their sum.

    Parameters
    ----------
    actions
        A `Finite`, a DataFrame or a mapping of columns.
    k
        How many rows a choice has.
    """

    k: int

    def __init__(self, actions: Any, k: int) -> None:
        rows = Finite(actions)
        if require_count("TopK's k", k) > len(rows):
            raise DataError(f"TopK cannot choose {k} of {len(rows)} rows. Lower k or add rows.")
        vars(self).update(names=rows.names, rows=rows, k=int(k))

    def __repr__(self) -> str:
        return f"TopK({self.rows!r}, k={self.k})"

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Find `k` different rows, in the order given."""
        matches = self._matches(action)
        name = self.names[0]
        if len(matches) != self.k:
            raise outside(name, action[name], f"it has {len(matches)} rows, not {self.k}")
        positions: dict[int, None] = {}
        for candidates in matches:
            unused = next((p for p in candidates.tolist() if p not in positions), None)
            if unused is None:
                raise outside(name, action[name], f"it repeats row {candidates[0]}")
            positions[unused] = None
        return self._choice(list(positions))

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw `k` rows uniformly."""
        return self._choice(rng.choice(len(self.rows), self.k, replace=False))

    def _search(self, f: Objective, rng: np.random.Generator, effort: Effort) -> Scored:
        """Give the k best rows, best first, and their sum, from which no link peels."""
        scores = f(self.rows.columns)
        threshold = np.partition(scores, -self.k)[-self.k]
        contenders = rng.permutation((scores >= threshold).nonzero()[0])
        ranks = scores
        if len(contenders) > self.k and f.predictor is not f:
            ranks = f.predictor(self.rows.columns)
        positions = contenders[np.argsort(-ranks[contenders], kind="stable")[: self.k]]
        return self._choice(positions), total(scores[positions])

    def _definition(self) -> dict[str, Any]:
        return {"actions": self.rows, "k": self.k}
