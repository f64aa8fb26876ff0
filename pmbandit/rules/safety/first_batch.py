"""Spread a distinct batch over its set, while there are no outcomes to go by.

Most draws of a prior have their maximum on a bound, so a batch of those would leave the inside
untried. Each action here is the one that brings the batch nearest to the uniform distribution on
the allowed set, in energy distance (Mak and Joseph, 2018).
"""

import numpy as np
import scipy  # It loads each subpackage at first use.

from pmbandit.actions import Choice
from pmbandit.actions.encoded import EncodedActions
from pmbandit.rules.safety.distinct import Taken

_CANDIDATES = 1000


class Design:
    """Random members of a set, from which a batch is picked."""

    def __init__(self, actions: EncodedActions, rng: np.random.Generator) -> None:
        self._actions = actions
        self._choices = [actions.set.sample(rng) for _ in range(_CANDIDATES)]
        self.candidates = {
            name: np.array([choice.action[name] for choice in self._choices])
            for name in actions.set.names
        }
        cells = actions.fill(actions.encode(self.candidates), actions.blank)[:, actions.is_filled]
        self._ranges = np.where(np.ptp(cells, axis=0) > 0, np.ptp(cells, axis=0), 1.0)
        self._scaled = cells / self._ranges
        self._distances = _distances(self._scaled, self._scaled)

    def next(self, taken: Taken, is_allowed: np.ndarray) -> Choice | None:
        """Choose a candidate that the constraints allow and that is not taken, if there is one."""
        is_free = is_allowed & (taken.crowding(self.candidates) == 0)
        if not is_free.any():
            return None
        to_taken = _distances(self._scaled, taken.rows[:, self._actions.is_filled] / self._ranges)
        to_allowed = self._distances[:, is_allowed].mean(axis=1)
        costs = to_allowed - to_taken.sum(axis=1) / (len(taken.rows) + 1)
        return self._choices[int(np.where(is_free, costs, np.inf).argmin())]


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The Manhattan part spreads each column by itself, and the Euclidean part all together."""
    manhattan, euclidean = (
        scipy.spatial.distance.cdist(first, second, metric) for metric in ("cityblock", "euclidean")
    )
    return manhattan / np.sqrt(first.shape[1]) + euclidean
