"""The numbers behind a plot of the posterior over f_θ."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Finite
from pmbandit.actions.values import TOLERANCE
from pmbandit.errors import DataError
from pmbandit.options import require_rate
from pmbandit.problem import Problems, quantity_of
from pmbandit.reports.experiment import Snapshot
from pmbandit.reports.names import action_name

GRID_POINTS = 201
MOST_ACTIONS = 5000
MOST_NAMED = 20


class ActionAxis:
    """An action set laid along one axis, in one context.

    A single column is laid out by value, unless `by_position`. Any other table is laid out by the
    position of its rows, which are named if they are few.
    """

    def __init__(
        self,
        problems: Problems,
        actions: Any,
        context: Any,
        quantity: Any = None,
        *,
        by_position: bool = False,
    ) -> None:
        self.grid = grid = _grid(problems.actions(actions).set)
        self._problem = Problems(problems.model, grid)(
            context, None, quantity_of(problems.model, quantity)
        )
        self.scope = self._problem.scope
        first, *others = self._problem.actions.columns.values()
        self._column = None if by_position or others or first.width > 1 else first
        values = self._problem.actions.encoded[first.name]
        self.name = first.name if self._column else "position in the action set"
        self.labels = [*map(str, first.labels)] if self._column else []
        self.is_curve = self._column is not None and first.levels is None and len(values) > 1
        self.x, self._order = np.unique(
            values.ravel() if self._column else np.arange(len(values)), return_index=True
        )
        is_plain = not any(column.shape for column in (first, *others))
        if self._column is None and is_plain and len(values) <= MOST_NAMED:
            self.name, self.labels = "action", [*map(self.name_of, range(len(values)))]

    def rewards(self, theta: np.ndarray) -> np.ndarray:
        """Return f_θ at each of `x`, for one θ or a matrix of them."""
        rewards = self._problem.rewards(np.atleast_2d(theta))[:, self._order]
        return rewards.reshape(*theta.shape[:-1], -1)

    def ordered(self, values: np.ndarray) -> np.ndarray:
        """Given a value for each row of `grid`, return one for each of `x`."""
        return values[self._order]

    def places(self, rows: np.ndarray) -> np.ndarray:
        """Return where each row lies on the axis, or NaN if it has another action or context."""
        problem = self._problem
        cells = ~np.isnan(problem.row)
        is_here = np.isclose(rows[:, cells], problem.row[cells], TOLERANCE, 0).all(axis=1)
        if self._column:
            return np.where(is_here, rows[:, self._column.start], np.nan)
        places = problem.actions.positions(rows)
        return np.where(is_here & (places >= 0), places, np.nan)

    def name_of(self, place: int) -> str:
        return action_name(self._problem.actions, self._order[place])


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
    places = axis.places(rows)
    is_shown = ~np.isnan(places)
    shown = None if outcomes is None else outcomes[is_shown]
    return BeliefData(median, lower, upper, probability, places[is_shown], shown)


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
