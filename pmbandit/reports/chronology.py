"""The rows that count, in the order in which their actions were taken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from pmbandit.log.counting import Counting
from pmbandit.log.steps import Hazard
from pmbandit.rows.schema import Schema
from pmbandit.state import State
from pmbandit.wording import day

DAY = 86_400.0
_FEWEST_UNITS = 4
"""Fewer days or calls than this are too coarse a measure of time, so rows are counted instead."""
_MOST_PERIODS, _EQUAL_PERIODS, _FEWEST_ROWS = 120, 40, 4


@dataclass(frozen=True, eq=False)
class Chronology:
    """Rows with their times. Those of one call share a time, and those of `history=` have none."""

    schema: Schema
    rows: np.ndarray
    times: np.ndarray
    """In seconds since 1970, or NaN."""
    calls: np.ndarray
    """The number of the call that brought each row, from 0."""
    came_sorted: np.ndarray
    """Whether each row's call was sorted by its outcomes, and so has been shuffled."""
    has_decisions: bool
    is_complete: np.ndarray
    """Whether each row is of a decision whose deadlines with steps have all passed."""
    hazards: Sequence[Hazard]

    @classmethod
    def of(cls, state: State, now: float, counting: Counting | None = None) -> "Chronology":
        """Another `counting` reads the same log under other deadlines."""
        log, span = state.log, state.posterior.span
        counting = counting or state.counting
        rows, _, stamps, _ = counting.everything(log, now)
        kept = np.arange(len(rows))
        if span is not None:  # Rows beyond one half-life are not meant to fit today's θ.
            kept = span._replace(is_half_life=False).kept(kept, stamps)
        kept = kept[np.lexsort((stamps.names[kept], stamps.times[kept]))]
        times, is_decision = stamps.times[kept], stamps.names[kept] >= 0
        is_new_call = (np.diff(times) != 0) | (np.diff(is_decision) != 0)
        calls = np.concatenate([[0], is_new_call.cumsum()])[: len(kept)]
        observed = log.observed()
        is_history = ~is_decision & np.isin(times, observed["time"][observed["is_history"]][:1])

        # The order within a call says nothing of time if the call is one of many batches of
        # decisions, or if its rows were sorted. Shuffling keeps it from passing for a trend.
        rows, schema = rows[kept], log.schema
        came_sorted = _sorted_rows(schema, rows, calls, ~is_decision)
        is_shuffled = came_sorted | (is_decision & (calls.max(initial=0) + 1 >= _FEWEST_UNITS))
        ranks = np.where(is_shuffled, shuffling_keys(len(rows)), 0)
        rows = rows[np.lexsort((ranks, calls))]
        hazards, has_decisions = counting.hazards, bool(is_decision.any())
        longest = max((wait.seconds for each in hazards for wait in each.waits), default=0)
        is_complete = is_decision & (times + longest <= now)
        times = np.where(is_history, np.nan, times)
        return cls(schema, rows, times, calls, came_sorted, has_decisions, is_complete, hazards)

    def taken(self, index: np.ndarray | slice) -> "Chronology":
        names = ("rows", "times", "calls", "came_sorted", "is_complete")
        return replace(self, **{name: getattr(self, name)[index] for name in names})

    @cached_property
    def whole_outcomes(self) -> np.ndarray:
        """The rows, with each outcome that has steps kept only where it is a decision's final one.

        That is in its last step, once its deadline has passed. Any sooner, a quick action would
        seem to earn more than a slow one.
        """
        rows = self.rows.copy() if self.hazards else self.rows
        for hazard in self.hazards:
            step = hazard.steps.column.start
            for wait in hazard.waits:
                cells = rows[:, wait.column.span]
                is_last = (cells != wait.default).any(axis=1)
                is_last |= self.rows[:, step] == hazard.steps.numbers[-1]
                cells[~(is_last & self.is_complete)] = np.nan
            rows[:, step] = hazard.steps.numbers[0]
        return rows

    @cached_property
    def days(self) -> np.ndarray:
        """The day of each row since 1970 in UTC, or -1 if it has no time."""
        return np.nan_to_num(self.times // DAY, nan=-1).astype(int)

    @cached_property
    def is_dated(self) -> bool:
        """Whether the rows span enough days for a reader to think of them by date."""
        return len(pd.unique(self.days[self.days >= 0])) >= _FEWEST_UNITS

    @property
    def has_true_times(self) -> bool:
        """Whether the order of the rows is surely that of time, and not just that of a table."""
        return self.has_decisions or self.is_dated

    @cached_property
    def period_edges(self) -> np.ndarray:
        """The first row of each period, and lastly the number of rows.

        A period is a day or a call where that gives a handy number of them, and else a stretch of
        rows. One that would hold much of the history is split.
        """
        count = len(self.rows)
        stretch = max(count // _EQUAL_PERIODS, _FEWEST_ROWS)
        units = self.days if self.is_dated else self.calls
        starts = np.flatnonzero(np.diff(units, prepend=-2))
        if len(starts) > _MOST_PERIODS:
            starts = starts[:: -(-len(starts) // (_MOST_PERIODS if self.is_dated else 40))]
        elif not self.is_dated and count < _FEWEST_ROWS * len(starts) / 2:
            starts = starts[::_FEWEST_ROWS]
        edges = [0]
        for start, stop in pairwise([*starts.tolist(), count]):
            is_large = stop - start > count / 4 or len(starts) < _FEWEST_UNITS
            parts = max((stop - start) // stretch, 1) if is_large else 1
            edges += [start + (stop - start) * (part + 1) // parts for part in range(parts)]
        return np.array(edges)

    @cached_property
    def periods(self) -> np.ndarray:
        """The period of each row."""
        return np.repeat(np.arange(len(self.period_edges) - 1), np.diff(self.period_edges))

    def period_names(self) -> list[str]:
        """Name each period by its first day, or else by its first row."""
        starts = self.period_edges[:-1].tolist()
        if not self.is_dated:
            return [f"{start + 1:,}" for start in starts]
        return [day(self.times[s]) if self.days[s] >= 0 else "history" for s in starts]

    def stretch_name(self, first_period: int, stop_period: int) -> str:
        """Say when some periods were, as in "from 2030-01-21 to 2030-01-27"."""
        first, last = self.period_edges[first_period], self.period_edges[stop_period] - 1
        if not self.is_dated or self.days[first] < 0:
            return f"in rows {first + 1:,} to {last + 1:,}"
        begun, ended = day(self.times[first]), day(self.times[last])
        return f"on {begun}" if begun == ended else f"from {begun} to {ended}"


def shuffling_keys(count: int) -> np.ndarray:
    """Return the same random numbers at every call, so that more rows only extend a shuffle."""
    # With a small seed, a user's own simulation could have drawn its outcomes from these numbers.
    return np.random.default_rng(int.from_bytes(b"pmbandit")).random(count)


def row_groups(cells: np.ndarray) -> np.ndarray:
    """Number the distinct rows of a matrix from 0, in the order in which they first appear."""
    groups = np.zeros(len(cells), dtype=np.int64)
    for column in cells.T:
        if groups.max(initial=0) == len(cells) - 1:
            break
        codes, values = pd.factorize(column + 0.0, use_na_sentinel=False)
        groups = pd.factorize(groups * len(values) + codes)[0]
    return groups


def _sorted_rows(
    schema: Schema, rows: np.ndarray, calls: np.ndarray, is_observed: np.ndarray
) -> np.ndarray:
    """Find the rows of `history=` and of `observe` that came in the order of their outcomes."""
    found = np.zeros(len(rows), dtype=bool)
    sizes = np.bincount(calls[is_observed], minlength=1)
    # A smaller call than these lies within one period, where its order does not matter.
    for call in np.flatnonzero(sizes >= max(2 * _FEWEST_ROWS, len(rows) / (10 * _MOST_PERIODS))):
        part = slice(*calls.searchsorted([call, call + 1]))
        found[part] = any(is_sorted(rows[part], cell) for cell in schema.outcome_starts)
    return found


def is_sorted(rows: np.ndarray, cell: int) -> bool:
    """Recognise an outcome that was sorted, or that was written out from counts."""
    rows = rows[~np.isnan(rows[:, cell])]
    steps = np.diff(rows[:, cell])
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    if not rises + falls:
        return False
    if min(rises, falls) <= 0.1 * (rises + falls) and rises + falls >= 2 * _FEWEST_ROWS:
        return True
    shares = np.bincount(pd.factorize(rows[:, cell])[0]) / len(rows)
    changes_if_shuffled = len(rows) * (1 - shares @ shares)
    if rises + falls < changes_if_shuffled / 4:
        return True
    kinds = row_groups(rows)
    return kinds.max() < len(rows) / 2 and bool((np.diff(kinds) >= 0).all())
