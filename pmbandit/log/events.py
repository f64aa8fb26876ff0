"""The events of a log, and the one function that applies them."""

from typing import Any, Literal, NamedTuple

import numpy as np

from pmbandit.errors import DataError
from pmbandit.rows.outcomes import is_known
from pmbandit.rows.schema import Schema
from pmbandit.tuples import packed

Status = Literal["pending", "partial", "told", "closed"]


class Asked(NamedTuple):
    """A decision. Its id is its place among the log's decisions."""

    rows: np.ndarray
    context: np.ndarray
    actions: Any
    position: Any
    theta: np.ndarray | None
    """None if it is only in a file."""
    value: float
    is_doubtful: bool
    propensity: float | None
    time: float
    """In seconds since 1970."""

    # As the `Progress` of a decision of which nothing has been reported:
    status, arrival, place, previous = "pending", None, -1, None  # type: ignore[misc]


class Reported(NamedTuple):
    """News of a decision. A "tell" has its rows, with all that has been told so far."""

    kind: Literal["tell", "close", "retract"]
    decision: int
    rows: Any = None


class Observed(NamedTuple):
    """Rows that seeded the log, or that no decision of it chose."""

    kind: Literal["history", "observe"]
    rows: np.ndarray


Event = Asked | Reported | Observed


class Progress(NamedTuple):
    """Where one `Reported` event left its decision."""

    decision: int
    status: Status
    rows: np.ndarray
    arrival: int | None
    """The place of the update that brought the first outcome."""
    place: int
    previous: "Progress | Asked"


class Log(NamedTuple):
    """A log as a value: `apply` makes the next one, and leaves this one as it was.

    Successive logs share their containers, and each reads only the part that is its own. A log
    that was never committed lasts until another is made from its parent.
    """

    schema: Schema
    decisions: int
    """How many of `asked` are this log's."""
    updates: int
    """How many of `updated` are this log's."""
    asked: list[Asked]
    updated: list[Progress | Observed]
    newest: dict[int, Progress]
    answered: int = 0
    """How many decisions have an outcome."""

    @classmethod
    def empty(cls, schema: Schema) -> "Log":
        return cls(schema, 0, 0, [], [], {})

    def progress(self, decision: int) -> Any:
        """Return a decision's latest `Progress` in this log."""
        found: Any = self.newest.get(decision)
        while found and not (
            0 <= found.place < self.updates and self.updated[found.place] is found
        ):
            found = found.previous
        return found or self.asked[decision]

    def require_open(self, decision: int) -> Progress:
        """Return the progress of a decision that can still take an outcome."""
        progress = self.progress(decision)
        if progress.status in ("told", "closed"):
            raise DataError(
                f"Decision {decision} was already {progress.status}, and counts only once. "
                "To correct it, use retract(); for a further observation, use observe()."
            )
        return progress

    def rows(self, last: int | None = None) -> np.ndarray:
        """Return the rows with an outcome in the order of their arrival, or the `last` of them."""
        parts, count = [], 0
        for place in reversed(range(self.updates)):
            update = self.updated[place]
            if isinstance(update, Progress):
                update = self.progress(update.decision)
                if update.arrival != place:
                    continue
            parts.append(update.rows)
            count += len(update.rows)
            if last is not None and count >= last:
                parts[-1] = update.rows[count - last :]
                break
        return np.concatenate([np.empty((0, self.schema.width)), *reversed(parts)])

    def news(self, before: "Log") -> tuple[np.ndarray, np.ndarray | None] | None:
        """Return the rows that have gained outcomes since `before`, or None if any has lost some.

        Second come the same rows as they were, with NaN for a new one; or None if all are new.
        """
        if self.updates == before.updates + 1:
            only = self.updated[before.updates]
            if getattr(only, "arrival", None) == before.updates:  # A round's own outcome.
                return only.rows, None
        rows: list[np.ndarray] = []
        earlier = {}
        for update in self.updated[before.updates : self.updates]:
            if isinstance(update, Progress):
                if update.status == "pending":
                    return None
                if update.status == "closed":
                    continue
                if update.arrival != update.place:
                    earlier[len(rows)] = update.previous.rows
            rows.append(update.rows)
        joined = np.vstack([np.empty((0, self.schema.width)), *rows])
        if not earlier:
            return joined, None
        return joined, np.vstack([earlier.get(at, new * np.nan) for at, new in enumerate(rows)])


def apply(log: Log, event: Event) -> Log:
    """Return the log after an event, or raise a `DataError` if the event is out of place."""
    schema, decisions, updates, asked, updated, newest, answered = log
    if isinstance(event, Asked):
        asked[decisions:] = (event,)
        return packed(Log, (schema, decisions + 1, updates, asked, updated, newest, answered))
    if isinstance(event, Observed):
        updated[updates:] = [event]
        return log._replace(updates=updates + 1)

    kind, decision, rows = event
    before = log.progress(decision) if kind == "retract" else log.require_open(decision)
    status: Status = "told"
    arrival = before.arrival
    if kind == "tell":
        for column in schema.outcomes:
            if not is_known(rows, column):
                status = "partial"
        arrival = updates if arrival is None else arrival
    elif kind == "close":
        status, rows = "closed", before.rows
    elif before.status == "pending":
        raise DataError(f"Decision {decision} is pending, so it has no outcome to retract.")
    else:
        status, rows, arrival = "pending", asked[decision].rows, None
    progress = packed(Progress, (decision, status, rows, arrival, updates, before))
    updated[updates:] = [progress]
    newest[decision] = progress
    answered += (arrival is not None) - (before.arrival is not None)
    return packed(Log, (schema, decisions, updates + 1, asked, updated, newest, answered))
