"""What can happen in an experiment. Times are in seconds since 1970."""

from collections.abc import Mapping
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
    """The `ActionSet` that was offered, or None in a simulation, which does not keep it."""
    position: int | np.ndarray | None
    theta: np.ndarray | None
    """None if it is only in a store."""
    value: float
    is_doubtful: bool
    propensity: float | None
    time: float
    chances: np.ndarray | None = None
    """Of every row of the table. Like θ, they may be only in a store."""
    key: str | None = None
    """The user's name for it, which no other decision has. It too may be only in a store."""
    is_fallback: bool = False
    token: int = 0
    """Random bits of the call that made it, which tell it from another bandit's decision."""
    is_approximate: bool = False
    """Whether its draw came from a sampler that is a function."""


class Reported(NamedTuple):
    """News of a decision. A "tell" has its rows as they now stand, with the action really taken.

    A "waive" closes a decision whose outcome will come in totals.
    """

    kind: Literal["tell", "close", "waive", "retract"]
    decision: int
    time: float
    rows: Any = None
    times: np.ndarray | None = None
    """By row and outcome, when it came, or NaN where the user did not say."""


class Observed(NamedTuple):
    """Rows that seeded the log, or that no decision of it chose.

    An "observe" with a key replaces that key's rows, and an "extend" adds to them.
    """

    kind: Literal["history", "observe", "extend"]
    rows: np.ndarray
    time: float
    key: str | None = None


class Configured(NamedTuple):
    """The experiment's settings from now on, as JSON values."""

    settings: Mapping[str, Any]
    time: float


class Redated(NamedTuple):
    """Earlier events with times from `start` to `end` were dated by a clock that had leapt ahead.

    They truly came between `earlier` and `time`. Outcomes take the first of those and all else the
    second, so that no outcome is made late.
    """

    start: float
    end: float
    earlier: float
    time: float


Event = Asked | Reported | Observed | Configured | Redated


class Progress(NamedTuple):
    """Where a decision stands: as one `Reported` event left it, or as it was made."""

    decision: int
    status: Status
    rows: np.ndarray
    arrival: int | None
    """The place of the update that brought the first outcome."""
    told: tuple[float, ...] | None
    """When each outcome of each row came, or else was first told; or infinity.

    A retraction leaves it.
    """
    place: int
    """The event's place among the log's updates, or -1."""
    previous: "Progress | None"

    @classmethod
    def unreported(cls, decision: int, rows: np.ndarray) -> "Progress":
        return cls(decision, "pending", rows, arrival=None, told=None, place=-1, previous=None)


class Keyed(NamedTuple):
    """A key's rows. They keep the time and the place at which the key first came."""

    rows: np.ndarray
    time: float
    arrival: int
    place: int = -1
    """Of the update that gave it these rows."""
    previous: "Keyed | None" = None
