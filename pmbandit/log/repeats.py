"""Answer a key that has a decision already."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from pmbandit.actions import Choice
from pmbandit.actions.encoded import EncodedActions
from pmbandit.decision import Decision, ReadOnly
from pmbandit.errors import DataError
from pmbandit.problem import Problem


def unanswered(
    problems: Sequence[Problem], keys: Sequence[str] | None, known: Collection[str]
) -> tuple[Sequence[str], Sequence[Problem]]:
    """Return the keys that need a decision, each with the first problem that has it."""
    if keys is None:
        return (), problems
    firsts: dict[str, Problem] = {}
    for key, problem in zip(keys, problems, strict=True):
        if key not in known:
            firsts.setdefault(key, problem)
    return [*firsts], [*firsts.values()]


def as_offered(offered: EncodedActions | None) -> Callable[[Decision, np.ndarray], Decision]:
    """Return a function that gives a recalled decision, with its rows, the form that `ask` would.

    The log has labels where the set may have their positions, and the set may have been reordered.
    An action that is no longer offered keeps its labels, and has no index.
    """
    choices: dict[bytes, Choice] = {}

    def respelt(decision: Decision, rows: np.ndarray) -> Decision:
        if offered is None:
            return decision
        if (name := rows[:, offered.is_filled].tobytes()) not in choices:
            try:
                choices[name] = offered.located(decision.action, "the log")
            except DataError:
                return replace(decision, index=None)
        action, index = choices[name]
        own = decision.index
        is_place = offered.set.is_table and isinstance(own, int) and own < offered.count
        if is_place and offered.firsts[own] == index:
            index = own  # The table may list one action twice.
        return replace(decision, action=ReadOnly(action), index=index)

    return respelt
