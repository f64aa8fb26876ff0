"""How long outcomes are waited for, and a warning for when they should be."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import numpy as np

from pmbandit.errors import DataError
from pmbandit.log.events import STATUSES
from pmbandit.options import require_duration
from pmbandit.rows.cells import encode, encode_one
from pmbandit.rows.schema import Column, Schema

ENOUGH = 16
"""So many outcomes are needed for a warning about them."""
MOST_STEPS = 1000
CLOSED = STATUSES.index("closed")
_ROUND_OFF = 1e-6
"""In seconds: a little more than the precision of a time since 1970."""


@dataclass(frozen=True)
class Deadline:
    """Count outcomes only once their decision has a certain age, whether told or not.

    Purchases can then be reported alone, as they come, and a new action is not flattered by the
    zeros that are still to come. For several ages, give `Bandit` a list of deadlines.

    Parameters
    ----------
    after
        The age, such as ``"7D"``, ``"90min"`` or a ``timedelta``.
    defaults
        A mapping from each outcome column that waits to its value if it was not told by then. None
        stands for no value. A closed decision takes no default.
    late
        What becomes of an outcome that comes after the deadline. It is always logged.
        Under ``"ignore"`` the default stands, so every decision has had the same time. Under
        ``"count"`` it replaces the default, which slightly favours older actions.
    every, elapsed
        To learn before the deadline: the length of a step, and the model's column for its number.
        Each whole step that a decision waits adds a row with its number, from 1, and the default.
        The step in which any other outcome came holds that, and is the last. So the likelihood is
        that of an outcome in one step, given none before it (Chapelle, 2014).
    """

    after: str | timedelta
    defaults: Mapping[str, Any]
    _: KW_ONLY
    late: Literal["ignore", "count"] = "ignore"
    every: str | timedelta | None = None
    elapsed: str | None = None

    def __post_init__(self) -> None:
        require_duration("A deadline", self.after)
        if not isinstance(self.defaults, Mapping) or not self.defaults:
            raise DataError(
                "A deadline's defaults map each outcome that waits to its value if untold, as in "
                f"Deadline('7D', {{'sold': 0}}), not {self.defaults!r}."
            )
        if self.late not in ("ignore", "count"):
            raise DataError(f"late must be 'ignore' or 'count', not {self.late!r}.")
        if (self.every is None) != (self.elapsed is None) or not isinstance(
            self.elapsed or "", str
        ):
            raise DataError(
                "every= and elapsed= go together: the length of a step, and the name of the "
                "model's column for its number, as in every='1D', elapsed='age'."
            )
        if self.every is not None:
            steps = require_duration("A deadline", self.after) / require_duration(
                "every", self.every
            )
            if not math.isclose(steps, round(steps)) or steps > MOST_STEPS:
                raise DataError(
                    f"A deadline must be a whole number of steps, and at most {MOST_STEPS:,}, but "
                    f"{self.after!r} is {steps:g} of {self.every!r}. Change one of them."
                )


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of a deadline that has `every`."""

    seconds: float
    column: Column
    numbers: np.ndarray
    """The steps' numbers, 1, 2, …, as that column holds them."""

    @classmethod
    def of(cls, schema: Schema, deadline: Deadline) -> "Steps | None":
        if deadline.elapsed is None:
            return None
        column = schema.find(deadline.elapsed, "elapsed=")
        if column.is_outcome or column.shape or (column.labels and not column.has_number_labels):
            raise DataError(
                f"elapsed= names {column.name!r}. It must be a pm.Data with one plain number a "
                "row, and not an outcome."
            )
        seconds = require_duration("every", deadline.every)
        count = round(require_duration("A deadline", deadline.after) / seconds)
        where = f"the deadline's steps, which are numbered from 1 to {count}"
        return cls(seconds, column, encode(column, np.arange(1, count + 1), where))

    def over(self, times: np.ndarray, now: float) -> np.ndarray:
        """Count the steps that are over, for decisions made at some times."""
        return np.floor((now - times + _ROUND_OFF) / self.seconds).clip(0, len(self.numbers))

    def holding(self, times: np.ndarray, outcome_times: np.ndarray) -> np.ndarray:
        """Return the number of each outcome's step. Like a deadline, a step includes its end."""
        steps = np.ceil((outcome_times - times - _ROUND_OFF) / self.seconds)
        return steps.clip(1, len(self.numbers))


