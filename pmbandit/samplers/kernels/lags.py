"""Autocorrelations of traces, for `checks.mixing`. In NumPy they cost as much as several draws."""

import math

import numpy as np

from pmbandit.kernel import inner, kernel

_CONSTANT = 1e-20


@inner(fastmath={"reassoc", "contract"})
def _centre(values: np.ndarray) -> tuple[float, float]:
    """Subtract the mean, in place. Return the mean absolute deviation, and the variance."""
    total = sizes = squares = 0.0
    for value in values:
        total += value
    for index in range(len(values)):
        values[index] -= total / len(values)
        sizes += abs(values[index])
        squares += values[index] * values[index]
    return sizes / len(values), squares / (len(values) - 1)


@inner(fastmath={"reassoc", "contract"})
def _correlate(values: np.ndarray, rows: int, if_constant: float, found: np.ndarray) -> None:
    """Fill `found` for lags of 1, 2, 4, ..., from chains of `rows` values laid end to end."""
    _, variance = _centre(values)
    for power in range(len(found)):
        lag, squares = 1 << power, 0.0
        for first in range(0, len(values), rows):
            for index in range(first + lag, first + rows):
                squares += (values[index] - values[index - lag]) ** 2
        pairs = len(values) // rows * (rows - lag)
        found[power] = 1 - squares / (2 * pairs * variance) if variance > _CONSTANT else if_constant


@kernel(error_model="numpy", nogil=True)
def correlations_at(traces: np.ndarray, continuous: int, lags: int) -> np.ndarray:
    """Return a row for each lag: of every series, then of the distances of all but the first."""
    chains, rows, count = traces.shape
    found = np.empty((lags, 2 * count - 1))
    values, distances = np.empty(chains * rows), np.empty(chains * rows)
    for series in range(count):
        for index in range(len(values)):
            values[index] = traces[index // rows, index % rows, series]
        size, _ = _centre(values)
        for index in range(len(values)):
            # Squashed, so that one trip into a heavy tail does not decide everything.
            values[index] = math.asinh(values[index] / (size + 1e-300))
            distances[index] = abs(values[index])
        _correlate(values, rows, 1.0 * (1 <= series <= continuous), found[:, series])
        if series:
            _correlate(distances, rows, 0.0, found[:, count + series - 1])
    return found
