"""Replay a file's events into a log in memory."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, from_plain
from pmbandit.history.log import Log, Record
from pmbandit.history.storage.codec import read_rows
from pmbandit.history.storage.database import Event, Transaction

NONSENSE = (AttributeError, LookupError, TypeError, ValueError)


class Reader:
    """Applies events to a log, and gathers what a posterior must learn from them."""

    def __init__(self, log: Log, action_sets: dict[int, ActionSet]) -> None:
        self.news: list[tuple[np.ndarray, np.ndarray | None]] = []
        self.history: list[np.ndarray] = []
        self.has_retracted = False
        self._log, self._action_sets = log, action_sets
        self._parsed: dict[str, np.ndarray] = {}
        self._context = lru_cache(4096)(lambda text: self._rows(text)[0])
        self._index = lru_cache(4096)(_read_index)

    def prepare(self, events: Sequence[Event]) -> None:
        """Parse the rows of the next events together, which is several times as fast.

        Rows never change in place, so equal ones share an array.
        """
        texts = list({text for event in events for text in (event.data, event.context) if text})
        with suppress(*NONSENSE):  # `apply` then finds the event at fault.
            self._parsed = dict(zip(texts, read_rows(self._log.schema, texts), strict=True))

    def apply(self, event: Event, file: Transaction) -> None:
        """Raises one of `NONSENSE` if the event makes no sense."""
        log, kind, number = self._log, event.kind, event.decision
        if kind == "ask" and number == len(log.records):
            log.records.append(self._record(event, file))
        elif kind == "tell":
            log.open_record(number)
            rows = self._rows(event.data)
            self.news.append((rows, log.tell(number, rows)))
        elif kind == "close":
            log.open_record(number)
            log.close(number)
        elif kind == "retract":
            log.record(number)
            log.retract(number)
            self.has_retracted = True
        elif kind in ("history", "observe"):
            rows = self._rows(event.data)
            log.arrivals.append(rows)
            self.news.append((rows, None))
            if kind == "history":
                self.history.append(rows)
        else:
            raise ValueError(f"An event of the kind {kind!r} is out of place.")

    def _rows(self, text: str) -> np.ndarray:
        if text not in self._parsed:
            (self._parsed[text],) = read_rows(self._log.schema, [text])
        return self._parsed[text]

    def _record(self, event: Event, file: Transaction) -> Record:
        if event.action_set not in self._action_sets:
            definition = json.loads(file.action_set(event.action_set))
            self._action_sets[event.action_set] = from_plain(definition)
        return Record(
            self._rows(event.data),
            self._context(event.context),
            self._action_sets[event.action_set],
            self._index(event.position),
            None,
            float(event.value),
            bool(event.doubtful),
            "pending",
            event.propensity,
            float(event.time),
        )


def _read_index(text: str) -> Any:
    index = json.loads(text)
    return np.array(index) if isinstance(index, list) else index
