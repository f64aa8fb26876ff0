"""Places from which a climb may reach a new peak."""

import math

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.model import CompiledModel
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.settings import SEARCH
from pmbandit.samplers.target import Target

_BEYOND_FLOATS = 1e3
"""This exceeds the asinh of any finite log density."""


def promising(target: Target, candidates: np.ndarray, count: int) -> np.ndarray:
    """Return `count` allowed positions: half the likeliest, and half as they come."""
    log_densities = target.log_densities(candidates)
    order = np.argsort(-log_densities)[: np.isfinite(log_densities).sum()]
    likeliest, others = order[: count // 2], np.sort(order[count // 2 :])[: count // 2]
    return candidates[np.concatenate([likeliest, others])]


def with_levels_of(
    peaks: np.ndarray, draws: np.ndarray, continuous_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Give draws the discrete values of peaks, to look for other modes at those levels.

    Among many sets of levels, a draw of the prior seldom has one that matters.
    """
    if not (len(peaks) and 0 < continuous_size < draws.shape[1]):
        return draws[:0]
    levels = peaks[rng.integers(len(peaks), size=len(draws)), continuous_size:]
    return np.hstack([draws[:, :continuous_size], levels])


def off_cliff(target: Target, position: np.ndarray) -> np.ndarray:
    """Go uphill from a position, from PyMC's initial point and from the origin.

    Where the log density falls exponentially, its slope overflows and Newton's steps are tiny.
    Its asinh is nearly linear there.
    """
    continuous = target.continuous_size
    found = np.array([position, target.model.parameters.start, position])
    found[2, :continuous] = 0.0  # Here no column's scale has any effect.

    def depth(values: np.ndarray, levels: np.ndarray) -> tuple[float, np.ndarray]:
        (log_density,), (gradient,) = target.with_gradients(np.append(values, levels)[None])
        return min(math.asinh(-log_density), _BEYOND_FLOATS), gradient / -math.hypot(1, log_density)

    for row in found if continuous else ():
        row[:continuous] = scipy.optimize.fmin_l_bfgs_b(
            depth, row[:continuous], args=(row[continuous:],), maxfun=SEARCH.cliff_evaluations
        )[0]
    return found


def overdispersed(prior_range: PriorRange, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws of the prior, with their continuous coordinates pushed far out."""
    if not count:
        return prior_range.draws[:0]
    draws, continuous = prior_range.some_draws(count, rng), len(prior_range.scales)
    reaches = 2 * rng.choice(SEARCH.reaches, size=(count, 1))
    draws[:, :continuous] += (reaches - 1) * (draws - prior_range.centre)[:, :continuous]
    return draws


def beyond_valleys(
    target: Target, prior_range: PriorRange, peak: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Move each coordinate of a peak across its prior, and return where the slope leads away."""
    coordinates = rng.permutation(len(prior_range.scales))[: SEARCH.most_scanned]
    indices = coordinates.repeat(len(prior_range.scan))
    values = prior_range.scan.T[coordinates].ravel()
    points, rows = peak[None].repeat(len(indices), axis=0), np.arange(len(indices))
    points[rows, indices] = values
    log_densities, gradients = target.with_gradients(points)
    sides = np.sign(values - peak[indices])
    (leading,) = (sides * gradients[rows, indices] > 0).nonzero()
    if not len(leading):
        return points[:0]
    leading = leading[np.argsort(-log_densities[leading])]
    _, highest = np.unique(2 * indices[leading] + (sides[leading] > 0), return_index=True)
    return points[leading[np.sort(highest)[: SEARCH.most_from_scan]]]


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
    chosen = donors[rng.integers(len(donors), size=count)]
    children = peak[None].repeat(count, axis=0)
    indices = np.argmax(np.abs(chosen - peak) / scales / rng.exponential(size=chosen.shape), axis=1)
    for child, donor, index, how in zip(children, chosen, indices, rng.random(count), strict=True):
        slot = next(slot for slot in slots if index < slot.span.stop)
        if slot.shape and (how < SEARCH.element_share or len(slots) == 1):
            for other in (other for other in slots if other.shape == slot.shape):
                element = index + other.span.start - slot.span.start
                child[element] = donor[element]
        else:
            child[slot.span] = donor[slot.span]
    return children


def shifted_peaks(peaks: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return peaks shifted by the gap between two others, since periods and symmetries repeat."""
    if len(peaks) < 2:
        return peaks[:0]
    first, second, third = peaks[rng.integers(len(peaks), size=(3, count))]
    return first + second - third
