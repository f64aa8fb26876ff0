"""How old a row is: in seconds since its decision, or in rows that have come since."""

import math
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import DataError
from pmbandit.options import require_count, require_duration, require_number


class Span(NamedTuple):
    """`window=` or `half_life=`."""

    length: float
    is_time: bool
    is_half_life: bool

    def kept(self, rows: np.ndarray, stamps: "Stamps") -> np.ndarray:
        """Return those of all the rows that still count, however little."""
        if self.is_half_life:
            return rows
        return (
            rows[stamps.times >= stamps.now - self.length]
            if self.is_time
            else rows[-int(self.length) :]
        )


def read_span(window: Any, half_life: Any) -> Span | None:
    if window is not None and half_life is not None:
        raise DataError("window= and half_life= are two ways to forget old rows. Pass one of them.")
    name, value = ("window", window) if half_life is None else ("half_life", half_life)
    if value is None:
        return None
    if is_time := isinstance(value, str | timedelta | np.timedelta64):
        length = require_duration(name, value)
    else:
        length = require_count(name, value) if half_life is None else require_number(name, value)
    return Span(length, is_time, half_life is not None)


class Stamps(NamedTuple):
    """What places a batch of rows in time."""

    now: float
    times: np.ndarray
    names: np.ndarray
    """A number by which each row is known again when it gains another outcome."""


class Ages(NamedTuple):
    """Gives rows their dates on a span's own scale, as a value."""

    span: Span
    dates: dict[int, float]
    """By name, of rows that may gain an outcome. An uncommitted entry is set again before use."""
    now: float = -math.inf

    def dated(
        self, rows: np.ndarray, earlier: np.ndarray | None, stamps: Stamps | None
    ) -> tuple["Ages", np.ndarray]:
        """Return the next ages, and each row's date."""
        span, dates, now = self
        if span.is_time:
            assert stamps
            return Ages(span, dates, max(now, stamps.now)), stamps.times
        is_new = (
            np.ones(len(rows), dtype=bool) if earlier is None else np.isnan(earlier).all(axis=1)
        )
        found, now = max(now, 0.0) + is_new.cumsum(), max(now, 0.0) + is_new.sum()
        if stamps and (earlier is not None or np.isnan(rows).any()):
            found[~is_new] = [dates.get(name, -math.inf) for name in stamps.names[~is_new].tolist()]
            is_open = is_new & np.isnan(rows).any(axis=1)
            is_open &= span.is_half_life or found > now - span.length
            dates.update(zip(stamps.names[is_open].tolist(), found[is_open].tolist(), strict=True))
        return Ages(span, dates, now), found

    @property
    def oldest(self) -> float:
        """The earliest date within a window."""
        return self.now - self.span.length + (not self.span.is_time)
