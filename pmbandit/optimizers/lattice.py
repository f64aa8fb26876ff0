"""A nonlinear f_θ over a polytope with integer variables."""

from functools import lru_cache
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.optimizers.products import ENUMERATION_LIMIT, LEVEL_LIMIT
from pmbandit.optimizers.programs import solved
from pmbandit.optimizers.protocol import Effort, Objective
from pmbandit.optimizers.scores import best_of

Polytope = Any
"""The action set, whose module imports this one."""

# No array of candidates is built with more entries than this.
_ENTRY_LIMIT = 20_000_000


def search_lattice(
    f: Objective, polytope: Polytope, rng: np.random.Generator, effort: Effort
) -> np.ndarray:
    """Enumerate the integers' values where they are few, and otherwise search locally."""
    is_pure, factor = polytope.integrality.all(), effort.factor
    points = _assignments(polytope, (ENUMERATION_LIMIT if is_pure else LEVEL_LIMIT) * factor)
    if points is None:
        starts = [polytope._sample(rng) for _ in range(4 * factor)]
        points = np.array([_improve(f, polytope, start, rng, effort) for start in starts])
    elif not is_pure:
        filled = (_fill(f, polytope, point, rng, effort) for point in points)
        points = np.array([point for point in filled if point is not None])
    return points[best_of(f({polytope.column: points}), rng)]


def _inequalities(polytope: Polytope) -> tuple[np.ndarray, np.ndarray]:
    """Give the constraints other than bounds, loosened by round-off."""
    rows = np.vstack([polytope.A_ub, polytope.A_eq, -polytope.A_eq])
    limits = np.concatenate([polytope.b_ub, polytope.b_eq, -polytope.b_eq])
    return rows, limits + 1e-13 * (np.abs(limits) + np.abs(rows).sum(axis=1))


@lru_cache(maxsize=4)
def _extents(polytope: Polytope) -> np.ndarray:
    """Give finite bounds for every variable."""
    extents = polytope.bounds.copy()
    relaxed = polytope.arguments | {"integrality": np.zeros(len(extents), dtype=bool)}
    for variable, end in np.argwhere(np.isinf(extents)):
        cost = np.where(np.arange(len(extents)) == variable, 1.0 - 2 * end, 0.0)
        extents[variable, end] = solved(cost, relaxed).x[variable] + 1e-6 * (2 * end - 1)
    whole = polytope.integrality
    extents[whole] = np.column_stack([np.ceil(extents[whole, 0]), np.floor(extents[whole, 1])])
    return extents


@lru_cache(maxsize=4)
def _assignments(polytope: Polytope, limit: int) -> np.ndarray | None:
    """List the integers' values that interval arithmetic cannot rule out, or None past the limit.

    Continuous entries are left at zero.
    """
    rows, limits = _inequalities(polytope)
    extents = _extents(polytope)
    least = np.minimum(rows * extents[:, 0], rows * extents[:, 1])
    points = np.zeros((1, len(extents)), dtype=np.int64)
    waiting = np.ones(len(extents), dtype=bool)
    for variable in polytope.integrality.nonzero()[0]:
        waiting[variable] = False
        room = limits - points @ rows.T - least[:, waiting].sum(axis=1)
        rates = rows[:, variable]
        lower, upper = extents[variable]
        first = np.ceil((room[:, rates < 0] / rates[rates < 0]).max(axis=1, initial=lower))
        last = np.floor((room[:, rates > 0] / rates[rates > 0]).min(axis=1, initial=upper))
        counts = np.maximum(last - first + 1, 0)
        if counts.sum() > min(limit, _ENTRY_LIMIT / max(rows.shape)):
            return None
        counts = counts.astype(int)
        points = points.repeat(counts, axis=0)
        offsets = first - (counts.cumsum() - counts)
        points[:, variable] = offsets.repeat(counts) + np.arange(len(points))
    return points


def _fill(
    f: Objective, polytope: Polytope, point: np.ndarray, rng: np.random.Generator, effort: Effort
) -> np.ndarray | None:
    """Give the best point with the same integers, or None if there is no such point."""
    bounds = np.where(polytope.integrality[:, None], point[:, None], polytope.bounds)
    try:
        part = polytope._relaxed(bounds)
    except DataError:
        return None
    return part._best(f, rng, effort)


def _improve(
    f: Objective, polytope: Polytope, point: np.ndarray, rng: np.random.Generator, effort: Effort
) -> np.ndarray:
    if polytope.integrality.all():
        return _exchange(f, polytope, point, rng)
    # Continuous variables may have to give way, so each move of an integer needs its own solve.
    filled = _fill(f, polytope, point, rng, effort)
    point = _exchange(f, polytope, point if filled is None else filled, rng)
    steps = np.eye(len(point))[polytope.integrality]
    steps = rng.permutation(np.vstack([steps, -steps]))
    failures = 0
    for _ in range(LEVEL_LIMIT // 2):
        moved = point + steps[0]
        is_inside = (np.clip(moved, *polytope.bounds.T) == moved).all()
        trial = _fill(f, polytope, moved, rng, effort) if is_inside else None
        if trial is not None and f({polytope.column: np.stack([point, trial])}).argmax():
            point, failures = trial, 0
        elif (failures := failures + 1) == len(steps):
            break
        else:
            steps = np.roll(steps, 1, axis=0)
    return point


def _exchange(
    f: Objective, polytope: Polytope, point: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Climb by changing one integer or two, in strides that halve down to 1."""
    rows, limits = _inequalities(polytope)
    extents = _extents(polytope)
    units = np.eye(len(point), dtype=np.int64)[polytope.integrality]
    units = np.vstack([units, -units, 0 * units[:1]])
    pairs = np.column_stack(np.triu_indices(len(units), 1))
    stride = 1 << max(int(np.ptp(extents[polytope.integrality], axis=1).max()).bit_length() - 2, 0)
    for _ in range(2000):
        some = pairs if len(pairs) <= 8192 else pairs[rng.integers(len(pairs), size=8192)]
        trials = point + stride * np.vstack([units, units[some[:, 0]] + units[some[:, 1]]])
        trials = trials[((trials >= extents[:, 0]) & (trials <= extents[:, 1])).all(axis=1)]
        trials = np.vstack([point, trials[(trials @ rows.T <= limits).all(axis=1)]])
        scores = f({polytope.column: trials})
        if scores.max() > scores[0]:
            point = trials[scores.argmax()]
        elif (stride := stride // 2) == 0:
            break
    return point
