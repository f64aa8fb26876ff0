"""Let the optimisers search any function of a batch of candidates."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.errors import DataError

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
