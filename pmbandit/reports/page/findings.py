"""What the report says of the actions: the verdict, lifts, segments and guardrails."""

from typing import Any

import numpy as np
import pandas as pd

from pmbandit.reports.comparison import Averages
from pmbandit.reports.summaries import Report
from pmbandit.reports.verdict.judge import Judge
from pmbandit.rows.cells import decode
from pmbandit.rules.safety.constraints import quantity_bounded
from pmbandit.wording import shown

_MOST_SHOWN, _MOST_SEGMENTS = 8, 12


class Findings:
    """The values that the page's template reads."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.experiment, self.contest = judge, judge.experiment, judge.evidence.contest
        contest, leader = self.contest, judge.ruling.leader
        self.lines = self.experiment.state.log.lines()
        self.outcomes = len(self.experiment.rows)
        self.played = contest.table.positions(self.lines["rows"])
        self.leader = contest.best_single if leader == contest.personalized else leader
        """The single action that leads."""
        order = np.argsort(-contest.scores[:, :-1].mean(axis=0), kind="stable")
        listed = order[contest.is_listed[order]].tolist()
        first = [*dict.fromkeys([self.leader, contest.baseline, *listed])]
        if not contest.is_table:  # Points that round to the same name would look like repeats.
            names = [*map(contest.name, first)]
            first = [p for n, p in enumerate(first) if n < 2 or names[n] not in names[:n]]
        most = _MOST_SHOWN if contest.is_table else _MOST_SHOWN // 2
        self.shown = sorted(first[:most], key=order.tolist().index)
        self.hidden = len(listed) - len(self.shown) if contest.is_table else 0

    def name(self, position: int) -> str | None:
        """Return None for the policy that gives each context its own action."""
        return None if position == self.contest.personalized else self.contest.name(position)

    def color(self, position: int) -> int:
        return sorted(self.shown).index(position)

    def verdict(self) -> dict[str, Any]:
        ruling, contest = self.judge.ruling, self.contest
        return {
            **self._line(self.judge, ruling.leader),
            "status": ruling.status,
            "reason": ruling.reason,
            "baseline": self.name(contest.baseline),
        }

    def lifts(self) -> list[dict[str, Any]]:
        """Return a line for each action shown, with its interval's place along a bar."""
        contest = self.contest
        is_varied = len(np.unique(contest.averages.choices)) > 1
        places = [contest.personalized, *self.shown] if is_varied else self.shown
        lines = [self._line(self.judge, place) for place in places]
        points = np.array([[0, line["lower"], line["lift"], line["upper"]] for line in lines])
        ends = points[np.isfinite(points)]
        bars = np.clip(100 * (points - ends.min()) / (np.ptp(ends) or 1.0), 0, 100).round(1)
        return [line | {"bar": bar} for line, bar in zip(lines, bars, strict=True)]

    def segments(self) -> list[dict[str, Any]]:
        """Without `by`, the contexts are the segments if they are few."""
        table, contest = self.judge.segments, self.contest
        if table.columns.empty and 1 < len(contest.averages.contexts) <= _MOST_SEGMENTS:
            columns = contest.table.schema.flat_columns
            table = pd.DataFrame(
                {c.name: decode(c, contest.rows) for c in columns if contest.context_cells[c.start]}
            )
        if table.columns.empty:
            return []
        names = pd.Series(
            [
                ", ".join(v if isinstance(v, str) else f"{n} {shown(v)}" for n, v in row.items())
                for row in table.astype(object).to_dict("records")
            ]
        )
        shares, found = names.value_counts(normalize=True), []
        for name, share in shares.head(_MOST_SEGMENTS).items():
            judge = self.judge.among((names == name).to_numpy(), len(shares))
            line = self._line(judge, judge.evidence.contest.best_single)
            found.append(line | {"segment": name, "share": share})
        return found

    def _line(self, judge: Judge, place: int) -> dict[str, Any]:
        """Describe a candidate by the model, but with the lift that the verdict goes by."""
        contest, lift = judge.evidence.contest, judge.lift(place)
        return {
            **judge.table.iloc[place],
            **lift._asdict(),
            "has_lift": not np.isnan(lift.lift),
            "name": self.name(place),
            "is_baseline": place == contest.baseline,
            "is_allowed": contest.averages.is_allowed[place],
            "is_tried": contest.is_table and contest.averages.is_rival[place],
        }

    def guardrails(self) -> list[dict[str, Any]]:
        found, report = [], self.contest.report
        for constraint in report.constraints:
            quantity = quantity_bounded(report.problem.model, constraint)
            bounded = Report(
                report.problem._replace(reward=quantity), report.thetas, 1.0, (constraint,)
            )
            averages = Averages.of(bounded, self.contest.rows)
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
            probability = None if constraint.is_drawn else constraint.level
            found.append({"limit": str(constraint), "probability": probability, "lines": lines})
        return found
