"""What every sampler offers."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from pmbandit.errors import DataError
from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table

CHAINS = 4
"""How many chains `SamplerState.sample` runs, where it runs several."""


class Draw(NamedTuple):
    theta: np.ndarray
    """θ as one flat vector, on the natural scale."""
    diagnostics: Mapping[str, Any]
    doubt: str | None = None
    """Why the draw may be wrong, if there is a reason to think so."""


class Draws(NamedTuple):
    theta: np.ndarray
    """Its shape is (chain, draw, θ)."""
    statistics: Mapping[str, np.ndarray]
    doubt: str | None = None


class SamplerState(Protocol):
    """A sampler's state. It never changes, so a call that fails or is interrupted loses nothing."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "SamplerState":
        """Return the state for the rows of both tables, given that this one is for `before`.

        Raises `ImpossibleRows` if no θ can explain them, and `SamplerError` if it cannot adapt.
        """

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["SamplerState", Draw]:
        """Return the next state, and a draw that is independent of the ones before it."""

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        """Return `draws` draws in each of one or more chains; they may be autocorrelated."""


@runtime_checkable
class Sampler(Protocol):
    """A sampler's settings."""

    def start(self, model: CompiledModel, table: Table, rng: np.random.Generator) -> SamplerState:
        """Return a state for the rows of `table`. Raises as `SamplerState.condition` does."""


Step = Callable[[Any, np.ndarray, np.random.Generator], Any]
"""A sampler of the user's own, as a function ``(target, position, rng)``: see `functions`."""

SamplerOption = str | Sampler | Step
"""What ``sampler=`` takes."""


class ImpossibleRows(DataError):
    """No θ that was tried gives the rows a positive probability."""


def seed_from(rng: np.random.Generator) -> int:
    """Return a seed that Numba always reads as an int64."""
    return int(rng.bit_generator.random_raw()) >> 1
