"""Turn a bandit's calls into events."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time
from typing import Any, Literal

import numpy as np
import pandas as pd

from pmbandit.actions import Choice
from pmbandit.decision import Decision, ReadOnly
from pmbandit.errors import DataError
from pmbandit.log.events import Asked, Observed, Reported
from pmbandit.log.ledger import Log, apply
from pmbandit.model import CompiledModel
from pmbandit.problem import Problem
from pmbandit.rows.outcomes import with_outcome
from pmbandit.samplers.protocol import Draw
from pmbandit.tuples import packed

_CELLS = 100_000
"""The most values in one event, far below SQLite's limit on the length of a text."""


def asked(
    problem: Problem, number: int, now: float, selection: tuple[Choice, Draw, float, Any, Any, Any]
) -> tuple[Asked, Decision]:
    """Return a choice as the log holds it, and as the user gets it."""
    model, actions, context, row, _ = problem
    choice, (theta, diagnostics, _), value, doubt, chance, chances = selection
    action, index = choice
    rows = actions.rows(choice, row)
    held = rows, row, actions.set, index, theta, value, bool(doubt), chance, now, chances
    decision = object.__new__(Decision)  # A frozen dataclass's own __init__ is three times as slow.
    fields = {
        "id": number,
        "action": ReadOnly(action),
        "context": context,
        "index": index,
        "theta": ReadOnly(model.layout.values(theta)),
        "value": value,
        "diagnostics": ReadOnly(diagnostics),
        "propensity": chance,
        "propensities": chances,
    }
    object.__setattr__(decision, "__dict__", fields)
    return packed(Asked, held), decision


def decision_id(log: Log, decision: Any) -> int:
    """Return the checked id of one of this log's decisions."""
    number = decision.id if isinstance(decision, Decision) else decision
    if type(number) is not int and re.fullmatch(r"\s*\d{1,18}(\.0*)?\s*", str(number)):
        number = int(float(number))  # A sheet's ids may come back as 2.0 or as text.
    if type(number) is not int or not 0 <= number < log.decisions:
        raise DataError(
            f"There is no decision {number!r}: this bandit has made {log.decisions}, with ids "
            "from 0. Pass what ask() returned, or use observe() for other rows."
        )
    if isinstance(decision, Decision) and decision.value != log.decision(number).value:
        raise DataError(
            f"Decision {number} was made by another bandit. Tell that one, or give this one the "
            "whole row with observe()."
        )
    return number


def told(model: CompiledModel, log: Log, decision: Any, outcome: Any, now: float) -> Reported:
    number = decision_id(log, decision)
    progress, several = log.progress(number), log.decision(number).actions.several
    if progress.status in ("told", "closed"):
        raise DataError(
            f"Decision {number} was already {progress.status}, and counts only once. To correct "
            "it, use retract() or tell_table(correct=True); for a further observation, observe()."
        )
    rows = with_outcome(log.schema, progress.rows, outcome, several=several)
    if rows is progress.rows:
        return Reported("close", number, now)
    own = rows if log.schema is model.schema else rows[~log.is_foreign(model.schema, rows)]
    model.rows.check_indices(own, "this decision")
    return packed(Reported, ("tell", number, now, rows))


def told_in_turn(
    model: CompiledModel, log: Log, pairs: Iterable[Any], now: float
) -> list[Reported]:
    events = []
    for position, (decision, outcome) in enumerate(pairs):
        try:
            events.append(told(model, log, decision, outcome, now))
        except DataError as error:
            raise DataError(
                f"Entry {position} of the batch was refused, so none was kept. {error}"
            ) from None
        log = apply(log, events[-1])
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
    name = _key_text(key)
    if np.array_equal(
        log.keyed[name].rows if name in log.keyed else rows[:0], rows, equal_nan=True
    ):
        return []
    first, *others = [event.rows for event in observed("observe", rows, now)] or [rows]
    return [
        Observed("observe", first, now, name),
        *(Observed("extend", r, now, name) for r in others),
    ]


def _key_text(key: Any) -> str:
    """Spell a key so that a day is the same one as text, as a date and as a timestamp."""
    key = pd.Timestamp(key) if isinstance(key, np.datetime64) else key
    if isinstance(key, datetime) and key is not pd.NaT and key.time() == time():
        key = key.date()
    if not isinstance(key, str | int | np.integer | date | pd.Period) or key is pd.NaT or key == "":
        raise DataError(f"key must be text, a whole number or a date, not {key!r}.")
    return str(key)
