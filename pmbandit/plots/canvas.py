"""What all plots share: their axes, and text that stays text."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import MaxNLocator

MOST_TICKS = 25
_LONGEST_TICK = 30
_LETTERS_ACROSS = 40
"""Labels that need more room than about so many letters are slanted."""


def axes_or_new(ax: Axes | None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def plain(name: Any) -> str:
    """Return a user's name in a form that Matplotlib shows as it is written."""
    text = str(name).replace("$", r"\$")
    # A legend leaves out any label that starts with an underscore.
    return f" {text}" if text.startswith("_") else text


def name_ticks(axis: Axis, labels: Sequence[Any]) -> None:
    """Put ticks on whole numbers only, and show `labels[i]` at i if there are labels."""
    if not labels:
        axis.set_major_locator(MaxNLocator(steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
        return
    places = range(0, len(labels), -(-len(labels) // MOST_TICKS))
    names = [str(labels[place]) for place in places]
    names = [
        name if len(name) <= _LONGEST_TICK else f"{name[: _LONGEST_TICK - 1]}…" for name in names
    ]
    is_crowded = isinstance(axis, XAxis) and len(names) * max(map(len, names)) > _LETTERS_ACROSS
    slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axis.set_ticks(list(places), [*map(plain, names)], **slant)
