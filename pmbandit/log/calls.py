"""Turn a bandit's calls into events."""

import math
import re
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np

from pmbandit.decision import Decision
from pmbandit.errors import DataError
from pmbandit.log.clock import shown
from pmbandit.log.events import Observed, Reported
from pmbandit.log.ledger import Log
from pmbandit.model import CompiledModel
from pmbandit.rows.keys import key_text, local_text
from pmbandit.rows.outcomes import has_unseen_rows, with_outcome
from pmbandit.rows.times import read_time

_CELLS = 100_000
"""The most values in one event, far below SQLite's limit on the length of a text."""
_SLACK = 60.0
"""An outcome's time may be off by less than so many seconds, as when it is cut to the minute."""


def decision_id(log: Log, decision: Any) -> int:
    """Return the checked id of one of this log's decisions."""
    number = decision.id if isinstance(decision, Decision) else decision
    if type(number) is not int and re.fullmatch(r"\s*\d{1,18}(\.0*)?\s*", str(number)):
        number = int(float(number))  # A sheet's ids may come back as 2.0 or as text.
    if type(number) is not int or not 0 <= number < log.decisions:
        raise DataError(
            f"There is no decision {number!r}: this bandit has made {log.decisions}, with ids "
            "from 0. Pass what ask() or recall(key=) returned, or use observe() for other rows."
        )
    if isinstance(decision, Decision):
        own = log.decision(number)
        if decision._token != own.token or decision.value != own.value:
            raise DataError(
                f"Decision {number} was made by another bandit. Tell that one, or give this one "
                "the whole row with observe()."
            )
    return number


def told(
    model: CompiledModel, log: Log, decision: Any, outcome: Any, at: Any, now: float
) -> list[Reported]:
    number = decision_id(log, decision)
    progress, several = log.progress(number), log.decision(number).actions.several
    if progress.status in ("told", "closed"):
        raise DataError(
            f"Decision {number} was already {progress.status}, and counts only once. To correct "
            "it, use retract() or tell_table(correct=True); for a further observation, observe()."
        )
    rows = with_outcome(log.schema, progress.rows, outcome, several=several)
    if rows is progress.rows:
        return [Reported("close", number, now)]
    own = rows if log.schema is model.schema else rows[~log.is_foreign(model.schema, rows)]
    model.rows.check_indices(own, "this decision")
    times = None
    if at is not None and not math.isnan(time := read_time(at)):
        require_timely(log.lines([number]), np.full(len(rows), time), now)
        is_new = log.schema.by_outcome(np.isnan(progress.rows) & ~np.isnan(rows))
        times = np.where(is_new, time, math.nan)
    return with_closing(log, Reported("tell", number, now, rows, times))


def with_closing(log: Log, tell: Reported) -> list[Reported]:
    """Close a decision of which some rows were not seen, so that no deadline fills them in."""
    if has_unseen_rows(log.schema, tell.rows):
        return [tell, Reported("close", tell.decision, tell.time)]
    return [tell]


def require_timely(lines: np.ndarray, times: np.ndarray, now: float) -> None:
    """Refuse a time for a line's outcome that is before its decision, or in the future."""
    for place in np.flatnonzero(times >= now + _SLACK)[:1]:
        raise DataError(
            f"The outcome of decision {lines['id'][place]} is dated {shown(times[place])}, but it "
            f"is now only {shown(now)}. Check the time's zone, and the clock."
        )
    is_dated = ~lines["is_redated"] & (lines["time"] < now + _SLACK)
    for place in np.flatnonzero(is_dated & (times <= lines["time"] - _SLACK))[:1]:
        raise DataError(
            f"The outcome of decision {lines['id'][place]} is dated {shown(times[place])}, before "
            f"the decision was made at {shown(lines['time'][place])}. Check the time's zone, and "
            "leave out what happened before the decision."
        )


def told_in_turn(
    model: CompiledModel, log: Log, entries: Iterable[tuple[Any, Any, Any]], now: float
) -> list[Reported]:
    """Return the events for some decisions, outcomes and times. Each may build on those before."""
    start, events = log.mark(), []
    for position, (decision, outcome, at) in enumerate(entries):
        try:
            own = told(model, log, decision, outcome, at, now)
        except DataError as error:
            raise DataError(
                f"Entry {position} of the batch was refused, so none was kept. {error}"
            ) from None
        for event in own:
            log.append(event)
        events += own
    log.roll_back(start)
    return events


def retracted(log: Log, decision: Any, now: float) -> Reported:
    number = decision_id(log, decision)
    progress, rows = log.progress(number), log.decision(number).rows
    if progress.status == "pending" and np.array_equal(progress.rows, rows, equal_nan=True):
        raise DataError(f"Decision {number} is pending, so it has no outcome to retract.")
    return Reported("retract", number, now)


def observed(kind: Literal["history", "observe"], rows: np.ndarray, now: float) -> list[Observed]:
    step = max(_CELLS // rows.shape[1], 1)
    return [Observed(kind, rows[start : start + step], now) for start in range(0, len(rows), step)]


def restated(log: Log, key: Any, rows: np.ndarray, now: float) -> list[Observed]:
    """Return the events that give a key these rows, or none if it has them."""
    name = key_text(key)
    if name not in log.keyed and local_text(key) in log.keyed:  # A local midnight finds its day.
        name = local_text(key)
    if np.array_equal(
        log.keyed[name].rows if name in log.keyed else rows[:0], rows, equal_nan=True
    ):
        return []
    first, *others = [event.rows for event in observed("observe", rows, now)] or [rows]
    return [
        Observed("observe", first, now, name),
        *(Observed("extend", r, now, name) for r in others),
    ]
