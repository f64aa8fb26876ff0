"""Finite classes as (functions × actions) tables."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from pmbandit.errors import DataError
from pmbandit.theory.checks import Floats, finite


@dataclass(frozen=True, eq=False)
class PriorDraws:
    """Some of a model's reward functions, tabulated over some actions.

    The model's class is larger than the table, so an eluder dimension computed from it is a lower
    bound, and no regret bound accepts it.

    Attributes
    ----------
    values : ndarray of shape (draws, actions)
        Mean rewards.
    """

    values: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", as_table(self.values))


def as_table(values: ArrayLike | PriorDraws) -> Floats:
    """Return the checked, read-only table of mean rewards."""
    if isinstance(values, PriorDraws):
        return values.values
    table = finite("values", values)
    if table.ndim != 2 or not table.size:
        raise DataError(
            "values must have one row a function and one column an action, and at least one of "
            f"each; got shape {table.shape}."
        )
    table.flags.writeable = False
    return table
