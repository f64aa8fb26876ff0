"""Tell stored values that make no sense from faults in the code that reads them."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np

_CELL = str | int | float | None


class Damaged(Exception):
    """A stored value has a form that no pmbandit writes."""


def stored_json(text: Any, kind: Any, what: str) -> Any:
    """Parse a stored text, which must hold a value of some kind."""
    try:
        if isinstance(text, str) and isinstance(value := json.loads(text), kind):
            return value
    except json.JSONDecodeError:
        pass
    raise Damaged(f"Its {what} is {text!r:.80}.")


def stored_numbers(text: Any, what: str) -> np.ndarray:
    values = stored_json(text, list, what)
    if not all(isinstance(value, int | float) for value in values):
        raise Damaged(f"Its {what} is {text!r:.80}.")
    return np.array(values)


def require_well_formed(line: Any) -> None:
    """Check every field that a line of the table `events` needs. It is too slow to do always."""
    needs = {"time": _number} | _NEEDS.get(line.kind, {})
    for name, check in needs.items():
        check(getattr(line, name), name)


def _number(value: Any, what: str) -> None:
    if not isinstance(value, int | float):
        raise Damaged(f"Its {what} is {value!r:.80}.")


def _table(text: Any, what: str) -> None:
    for values in stored_json(text, dict, what).values():
        is_column = isinstance(values, list) and all(
            isinstance(cell, _CELL) for cell in np.array(values, dtype=object).flat
        )
        if values is not None and not is_column:
            raise Damaged(f"Its {what} has the column {values!r:.80}.")


def _token(text: Any, what: str) -> None:
    if not isinstance(text, str) or not text or text.strip("0123456789abcdef"):
        raise Damaged(f"Its {what} is {text!r:.80}.")


def _optional(check: Callable[[Any, str], None]) -> Callable[[Any, str], None]:
    return lambda value, what: None if value is None else check(value, what)


_NEEDS: dict[str, dict[str, Callable[[Any, str], None]]] = {
    "ask": {
        "data": _table,
        "context": _table,
        "value": _number,
        "token": _optional(_token),
    },
    "tell": {"data": _table, "times": _optional(_table)},
    **{kind: {"data": _table} for kind in ("history", "observe", "extend")},
}
