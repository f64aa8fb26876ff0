"""Turn a bandit's calls into events."""

import re
from collections.abc import Iterable
from time import time
from typing import Any, Literal

import numpy as np

from pmbandit.actions import Choice
from pmbandit.decision import Decision, ReadOnly
from pmbandit.errors import DataError
from pmbandit.log.events import Asked, Log, Observed, Reported, apply
from pmbandit.model import CompiledModel
from pmbandit.problem import Problem
from pmbandit.rows.outcomes import with_outcome
from pmbandit.samplers.protocol import Draw
from pmbandit.tuples import packed

_CELLS = 100_000
"""The most values in one event, far below SQLite's limit on the length of a text."""


def asked(
    problem: Problem, number: int, choice: Choice, draw: Draw, value: float, doubt: Any, chance: Any
) -> tuple[Asked, Decision]:
    """Return a choice as the log holds it, and as the user gets it."""
    model, actions, context, row, _ = problem
    (action, index), (theta, diagnostics, _) = choice, draw
    rows = actions.rows(choice, row)
    event = packed(
        Asked, (rows, row, actions.set, index, theta, value, bool(doubt), chance, time())
    )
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
    }
    object.__setattr__(decision, "__dict__", fields)
    return event, decision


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
    if isinstance(decision, Decision) and decision.value != log.asked[number].value:
        raise DataError(
            f"Decision {number} was made by another bandit. Tell that one, or give this one the "
            "whole row with observe()."
        )
    return number


def told(model: CompiledModel, log: Log, decision: Any, outcome: Any) -> Reported:
    number = decision_id(log, decision)
    known, several = log.require_open(number).rows, log.asked[number].actions.several
    rows = with_outcome(model.schema, known, outcome, several=several)
    if rows is known:
        return Reported("close", number)
    model.rows.check_indices(rows, "this decision")
    return packed(Reported, ("tell", number, rows))


def told_in_turn(model: CompiledModel, log: Log, pairs: Iterable[Any]) -> list[Reported]:
    events = []
    for position, (decision, outcome) in enumerate(pairs):
        try:
            events.append(told(model, log, decision, outcome))
        except DataError as error:
            raise DataError(
                f"Entry {position} of the batch was refused, so none was kept. {error}"
            ) from None
        log = apply(log, events[-1])
    return events


def observed(kind: Literal["history", "observe"], rows: np.ndarray) -> list[Observed]:
    step = max(_CELLS // rows.shape[1], 1)
    return [Observed(kind, rows[start : start + step]) for start in range(0, len(rows), step)]
