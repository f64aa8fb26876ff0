"""Each action over a whole table of contexts, and its lift over a baseline."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from pmbandit.options import require_cells, require_rate
from pmbandit.reports.contexts import cells_read, distinct
from pmbandit.reports.summaries import Report
from pmbandit.rules.safety.constraints import quantity_bounded

PERSONALIZED = "personalized"
_MOST_WORK = 5_000_000_000


class Averages(NamedTuple):
    """Over some contexts. After the actions comes the best for each context by its mean."""

    values: np.ndarray
    """By draw and action."""
    losses: np.ndarray
    is_safe: np.ndarray
    """By draw and action: whether the constraints hold in every context."""
    is_allowed: np.ndarray
    """Whether the action would be allowed in every context."""
    is_rival: np.ndarray
    contexts: np.ndarray
    """The distinct ones, as rows."""
    choices: np.ndarray
    """For each of those, the allowed action with the best mean."""
    sign: float

    @classmethod
    def of(cls, report: Report, rows: np.ndarray, *, among_allowed: bool = False) -> "Averages":
        """With `among_allowed`, an action that is never tried is no rival, even if safe."""
        problem, thetas, sign = report.problem, report.thetas, report.sign
        actions, model = problem.actions, problem.model
        read = [problem.reward, *(quantity_bounded(model, each) for each in report.constraints)]
        contexts, group = distinct(rows, cells_read(read, actions))
        sizes = {"draws": len(thetas), "actions": actions.count}
        require_cells("rewards", _MOST_WORK, **sizes, contexts=len(contexts))
        require_cells("rewards", **sizes)
        values, losses = np.zeros((len(thetas), actions.count + 1)), np.zeros(actions.count + 1)
        is_safe, is_allowed = np.ones(values.shape, bool), np.ones(len(losses), bool)
        is_rival = is_allowed.copy()
        choices, order = [], np.arange(len(losses))
        for row, weight in zip(contexts, np.bincount(group) / len(rows), strict=True):
            here = report.within(row)
            scores, safe = sign * here.problem.rewards(thetas), here.is_safe()
            order[-1], allowed = here.advice(scores)
            rivals = here.is_open() if among_allowed else np.ones(actions.count, bool)
            is_rival &= rivals[order]
            values += weight * scores[:, order]
            losses += weight * here.losses(scores, safe & rivals)[order]
            is_safe &= safe[:, order]
            is_allowed &= allowed[order]
            choices.append(order[-1])
        return cls(
            sign * values, losses, is_safe, is_allowed, is_rival, contexts, np.array(choices), sign
        )

    def table(self, baseline: int, probability: float) -> pd.DataFrame:
        tail = (1 - require_rate("probability", probability)) / 2
        values, base = self.values, self.values[:, [baseline]]
        with np.errstate(all="ignore"):  # A reward may be -inf, and the baseline's 0.
            lifts = np.where(values == base, 0, values - base)
            ratios = lifts / base if (base > 0).all() else lifts * np.nan
        ends = np.quantile([lifts, ratios], [tail, 1 - tail], axis=1, method="inverted_cdf")
        is_rival = (self.is_safe & self.is_rival)[:, :-1]
        scores = np.where(is_rival, self.sign * values[:, :-1], -np.inf)
        is_best = (scores == scores.max(axis=1, keepdims=True)) & is_rival
        chances = np.mean(is_best / np.maximum(is_best.sum(axis=1, keepdims=True), 1), axis=0)
        columns = {
            "mean": values.mean(axis=0),
            "lift": lifts.mean(axis=0),
            "lower": ends[0, 0],
            "upper": ends[1, 0],
            "relative_lift": np.quantile(ratios, 0.5, axis=0, method="inverted_cdf"),
            "relative_lower": ends[0, 1],
            "relative_upper": ends[1, 1],
            "probability_better": (self.sign * lifts > 0).mean(axis=0),
            "probability_best": [*chances, np.nan],
            "expected_loss": self.losses,
            "probability_safe": self.is_safe.mean(axis=0),
        }
        return pd.DataFrame(columns)


def compared(
    report: Report, rows: np.ndarray, segments: pd.DataFrame, baseline: int, probability: float
) -> pd.DataFrame:
    """Return a line for each action in each segment."""
    labels, count = report.problem.actions.labels("compare()"), report.problem.actions.count
    if not np.isnan(rows).all():
        name = next(
            n
            for n in (PERSONALIZED + "_" * more for more in range(count + 1))
            if n not in [*labels]
        )
        labels = pd.Index(
            [*labels, name], dtype=object, name=labels.name or "action", tupleize_cols=False
        )

    def table(some: np.ndarray) -> pd.DataFrame:
        found = Averages.of(report, some).table(baseline, probability)[: len(labels)]
        return found.drop(columns=[] if report.constraints else "probability_safe").set_axis(labels)

    if segments.columns.empty:
        return table(rows)
    groups = [part.index for _, part in segments.groupby([*segments], dropna=False, observed=True)]
    require_cells("lines", 1_000_000, segments=len(groups), actions=count)
    keys = segments.loc[np.repeat([group[0] for group in groups], len(labels))]
    found = pd.concat([table(rows[group]) for group in groups])
    levels = [*(keys[name] for name in keys), found.index.to_flat_index()]
    return found.set_axis(pd.MultiIndex.from_arrays(levels, names=[*keys, labels.name or "action"]))
