"""Scoring choices, and picking the best with ties broken at random."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pmbandit.optimizers.protocol import Objective


def one_row(action: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Make a batch of one candidate."""
    return {name: np.array([value]) for name, value in action.items()}


def total(scores: np.ndarray) -> float:
    """Sum the scores of several rows. A row that scores -inf rules the choice out, even by +inf."""
    return -np.inf if scores.min() == -np.inf else float(scores.sum())


def best_of(scores: np.ndarray, rng: np.random.Generator) -> int:
    """Give the position of the highest score, uniformly among equals."""
    return any_of(_highest(scores), rng)


def any_of(positions: np.ndarray, rng: np.random.Generator) -> int:
    """Pick uniformly among tied positions."""
    return positions.item(rng.integers(len(positions)) if len(positions) > 1 else 0)


def best_rows(f: Objective, columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray, float]:
    """Give the positions of a batch's best candidates, and their score.

    A link that saturates makes false ties, which the predictor settles.
    """
    scores = f(columns)
    positions = _highest(scores)
    if len(positions) > 1 and f.predictor is not f:
        positions = positions[_highest(f.predictor(columns)[positions])]
    return positions, scores.item(positions.item(0))


def _highest(scores: np.ndarray) -> np.ndarray:
    best = scores.argmax()
    is_tied = scores == scores[best]
    is_tied[best] = True  # Even if it is NaN.
    return is_tied.nonzero()[0]
