"""Checks on the single numbers that functions take as options."""

import math
import sys
from numbers import Real
from typing import Any

import numpy as np

from pmbandit.errors import DataError

_LARGEST: Any = sys.float_info.max
MOST_DRAWS = 1_000_000
MOST_CELLS = 50_000_000


def require_cells(what: str, most: int = MOST_CELLS, **sizes: int) -> None:
    """Refuse an array that is too large to hold, before it is made."""
    if math.prod(sizes.values()) > most:
        product = " times ".join(f"{size:,} {name}" for name, size in sizes.items())
        raise DataError(f"{product} are more than the limit of {most:,} {what}. Use fewer.")


def require_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return `value`, which must be an integer from `least` to `most`."""
    if not isinstance(value, int | np.integer) or isinstance(value, bool) or value < least:
        raise DataError(f"{name} must be an integer of at least {least}, not {value!r}.")
    if value > most:
        raise DataError(f"{name} can be at most {most:,}, not {value:,}.")
    return int(value)


def require_number(
    name: str, value: Any, *, most: float = math.inf, or_zero: bool = False
) -> float:
    """Return `value`, which must be finite, above 0 and at most `most`."""
    is_number = (
        isinstance(value, Real) and not isinstance(value, bool) and -_LARGEST <= value <= _LARGEST
    )
    if not is_number or not 0 <= value <= most or (value == 0 and not or_zero):
        lower = "at least 0" if or_zero else "above 0"
        upper = f" and at most {most:g}" if math.isfinite(most) else ""
        raise DataError(f"{name} must be a finite number {lower}{upper}, not {value!r}.")
    return float(value)


def require_rate(name: str, value: Any) -> float:
    """Return `value`, which must lie strictly between 0 and 1."""
    if not isinstance(value, float | np.floating) or not 0 < value < 1:
        raise DataError(f"{name} must lie strictly between 0 and 1, not {value!r}.")
    return float(value)
