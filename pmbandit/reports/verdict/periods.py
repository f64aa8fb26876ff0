"""Compare two actions by rows that were taken at about the same time, in the same context.

This needs no model, and anything that moves all actions together cancels. The estimate and its
variance are those of the Cochran-Mantel-Haenszel test, for any kind of outcome.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from pmbandit.problem import Problem
from pmbandit.reports.chronology import Chronology, row_groups
from pmbandit.reports.contexts import cells_read
from pmbandit.reports.verdict.contest import Contest
from pmbandit.reports.verdict.payoffs import Payoffs

_ROWS_AN_ACTION, _LONG_BLOCK, _FEWEST_AN_ACTION = 25, 200, 4
"""A block has 25 rows for each action, up to 200 rows, but never fewer than 4 for each."""
_SMALLEST_BATCH = 20
"""Smaller calls share their blocks with others."""
_RECENT_SHARE, _MOST_CONTEXTS = 0.25, 12
_PROBING_DRAWS, _PROBED_CONTEXTS = 200, 50
_ROWS_IN_A_UNIT = 100
"""The pairs of rows that make one unit of information. For totals, one pair of them does."""


class Difference(NamedTuple):
    """By how much one action earns more than another, signed so that more is better."""

    estimate: float = 0.0
    error: float = math.inf
    information: float = 0.0
    reference: float = math.nan
    """What the other action earned in the same periods."""
    reference_share: float = math.nan
    """The share of the estimate's variance that comes from that other action."""
    precision: float = 0.0
    """The inverse of the estimate's variance, if one row or one trial has a variance of 1."""
    block_count: int = 0

    @property
    def z(self) -> float:
        return self.estimate / self.error if self.error > 0 else 0.0


class _Sums(NamedTuple):
    """One candidate's rows, summed by block."""

    size: np.ndarray
    weight: np.ndarray
    total: np.ndarray
    squares: np.ndarray


class Periods:
    """The rows in blocks, each of which has one context and lies within one day and one batch."""

    def __init__(
        self, contest: Contest, chronology: Chronology, payoffs: Payoffs, *, in_any_context: bool
    ) -> None:
        """Unless `in_any_context`, only rows in the contest's own contexts are used."""
        self._contest, self.payoffs, rows = contest, payoffs, chronology.rows
        played, choices = contest.table.positions(rows), _choices(contest, rows)
        contexts = _contexts(contest, rows)
        blocks = _blocks(chronology, contexts, played, are_totals=payoffs.are_totals)
        is_used = ~np.isnan(payoffs.values) & (played >= 0) & (in_any_context | (choices >= 0))
        self._blocks, self._played = blocks[is_used], played[is_used]
        self._weights, values = payoffs.weights[is_used], payoffs.values[is_used]
        self._centre = float(values.mean()) if len(values) else 0.0
        self._values = contest.report.sign * (values - self._centre)
        first_rows = np.unique(blocks, return_index=True)[1]
        self._choice_by_block, self._context_by_block = choices[first_rows], contexts[first_rows]
        self._is_recent = first_rows >= (1 - _RECENT_SHARE) * len(rows)
        self._sums: dict[int, _Sums] = {}

    def difference(self, first: int, second: int, among: np.ndarray | bool = True) -> Difference:
        """Compare two candidates, in all blocks or `among` some."""
        a, b = self._sums_of(first), self._sums_of(second)
        is_same = self._action_by_block(first) == self._action_by_block(second)
        is_shared = (a.size > 0) & (b.size > 0) & ~is_same & among
        if not is_shared.any():
            return Difference()
        a, b = (_Sums(*(each[is_shared] for each in sums)) for sums in (a, b))
        count, weight = a.size + b.size, a.weight + b.weight
        gaps, precisions = a.total / a.weight - b.total / b.weight, a.weight * b.weight / weight
        estimate = np.average(gaps, weights=precisions)
        # The first variance is exact if the two are alike, even for rare events. The second holds
        # if their spreads differ, or if the gap varies from block to block.
        scatter = a.squares + b.squares - (a.total + b.total) ** 2 / weight
        variance = max(precisions @ (scatter / (count - 1)), precisions**2 @ (gaps - estimate) ** 2)
        error = math.sqrt(variance) / precisions.sum()
        pairs = 2 * np.sum(a.size * b.size / count)
        information = pairs / 2 if self.payoffs.are_totals else pairs / (2 * _ROWS_IN_A_UNIT)
        reference = np.average(b.total / b.weight, weights=precisions)
        reference = self._centre + self._contest.report.sign * reference
        if error <= 1e-7 * np.abs(self._values).max():  # Outcomes that never vary show nothing.
            estimate, error = 0.0, math.inf
        return Difference(
            estimate=estimate,
            error=error,
            information=information,
            reference=reference,
            reference_share=precisions**2 @ (1 / b.weight) / precisions.sum(),
            precision=precisions.sum(),
            block_count=len(gaps),
        )

    def recent_difference(self, first: int, second: int) -> Difference:
        return self.difference(first, second, self._is_recent)

    def worst_context(self, first: int, second: int) -> float:
        """Return the least deviate in favour of `first` among the contexts, if they are few."""
        contexts = np.unique(self._context_by_block)
        if not 1 < len(contexts) <= _MOST_CONTEXTS:
            return 0.0
        return min(self.difference(first, second, self._context_by_block == c).z for c in contexts)

    def _action_by_block(self, candidate: int) -> np.ndarray:
        if candidate == self._contest.personalized:
            return self._choice_by_block
        return np.full(len(self._is_recent), candidate)

    def _sums_of(self, candidate: int) -> _Sums:
        if candidate not in self._sums:
            is_own = self._played == self._action_by_block(candidate)[self._blocks]
            blocks, weights, values = (
                self._blocks[is_own],
                self._weights[is_own],
                self._values[is_own],
            )
            terms = None, weights, weights * values, weights * values**2
            self._sums[candidate] = _Sums(
                *(np.bincount(blocks, t, len(self._is_recent)) for t in terms)
            )
        return self._sums[candidate]


