"""What a `Redated` event does to the times of the events before it."""

from typing import NamedTuple

import numpy as np

from pmbandit.log.events import Redated


class Correction(NamedTuple):
    """A redating, with what it applies to. Later events may rightly have the same times."""

    event: Redated
    ids: np.ndarray
    """Of the decisions that were made or told at the wrong times."""
    updates: int
    """How many updates came before it."""

    @classmethod
    def of(cls, event: Redated, lines: np.ndarray, updates: int) -> "Correction":
        is_wrong = _covers(event, lines["time"]) | _covers(event, lines["told"]).any(axis=1)
        return cls(event, lines["id"][is_wrong], updates)

    def redate_decisions(self, lines: np.ndarray) -> None:
        is_listed = np.isin(lines["id"], self.ids)
        is_wrong = is_listed & _covers(self.event, lines["time"])
        lines["time"][is_wrong], lines["is_redated"][is_wrong] = self.event.time, True
        lines["told"][is_listed[:, None] & _covers(self.event, lines["told"])] = self.event.earlier

    def redate_observed(self, lines: np.ndarray) -> None:
        lines["time"][self._is_wrong(lines["time"], lines["arrival"])] = self.event.time

    def time_of(self, time: float, arrival: int) -> float:
        """Return the right time of one batch of observed rows."""
        return self.event.time if self._is_wrong(time, arrival) else time

    def _is_wrong(self, times: np.ndarray | float, arrivals: np.ndarray | int) -> np.ndarray | bool:
        return _covers(self.event, times) & (arrivals < self.updates)


def _covers(event: Redated, times: np.ndarray | float) -> np.ndarray:
    return np.logical_and(event.start <= times, times <= event.end)
