"""What the latest decisions say of those to come: their contexts, and which outcomes arrive."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from pmbandit.log.events import WAIVED
from pmbandit.log.ledger import Log
from pmbandit.problem import Problem

REMEMBERED = 200
_PATIENCE = 20
"""While no outcome at all comes, only so many decisions are still expected to have one."""
_NEGLIGIBLE = 0.05
_REFRESHES, _LONGEST_WAIT = 8, 64
"""Contexts are taken anew so often as the decisions double, and at most so many rounds apart."""


class Arrivals(NamedTuple):
    """Which outcomes came, which never will, and which are awaited.

    An outcome is given up if its decision was closed without one, or if that of a later decision
    has come. That is how a rule finds that an action reveals nothing, where the model is silent.
    """

    cells: np.ndarray
    """Those of a row that an action fills."""
    rates: dict[bytes, float]
    """The chance of an outcome, for each action that has lacked one."""
    pending: list[np.ndarray]
    log: Log

    @classmethod
    def of(cls, log: Log, problem: Problem, batch: int, first_waiting: int | None) -> "Arrivals":
        """The last two are ids, as `Batch` has them."""
        cells, first = problem.actions.is_filled, max(log.decisions - REMEMBERED, 0)
        if log.answered == log.decisions and first_waiting is None:
            return cls(cells, {}, [], log)
        progress = [*map(log.progress, range(first, log.decisions))]
        told = [place for place, each in enumerate(progress) if each.arrival is not None]
        awaited = max(told[-1] + 1 if told else batch - first - _PATIENCE, 0)
        pending, arrived, lost = [], Counter[bytes](), Counter[bytes]()
        for place, each in enumerate(progress):
            if each.told and each.told[0] == WAIVED:
                is_lost = is_awaited = False
            elif first_waiting is None:
                is_lost = each.arrival is None
                is_awaited = place >= awaited and each.status == "pending"
            else:  # Under a deadline, silence is an outcome too.
                is_lost = each.arrival is None and each.status == "closed"
                is_awaited = first + place >= first_waiting and not is_lost
            if is_awaited:
                pending.append(
                    log.decision(first + place).rows if each.status != "pending" else each.rows
                )
            else:
                (lost if is_lost else arrived).update(_keys(each.rows, cells))
        rates = {key: (arrived[key] + 1) / (arrived[key] + 1 + lost[key]) for key in lost}
        rows = np.vstack([problem.row[None][:0], *pending])
        return cls(cells, rates, [*rows[~log.is_foreign(problem.model.schema, rows)]], log)

    def chances(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's chance of getting an outcome."""
        return np.array([self.rates.get(key, 1.0) for key in _keys(rows, self.cells)])

    def awaited(self) -> list[tuple[np.ndarray, float]]:
        """Return each distinct pending row, with the number of outcomes expected of it."""
        counts = Counter(row.tobytes() for row in self.pending)
        rows = [np.frombuffer(key)[None] for key in counts]
        pairs = zip(rows, counts.values(), strict=True)
        expected = [(row, count * self.chances(row).item()) for row, count in pairs]
        return [pair for pair in expected if pair[1] > _NEGLIGIBLE]

    def completed(self, rows: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
        """Give the columns that come only with an outcome the values that they last had."""
        is_lacking = np.isnan(rows) & ~outcomes
        latest = self.log.latest_row() if is_lacking.any() else None
        return rows if latest is None else np.where(is_lacking, latest, rows)


def contexts_seen(log: Log, problem: Problem, most: int) -> list[np.ndarray]:
    """Return up to `most` of the latest contexts as rows, if the reward reads any."""
    cells = [
        cell
        for column in problem.reward.read
        for cell in range(column.span.start, column.span.stop)
        if not problem.actions.is_filled[cell]
    ]
    if not cells:
        return []
    count = log.decisions
    count -= count % min(max((1 << count.bit_length()) // (2 * _REFRESHES), 1), _LONGEST_WAIT)
    rows = [log.decision(n).context for n in range(max(count - min(most, REMEMBERED), 0), count)]
    contexts = np.reshape(rows, (len(rows), log.schema.width))
    is_unusable = np.isnan(contexts[:, cells]).any(axis=1) | log.is_foreign(
        problem.model.schema, contexts
    )
    return [*contexts[~is_unusable]]


def _keys(rows: np.ndarray, cells: np.ndarray) -> list[bytes]:
    return [row.tobytes() for row in rows[:, cells]]
