"""Checks on the numbers that policies take."""

import math
from numbers import Real
from typing import Any

from pmbandit.errors import DataError


def require_number(name: str, value: Any, *, most: float = math.inf, zero: bool = False) -> None:
    """Require a finite number up to `most` that is positive or, with `zero`, not negative."""
    is_number = isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    if not is_number or not 0 <= value <= most or (value == 0 and not zero):
        lower = "at least 0" if zero else "above 0"
        upper = f" and at most {most:g}" if math.isfinite(most) else ""
        raise DataError(f"{name} must be a number {lower}{upper}, not {value!r}.")
