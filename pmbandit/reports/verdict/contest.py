"""The actions that a verdict chooses between, and what the model expects of each."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmbandit.actions import Finite
from pmbandit.actions.encoded import EncodedActions
from pmbandit.reports.comparison import Averages
from pmbandit.reports.contexts import cells_read, distinct
from pmbandit.reports.experiment import Experiment, Population
from pmbandit.reports.names import action_name
from pmbandit.reports.summaries import Report
from pmbandit.rows.cells import decode
from pmbandit.rules.safety.constraints import quantity_bounded

SURELY_SAFE = 0.99
"""A winner keeps every guardrail with at least this chance."""
_WORTH_WAITING_FOR = 1 / 3
"""An action that a guardrail keeps from being tried is a rival if it is this likely to be safe."""
_MOST_CONTEXTS, _SEARCHED_CONTEXTS = 500, 24
_DRAWN_BESTS, _FEWEST_DRAWN_BESTS, _TRIED = 24, 4, 60


@dataclass(frozen=True, eq=False)
class Contest:
    """Any action set as a table of candidates: its own, or one of promising and tried actions.

    Arrays by candidate have one more entry, at `personalized`, for the policy that gives each
    context its own best action.
    """

    offered: EncodedActions
    report: Report
    """Its problem has the table of candidates."""
    rows: np.ndarray
    """The contexts, or a sample of them."""
    kept: np.ndarray
    """The places of `rows` among all the contexts."""
    baseline: int
    is_listed: np.ndarray
    """False for a repeated action, and for one that is there only because some draw favours it."""

    @classmethod
    def of(cls, experiment: Experiment, population: Population, baseline: Any) -> "Contest":
        report, rows = population
        offered = report.problem.actions
        is_table = offered.set.is_table or offered.set.several
        most = _MOST_CONTEXTS if is_table else _SEARCHED_CONTEXTS
        kept = np.arange(len(rows))
        if len(rows) > most and len(distinct(rows, _context_cells(report))[0]) > most:
            kept = experiment.rng.permutation(len(rows))[:most]
        if is_table:
            table, unlisted = EncodedActions(offered.schema, Finite(offered.examples)), 0
        else:
            table, unlisted = _candidates(experiment, report, rows[kept], baseline)
        is_listed = table.firsts == np.arange(table.count)
        is_listed[table.count - unlisted :] = False
        position = table.position(baseline, "baseline") if is_table and baseline is not None else 0
        report = replace(report, problem=report.problem._replace(actions=table))
        return cls(offered, report, rows[kept], kept, position, is_listed)

    def among(self, is_wanted: np.ndarray) -> "Contest":
        """Return the contest in some of its contexts, in which any candidate may be the best."""
        is_first = self.table.firsts == np.arange(self.table.count)
        rows, kept = self.rows[is_wanted], self.kept[is_wanted]
        return replace(self, rows=rows, kept=kept, is_listed=is_first)

    def under(self, thetas: np.ndarray) -> "Contest":
        return replace(self, report=replace(self.report, thetas=thetas))

    @property
    def table(self) -> EncodedActions:
        return self.report.problem.actions

    @property
    def personalized(self) -> int:
        return self.table.count

    @property
    def is_table(self) -> bool:
        return self.offered.set.is_table or self.offered.set.several

    @cached_property
    def context_cells(self) -> np.ndarray:
        return _context_cells(self.report)

    @cached_property
    def averages(self) -> Averages:
        # A table's ruled-out actions get no more rows, so to wait would not settle them.
        return Averages.of(self.report, self.rows, among_allowed=self.is_table)

    @cached_property
    def scores(self) -> np.ndarray:
        """The mean reward by draw and candidate, signed so that more is better, and finite."""
        return (self.report.sign * self.averages.values).clip(-1e100, 1e100)

    @cached_property
    def chances_safe(self) -> np.ndarray:
        return self.averages.is_safe.mean(axis=0)

    @cached_property
    def is_surely_safe(self) -> np.ndarray:
        return (self.chances_safe >= SURELY_SAFE) & self.averages.is_allowed

    @cached_property
    def contenders(self) -> np.ndarray:
        """The positions of the single actions that may keep the guardrails."""
        least = np.where(self.averages.is_rival, 1 - SURELY_SAFE, _WORTH_WAITING_FOR)
        is_first = self.table.firsts == np.arange(self.table.count)
        return np.flatnonzero(is_first & (self.chances_safe > least)[:-1])

    @cached_property
    def best_single(self) -> int:
        """The allowed action with the best mean, or else the one that is likeliest to be safe."""
        is_allowed = self.averages.is_allowed[:-1] & self.is_listed
        if is_allowed.any():
            return self.best_among(is_allowed)
        return int(np.argmax(np.where(self.is_listed, self.chances_safe[:-1], -1)))

    @cached_property
    def leader(self) -> int:
        """That action, unless it probably pays to give each context its own."""
        single, is_allowed = self.best_single, self.averages.is_allowed
        gains = self.scores[:, -1] - self.scores[:, single]
        others = [each for each in self.contenders if each != single]
        lead = np.min(
            self.scores[:, single].mean() - self.scores[:, others].mean(0), initial=np.inf
        )
        is_gain = np.mean(gains > 0) > 0.8 and (gains.mean() > 0.05 * lead or not self.is_table)
        is_needed = is_allowed[-1] and not is_allowed[single]
        return self.personalized if is_gain or is_needed else single

    def best_among(self, is_wanted: np.ndarray) -> int:
        return int(np.argmax(np.where(is_wanted, self.scores[:, :-1].mean(axis=0), -np.inf)))

    def name(self, position: int) -> str:
        return action_name(self.table, position)


def _context_cells(report: Report) -> np.ndarray:
    """Say which cells of a context can change a choice or its worth."""
    problem = report.problem
    bounded = [quantity_bounded(problem.model, each) for each in report.constraints]
    return cells_read([problem.reward, *bounded], problem.actions)


def _candidates(
    experiment: Experiment, report: Report, rows: np.ndarray, baseline: Any
) -> tuple[EncodedActions, int]:
    """Return a table of the baseline, the best in each context, some that were tried, and lastly
    the best under each of a few draws. The number is of those last."""
    offered, log, rng = report.problem.actions, experiment.state.log, experiment.rng
    contexts, _ = distinct(rows, _context_cells(report))

    def best(each: Report) -> np.ndarray:
        return offered.rows(each.best(experiment.optimizer, rng), offered.blank)

    bests = [best(report.within(row)) for row in contexts]
    if report.constraints:  # The best allowed action lies on a limit, and so is not surely safe.
        strict = (1 + SURELY_SAFE) / 2
        careful = tuple(
            replace(each, probability=max(each.level, strict)) for each in report.constraints
        )
        bests += [best(replace(report.within(row), constraints=careful)) for row in contexts]
    count = max(_DRAWN_BESTS // len(contexts), _FEWEST_DRAWN_BESTS)
    drawn = [
        best(replace(report.within(row), thetas=theta[None]))
        for row in contexts
        for theta in rng.choice(report.thetas, count)
    ]
    tried = log.lines()["rows"] if log.decisions else experiment.rows
    tried = tried[~np.isnan(tried[:, offered.is_filled]).any(axis=1)]
    tried = tried[~log.is_foreign(offered.schema, tried)]
    first = tried[:1] if baseline is None else offered.row_of(baseline, "baseline")[None]
    table = np.vstack([first, *bests, tried[-_TRIED:] if log.decisions else tried[:0], *drawn])
    columns = {name: decode(column, table) for name, column in offered.columns.items()}
    return EncodedActions(offered.schema, Finite(columns)), len(drawn)
