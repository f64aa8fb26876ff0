"""A pilot chain finds its own way from a start, and adapts to wherever it arrives."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.adapt import Window, run_window
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.modes.regions import Region
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.settings import ADAPTATION, BUDGET, PILOTS
from pmbandit.samplers.target import Target


class Start(NamedTuple):
    position: np.ndarray
    covariance_root: np.ndarray | None
    """A first guess of the metric, if there is one."""
    hits: int = 1


class Pilot(NamedTuple):
    region: Region
    evaluations: int
    is_resolved: bool
    """Whether the density where the chain ended is more than round-off."""


def run_pilot(moves: Moves, target: Target, start: Start, rng: np.random.Generator) -> Pilot:
    """Run windows until both the metric and the log density settle.

    The region that results proves nothing: chains from all regions are compared afterwards.
    """
    deepest, covariance_root = moves.max_treedepth, start.covariance_root
    if covariance_root is None:
        covariance_root = _metric_from_gradient(moves, target, start.position)
    region = Region(start.position, covariance_root, 0.0, start.position[None])
    moves = replace(
        moves,
        regions=[region],
        step_size=moves.usual_step_size,
        most_halvings=0,  # Far from the posterior, halving would never keep the energy.
        uses_slices=True,
        jumps_from_prior=False,
        differences=None,
    )
    level_tolerance = PILOTS.level_nats + PILOTS.level_nats_a_root * math.sqrt(moves.size)
    level, settled_windows, evaluations = -math.inf, 0, 0
    for number in range(PILOTS.most_windows):
        depth = min(PILOTS.first_treedepth + number // PILOTS.windows_a_depth, deepest)
        window = run_window(
            replace(moves, max_treedepth=depth),
            target,
            region.starts,
            min(PILOTS.first_length + PILOTS.added_length * number, PILOTS.longest),
            rng,
            step_gain=PILOTS.step_gain,
            shrinkage=1.0 if settled_windows else PILOTS.loose_shrinkage,
        )
        trace, fit = window.trace[0], window.fit
        region = Region.around(trace.positions, trace.log_densities, fit.covariance_root)
        evaluations += window.evaluations

        previous_level, level = level, trace.log_densities.mean()
        is_settled = (
            abs(level - previous_level) < level_tolerance
            and fit.change < PILOTS.steady_change + number * PILOTS.steady_change_a_window
            and not _is_crawling(window)
        )
        settled_windows = settled_windows + 1 if is_settled else 0
        has_run_away = np.abs(region.centre).max() > PILOTS.runaway
        if settled_windows == 2 or evaluations > BUDGET.evaluations_a_draw or has_run_away:
            break
        moves = _for_next_window(window, region)
    region = region._replace(hits=max(start.hits, 1), non_gaussianity=fit.non_gaussianity)
    return Pilot(region, evaluations, bool(target.is_resolved(region.starts).all()))


def _metric_from_gradient(moves: Moves, target: Target, position: np.ndarray) -> np.ndarray:
    """Narrow the prior's scales where the density is steep."""
    scales, (_, gradients) = moves.prior_range.scales, target.with_gradients(position[None])
    return metric.diagonal(scales / np.sqrt(np.clip(np.abs(gradients[0]) * scales, 1.0, 1e100)))


def _is_crawling(window: Window) -> bool:
    """Say whether the steps were too small for a fit to see anything."""
    return window.step_size <= ADAPTATION.least_step * window.moves.usual_step_size


def _for_next_window(window: Window, region: Region) -> Moves:
    """Bring the step size back towards the usual one, as the metric takes over its work."""
    covariance_root, change = region.covariance_root, window.fit.change
    step_size, usual = window.step_size, window.moves.usual_step_size
    if change > PILOTS.upheaval and not metric.is_dense(covariance_root):
        # A low-rank fit corrects the last one, and nothing of that is left to keep.
        covariance_root, step_size = metric.diagonal(metric.parts(covariance_root).scales), usual
    elif change > PILOTS.steady_change:
        step_size = min(step_size * change, usual)
    elif _is_crawling(window):
        covariance_root, step_size = metric.scaled(covariance_root, step_size / usual), usual
    region = region._replace(covariance_root=covariance_root)
    return replace(window.moves, regions=[region], step_size=step_size)
