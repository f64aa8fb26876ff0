"""What keeps a log's events."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pmbandit.log.events import Event
from pmbandit.log.ledger import Log, Mark


class Details(NamedTuple):
    """What only a store need keep of a decision."""

    theta: Mapping[str, Any]
    chances: np.ndarray | None
    key: str | None


class Passed(NamedTuple):
    """When a model last passed its check, and the size that the history had."""

    size: float
    time: float


class Store(Protocol):
    def read(self, log: Log) -> Log:
        """Append the events that others have stored. Return the log, or an archived copy."""

    def append(
        self,
        log: Log,
        start: Mark,
        events: Sequence[Event],
        token: bytes,
        may_follow: Callable[[], bool],
    ) -> Mark | None:
        """Store the events that a log has after `start`. Return the mark that they came after.

        That is `start` itself, unless others have written since. Then the log is rolled back and
        given their events, and ours are stored after those, for the next `read` to find. But where
        `may_follow` says no, nothing is stored and None is returned. It runs under the writers'
        lock, so it must be quick.
        """

    def require_writable(self) -> None:
        """Refuse a call that would write, if the log was opened only to be read."""

    def has_landed(self, events: Sequence[Event]) -> bool:
        """Say, once, whether these are observed rows that a call stored although it raised."""

    def held(self, event: Event) -> Event:
        """Return as much of an event as must stay in memory."""

    def details(self, log: Log, ids: Sequence[int]) -> list[Details]: ...

    def theta(self, log: Log, decision: int) -> Mapping[str, Any]:
        """Return a decision's θ by name."""

    def chances(self, log: Log, ids: range) -> list[np.ndarray | None]:
        """Return for some decisions the chance of each row of their tables, where it was logged."""

    def keys(self, log: Log, ids: Sequence[int] | None = None) -> dict[int, str]:
        """Return the keys that some decisions have, or that any has."""

    def find(self, log: Log, keys: Sequence[str]) -> dict[str, int]:
        """Return the ids of those keys that the log has."""

    def new_stream(self) -> int | None:
        """Return a number that no process has had from this store, if processes can share it."""

    def keep_pass(self, log: Log, passed: Passed) -> None:
        """Note beside any checkpoint that the model has passed, to spare a restart the check."""

    def wants_checkpoint(self, log: Log) -> bool: ...
