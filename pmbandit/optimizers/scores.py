"""Scoring candidates by any function, and picking the best with ties broken at random."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.kernel import kernel
from pmbandit.optimizers.protocol import Objective

Positions = list[int] | np.ndarray

_STEP = 1e-6


def require_defined(scores: np.ndarray, columns: Mapping[str, Any]) -> np.ndarray:
    """Refuse NaN, which every comparison would pass over in silence."""
    if len(scores) and math.isnan(scores.item(place := scores.argmax())):  # The first NaN, if any.
        action = {name: np.asarray(values)[place].tolist() for name, values in columns.items()}
        raise DataError(
            f"The action {action} scores NaN. Make the environment, rule or policy give every "
            "action a finite score, or narrow the action set."
        )
    return scores


@dataclass(frozen=True)
class Score:
    """An `Objective` of which nothing is known but its values."""

    function: Callable[[Mapping[str, Any]], np.ndarray]

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        scores = np.asarray(self.function(columns), dtype=float)
        if scores.shape != (len(next(iter(columns.values()))),):
            raise DataError(f"The scores have shape {scores.shape}. Give one for each candidate.")
        return require_defined(scores, columns)

    def gradient(self, columns: Mapping[str, Any], /) -> dict[str, np.ndarray]:
        """Take forward differences, which reach just past an upper bound."""
        here, gradients = self.function(columns), {}
        for name, given in columns.items():
            values = np.asarray(given)
            if values.dtype.kind != "f":
                continue
            gradients[name] = np.empty_like(values)
            for cell in np.ndindex(values.shape[1:]):
                where, moved = (slice(None), *cell), values.copy()
                step = _STEP * np.maximum(np.abs(values[where]), 1e-2)
                moved[where] += step
                gradients[name][where] = (self.function({**columns, name: moved}) - here) / step
        return gradients

    @property
    def predictor(self) -> "Score":
        return self

    def is_linear(self, names: Collection[str], /) -> bool:
        return False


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


@kernel(_nrt=False)
def _last_highest(scores: np.ndarray) -> tuple[int, bool]:
    """Find the maximum and any tie in one call, where NumPy takes three."""
    best, highest, is_tied = 0, scores[0], False
    for position in range(1, len(scores)):
        if scores[position] >= highest:
            is_tied = scores[position] == highest
            best, highest = position, scores[position]
    return best, is_tied
