"""Adapt the moves to a window of transitions.

Pilot chains, the warm-up and SMC's particles all repeat `run_window`, and differ in when they stop.
A chain that is drawing takes its recent draws for the window.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbandit.samplers.geometry import fisher
from pmbandit.samplers.modes.regions import shares
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.settings import ADAPTATION, WARM_UP
from pmbandit.samplers.target import Target
from pmbandit.samplers.trace import Trace


class Window(NamedTuple):
    moves: Moves
    """The moves as adapted to this window."""
    fit: fisher.Fit
    """The fit of the region that the chains were in most."""
    trace: Trace
    """The states after the burn-in, by chain and order."""
    thinning: int
    step_size: float
    """The step size that the window ended with, which may be smaller than the moves allow."""
    evaluations: int

    @property
    def ends(self) -> np.ndarray:
        """Each chain's last position."""
        return self.trace.positions[:, -1]


def run_window(
    moves: Moves,
    target: Target,
    starts: np.ndarray,
    length: int,
    rng: np.random.Generator,
    *,
    step_gain: float = ADAPTATION.step_gain,
    shrinkage: float = 1.0,
) -> Window:
    """Run each chain for a burn-in and `length` transitions more, and fit the moves to those.

    The step size adapts throughout, ever more gently. `shrinkage` is as in `refitted`.
    """
    thinning = max(length // WARM_UP.most_states, 1)
    kept = length // thinning
    total = int(kept / (1 - ADAPTATION.burn_in_share))
    run = moves.run(target, starts, total, rng, thinning, step_gain)
    trace, step_size = run.trace[:, -kept:], run.totals.last_step_size
    moves, fit = refitted(moves.with_step_size(step_size), target, trace.end_to_end(), shrinkage)
    return Window(moves, fit, trace, thinning, step_size, run.evaluations)


def refitted(
    moves: Moves, target: Target, trace: Trace, shrinkage: float = 1.0
) -> tuple[Moves, fisher.Fit]:
    """Fit each region to its states in `trace`. Also return the fit of the one with the most.

    The old metric counts for `shrinkage` states a coordinate.
    """
    continuous, regions = moves.continuous_size, list(moves.regions)
    log_densities, gradients = target.with_gradients(trace.positions)
    has_hard_bounds = bool(trace.blocked_shares.sum() > ADAPTATION.bound_share * len(trace))
    is_allowed = np.isfinite(log_densities)
    counts = np.bincount(trace.regions[is_allowed].astype(int), minlength=len(regions))

    main_fit = fisher.Fit(moves.covariance_root, change=1.0, non_gaussianity=1.0)
    for number in np.flatnonzero(counts >= ADAPTATION.fewest_points):
        is_inside = is_allowed & (trace.regions == number)
        positions, region = trace.positions[is_inside], regions[number]
        fit = fisher.refit(
            region.covariance_root,
            positions[:, :continuous],
            None if has_hard_bounds else gradients[is_inside],
            shrinkage * continuous / len(positions),
        )
        centre = region.centre.copy()
        centre[:continuous] = positions[:, :continuous].mean(axis=0)
        regions[number] = region._replace(
            centre=centre,
            covariance_root=fit.covariance_root,
            starts=positions[-1:],
            non_gaussianity=fit.non_gaussianity,
        )
        if number == counts.argmax():
            main_fit = fit

    if len(regions) > 1:
        # The old masses count for a fit's worth of states, so an unvisited region fades slowly.
        old_shares = shares([region.log_mass for region in regions])
        log_masses = np.log(counts + fisher.points_needed(moves.size) * old_shares + 1e-300)
        regions = [
            region._replace(log_mass=log_mass)
            for region, log_mass in zip(regions, log_masses.tolist(), strict=True)
        ]
    return replace(moves, regions=regions, has_hard_bounds=has_hard_bounds), main_fit


def needs_slices(moves: Moves, trace: Trace, transitions: float) -> bool:
    """Say whether NUTS alone does badly, given a trace and the transitions that a draw needs."""
    is_slow = transitions * moves.slice_chance > ADAPTATION.slow_transitions
    return moves.has_hard_bounds or is_slow or bool(trace.divergent_shares.any())
