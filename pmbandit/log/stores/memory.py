"""What keeps a log's events."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pmbandit.log.events import Event
from pmbandit.log.ledger import Log
from pmbandit.model import CompiledModel


class MemoryStore:
    """Keeps nothing beyond the log itself. A store that others share overrides every method."""

    is_shared = False

    def __init__(self, model: CompiledModel) -> None:
        self.model = model

    def read(self, log: Log) -> Log:
        """Return the log with the events that have been stored since."""
        return log

    def append(
        self, log: Log, events: Sequence[Event], may_follow: Callable[[Log], bool] | None
    ) -> Log | None:
        """Store events that were made for `log`, and return the log that they came after.

        If others have written since, `may_follow` is given the log with their events. Where it
        says no, nothing is stored and None is returned. It runs under the lock, so must be quick.
        """
        return log

    def has_landed(self, events: Sequence[Event]) -> bool:
        """Say, once, whether these are observed rows that a call stored although it raised."""
        return False

    def held(self, event: Event) -> Event:
        """Return as much of an event as must stay in memory."""
        return event

    def theta(self, log: Log, decision: int) -> Mapping[str, Any]:
        """Return a decision's θ by name."""
        return self.model.layout.values(log.decision(decision).theta)  # type: ignore[arg-type]

    def chances(self, log: Log, ids: range) -> list[np.ndarray | None]:
        """Return for some decisions the chance of each row of their tables, where it was logged."""
        return [log.decision(number).chances for number in ids]

    def new_stream(self) -> int:
        """Return a number that no process, past or present, has had from this store."""
        return 0

    def wants_checkpoint(self, log: Log) -> bool:
        return False
