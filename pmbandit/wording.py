"""Numbers as a manager reads them."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import numpy as np


def number(value: Any, digits: int = 3) -> str:
    if not math.isfinite(value) or (value and not 1e-6 < abs(value) < 1e15):
        return f"{value:.{digits}g}".replace("-", "−")
    places = max(digits - 1 - math.floor(math.log10(abs(value) or 1)), 0)
    text = f"{value + 0.0:,.{places}f}".replace("-", "−")
    return text.rstrip("0").rstrip(".") if "." in text else text


def signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(float(f"{value:.2g}"), 2)


def percent(share: float) -> str:
    return f"{number(100 * share, 2)}%"


def change(share: float) -> str:
    return f"{signed(100 * share)}%"


def cost(loss: float, reward: float) -> str:
    """Give an expected loss as a share of a positive reward, where it is one."""
    if not 0 <= loss < reward:
        return f"{number(loss, 2)} a decision"
    return f"{'under 0.1%' if loss < 0.001 * reward else percent(loss / reward)} of the reward"


def chance(value: float) -> str:
    """Draws cannot show certainty."""
    return "over 99%" if value > 0.99 else "under 1%" if value < 0.01 else f"{value:.0%}"


def day(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"


def duration(seconds: float) -> str:
    units = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
    unit = next((name for name, size in units.items() if seconds >= size), "second")
    count = number(seconds / units[unit])
    return f"{count} {unit}{'' if count == '1' else 's'}"


def shown(value: Any) -> str:
    if np.ndim(value):
        cells = np.ravel(value)
        return f"({', '.join(map(shown, cells[:6]))}{', …' * (len(cells) > 6)})"
    return number(value, 4) if isinstance(value, float) else str(value)


def listing(values: Mapping[str, Any]) -> str:
    """Show an action or a context."""
    return ", ".join(f"{name} = {shown(value)}" for name, value in values.items())


def interval(centre: float, lower: float, upper: float) -> str:
    """Give an estimate and its interval, with as many digits as tell them apart."""
    width, size = upper - lower, max(abs(lower), abs(upper))
    is_narrow = 0 < width < size < math.inf
    digits = min(2 + math.ceil(math.log10(size / width)), 12) if is_narrow else 3
    return f"{number(centre, digits)} ({number(lower, digits)} to {number(upper, digits)})"


def quoted(name: str) -> str:
    return f"“{name}”"


FILTERS = {
    **{each.__name__: each for each in (number, signed, change, cost, chance, day)},
    "share": "{:.0%}".format,
    "counted": "{:,}".format,
}
