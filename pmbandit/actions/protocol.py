"""What every action set offers."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np


class Choice(NamedTuple):
    """One member of an action set.

    Attributes
    ----------
    action
        A Python scalar, a string or a read-only array for each column. For a choice of several
        rows, each value is an array with a leading axis.
    index
        The position in a finite set, the positions of several rows, or None.
    """

    action: dict[str, Any]
    index: int | np.ndarray | None  # type: ignore[assignment]


@runtime_checkable
class ActionSet(Protocol):
    """What may be chosen: immutable, validated data, with no search of its own."""

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that an action fills."""

    @property
    def several(self) -> bool:
        """Whether a choice is several rows, scored by their sum."""

    def locate(self, action: Mapping[str, Any]) -> Choice:
        """Find an action in the set, undoing round-off. Raise `DataError` if it is not there."""

    def examples(self) -> Mapping[str, np.ndarray]:
        """Give a batch of rows that shows each column's shape, type and extreme values."""

    def sample(self, rng: np.random.Generator) -> Choice:
        """Draw a member at random."""
