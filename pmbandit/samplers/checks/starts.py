"""Places from which a climb may reach a new peak."""

import math

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.geometry.prior_range import REACHES, PriorRange
from pmbandit.samplers.support import densities

_MOST_SCANNED, _MOST_FROM_SCAN = 512, 64
_ELEMENT_SHARE = 0.75
_MOST_TRIES, _BEYOND_FLOATS = 200, 1e3


def promising(model: CompiledModel, table: Table, pool: np.ndarray, count: int) -> np.ndarray:
    """Return `count` allowed positions: half the likeliest, and half as they come."""
    log_densities, _ = densities(model, table, pool)
    order = np.argsort(-log_densities)[: np.isfinite(log_densities).sum()]
    return pool[np.concatenate([order[: count // 2], np.sort(order[count // 2 :])[: count // 2]])]


def off_cliff(model: CompiledModel, table: Table, position: np.ndarray) -> np.ndarray:
    """Go uphill from a position, from PyMC's initial point and from the origin.

    Where the log density falls exponentially, its slope overflows and Newton's steps are tiny.
    Its asinh is nearly linear there.
    """
    continuous = model.parameters.position_layout.continuous_size
    found = np.array([position, model.parameters.start, position])
    found[2, :continuous] = 0.0  # Here no column's scale has any effect.

    def depth(values: np.ndarray, levels: np.ndarray) -> tuple[float, np.ndarray]:
        (height,), (gradient,) = densities(model, table, np.append(values, levels)[None])
        return min(math.asinh(-height), _BEYOND_FLOATS), gradient / -math.hypot(1, height)

    for row in found if continuous else ():
        row[:continuous] = scipy.optimize.fmin_l_bfgs_b(
            depth, row[:continuous], args=(row[continuous:],), maxfun=_MOST_TRIES
        )[0]
    return found


def overdispersed(prior_range: PriorRange, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws of the prior, with their continuous coordinates pushed far out."""
    if not count:
        return prior_range.draws[:0]
    draws, continuous = prior_range.some_draws(count, rng), len(prior_range.scales)
    reaches = 2 * REACHES[rng.integers(len(REACHES), size=(count, 1))]
    draws[:, :continuous] += (reaches - 1) * (draws - prior_range.centre)[:, :continuous]
    return draws


def beyond_valleys(
    model: CompiledModel,
    table: Table,
    prior_range: PriorRange,
    peak: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Move each coordinate of a peak across its prior, and return where the slope leads away."""
    coordinates = rng.permutation(len(prior_range.scales))[:_MOST_SCANNED]
    indices, values = (
        coordinates.repeat(len(prior_range.scan)),
        prior_range.scan.T[coordinates].ravel(),
    )
    points, rows = peak[None].repeat(len(indices), axis=0), np.arange(len(indices))
    points[rows, indices] = values
    log_densities, gradients = densities(model, table, points)
    sides = np.sign(values - peak[indices])
    (leading,) = (sides * gradients[rows, indices] > 0).nonzero()
    if not len(leading):
        return points[:0]
    leading = leading[np.argsort(-log_densities[leading])]
    _, highest = np.unique(2 * indices[leading] + (sides[leading] > 0), return_index=True)
    return points[leading[np.sort(highest)[:_MOST_FROM_SCAN]]]


def crossovers(
    model: CompiledModel,
    covariance_root: np.ndarray,
    peak: np.ndarray,
    donors: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return copies of a peak with a part from a donor: a variable, or one element of several.

    Arms have modes of their own, and a start that is wholly new would need luck with every arm.
    Parts in which the two differ more are taken more often.
    """
    slots, scales = model.parameters.position_layout.slots, np.ones(len(peak))
    continuous = metric.marginal_scales(covariance_root)
    scales[: len(continuous)] = continuous
    chosen, blends = donors[rng.integers(len(donors), size=count)], peak[None].repeat(count, axis=0)
    indices = np.argmax(np.abs(chosen - peak) / scales / rng.exponential(size=chosen.shape), axis=1)
    for blend, donor, index, how in zip(blends, chosen, indices, rng.random(count), strict=True):
        slot = next(slot for slot in slots if index < slot.span.stop)
        if slot.shape and (how < _ELEMENT_SHARE or len(slots) == 1):
            for other in (other for other in slots if other.shape == slot.shape):
                element = index + other.span.start - slot.span.start
                blend[element] = donor[element]
        else:
            blend[slot.span] = donor[slot.span]
    return blends


def shifted_peaks(peaks: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return peaks shifted by the gap between two others, since periods and symmetries repeat."""
    if len(peaks) < 2:
        return peaks[:0]
    first, second, third = peaks[rng.integers(len(peaks), size=(3, count))]
    return first + second - third
