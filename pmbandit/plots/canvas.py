"""What all plots share: their axes, and text that stays text."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: "Axes | None") -> "Axes":
    """Return `ax`, or the axes of a new figure."""
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1] if ax is None else ax


def plain(name: Any) -> str:
    """Return a user's name in a form that Matplotlib shows as it is written."""
    text = str(name).replace("$", r"\$")
    # A legend leaves out any label that starts with an underscore.
    return f" {text}" if text.startswith("_") else text
