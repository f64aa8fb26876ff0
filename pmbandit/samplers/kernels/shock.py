"""Measure what new rows do to a chain, and to the places that it watches."""

import math

import numpy as np

from pmbandit.kernel import kernel
from pmbandit.samplers.kernels.integrator import dot, whiten_gradient
from pmbandit.samplers.kernels.target import GRADIENT, LOG_LIKELIHOOD, evaluate

GAIN, RUN, HEADROOM = 0, 1, 2
"""The rows of a watch's tallies, which have a column for each place.

The gain is the log likelihood of the rows since the last search, less the chain's. The run is the
largest such gain over any latest rows, which is Page's CUSUM, and is to stay within the headroom.
"""


@kernel(error_model="numpy", nogil=True)
def take_rows(
    function: int,
    change: np.ndarray,
    no_rows: np.ndarray,
    trace: np.ndarray,
    root: np.ndarray,
    pull: np.ndarray,
    places: np.ndarray,
    tallies: np.ndarray,
) -> tuple[float, bool]:
    """Add the rows in `change` to `pull` and `tallies`. Return the shock, and if a run is too long.

    `pull` holds the log likelihood and its gradient, of all rows since the last transition, at
    the first and the last point of `trace`. The shock is the mean squared whitened gradient plus
    the squared gap between the two values: about the square of how many posterior sds the rows
    move the posterior. Two points, since one may by luck fit the new rows perfectly. The shock
    is not finite if the rows rule either point out.
    """
    size = places.shape[1]
    with_rows, without = np.empty(GRADIENT + size), np.empty(GRADIENT + size)
    force = np.zeros(size)
    shock, is_overtaken = 0.0, False
    for probe in range(2):
        position = trace[probe * (len(trace) - 1)][:size]
        evaluate(function, change, position, with_rows)
        evaluate(function, no_rows, position, without)
        for index in range(GRADIENT + size):
            pull[probe, index] += with_rows[index] - without[index]
        whiten_gradient(root, pull[probe], force)
        shock += 0.5 * dot(force, force)
    for place in range(len(places)):
        evaluate(function, change, places[place], without)
        gain = without[LOG_LIKELIHOOD] - with_rows[LOG_LIKELIHOOD]
        tallies[GAIN, place] += gain
        tallies[RUN, place] = max(tallies[RUN, place] + gain, 0.0)
        is_overtaken |= tallies[RUN, place] > tallies[HEADROOM, place]
    shock += 0.5 * (pull[0, LOG_LIKELIHOOD] - pull[1, LOG_LIKELIHOOD]) ** 2
    return math.inf if math.isnan(shock) else shock, is_overtaken
