"""What can happen in an experiment. Times are in seconds since 1970."""

from typing import Any, Literal, NamedTuple

import numpy as np

Status = Literal["pending", "partial", "told", "closed"]
STATUSES: tuple[Status, ...] = ("pending", "partial", "told", "closed")
WAIVED = -np.inf
"""Stands for the time at which a waived outcome was told."""


class Asked(NamedTuple):
    """A decision. Its id is its place among the log's decisions."""

    rows: np.ndarray
    context: np.ndarray
    actions: Any
    position: Any
    theta: np.ndarray | None
    """None if it is only in a store."""
    value: float
    is_doubtful: bool
    propensity: float | None
    time: float
    chances: np.ndarray | None = None
    """Of every row of the table. Like θ, they may be only in a store."""

    # As the `Progress` of a decision of which nothing has been reported:
    status, arrival, told, place, previous = "pending", None, None, -1, None  # type: ignore[misc]


class Reported(NamedTuple):
    """News of a decision. A "tell" has its rows as they now stand, with the action really taken.

    A "waive" closes a decision whose outcome will come in totals.
    """

    kind: Literal["tell", "close", "waive", "retract"]
    decision: int
    time: float
    rows: Any = None


class Observed(NamedTuple):
    """Rows that seeded the log, or that no decision of it chose.

    An "observe" with a key replaces that key's rows, and an "extend" adds to them.
    """

    kind: Literal["history", "observe", "extend"]
    rows: np.ndarray
    time: float
    key: str | None = None


Event = Asked | Reported | Observed


class Progress(NamedTuple):
    """Where one `Reported` event left its decision."""

    decision: int
    status: Status
    rows: np.ndarray
    arrival: int | None
    """The place of the update that brought the first outcome."""
    told: tuple[float, ...] | None
    """When each outcome of each row was first told, or infinity. A retraction leaves it."""
    place: int
    previous: "Progress | Asked | None"


class Keyed(NamedTuple):
    """A key's rows. They keep the time and the place at which the key first came."""

    rows: np.ndarray
    time: float
    arrival: int
