"""The Gaussian that the density's curvature gives at a peak: a start, and never the answer."""

import numpy as np

from pmbandit.samplers.geometry import metric
from pmbandit.samplers.settings import METRICS
from pmbandit.samplers.target import Target

_EXACT = 1e-6
"""A whitened curvature this near to the identity shows a Gaussian whose metric is right."""
_NUDGE = 1e-3
"""The step of a finite difference, in sds."""


def covariance_roots_at(
    target: Target, peaks: np.ndarray, covariance_root: np.ndarray
) -> list[np.ndarray | None]:
    """Return a metric for each peak, or None where the density does not curve down all round.

    `covariance_root` is a guess. Each pass measures the curvature over half an sd of the last one's
    metric, so that scales many powers of ten apart, and kinks, come out right.
    """
    if not metric.is_dense(covariance_root):
        return [_low_rank(target, peak, metric.marginal_scales(covariance_root)) for peak in peaks]
    covariance_roots = covariance_root[None].repeat(len(peaks), axis=0)
    is_settled = np.zeros(len(peaks), bool)
    for number in range(METRICS.most_passes):
        left = np.flatnonzero(~is_settled)
        if not len(left):
            break
        curvatures, is_allowed = _secants(target, peaks[left], covariance_roots[left] / 2)
        curvatures = curvatures @ covariance_roots[left].mT * 2
        error = np.abs(curvatures - np.eye(len(covariance_root))).max(initial=0.0)
        if is_allowed.all() and error < _EXACT:
            is_settled[left] = True
            break
        # A direction that leaves the support is taken to be ten times too wide.
        curvatures *= is_allowed[:, :, None] & is_allowed[:, None, :]
        curvatures += 100 * np.eye(len(covariance_root)) * ~is_allowed[:, None, :]
        strengths, axes = np.linalg.eigh(np.clip(curvatures + curvatures.mT, -1e100, 1e100) / 2)
        floor = np.maximum(
            1e-12 * np.abs(strengths).max(axis=1, initial=0.0), METRICS.most_rescaling**-2
        )
        sds = np.maximum(
            np.maximum(np.abs(strengths), floor[:, None]) ** -0.5, 1 / METRICS.most_rescaling
        )
        is_settled[left] = (
            (strengths > 0) & (np.abs(np.log(sds)) < np.log(METRICS.settled_rescaling))
        ).all(axis=1)
        # Full corrections would swing for ever where the curvature grows with the distance.
        sds = sds if 2 * number < METRICS.most_passes else np.sqrt(sds)
        covariance_roots[left] = (axes * sds[:, None, :]) @ axes.mT @ covariance_roots[left]
    return [
        found if is_good else None
        for found, is_good in zip(covariance_roots, is_settled, strict=True)
    ]


def _secants(
    target: Target, peaks: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return half the fall of the gradient across ± each offset, and if both ends are allowed."""
    count, directions, size = offsets.shape
    ends = np.empty((2, count, directions, peaks.shape[1]))
    ends[:] = peaks[:, None]
    ends[0, ..., :size] -= offsets
    ends[1, ..., :size] += offsets
    log_densities, gradients = target.with_gradients(ends.reshape(-1, peaks.shape[1]))
    below, above = np.clip(gradients, -1e100, 1e100).reshape(2, count, directions, size)
    return (below - above) / 2, np.isfinite(log_densities).reshape(2, count, directions).all(axis=0)


def _low_rank(target: Target, peak: np.ndarray, scales: np.ndarray) -> np.ndarray | None:
    if len(scales) > METRICS.largest_curvature:
        return None
    (falls,), is_allowed = _secants(target, peak[None], np.diag(_NUDGE * scales)[None])
    precision = falls / (_NUDGE * scales[:, None])
    if not (is_allowed.all() and (np.diag(precision) > 0).all()):
        return None
    scales = np.diag(precision) ** -0.5
    strengths, axes = np.linalg.eigh((precision + precision.T) / 2 * scales * scales[:, None])
    logs = -0.5 * np.log(np.maximum(np.abs(strengths), 1e-14))
    # The scales take on the stretch that leaves the fewest directions to be kept.
    ordered, width = np.sort(logs), 2 * np.log(METRICS.least_stretch)
    covered = np.searchsorted(ordered, ordered + width) - np.arange(len(logs))
    lowest = int(np.argmax(covered))
    common = (ordered[lowest] + ordered[lowest + covered[lowest] - 1]) / 2
    return metric.low_rank(scales * np.exp(common), axes.T, np.exp(logs - common))
