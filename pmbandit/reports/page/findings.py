"""What the report says of the actions: the verdict, lifts, segments and guardrails."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pmbandit.actions import Finite
from pmbandit.actions.encoded import EncodedActions
from pmbandit.optimizers import Optimizer
from pmbandit.reports.comparison import Averages
from pmbandit.reports.contexts import cells_read, distinct
from pmbandit.reports.page.wording import action_name, shown
from pmbandit.reports.summaries import Report
from pmbandit.rows.cells import decode
from pmbandit.rules.safety.constraints import quantity_bounded
from pmbandit.state import State

SURE, SMALL_LOSS = 0.95, 0.05
"""To stop, a choice must be this likely to be the best, or risk only this share of its lift."""
_MOST_SHOWN, _MOST_SEGMENTS, _MOST_CONTEXTS = 8, 12, 500
_SEARCHED_CONTEXTS, _RIVALS, _FEWEST_RIVALS, _TRIED = 24, 24, 4, 60


class Sources(NamedTuple):
    report: Report
    rows: np.ndarray
    """The contexts."""
    segments: pd.DataFrame
    baseline: Any
    state: State
    now: float
    optimizer: Optimizer | None
    rng: np.random.Generator


class Findings:
    """Any set is judged through a table: its own, or one of promising and tried actions."""

    def __init__(self, sources: Sources) -> None:
        self.sources = report, rows, segments, baseline, state, *_ = sources
        self.offered, model = report.problem.actions, report.problem.model
        read = [report.problem.reward, *(quantity_bounded(model, c) for c in report.constraints)]
        self.cells, self.lines = cells_read(read, self.offered), state.log.lines()
        self.outcomes = len(state.rows(sources.now))
        self.is_table = self.offered.set.is_table or self.offered.set.several
        most = _MOST_CONTEXTS if self.is_table else _SEARCHED_CONTEXTS
        self.contexts, self.is_sample = len(rows), len(distinct(rows, self.cells)[0]) > most
        kept = sources.rng.permutation(len(rows))[: most if self.is_sample else None]
        self.rows, self._segments = rows[kept], segments.iloc[kept].reset_index(drop=True)
        self.actions, rivals = (
            (EncodedActions(model.schema, Finite(self.offered.examples)), 0)
            if self.is_table
            else self._candidates()
        )
        is_given = baseline is not None and self.is_table
        self.baseline = self.actions.position(baseline, "baseline") if is_given else 0
        self.report = replace(report, problem=report.problem._replace(actions=self.actions))
        # A table's ruled-out actions get no more rows, so to wait would not settle them.
        self.averages = Averages.of(self.report, self.rows, among_allowed=self.is_table)
        self.table = self.averages.table(self.baseline, 0.9)
        self._is_listed = self.actions.firsts == np.arange(self.actions.count)
        self._is_listed[self.actions.count - rivals :] = False
        self.leader = self._leader(self.averages, self._is_listed)
        self.played = self.actions.positions(self.lines["rows"])
        order = np.argsort(-self.table["mean"].to_numpy()[:-1], kind="stable")
        first = dict.fromkeys([self.leader, self.baseline, *order[self._is_listed[order]].tolist()])
        most = _MOST_SHOWN if self.is_table else _MOST_SHOWN // 2
        self.shown = sorted([*first][:most], key=order.tolist().index)
        self.hidden = int(self._is_listed.sum()) - len(self.shown) if self.is_table else 0

    def name(self, position: int) -> str:
        return action_name(self.actions, position)

    def color(self, position: int) -> int:
        return sorted(self.shown).index(position)

    def verdict(self) -> dict[str, Any]:
        fixed, own = self.averages.values[:, self.leader], self.averages.values[:, -1]
        is_allowed = self.averages.is_allowed
        is_personal = np.mean(own > fixed) > 0.8 or (is_allowed[-1] and not is_allowed[self.leader])
        line = self.table.iloc[-1 if is_personal else self.leader]
        has_chance = self.is_table and not is_personal
        is_sure = (has_chance and line["probability_best"] >= SURE) or (
            line["lower"] > 0 and line["expected_loss"] <= SMALL_LOSS * line["lift"]
        )
        is_safe = is_allowed[-1 if is_personal else self.leader]
        return {
            **line,
            "name": None if is_personal else self.name(self.leader),
            "baseline": self.name(self.baseline),
            "is_baseline": self.leader == self.baseline and not is_personal,
            "has_chance": has_chance,
            "is_safe": is_safe,
            "is_sure": is_sure and is_safe and self.outcomes > 0 and not self.offered.set.several,
        }

    def lifts(self) -> list[dict[str, Any]]:
        """Return a line for each action shown, with its interval's place along a bar."""
        is_varied = int(np.count_nonzero(self.averages.shares)) > 1
        places = [self.actions.count] * is_varied + self.shown
        lines = self.table.iloc[places]
        ends = np.ma.masked_invalid([0, *lines["lower"], *lines["upper"]])
        low, width = ends.min(), np.ptp(ends.compressed()) or 1.0
        return [
            {
                **line,
                "name": self.name(place) if place < self.actions.count else None,
                "is_baseline": place == self.baseline,
                "is_allowed": self.averages.is_allowed[place],
                "is_tried": self.is_table and self.averages.is_rival[place],
                "bar": np.clip(
                    100 * (np.array([0, *line[["lower", "lift", "upper"]]]) - low) / width, 0, 100
                ).round(1),
            }
            for place, (_, line) in zip(places, lines.iterrows(), strict=True)
        ]

    def segments(self) -> list[dict[str, Any]]:
        """Without `by`, the contexts are the segments if they are few."""
        table = self._segments
        if table.columns.empty and 1 < len(distinct(self.rows, self.cells)[0]) <= _MOST_SEGMENTS:
            columns = self.actions.schema.flat_columns
            table = pd.DataFrame(
                {c.name: decode(c, self.rows) for c in columns if self.cells[c.start]}
            )
        if table.columns.empty:
            return []
        names = pd.Series(
            [
                ", ".join(v if isinstance(v, str) else f"{n} {shown(v)}" for n, v in row.items())
                for row in table.astype(object).to_dict("records")
            ]
        )
        found = []
        for name, share in names.value_counts(normalize=True).head(_MOST_SEGMENTS).items():
            averages = Averages.of(
                self.report, self.rows[names == name], among_allowed=self.is_table
            )
            leader = self._leader(averages, self.actions.firsts == np.arange(self.actions.count))
            line = averages.table(self.baseline, 0.9).iloc[leader]
            own = {"segment": name, "share": share, "name": self.name(leader)}
            found.append(
                {
                    **line,
                    **own,
                    "is_baseline": leader == self.baseline,
                    "is_allowed": averages.is_allowed[leader],
                }
            )
        return found

    def guardrails(self) -> list[dict[str, Any]]:
        found, problem = [], self.report.problem
        for constraint in self.report.constraints:
            posed = problem._replace(reward=quantity_bounded(problem.model, constraint))
            averages = Averages.of(Report(posed, self.report.thetas, 1.0, (constraint,)), self.rows)
            lines = [
                {
                    "name": self.name(place),
                    "mean": averages.values[:, place].mean(),
                    "chance": averages.is_safe[:, place].mean(),
                    "is_allowed": averages.is_allowed[place],
                    "share": np.mean(self.played == place) if len(self.played) else 0.0,
                }
                for place in self.shown
            ]
            found.append(
                {"limit": str(constraint), "probability": constraint.probability, "lines": lines}
            )
        return found

    def _leader(self, averages: Averages, is_listed: np.ndarray) -> int:
        is_allowed = averages.is_allowed[:-1] & is_listed
        scores = averages.values if is_allowed.any() else averages.is_safe
        places = np.flatnonzero(is_allowed if is_allowed.any() else is_listed)
        return places.item(scores.mean(axis=0)[places].argmax())

    def _candidates(self) -> tuple[EncodedActions, int]:
        """Return the baseline, the best in each context, some tried, and lastly rivals."""
        report, _, _, baseline, _, _, optimizer, rng = self.sources
        offered, (contexts, _) = self.offered, distinct(self.rows, self.cells)
        best = [
            offered.rows(report.within(row).best(optimizer, rng), offered.blank) for row in contexts
        ]
        each = max(_RIVALS // len(contexts), _FEWEST_RIVALS)
        singles = (
            replace(report.within(row), thetas=theta[None])
            for row in contexts
            for theta in rng.choice(report.thetas, each)
        )
        rivals = [offered.rows(one.best(optimizer, rng), offered.blank) for one in singles]
        tried = self.lines["rows"][~np.isnan(self.lines["rows"][:, offered.is_filled]).any(axis=1)]
        tried = tried[~self.sources.state.log.is_foreign(offered.schema, tried)]
        first = tried[:1] if baseline is None else offered.row_of(baseline, "baseline")[None]
        rows = np.vstack([first, *best, tried[-_TRIED:], *rivals])
        table = Finite({name: decode(column, rows) for name, column in offered.columns.items()})
        return EncodedActions(offered.schema, table), len(rivals)