def _contexts(contest: Contest, rows: np.ndarray) -> np.ndarray:
    """Number the rows' contexts, or give all the same number if no choice can depend on them."""
    problem = contest.report.problem
    model, cells = problem.model, cells_read([problem.model.reward], contest.table)
    cells |= contest.context_cells
    contexts = row_groups(rows[:, cells])
    if contexts.max() < _MOST_CONTEXTS or contest.report.constraints or model.processes:
        return contexts
    thetas = model.prior.exact(_PROBING_DRAWS, np.random.default_rng(0))[0]
    whole = rows[~np.isnan(rows[:, cells]).any(axis=1)]
    probes = np.where(cells, whole[:: max(len(whole) // _PROBED_CONTEXTS, 1)], np.nan)
    wins = [Problem.at(model, contest.table, row, model.reward).wins(thetas) for row in probes]
    is_ignored = len(thetas) and len(wins) and np.allclose(wins, wins[0])
    return np.zeros_like(contexts) if is_ignored else contexts


def _choices(contest: Contest, rows: np.ndarray) -> np.ndarray:
    """Return the best action for each row's context, or -1 if the contest lacks that context."""
    known = contest.averages.contexts
    groups = row_groups(np.vstack([known, rows])[:, contest.context_cells])[len(known) :]
    return np.append(contest.averages.choices, -1)[np.minimum(groups, len(known))]


def _blocks(
    chronology: Chronology, contexts: np.ndarray, played: np.ndarray, *, are_totals: bool
) -> np.ndarray:
    """Number the blocks from 0. Later rows never change the blocks that are already full."""
    calls = chronology.calls
    is_batch = np.bincount(calls)[calls] >= (2 if are_totals else _SMALLEST_BATCH)
    days = chronology.days * chronology.is_dated
    strata = row_groups(np.array([days, np.where(is_batch, calls, -1), contexts]).T)
    if are_totals:  # An action's second total begins a new block, since it is for another day.
        places = _places_within(row_groups(np.array([strata, played]).T))
        places = pd.Series(places).groupby(strata).cummax().to_numpy()
    else:
        actions = max(len(pd.unique(played)), 2)
        size = min(_ROWS_AN_ACTION * actions, max(_LONG_BLOCK, _FEWEST_AN_ACTION * actions))
        places = _places_within(strata) // size
    return row_groups(np.array([strata, places]).T)


def _places_within(groups: np.ndarray) -> np.ndarray:
    """Count, for each row, the earlier rows of its group."""
    order, places = np.argsort(groups, kind="stable"), np.empty(len(groups), dtype=int)
    places[order] = np.arange(len(groups)) - groups[order].searchsorted(groups[order])
    return places
