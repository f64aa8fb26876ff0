"""Dated rows in the order of their arrival, which is nearly the order of their dates."""

import math
from typing import NamedTuple

import numpy as np


class Timeline(NamedTuple):
    """A value. Successive ones share their arrays, and each reads only its own part of them.

    Places count every row that ever came, so they outlast the dropping of old rows.
    """

    rows: np.ndarray
    earlier: np.ndarray
    dates: np.ndarray
    newest: np.ndarray
    """The latest date so far, which can be searched."""
    first: int = 0
    end: int = 0
    lag: float = 0.0
    """The most by which a row was dated before one that had come ahead of it."""

    @classmethod
    def empty(cls, width: int) -> "Timeline":
        return cls(np.empty((0, width)), np.empty((0, width)), np.empty(0), np.empty(0))

    def extended(
        self, rows: np.ndarray, earlier: np.ndarray | None, dates: np.ndarray, oldest: float
    ) -> "Timeline":
        """Add rows. If room is needed, drop those dated before `oldest`."""
        line, count = self, self.end - self.first
        newest = np.maximum.accumulate(dates).clip(self.newest[count - 1] if count else -math.inf)
        if count + len(rows) > len(self.dates):
            first = self.place(oldest)
            kept, count = slice(first - self.first, count), self.end - first
            room = count + len(rows) + (count + len(rows)) // 2
            arrays = [np.empty((room, *old.shape[1:])) for old in self[:4]]  # type: ignore[union-attr]
            for new, old in zip(
                arrays, (self.rows, self.earlier, self.dates, self.newest), strict=True
            ):
                new[:count] = old[kept]
            lag = (self.newest[kept] - self.dates[kept]).max(initial=0.0)
            line = Timeline(arrays[0], arrays[1], arrays[2], arrays[3], first, self.end, lag)
        added = slice(count, count + len(rows))
        line.rows[added], line.earlier[added] = rows, math.nan if earlier is None else earlier
        line.dates[added], line.newest[added] = dates, newest
        return line._replace(end=self.end + len(rows), lag=(newest - dates).max(initial=line.lag))

    def place(self, date: float) -> int:
        """Return the place of the first row that is dated `date` or later."""
        return self.first + int(self.newest[: self.end - self.first].searchsorted(date))

    def date(self, place: int) -> float:
        return self.newest.item(place - self.first)

    def between(self, oldest: float, before: float, end: int) -> np.ndarray:
        """Find the rows dated from `oldest` to just short of `before` that came ahead of `end`."""
        reach = math.nextafter(before + self.lag, math.inf)
        return self._dated(self.place(oldest), min(self.place(reach), end), oldest, before)

    def since(self, oldest: float, start: int) -> np.ndarray:
        """Find the rows dated `oldest` or later, from the place `start` on."""
        return self._dated(max(self.place(oldest), start), self.end, oldest, math.inf)

    def _dated(self, start: int, end: int, oldest: float, before: float) -> np.ndarray:
        dates = self.dates[start - self.first : max(end, start) - self.first]
        return start - self.first + ((dates >= oldest) & (dates < before)).nonzero()[0]
