"""Notice chains that agree only because they are stuck in one place."""

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.checks.search import SearchResult, search
from pmbandit.samplers.checks.thresholds import CLIFF, deepest_draw
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.support import resolved


def is_stranded(
    moves: Moves,
    table: Table,
    survey: SearchResult,
    position: np.ndarray,
    height: float,
    rng: np.random.Generator,
) -> bool:
    """Judge where a warm-up ended. `moves` and `survey` are those that it began with."""
    model, peaks = moves.model, survey.peaks
    if height < CLIFF and not resolved(model, table, position[None]).all():
        return True  # Round-off levels the density.
    if not model.is_log_concave:
        return False
    # These chains all came from one peak, which is no peak if the climb to it failed.
    top = peaks.log_densities[0]
    if height > top or not peaks.is_smooth[0]:
        again = search(
            model, table, moves.prior_range, moves.covariance_root, position[None], np.zeros(1), rng
        )
        top = max(top, again.peaks.log_densities[0])
    return bool(top - height > deepest_draw(len(position)))
