"""Let the optimisers search any function of a batch of candidates."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_STEP = 1e-6


@dataclass(frozen=True)
class Score:
    """An `Objective` of which nothing is known but its values."""

    function: Callable[[Mapping[str, Any]], np.ndarray]

    def __call__(self, columns: Mapping[str, Any], /) -> np.ndarray:
        return self.function(columns)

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