class Wait(NamedTuple):
    """One outcome's deadline."""

    column: Column
    place: int
    """Among the schema's outcomes."""
    seconds: float
    default: Any
    counts_late: bool
    first: int = 0
    """Decisions before this id were made when the log lacked the outcome."""
    steps: Steps | None = None

    def stage(self, times: np.ndarray, now: float) -> np.ndarray:
        """Return what changes each time that more counts of decisions made at some times."""
        return self.steps.over(times, now) if self.steps else times + self.seconds <= now

    def is_late(self, lines: np.ndarray) -> np.ndarray:
        told = lines["told"][:, self.place]
        return (told > lines["time"] + self.seconds) & (told < math.inf) & (not self.counts_late)

    def settle(self, rows: np.ndarray, lines: np.ndarray, now: float) -> None:
        """Change the rows of some lines into what counts of this outcome at its deadline."""
        cells = rows[:, self.column.span]
        cells[self.is_late(lines)] = math.nan
        cells[np.isnan(cells).all(axis=1) & (lines["status"] != CLOSED)] = self.default
        cells[(lines["time"] + self.seconds > now) | (lines["id"] < self.first)] = math.nan


def read_deadlines(given: Any) -> tuple[Deadline, ...]:
    found = tuple(given) if isinstance(given, list | tuple) else (given,) * (given is not None)
    if not all(isinstance(each, Deadline) for each in found):
        raise DataError(
            "deadline must be a Deadline or a list of them, as in pb.Deadline('7D', {'sold': 0}), "
            f"not {given!r}."
        )
    return found


def read_waits(schema: Schema, deadline: Any) -> tuple[Wait, ...]:
    waits: dict[Column, Wait] = {}
    for each in read_deadlines(deadline):
        seconds = require_duration("A deadline", each.after)
        steps = Steps.of(schema, each)
        for name, value in each.defaults.items():
            column = schema.find(name, "the deadline")
            if column not in schema.outcomes or column in waits:
                names = [outcome.name for outcome in schema.outcomes]
                raise DataError(
                    f"A deadline names {name!r}. Name only the outcomes {names}, each at most once."
                )
            default = math.nan if value is None else encode_one(column, value, "the deadline")
            place = schema.outcomes.index(column)
            waits[column] = Wait(column, place, seconds, default, each.late == "count", steps=steps)
    return tuple(waits.values())


def statuses(lines: np.ndarray, waits: Sequence[Wait], now: float) -> np.ndarray:
    """Return each line's status by name, with those that a deadline adds."""
    names, is_open = np.array(STATUSES)[lines["status"]], lines["status"] < STATUSES.index("told")
    is_late = np.zeros(len(lines), dtype=bool)
    for wait in waits:
        is_late |= wait.is_late(lines) & wait.column.is_in(lines["rows"])
    if waits:
        names[is_open & (lines["time"] + max(wait.seconds for wait in waits) <= now)] = "expired"
    names[is_late] = "late"
    return names


def suspicion(schema: Schema, lines: np.ndarray, waits: Sequence[Wait]) -> str | None:
    """Say what is wrong, if the way in which outcomes are told seems to bias them."""
    by_column = {wait.column.name: wait for wait in waits}
    for column in schema.outcomes:
        values = lines["rows"][:, column.span]
        is_told = ~np.isnan(values[:, 0])
        if (count := int(is_told.sum())) < ENOUGH:
            continue
        if wait := by_column.get(column.name):
            matters = is_told & (values != wait.default).any(axis=1)
            if (matters & wait.is_late(lines)).sum() >= max(ENOUGH, matters.sum() / 2):
                return (
                    f"Most values of {column.name!r} were told after their deadline, and so do not "
                    "count. If they came in time and were reported later, give their times as "
                    "at=. Lengthen the deadline if not, or pass late='count' to it."
                )
            continue
        is_older = lines["id"] < np.median(lines["id"][is_told])
        waiting = int((is_older & ~is_told & (lines["status"] != CLOSED)).sum())
        if waiting >= max(ENOUGH, count / 4) and (values[is_told] == values[is_told][0]).all():
            return (
                f"Every {column.name!r} that was told is the same, while many older decisions are "
                "pending. If only successes are reported, or they come sooner than failures, the "
                f"posterior is biased. Pass deadline=pb.Deadline('7D', {{{column.name!r}: 0}}), "
                "with the longest wait that is usual."
            )
    return None
