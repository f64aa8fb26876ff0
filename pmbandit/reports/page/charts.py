"""The report's charts, as points in a square whose sides run from 0 to 100."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmbandit.wording import number

Chart = dict[str, Any]
Series = tuple[int, np.ndarray, np.ndarray]
"""A colour, x, and either draws of y by x, or one y for each."""


def axis_ticks(values: np.ndarray) -> np.ndarray:
    """Return a few round numbers that span the finite values."""
    from matplotlib.ticker import MaxNLocator

    finite = values[np.isfinite(values)]
    ends = (finite.min(), finite.max()) if len(finite) else (0, 0)
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(*ends)
    return np.where(np.abs(ticks) < 1e-9 * np.ptp(ticks), 0, ticks)


def chart(title: str, series: Sequence[Series], across: str) -> Chart:
    levels = [
        np.quantile(y, [0.05, 0.5, 0.95], axis=0, method="inverted_cdf") if y.ndim > 1 else y[None]
        for _, _, y in series
    ]
    x, ticks = series[0][1], axis_ticks(np.hstack([each.ravel() for each in levels]))
    low, high = ticks[0], ticks[-1]

    def points(y: np.ndarray) -> list[str]:
        pairs = zip(
            100 * (x - x[0]) / (x[-1] - x[0]),
            100 * (high - y.clip(low, high)) / (high - low),
            strict=True,
        )
        return [f"{across:.1f},{down:.1f}" for across, down in pairs if not np.isnan(down)]

    drawn = [
        {"color": color, "dots": points(y[0]), "line": [], "band": []}
        if len(y) == 1
        else {
            "color": color,
            "dots": [],
            "line": points(y[1]),
            "band": points(y[0]) + points(y[2])[::-1],
        }
        for (color, _, _), y in zip(series, levels, strict=True)
    ]
    ends = {"left": number(x[0], 4), "right": number(x[-1], 4), "across": across}
    return {
        "title": title,
        "ticks": [number(t, 5) for t in ticks[::-1]],
        "series": drawn,
        **ends,
    }
