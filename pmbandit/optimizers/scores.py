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
    best = scores.argmax()
    tied = scores == scores[best]
    if np.count_nonzero(tied) > 1:
        positions = tied.nonzero()[0]
        best = positions[rng.integers(len(positions))]
    return int(best)


def best_row(
    f: Objective, columns: Mapping[str, np.ndarray], rng: np.random.Generator
) -> tuple[int, float]:
    """Give the position and score of a batch's best candidate.

    A link that saturates makes false ties, so the predictor settles them before chance does.
    """
    scores = f(columns)
    best = int(scores.argmax())
    value = scores[best]
    tied = scores == value
    if np.count_nonzero(tied) > 1:
        positions = tied.nonzero()[0]
        finer = scores if f.predictor is f else f.predictor(columns)
        best = int(positions[best_of(finer[positions], rng)])
    return best, float(value)
