"""Scoring choices, and picking the best with ties broken at random."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numba import njit

from pmbandit.optimizers.protocol import Objective

Positions = list[int] | np.ndarray


def one_row(action: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Make a batch of one candidate."""
    return {name: np.array([value]) for name, value in action.items()}


def total(scores: np.ndarray) -> float:
    """Sum the scores of several rows. A row that scores -inf rules the choice out, even by +inf."""
    return -np.inf if scores.min() == -np.inf else float(scores.sum())


def best_of(scores: np.ndarray, rng: np.random.Generator) -> int:
    """Give the position of the highest score, uniformly among equals."""
    return any_of(_highest(scores), rng)


def any_of(positions: Positions, rng: np.random.Generator) -> int:
    """Pick uniformly among tied positions."""
    return int(positions[rng.integers(len(positions)) if len(positions) > 1 else 0])


def best_rows(f: Objective, columns: Mapping[str, np.ndarray]) -> tuple[Positions, float]:
    """Give the positions of a batch's best candidates, and their score.

    A link that saturates makes false ties, which the predictor settles.
    """
    scores = f(columns)
    positions = _highest(scores)
    if len(positions) > 1 and f.predictor is not f:
        positions = np.take(positions, _highest(f.predictor(columns)[positions]))
    return positions, scores.item(positions[0])


def _highest(scores: np.ndarray) -> Positions:
    best, is_tied = _last_highest(scores)
    return np.flatnonzero(scores == scores[best]) if is_tied else [best]


@njit(cache=True, _nrt=False)
def _last_highest(scores: np.ndarray) -> tuple[int, bool]:
    """Find the maximum and any tie in one call, where NumPy takes three."""
    best, highest, is_tied = 0, scores[0], False
    for position in range(1, len(scores)):
        if scores[position] >= highest:
            is_tied = scores[position] == highest
            best, highest = position, scores[position]
    return best, is_tied
