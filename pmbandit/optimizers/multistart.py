"""Global search over a region: a scan, a short climb from its peaks, then SciPy on the best."""

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.optimizers.local import finite_slopes, polish
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.regions import Region
from pmbandit.optimizers.scores import best_of

_STRIDES = np.array([2.0, 1.0, 0.5, 0.2, 0.05])


def search_region(
    f: Objective, region: Region, rng: np.random.Generator, effort: Effort
) -> dict[str, np.ndarray]:
    """Give the best action. "auto" uses gradients, and goes without too where they say nothing."""
    if len(region.centre) == 0:
        point = region.centre
    elif effort.method == "evolution":
        point = _evolve(f, region, rng)
    else:
        point, starts = _follow_gradients(f, region, rng, effort.thorough)
        is_auto = effort.method == "auto"
        if is_auto and (effort.thorough or _gradient_is_blind(f, region, starts, rng)):
            evolved = _evolve(f, region, rng, known=point)
            points = np.stack([point, evolved, polish(f, region, evolved, 1.0)])
            point = points[f(region.columns(points)).argmax()]
    return {name: rows[0] for name, rows in region.columns(point[None]).items()}


def _follow_gradients(
    f: Objective, region: Region, rng: np.random.Generator, thorough: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Give the best point found, and the points that the search started from."""
    count, climbers, finalists = (16384, 96, 8) if thorough else (1024, 24, 2)
    points = region.scatter(count, rng)
    scores = f(region.columns(points))
    finite = scores[np.isfinite(scores)]
    scale = float(finite.max() - np.median(finite)) if len(finite) else 0.0
    spacing = min(count ** (-1 / points.shape[1]), 0.25)

    chosen = _peaks(points, scores, 1.5 * spacing, climbers, rng)
    starts = points[chosen]
    points, scores = _climb(f, region, starts, scores[chosen], spacing / 2)
    chosen = _peaks(points, scores, spacing, finalists, rng)
    polished = [polish(f, region, point, scale or 1.0) for point in points[chosen]]
    points = np.vstack([points[chosen], *polished])
    return points[best_of(f(region.columns(points)), rng)], starts


def _evolve(
    f: Objective, region: Region, rng: np.random.Generator, known: np.ndarray | None = None
) -> np.ndarray:
    """Run differential evolution from the peaks of a scan, and from a `known` good point."""
    size = len(region.centre)
    points = region.scatter(4096, rng)
    scores = f(region.columns(points))
    members = min(max(15 * size, 40), 200)
    peaks = _peaks(points, scores, min(4096 ** (-1 / size), 0.25), members // 2, rng)
    population = np.vstack([points[peaks], points[: members - len(peaks)]])
    if known is not None:
        population[-1] = known

    def cost(transposed: np.ndarray) -> np.ndarray:
        # SciPy takes the spread of the costs, which must not overflow.
        return -np.clip(f(region.columns(region.confine(transposed.T))), -1e150, 1e150)

    # The margin lets a member land on the boundary: SciPy redraws any that leaves its bounds.
    margin = 0.1 * (region.upper - region.lower)
    result = scipy.optimize.differential_evolution(
        cost,
        np.column_stack([region.lower - margin, region.upper + margin]),
        strategy="randtobest1bin",
        maxiter=min(40 + 20 * size, 400),
        tol=1e-12,
        init=population,
        polish=False,
        updating="deferred",
        vectorized=True,
        rng=rng,
    )
    return region.confine(result.x[None])[0]


def _peaks(
    points: np.ndarray, scores: np.ndarray, radius: float, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Give the positions of the best points that have no better one within a radius."""
    shuffled = rng.permutation(len(scores))
    order = shuffled[np.argsort(-scores[shuffled])[: 8 * count]]
    near = scipy.spatial.distance.cdist(points[order], points[order], "sqeuclidean") <= radius**2
    return order[near.argmax(axis=1) == np.arange(len(order))][:count]


def _climb(
    f: Objective, region: Region, points: np.ndarray, scores: np.ndarray, stride: float
) -> tuple[np.ndarray, np.ndarray]:
    """Take a few gradient steps from every point at once, trying several lengths for each."""
    rows = np.arange(len(points))
    strides = np.full(len(points), stride)
    for _ in range(6):
        slopes = finite_slopes(f, region, points, region.columns(points))
        slopes[np.where(slopes > 0, points >= region.upper, points <= region.lower)] = 0
        slopes /= np.maximum(np.abs(slopes).max(axis=1, keepdims=True), 1e-300)
        lengths = strides[:, None] * _STRIDES
        trials = points[:, None] + lengths[:, :, None] * slopes[:, None]
        trials = region.confine(trials.reshape(-1, points.shape[1]))
        values = f(region.columns(trials))
        best = values.reshape(lengths.shape).argmax(axis=1) + rows * len(_STRIDES)
        better = values[best] > scores
        points = np.where(better[:, None], trials[best], points)
        scores = np.where(better, values[best], scores)
        strides = np.where(better, lengths.ravel()[best], strides * _STRIDES[-1])
    return points, scores


def _gradient_is_blind(
    f: Objective, region: Region, starts: np.ndarray, rng: np.random.Generator
) -> bool:
    """Say whether f_θ changes along an entry whose gradient is zero at every start."""
    gradient = f.gradient(region.columns(starts))
    others = region.scatter(256, rng)
    columns = region.columns(others)
    flat = {name: ~np.nan_to_num(gradient[name]).any(axis=0) for name in columns}
    if not any(entries.any() for entries in flat.values()):
        return False
    if region.constraints or all(entries.all() for entries in flat.values()):
        return True
    mixed = {name: np.where(flat[name], values[::-1], values) for name, values in columns.items()}
    return bool((f(mixed) != f(columns)).any())
