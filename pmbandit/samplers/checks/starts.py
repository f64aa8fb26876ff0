"""Places from which a climb may reach a new peak."""

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.geometry.extent import REACHES, Extent
from pmbandit.samplers.support import densities

_MOST_SCANNED, _MOST_FROM_SCAN = 512, 64
_ELEMENT_SHARE = 0.75


def promising(model: CompiledModel, table: Table, pool: np.ndarray, count: int) -> np.ndarray:
    """Return `count` allowed positions: half the likeliest, and half as they come."""
    heights, _ = densities(model, table, pool)
    order = np.argsort(-heights)[: np.isfinite(heights).sum()]
    return pool[np.concatenate([order[: count // 2], np.sort(order[count // 2 :])[: count // 2]])]


def overdispersed(extent: Extent, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws of the prior, with their continuous coordinates pushed far out."""
    if not count:
        return extent.draws[:0]
    draws, continuous = extent.some_draws(count, rng), len(extent.scales)
    reaches = 2 * REACHES[rng.integers(len(REACHES), size=(count, 1))]
    draws[:, :continuous] += (reaches - 1) * (draws - extent.centre)[:, :continuous]
    return draws


def beyond_valleys(
    model: CompiledModel, table: Table, extent: Extent, peak: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move each coordinate of a peak across its prior, and return where the slope leads away."""
    coordinates = rng.permutation(len(extent.scales))[:_MOST_SCANNED]
    indices, values = coordinates.repeat(len(extent.scan)), extent.scan.T[coordinates].ravel()
    points, rows = peak[None].repeat(len(indices), axis=0), np.arange(len(indices))
    points[rows, indices] = values
    heights, gradients = densities(model, table, points)
    sides = np.sign(values - peak[indices])
    (leading,) = (sides * gradients[rows, indices] > 0).nonzero()
    if not len(leading):
        return points[:0]
    leading = leading[np.argsort(-heights[leading])]
    _, highest = np.unique(2 * indices[leading] + (sides[leading] > 0), return_index=True)
    return points[leading[np.sort(highest)[:_MOST_FROM_SCAN]]]


def hybrids(
    model: CompiledModel,
    root: np.ndarray,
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
    continuous = metric.marginal_scales(root)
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


def echoes(peaks: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return peaks shifted by the gap between two others, since periods and symmetries repeat."""
    if len(peaks) < 2:
        return peaks[:0]
    first, second, third = peaks[rng.integers(len(peaks), size=(3, count))]
    return first + second - third
