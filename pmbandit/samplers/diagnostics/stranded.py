"""Notice chains that agree only because they are stuck in one place."""

import numpy as np

from pmbandit.samplers.modes.peaks import Climber, Peaks
from pmbandit.samplers.modes.starts import off_cliff
from pmbandit.samplers.settings import SEARCH
from pmbandit.samplers.target import Target


def is_stranded(
    target: Target, covariance_root: np.ndarray, peaks: Peaks, position: np.ndarray
) -> bool:
    """Judge the position where a warm-up ended, given the metric and peaks that it began with."""
    log_density = target.log_densities(position[None]).item()
    is_on_cliff = log_density < SEARCH.cliff
    if is_on_cliff and not target.is_resolved(position[None]).all():
        return True  # Round-off levels the density.
    if not target.model.is_log_concave:
        return False
    # These chains all came from one peak, which is no peak if the climb to it failed.
    top = peaks.log_densities[0]
    if log_density > top or not peaks.is_smooth[0]:
        starts = off_cliff(target, position) if is_on_cliff else position[None]
        again = Climber(target, covariance_root).climbed(starts, np.zeros(len(starts)))
        top = again.log_densities.max(initial=top)
    return bool(top - log_density > deepest_draw(len(position)))


def deepest_draw(size: int) -> float:
    """Return how far a log-concave density's draw may lie below its peak, in nats.

    A cone is the worst case, and its gap is Gamma(size).
    """
    return 2 * size + 30
