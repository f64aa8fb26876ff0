"""What the latest decisions say of those to come: their contexts, and which outcomes arrive."""

from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from pmbandit.log.events import WAIVED, Progress
from pmbandit.log.ledger import Log
from pmbandit.problem import Problem

REMEMBERED = 200
"""So many decisions show which outcomes arrive, and at most as many stand for the awaited ones."""
_PATIENCE, _DOUBTING = 20, 0.1
"""After so many decisions in a row with no outcome, this share of the next expect none of them."""
_NEGLIGIBLE = 0.05
_GOLDEN = (5**0.5 - 1) / 2
"""The fractions of its multiples are spread evenly, and keep step with no period."""
_REFRESHES, _LONGEST_WAIT = 8, 64
"""Contexts are taken anew so often as the decisions double, and at most so many rounds apart."""


def awaited_ids(log: Log, batch: range, first_waiting: int | None) -> range:
    """Return the ids whose outcomes may yet come, as the starts of equal blocks.

    Without a deadline, an outcome is given up once that of a later decision has come. A long
    silence may be a delay, or the rule may be stuck on an action that reveals nothing. So now and
    then the first decision of a call gives up all that came before it.
    """
    start = log.last_answered + 1 if first_waiting is None else first_waiting
    is_long = first_waiting is None and batch.start - start >= _PATIENCE
    if is_long and log.decisions == batch.start:
        start = batch.start if batch.start * _GOLDEN % 1 < _DOUBTING * len(batch) else start
    step = 1 << (max(log.decisions - start - 1, 0) // REMEMBERED).bit_length()
    return range(start, log.decisions - step + 1, step)


class Narrowing(NamedTuple):
    """What the awaited rows will do to some picks of a pool's `thetas`."""

    thetas: np.ndarray
    directions: np.ndarray
    """Directions among the picked draws, as columns."""
    shares: np.ndarray
    """The share of each direction's sd that is about to go."""


class Arrivals:
    """Which outcomes came, which never will, and which are awaited.

    That is how a rule finds that an action reveals nothing, where the model is silent. One decision
    of each of the `blocks` stands for all of it, so the cost does not grow with their number.
    """

    def __init__(self, log: Log, problem: Problem, blocks: range, has_deadline: bool) -> None:
        self.blocks, self._cells = blocks, problem.actions.is_filled
        self.rates: dict[bytes, float] = {}
        """The chance of an outcome, for each action that has lacked one."""
        self.awaited: list[tuple[np.ndarray, float]] = []
        """Each distinct pending row, with the number of outcomes expected of it."""
        self.narrowing: Narrowing | None = None
        if log.answered == log.decisions and not has_deadline:
            return

        def is_awaited(number: int) -> bool:
            return number >= blocks.start and _may_come(log.progress(number), has_deadline)

        sample = [at + int(place * _GOLDEN % 1 * blocks.step) for place, at in enumerate(blocks)]
        pending = [*filter(is_awaited, sample)]
        end = pending[0] if pending else log.decisions
        past = filterfalse(is_awaited, {*range(max(end - REMEMBERED, 0), end), *sample})
        self._learn_rates(map(log.progress, past), has_deadline)
        rows = np.vstack([problem.row[None][:0], *(_taken(log, number) for number in pending)])
        counts = Counter(map(bytes, rows[~log.is_foreign(problem.model.schema, rows)]))
        for key, count in counts.items():
            row = np.frombuffer(key)[None]
            if (expected := blocks.step * count * self.chances(row).item()) > _NEGLIGIBLE:
                self.awaited.append((row, expected))

    def chances(self, rows: np.ndarray) -> np.ndarray:
        """Return each row's chance of getting an outcome."""
        return np.array([self.rates.get(key, 1.0) for key in self._keys(rows)])

    def _learn_rates(self, past: Iterable[Progress], has_deadline: bool) -> None:
        arrived, lost = Counter[bytes](), Counter[bytes]()
        for each in past:
            is_lost = each.arrival is None and not _is_waived(each)
            if has_deadline:  # Then silence is an outcome too.
                is_lost &= each.status == "closed"
            (lost if is_lost else arrived).update(self._keys(each.rows))
        self.rates = {key: (arrived[key] + 1) / (arrived[key] + 1 + lost[key]) for key in lost}

    def _keys(self, rows: np.ndarray) -> list[bytes]:
        return [row.tobytes() for row in rows[:, self._cells]]


def _is_waived(progress: Progress) -> bool:
    return progress.told is not None and progress.told[:1] == (WAIVED,)


def _may_come(progress: Progress, has_deadline: bool) -> bool:
    """Under a deadline, even a told outcome counts only once it has passed."""
    return progress.status == "pending" or (has_deadline and progress.arrival is not None)


def _taken(log: Log, number: int) -> np.ndarray:
    """Return a decision's rows without outcomes, with any other action that was taken instead."""
    progress = log.progress(number)
    return progress.rows if progress.status == "pending" else log.decision(number).rows


def completed(log: Log, rows: np.ndarray) -> np.ndarray:
    """Give the columns that come only with an outcome the values that they last had."""
    is_lacking = np.isnan(rows) & ~log.schema.is_outcome
    latest = log.latest_row() if is_lacking.any() else None
    return rows if latest is None else np.where(is_lacking, latest, rows)


def contexts_seen(log: Log, count: int, problem: Problem, most: int) -> list[np.ndarray]:
    """Return up to `most` of the latest of `count` decisions' contexts, if the reward reads any."""
    cells = [
        cell
        for column in problem.reward.read
        for cell in range(column.span.start, column.span.stop)
        if not problem.actions.is_filled[cell]
    ]
    if not cells:
        return []
    count -= count % min(max((1 << count.bit_length()) // (2 * _REFRESHES), 1), _LONGEST_WAIT)
    rows = [log.decision(n).context for n in range(max(count - min(most, REMEMBERED), 0), count)]
    contexts = np.reshape(rows, (len(rows), log.schema.width))
    is_unusable = np.isnan(contexts[:, cells]).any(axis=1) | log.is_foreign(
        problem.model.schema, contexts
    )
    return [*contexts[~is_unusable]]
