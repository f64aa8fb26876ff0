"""Checks on the single numbers that functions take as options."""

import inspect
import math
import re
import sys
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from pmbandit.errors import DataError

_LARGEST: Any = sys.float_info.max
MOST_DRAWS = 1_000_000
MOST_CELLS = 50_000_000

_SPELLINGS = {
    604_800: ("w", "week", "weeks"),
    86_400: ("d", "day", "days"),
    3600: ("h", "hr", "hrs", "hour", "hours"),
    60: ("min", "mins", "minute", "minutes"),
    1: ("s", "sec", "secs", "second", "seconds"),
    1e-3: ("ms",),
    1e-6: ("us",),
}
_UNITS = {unit: seconds for seconds, units in _SPELLINGS.items() for unit in units}
"""The seconds in each unit. A bare "m" could be minutes or months, so it is not one."""
_NUMPY_UNITS = ("W", "D", "h", "m", "s", "ms", "us", "ns")
_LONGEST_DURATION = 290 * 365.25 * 86_400
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_PART = rf"({_NUMBER}) *([A-Za-z]+)"
_DURATION = re.compile(
    rf"(?P<parts>(?:{_PART}(?:,? +)?)*)(?:(?P<h>[0-9]+):(?P<min>[0-5][0-9]):(?P<s>{_NUMBER}))?"
)
_ISO_DURATION = re.compile(
    rf"P(?:(?P<w>{_NUMBER})W)?(?:(?P<d>{_NUMBER})D)?"
    rf"(?:T(?:(?P<h>{_NUMBER})H)?(?:(?P<min>{_NUMBER})M)?(?:(?P<s>{_NUMBER})S)?)?"
)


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


def require_duration(name: str, value: Any) -> float:
    """Return in seconds a positive duration, which must have a unit of a fixed length."""
    seconds = 0.0
    if isinstance(value, str):
        seconds = _seconds_in(value.strip())
    elif isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, np.timedelta64) and np.datetime_data(value.dtype)[0] in _NUMPY_UNITS:
        seconds = float(value / np.timedelta64(1, "s"))
    if not 0 < seconds < _LONGEST_DURATION:
        raise DataError(
            f"{name} must be a positive duration such as '7D', '12h' or '30min', or a timedelta, "
            f"not {value!r}. Give months and years in days, and keep it under 290 years."
        )
    return seconds


def _seconds_in(text: str) -> float:
    """Read a duration, or give 0. pandas' own parser takes "P1M" for a minute and "1 5D" for 15."""
    if iso := _ISO_DURATION.fullmatch(text):
        return sum(float(n) * _UNITS[unit] for unit, n in iso.groupdict("0").items())
    if not (found := _DURATION.fullmatch(text)):
        return 0.0
    parts = re.findall(_PART, found["parts"])
    parts += [(found[unit] or "0", unit) for unit in ("h", "min", "s")]
    # An unknown unit gives NaN. "MS" is among those, since pandas writes it for a month's start.
    return sum(
        float(n) * _UNITS.get(unit if len(unit) == 2 else unit.lower(), math.nan)
        for n, unit in parts
    )


def duration_text(seconds: float) -> str:
    """Write a duration in the largest unit that divides it, so that it reads back the same."""
    for unit, length in {"D": 86_400, "h": 3600, "min": 60, "s": 1}.items():
        if seconds % length == 0:
            return f"{int(seconds // length)}{unit}"
    return f"{round(seconds * 1e6)}us"


def require_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise DataError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def read_clock(clock: Any) -> Callable[[], float]:
    """Return a function that gives the seconds since 1970 by `clock=`."""
    return time.time if clock is None else partial(_seconds, clock)


def _seconds(clock: Any) -> float:
    now = clock() if callable(clock) else clock
    if not callable(clock) or not isinstance(now, datetime) or now.tzinfo is None:
        raise DataError(
            "clock must be a function that returns a datetime with a time zone, such as "
            f"lambda: datetime.now(UTC), but it {'gave' if callable(clock) else 'is'} {now!r}."
        )
    return now.timestamp()


def require_rate(name: str, value: Any) -> float:
    """Return `value`, which must lie strictly between 0 and 1."""
    if not isinstance(value, float | np.floating) or not 0 < value < 1:
        raise DataError(f"{name} must lie strictly between 0 and 1, not {value!r}.")
    return float(value)


def takes(function: Any, count: int) -> bool:
    """Say whether something is a function that can be called with so many positional arguments."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except (TypeError, ValueError):
        return False
    return not isinstance(function, type)
