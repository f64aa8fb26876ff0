"""A bootstrap with a randomised prior, after section 5.4 of Russo and others (2018)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.approximate.laplace import normal_at_mode
from pmbandit.samplers.functions import LogPosterior

ValueAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Bootstrap:
    """Return the posterior's mode, with the rows reweighted and the prior moved at random.

    Each row's weight is exponential with mean 1. The prior is shifted so that its mode lies at one
    of its own draws, which makes the draws exact while there are no rows.
    """

    def __call__(
        self, target: LogPosterior, position: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        weights, no_rows = rng.exponential(size=target.rows), np.zeros(target.rows)

        def log_prior(position: np.ndarray) -> tuple[float, np.ndarray]:
            return target.logp_and_grad(position, no_rows)

        if Bootstrap not in target.cache:
            target.cache[Bootstrap] = _maximum(log_prior, position, np.eye(target.size))
        anchor = target.draw_prior(rng)
        if not target.rows:
            return anchor
        shift = anchor - target.cache[Bootstrap]

        def objective(position: np.ndarray) -> tuple[float, np.ndarray]:
            posterior, prior = target.logp_and_grad(position, weights), log_prior(position)
            shifted = log_prior(position - shift)
            return posterior[0] - prior[0] + shifted[0], posterior[1] - prior[1] + shifted[1]

        mode, factor, _ = normal_at_mode(target, position)
        return _maximum(objective, mode, factor)


def _maximum(function: ValueAndGradient, start: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """Climb from `start`, in the coordinates that `factor` whitens."""

    def loss(whitened: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = function(start + factor @ whitened)
        return -value if np.isfinite(value) else 1e300, -gradient @ factor

    whitened, *_ = scipy.optimize.fmin_l_bfgs_b(loss, np.zeros(len(start)), pgtol=1e-3)
    return start + factor @ whitened
