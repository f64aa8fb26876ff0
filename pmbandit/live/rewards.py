"""The rewards of a finite set's actions under many posterior draws."""

from collections.abc import Sequence

import numpy as np

from pmbandit.actions import Finite
from pmbandit.errors import DataError
from pmbandit.optimizers.offer import Offer
from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.scores import best_rows

MOST_DRAWS = 1_000_000
LARGEST_TABLE = 50_000_000
"""The most rewards, draws times actions, that are held at once."""


def require_finite(offer: Offer, feature: str) -> Finite:
    """Return the offer's actions, which `feature` must be able to list."""
    if not isinstance(offer.actions, Finite):
        raise DataError(
            f"{feature} needs a table with one action a row, not {offer.actions!r}. List the "
            "actions, or a grid of them such as {'price': np.linspace(1, 20, 39)}."
        )
    return offer.actions


def reward_table(objectives: Sequence[Objective], actions: Finite) -> np.ndarray:
    """Return rewards of shape (draw, action)."""
    if len(objectives) * len(actions) > LARGEST_TABLE:
        raise DataError(
            f"{len(objectives)} draws for each of {len(actions)} actions are more than the limit "
            f"of {LARGEST_TABLE:,} rewards. Use fewer draws or fewer actions."
        )
    return np.array([f(actions.columns) for f in objectives])


def wins(objectives: Sequence[Objective], actions: Finite) -> np.ndarray:
    """Count the draws under which each action is best. A tie is split evenly."""
    counts = np.zeros(len(actions))
    for f in objectives:
        best, _ = best_rows(f, actions.columns)
        counts[best] += 1 / len(best)
    return counts
