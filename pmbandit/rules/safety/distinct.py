"""The actions that a batch must not repeat."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError

_APART = 0.05
"""Continuous actions differ if a column does by this share of its range, or less in a crowd."""
_SAMPLES, _MOST_HALVINGS = 32, 10


class Taken:
    """`rows` are the pending ones. `count` more are to come."""

    def __init__(self, actions: EncodedActions, rows: np.ndarray, count: int) -> None:
        if actions.set.several:
            raise DataError(
                f"distinct=True needs one action a decision, and {actions.set!r} chooses several."
            )
        self.actions = actions
        self.rows = rows[~np.isnan(rows[:, actions.is_filled]).any(axis=1)]
        self._pending, self._count, self._halvings = len(self.rows), count, 0
        if actions.set.is_table:
            if len(np.unique(actions.firsts[self.is_free()])) < count:
                raise self.exhausted()
            return
        rng, is_real = np.random.default_rng(0), np.zeros(len(actions.blank), dtype=bool)
        for name, column in actions.columns.items():
            is_real[column.span] = np.asarray(actions.examples[name]).dtype.kind == "f"
        spread = [actions.rows(actions.set.sample(rng), actions.blank) for _ in range(_SAMPLES)]
        ranges = np.ptp(np.vstack([*spread, actions.fill(actions.encoded, actions.blank)]), axis=0)
        crowd = max(count + len(self.rows), 1) ** (1 / max(is_real.sum() - 1, 1))
        gaps = np.where(is_real & (ranges > 0), min(_APART, 0.25 / crowd) * ranges, 0.5)
        self._gaps = gaps[actions.is_filled]

    def add(self, rows: np.ndarray) -> None:
        self.rows = np.vstack([self.rows, rows])

    def narrow(self) -> bool:
        """Halve the distance that counts as distinct, unless it is already tiny."""
        self._halvings += 1
        self._gaps = self._gaps / 2
        return self._halvings <= _MOST_HALVINGS

    def is_free(self) -> np.ndarray:
        """Say which actions of a table are still to be had."""
        return ~np.isin(self.actions.firsts, self.actions.positions(self.rows))

    def crowding(self, candidates: Mapping[str, Any], reach: float = 1.0) -> np.ndarray:
        """Return how much too near each candidate is to a taken action, or 0."""
        actions = self.actions
        cells = actions.fill(actions.encode(candidates), actions.blank)[:, actions.is_filled]
        nearest = np.full(len(cells), np.inf)
        for row in self.rows[:, actions.is_filled]:
            np.minimum(nearest, (np.abs(cells - row) / self._gaps).max(axis=1), out=nearest)
        return np.maximum(reach - nearest, 0)

    def exhausted(self) -> DataError:
        return DataError(
            f"{self.actions.set!r} has no room for {self._count} distinct allowed actions beside "
            f"the {self._pending} pending. Ask for fewer, or tell or close the pending ones."
        )
