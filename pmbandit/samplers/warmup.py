"""Adapt NUTS to a target from scratch, or after a large shock."""

import math
import statistics
from typing import NamedTuple

import numpy as np

from pmbandit.errors import SamplerError
from pmbandit.history.table import Table
from pmbandit.model import CompiledModel
from pmbandit.samplers import metric
from pmbandit.samplers.kernels.trajectory import advance, new_trace
from pmbandit.samplers.protocol import seed_from
from pmbandit.samplers.support import check_proper, densities

_MOST_WINDOWS = 60
_SMALLEST_STEP = 1e-4


class Warm(NamedTuple):
    trace: np.ndarray
    """Transitions made under the final metric."""
    factor: np.ndarray
    step: float


def memory_length(size: int) -> int:
    """Return how many positions a fit of the metric uses."""
    return 40 + 2 * size if size <= metric.LARGEST_DENSE else 100


def first_factor(model: CompiledModel, table: Table, position: np.ndarray) -> np.ndarray:
    """Guess each coordinate's scale from one gradient."""
    _, (gradient,) = densities(model, table, position[None])
    return metric.diagonal_factor(1 / np.sqrt(np.clip(np.abs(gradient), 1.0, 1e100)))


def warm_up(
    model: CompiledModel,
    table: Table,
    position: np.ndarray,
    factor: np.ndarray,
    target_accept: float,
    max_depth: int,
    rng: np.random.Generator,
) -> Warm:
    """Alternate transitions with fits of the metric, until both it and the log density settle."""
    size = len(position)
    function, usual_step = model.density.address, size**-0.25
    step, level, calm = usual_step, -math.inf, 0

    def run(count: int, depth: int, gain: float) -> tuple[np.ndarray, float]:
        trace = new_trace(count, size)
        arguments = (position, factor, step, depth, target_accept, gain, seed_from(rng), trace)
        return trace, advance(function, table.addresses, *arguments)[0]

    for window in range(_MOST_WINDOWS):
        # Early trees are kept short: a better metric is cheaper than a long trajectory.
        trace, step = run(min(10 + 3 * window, 60), min(5 + window // 2, max_depth), 1.5)
        position = trace[-1, :size].copy()
        settled = trace[len(trace) // 4 :]
        _, gradients = densities(model, table, settled[:, :size])
        inertia = max(0.01, 0.1 * size / len(settled)) if calm == 0 else size / len(settled)
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                factor, change, *_ = metric.refit(factor, settled[:, :size], gradients, inertia)
        except (FloatingPointError, np.linalg.LinAlgError):
            break
        previous, level = level, statistics.median(settled[:, size].tolist())
        is_level = abs(level - previous) < 3 + 1.5 * math.sqrt(size)
        is_steady = change < 2.5 + window / 8 and step > _SMALLEST_STEP
        calm = calm + 1 if is_level and is_steady else 0
        if calm == 2:
            trace, step = run(memory_length(size), max_depth, 0.4)
            scales = metric.marginal_scales(factor)
            check_proper(model, table, trace[-1, :size].copy(), scales)
            return Warm(trace, factor, step)
        if change > 2.5:
            step = min(step * change, usual_step)
        elif step < 0.01 * usual_step and change < 1.1:
            # The chain has barely moved, so the fit saw nothing: the whole metric is too wide.
            factor, step = factor * (step / usual_step), usual_step

    with np.errstate(all="ignore"):
        check_proper(model, table, position, metric.marginal_scales(factor))
    raise SamplerError(
        "NUTS could not adapt to this posterior. Look for a value on a wildly different scale "
        "from the rest of its column, and rescale or correct it; otherwise reparametrise the "
        "model, or try sampler='smc'."
    )
