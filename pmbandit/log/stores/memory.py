"""The store of a log that one bandit has to itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from pmbandit.log.events import Event
from pmbandit.log.ledger import Log, Mark
from pmbandit.log.stores.protocol import Details, Passed
from pmbandit.model import CompiledModel


class MemoryStore:
    """A `Store` that keeps nothing beyond the log itself, which is therefore never archived."""

    def __init__(self, model: CompiledModel) -> None:
        self.model = model

    def read(self, log: Log) -> Log:
        return log

    def append(
        self,
        log: Log,
        start: Mark,
        events: Sequence[Event],
        token: bytes,
        may_follow: Callable[[], bool],
    ) -> Mark | None:
        return start

    def require_writable(self) -> None:
        pass

    def has_landed(self, events: Sequence[Event]) -> bool:
        return False

    def held(self, event: Event) -> Event:
        return event

    def details(self, log: Log, ids: Sequence[int]) -> list[Details]:
        return [Details(self.theta(log, n), log.asked[n].chances, log.asked[n].key) for n in ids]

    def theta(self, log: Log, decision: int) -> Mapping[str, Any]:
        return self.model.layout.values(log.asked[decision].theta)  # type: ignore[arg-type]

    def chances(self, log: Log, ids: range) -> list[np.ndarray | None]:
        return [log.asked[number].chances for number in ids]

    def keys(self, log: Log, ids: Sequence[int] | None = None) -> dict[int, str]:
        numbers = log.ids.values() if ids is None else ids
        return {n: key for n in numbers if (key := log.asked[n].key) is not None}

    def find(self, log: Log, keys: Sequence[str]) -> dict[str, int]:
        return {key: log.ids[key] for key in keys if key in log.ids}

    def new_stream(self) -> int | None:
        return None

    def keep_pass(self, log: Log, passed: Passed) -> None:
        pass

    def wants_checkpoint(self, log: Log) -> bool:
        return False
