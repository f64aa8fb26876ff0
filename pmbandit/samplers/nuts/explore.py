"""Let one chain find its own way from a start, and adapt to wherever it arrives."""

import math
from dataclasses import replace

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.checks.thresholds import MOST_EVALUATIONS
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.geometry.regions import Region
from pmbandit.samplers.kernels.sweep import LP, new_trace
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.support import densities

_MOST_WINDOWS = 30
_FIRST_ROWS, _MORE_ROWS, _MOST_ROWS = 16, 4, 60
_FIRST_DEPTH, _WINDOWS_A_DEPTH = 5, 4
_STEP_GAIN, _LOOSE_INERTIA = 1.5, 0.1
_LEVEL_NATS, _LEVEL_NATS_A_ROOT = 3.0, 1.5
"""The log density is level if its mean moves less than this, which grows with the size's root."""
_STEADY_CHANGE, _LENIENCE_A_WINDOW = 2.5, 0.125
_UPHEAVAL = 100.0
_RUNAWAY = 1e30
"""Only a flat prior lets a chain get this far."""
_CRAWL = 0.02
"""At this share of the usual step, a chain moves too little for a fit to see anything."""


def explored(
    moves: Moves,
    table: Table,
    start: np.ndarray,
    covariance_root: np.ndarray | None,
    rng: np.random.Generator,
) -> tuple[Region, int]:
    """Alternate transitions with fits, until both the metric and the log density settle.

    Returns the region reached, and the work. It proves nothing: chains are compared afterwards.
    """
    size, usual, deepest = len(start), moves.usual_step_size, moves.max_treedepth
    if covariance_root is None:
        scales = moves.prior_range.scales
        _, (gradient,) = densities(moves.model, table, start[None])
        covariance_root = metric.diagonal(
            scales / np.sqrt(np.clip(np.abs(gradient) * scales, 1.0, 1e100))
        )
    region = Region(start, covariance_root, 0.0, start[None])
    # Far from the posterior every step changes the energy by much, and halving would never end.
    moves = replace(moves, step_size=usual, halvings=0, uses_slices=True, may_jump=False, gaps=None)
    level, calm, evaluations = -math.inf, 0, 0
    for window in range(_MOST_WINDOWS):
        # Early trees are kept short: a better metric is cheaper than a long trajectory.
        depth = min(_FIRST_DEPTH + window // _WINDOWS_A_DEPTH, deepest)
        moves = replace(moves, regions=[region], max_treedepth=depth)
        trace = new_trace(min(_FIRST_ROWS + _MORE_ROWS * window, _MOST_ROWS), size)
        run = moves.run(table, region.starts, trace, rng, gain=_STEP_GAIN)
        step_size, trace = run.step_size, trace[len(trace) // 4 :]
        evaluations += run.evaluations
        moves, fit = moves.refitted(table, trace, 1.0 if calm else _LOOSE_INERTIA)
        region = Region.around(trace[:, :size], trace[:, LP], fit.covariance_root)
        previous, level = level, trace[:, LP].mean()
        is_level = abs(level - previous) < _LEVEL_NATS + _LEVEL_NATS_A_ROOT * math.sqrt(size)
        is_steady = (
            fit.change < _STEADY_CHANGE + window * _LENIENCE_A_WINDOW and step_size > _CRAWL * usual
        )
        calm = calm + 1 if is_level and is_steady else 0
        if calm == 2 or evaluations > MOST_EVALUATIONS or np.abs(region.centre).max() > _RUNAWAY:
            break
        if fit.change > _UPHEAVAL and not metric.is_dense(fit.covariance_root):
            # A low-rank fit corrects the last one, and nothing of that is left to keep.
            scales, _, _ = metric.parts(fit.covariance_root)
            region, step_size = region._replace(covariance_root=metric.diagonal(scales)), usual
        elif fit.change > _STEADY_CHANGE:
            step_size = min(step_size * fit.change, usual)
        elif step_size < _CRAWL * usual:
            narrower = metric.scaled(fit.covariance_root, step_size / usual)
            region, step_size = region._replace(covariance_root=narrower), usual
        moves = replace(moves, step_size=step_size)
    return region._replace(misfit=fit.misfit), evaluations
