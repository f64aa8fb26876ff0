"""The slowly changing part of a NUTS chain: its metric, and the work that one draw takes."""

from typing import NamedTuple

import numpy as np

from pmbandit.history.table import Table
from pmbandit.model import CompiledModel
from pmbandit.samplers import metric
from pmbandit.samplers.stickiness import Stickiness
from pmbandit.samplers.support import densities
from pmbandit.samplers.trail import Trail


class Tuning(NamedTuple):
    factor: np.ndarray
    stickiness: Stickiness
    transitions: int
    """How many transitions make one draw."""
    interval: int = 16
    """How many draws may pass before the next fit, if no rows bring it forward."""


def first_tuning(
    model: CompiledModel, table: Table, factor: np.ndarray, trace: np.ndarray
) -> Tuning:
    """Fit to the transitions that ended a warm-up."""
    size = factor.shape[1]
    positions = trace[:, :size]
    fit = metric.refit(factor, positions, densities(model, table, positions)[1], size / len(trace))
    stickiness = Stickiness().after_transitions(positions, trace[:, size])
    stickiness = stickiness.after_fit(fit.misfit(), has_moved=False)
    return Tuning(fit.factor, stickiness, stickiness.transitions())


def retuned(model: CompiledModel, table: Table, tuning: Tuning, trail: Trail, age: int) -> Tuning:
    """Fit to a chain's latest transitions, `age` draws after the last fit."""
    factor, stickiness, transitions, interval = tuning
    recent = trail.transitions()
    log_densities, gradients = densities(model, table, recent)
    if np.isfinite(log_densities).all() and age * transitions >= len(recent) / 2:
        stickiness = stickiness.after_transitions(recent, log_densities)
    is_steady = age >= interval
    if is_steady:
        # Fits grow rare on a steady target, so that they leave no bias, and see more of it.
        is_gaussian = stickiness.misfit.value < 0.02
        interval = min(4 * interval, 1024) if is_gaussian else min(interval * 3 // 2, 256)
        draws = trail.draws(age)
        of_draws = densities(model, table, draws)
        if np.isfinite(of_draws[0]).all():
            stickiness = stickiness.after_draws(draws, of_draws[0])
        recent = np.concatenate([recent, draws])
        pairs = zip((log_densities, gradients), of_draws, strict=True)
        log_densities, gradients = map(np.concatenate, pairs)
    kept = np.isfinite(log_densities)
    fit = metric.refit(factor, recent[kept], gradients[kept], factor.shape[1] / len(recent))
    stickiness = stickiness.after_fit(fit.misfit(), has_moved=not is_steady)
    return Tuning(fit.factor, stickiness, stickiness.transitions(), interval)
