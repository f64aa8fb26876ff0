"""Measure what new rows do to a chain, and to the places that it watches."""

import math

import numpy as np

from pmbandit.kernel import kernel
from pmbandit.samplers.kernels.integrator import dot, whiten_gradient
from pmbandit.samplers.kernels.target import GRADIENT, LOG_LIKELIHOOD, Target, evaluate

GAIN, RUN, HEADROOM = 0, 1, 2
"""The rows of a watch's tallies, which have a column for each place.

The gain is the log likelihood of the rows since the last search, less the chain's. The run is the
largest such gain over any latest rows, which is Page's CUSUM, and is to stay within the headroom.
"""


@kernel(error_model="numpy", nogil=True)
def take_rows(
    with_rows: Target,
    without_rows: Target,
    trace: np.ndarray,
    covariance_root: np.ndarray,
    new_likelihood: np.ndarray,
    places: np.ndarray,
    tallies: np.ndarray,
) -> tuple[float, bool]:
    """Add some rows to `new_likelihood` and `tallies`. Return the shock, and if a run is too long.

    The first target has only those rows, and the second has none. `new_likelihood` holds the log
    likelihood and its gradient, of all rows since the last transition, at the first and the last
    point of `trace`. The shock is the mean squared whitened gradient plus the squared gap between
    the two values: about the square of how many posterior sds the rows move the posterior. There
    are two points because one may by luck fit the new rows perfectly. The shock is not finite if
    the rows rule either point out.
    """
    size = places.shape[1]
    whitened = np.zeros(size)
    shock, is_overtaken = 0.0, False
    for probe in range(2):
        position = trace[probe * (len(trace) - 1)][:size]
        evaluate(with_rows, position)
        evaluate(without_rows, position)
        for index in range(GRADIENT + size):
            new_likelihood[probe, index] += with_rows.output[index] - without_rows.output[index]
        whiten_gradient(covariance_root, new_likelihood[probe], whitened)
        shock += 0.5 * dot(whitened, whitened)
    at_chain = with_rows.output[LOG_LIKELIHOOD]
    for place in range(len(places)):
        evaluate(with_rows, places[place])
        gain = with_rows.output[LOG_LIKELIHOOD] - at_chain
        tallies[GAIN, place] += gain
        tallies[RUN, place] = max(tallies[RUN, place] + gain, 0.0)
        is_overtaken |= tallies[RUN, place] > tallies[HEADROOM, place]
    shock += 0.5 * (new_likelihood[0, LOG_LIKELIHOOD] - new_likelihood[1, LOG_LIKELIHOOD]) ** 2
    return math.inf if math.isnan(shock) else shock, is_overtaken
