"""What is done when no action meets the constraints."""

from typing import Any

from pmbandit.actions import Choice
from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import ConstraintError, ConstraintWarning, DataError, warn
from pmbandit.rules.safety.constraints import Constraints


def is_safest(fallback: Any) -> bool:
    return isinstance(fallback, str) and fallback == "safest"


def check_fallback(fallback: Any, actions: EncodedActions) -> None:
    """Refuse a fallback that the usual action set lacks, or that could mean two things."""
    if is_safest(fallback):
        for column in (c for c in actions.columns.values() if "safest" in c.labels):
            raise DataError(
                f"fallback='safest' could also mean that label of {column.name!r}. For the label, "
                f"pass {{{column.name!r}: 'safest'}}. Otherwise, rename it."
            )
    elif fallback is not None:
        actions.located(fallback, "fallback=")


def named_fallback(fallback: Any, actions: EncodedActions) -> Choice | None:
    """Return the action that `fallback=` names, if it names one that is on offer."""
    if fallback is None or is_safest(fallback):
        return None
    actions.refuse_place(fallback, "fallback=")
    try:
        return actions.located(fallback, "fallback=")
    except DataError:
        return None


def no_decision(constraints: Constraints, fallback: Any) -> ConstraintError:
    remedy = (
        "To decide anyway, pass fallback= an action, or 'safest' for the likeliest to be safe."
        if fallback is None
        else f"The fallback {fallback!r} is not among this round's actions: offer it too."
    )
    return ConstraintError(
        f"{_unmet(constraints)}, so no decision was made. More rows or a firmer prior may let one "
        f"qualify. {remedy}"
    )


def warn_of_fallback(constraints: Constraints, fallback: Any) -> None:
    taken = "the one that is likeliest to be safe" if is_safest(fallback) else repr(fallback)
    warn(
        f"{_unmet(constraints)}, so the fallback was taken: {taken}. Such decisions are marked in "
        "bandit.decisions['fallback'].",
        ConstraintWarning,
    )


def _unmet(constraints: Constraints) -> str:
    return f"No action meets {' and '.join(map(str, constraints))} as surely as was asked"
