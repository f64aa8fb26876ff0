"""Numbers and actions as a manager reads them."""

import math
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np

from pmbandit.actions.encoded import EncodedActions
from pmbandit.rows.cells import decode
from pmbandit.rows.schema import Column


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


def action_name(actions: EncodedActions, position: int) -> str:
    row = actions.fill({name: v[[position]] for name, v in actions.encoded.items()}, actions.blank)
    sizes = np.abs(actions.cells).max(axis=0)
    row[:, actions.is_filled] *= np.abs(row[:, actions.is_filled]) > 1e-12 * sizes  # Round-off.
    return values_name(actions.columns.values(), row[0])


def values_name(columns: Iterable[Column], row: np.ndarray) -> str:
    """Name some columns of a row by their labels, or else by their names and values."""
    values = (
        (column.name, row[column.span] if column.shape else decode(column, row[None])[0])
        for column in columns
    )
    return ", ".join(v if isinstance(v, str) else f"{name} {shown(v)}" for name, v in values)


def quoted(name: str) -> str:
    return f"“{name}”"


FILTERS = {
    **{each.__name__: each for each in (number, signed, change, cost, chance, day)},
    "share": "{:.0%}".format,
    "counted": "{:,}".format,
}
