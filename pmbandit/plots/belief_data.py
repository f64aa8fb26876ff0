"""The numbers behind a plot of the posterior over f_θ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Finite
from pmbandit.bandit import Snapshot
from pmbandit.errors import DataError
from pmbandit.options import require_rate
from pmbandit.problem import Problems

GRID_POINTS = 201
MOST_ACTIONS = 5000


class ActionAxis:
    """An action set laid along one axis, in one context.

    A single column is laid out by value, and any other table by the position of its rows.
    """

    def __init__(self, problems: Problems, actions: Any, context: Any) -> None:
        grid = _grid(problems.actions(actions).set)
        self._problem = Problems(problems.model, grid)(context)
        first, *others = self._problem.actions.columns.values()
        self._column = None if others or first.width > 1 else first
        values = self._problem.actions.encoded[first.name]
        self.name = first.name if self._column else "position in the action set"
        self.labels = [*map(str, first.labels)] if self._column else []
        self.is_curve = self._column is not None and first.levels is None and len(values) > 1
        self.x, self._order = np.unique(
            values.ravel() if self._column else np.arange(len(values)), return_index=True
        )

    def rewards(self, theta: np.ndarray) -> np.ndarray:
        """Return f_θ at each of `x`, for one θ or a matrix of them."""
        rewards = self._problem.rewards(np.atleast_2d(theta))[:, self._order]
        return rewards.reshape(*theta.shape[:-1], -1)

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Return where each row's action lies on the axis, or NaN if it is not in the table."""
        if self._column:
            return rows[:, self._column.start]
        actions = self._problem.actions
        spans = np.r_[tuple(column.span for column in actions.columns.values())]
        table = actions.fill(actions.encoded, self._problem.row)[:, spans].tolist()
        known = {tuple(row): place for place, row in enumerate(table)}
        return np.array([known.get(tuple(row), np.nan) for row in rows[:, spans].tolist()])


@dataclass(frozen=True, eq=False)
class BeliefData:
    """The posterior of f_θ at each point of an axis, and the rows behind it."""

    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    probability: float
    played: np.ndarray
    outcomes: np.ndarray | None


def belief_data(
    seen: Snapshot, axis: ActionAxis, *, outcome: str | None, probability: float
) -> BeliefData:
    """Summarise a bandit's posterior along an axis."""
    require_rate("probability", probability)
    rows, outcomes = seen.rows, None
    if outcome is not None:
        column = seen.problems.model.schema.find(outcome, "outcome=")
        if not column.is_outcome or column.shape or column.labels:
            raise DataError(
                f"outcome= must name an outcome with one number a row, and {outcome!r} is not "
                "one. Leave it out to mark only the actions played."
            )
        outcomes = rows[:, column.start]
    rewards = axis.rewards(seen.thetas)
    tail = (1 - probability) / 2
    # Interpolating would turn a reward of -inf into NaN.
    median, lower, upper = np.quantile(
        rewards, [0.5, tail, 1 - tail], axis=0, method="inverted_cdf"
    )
    return BeliefData(median, lower, upper, probability, axis.places(rows), outcomes)


def _grid(actions: ActionSet) -> Finite:
    columns = actions._grid(GRID_POINTS)
    if columns is None:
        raise DataError(
            f"This plot needs a table of actions or a Box of one number, not {actions!r}. For a "
            "slice, pass one column as the actions, and fix the others with context=."
        )
    table = Finite(columns)
    if len(table) > MOST_ACTIONS:
        raise DataError(
            f"A plot takes at most {MOST_ACTIONS} actions, not {len(table)}. Pass some of them as "
            "actions=."
        )
    return table
