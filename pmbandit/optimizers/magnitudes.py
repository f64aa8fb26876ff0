"""Search on a logarithmic scale too, where bounds span many orders of magnitude."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.scores import one_row

Intervals = Mapping[str, tuple[np.ndarray, np.ndarray]]
Search = Callable[[Objective, Intervals], dict[str, Any]]

_WIDE_RATIO = 1e3
"""An even scan resolves a peak at a thousandth of the largest bound, and none that is nearer 0."""
_PROBED_SHARES = np.geomspace(1e-15, 1e-3, 25)
_PROBED_SHARES = np.concatenate([_PROBED_SHARES, -_PROBED_SHARES])
"""Where an interval holds 0, these shares of its largest bound are tried."""
_MOST_PROBED_ENTRIES = 20


@dataclass(frozen=True)
class OnLogScale:
    """f_θ of u, where x = unit · sinh(u): that is linear below the unit, and exponential above."""

    f: Objective
    intervals: Intervals
    units: Mapping[str, np.ndarray]

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        return self.f(self.natural(columns))

    def gradient(self, columns: Mapping[str, Any], /) -> Mapping[str, np.ndarray]:
        slopes = self.f.gradient(self.natural(columns))
        return {n: slopes[n] * self.units[n] * np.cosh(u) for n, u in columns.items()}

    @property
    def predictor(self) -> Objective:
        return self

    def is_linear(self, names: Collection[str], /) -> bool:
        return False

    def natural(self, columns: Mapping[str, Any]) -> dict[str, np.ndarray]:
        return {
            n: np.clip(self.units[n] * np.sinh(u), *self.intervals[n]) for n, u in columns.items()
        }


def search_all_scales(search: Search, f: Objective, intervals: Intervals) -> dict[str, Any]:
    """Search evenly, and then by magnitude if the maximum may lie too near 0 for that."""
    found = search(f, intervals)
    units, is_needed = {}, False
    for name, (lower, upper) in intervals.items():
        largest, least = np.maximum(-lower, upper), np.maximum(np.maximum(lower, -upper), 0)
        is_wide = (least > 0) & (largest > _WIDE_RATIO * least)
        is_wide |= _gains_near_zero(f, found, name, lower, upper)
        least = np.where(least > 0, least, _PROBED_SHARES[0] * largest)
        units[name] = np.maximum(np.where(is_wide, least, largest), 1e-300 * np.maximum(largest, 1))
        is_needed = is_needed or bool(is_wide.any())
    if not is_needed:
        return found
    scaled = OnLogScale(f, intervals, units)
    bounds = {
        name: (np.arcsinh(lower / units[name]), np.arcsinh(upper / units[name]))
        for name, (lower, upper) in intervals.items()
    }
    other = scaled.natural(search(scaled, bounds))
    return other if f(one_row(other))[0] > f(one_row(found))[0] else found


def _gains_near_zero(
    f: Objective, found: Mapping[str, Any], name: str, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Say of each entry whose interval holds 0 whether a tiny value of it beats what was found."""
    gains = np.zeros(lower.shape, dtype=bool)
    entries = np.flatnonzero((lower <= 0) & (upper >= 0))
    for entry in entries if len(entries) <= _MOST_PROBED_ENTRIES else ():
        low, high = lower.item(entry), upper.item(entry)
        rows = {n: v.repeat(len(_PROBED_SHARES) + 1, axis=0) for n, v in one_row(found).items()}
        tried = rows[name].reshape(len(_PROBED_SHARES) + 1, -1)
        tried[1:, entry] = np.minimum(np.maximum(_PROBED_SHARES * max(-low, high), low), high)
        scores = f(rows)
        best, present = float(scores[1:].max()), float(scores[0])
        gains.flat[entry] = best > present and not math.isclose(best, present)
    return gains
