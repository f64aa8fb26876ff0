"""Global search along one axis, by a scan and finer scans around its peaks."""

from collections.abc import Callable
from functools import cache

import numpy as np

from pmbandit.optimizers.scores import best_of

_ZOOM = 16
_WINDOW = np.linspace(-1, 1, 2 * _ZOOM + 1)


def search_line(
    score: Callable[[np.ndarray], np.ndarray],
    lower: float,
    upper: float,
    rng: np.random.Generator,
    thorough: bool,
    resolution: float = np.inf,
) -> float:
    """Maximise a function of one number, with no use of gradients.

    The result is within 1e-7 of the interval's width from a peak, and within `resolution`.
    """
    count, peaks, precision = (8192, 32, 1e-11) if thorough else (256, 4, 1e-7)
    spacing = (upper - lower) / count
    points = (_steps(count) + rng.random()) * spacing + lower
    points[0], points[-1] = lower, upper
    np.minimum(points, upper, out=points)
    scores = score(points)
    best = best_of(scores, rng)

    # Each peak's maximum lies between its neighbours in the scan.
    is_peak = np.ones(len(points), dtype=bool)
    is_peak[1:] = scores[1:] > scores[:-1]
    is_peak[:-1] &= scores[:-1] >= scores[1:]
    found = is_peak.nonzero()[0]
    if len(found) > peaks:
        found = found[scores[found].argsort()[-peaks:]]
    centres = points[found]
    point, value = points[best], scores[best]

    target = min(precision * (upper - lower), resolution)
    while spacing > target:
        points = (centres[:, None] + spacing * _WINDOW).ravel()
        np.minimum(np.maximum(points, lower, out=points), upper, out=points)
        scores = score(points)
        best = int(scores.argmax())
        if scores[best] > value:
            point, value = points[best], scores[best]
        if thorough:
            tops = scores.reshape(len(centres), -1).argmax(axis=1)
            centres = points[tops + len(_WINDOW) * np.arange(len(centres))]
        else:
            centres = points[best : best + 1]
        spacing /= _ZOOM
    return float(point)


@cache
def _steps(count: int) -> np.ndarray:
    return np.arange(-1.0, count + 1)
