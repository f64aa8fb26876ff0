"""The log: events are only ever appended, and those after a commit point can be taken back."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import DataError
from pmbandit.log.archive import Archive, new_lines, observed_lines, places_of, update_lines
from pmbandit.log.events import (
    WAIVED,
    Asked,
    Configured,
    Event,
    Keyed,
    Observed,
    Progress,
    Redated,
    Reported,
    Status,
)
from pmbandit.log.redating import Correction
from pmbandit.rows.schema import Schema


class Mark(NamedTuple):
    """A point in a log, with what the log's attributes of the same names were there."""

    decisions: int
    updates: int
    answered: int
    last_answered: int
    latest: float
    schema: Schema
    settings: Mapping[str, Any] | None
    corrections: tuple[Correction, ...]


class Log:
    """An experiment's events, and where they have left each decision.

    A call appends its events, and commits them by keeping the log's `mark`. If it fails, the log
    is rolled back to the last mark that was kept.
    """

    def __init__(self, schema: Schema, archive: Archive | None = None) -> None:
        self.schema = schema
        """The model's, with any further labels that other workers' models have used."""
        self.archive = archive = archive or Archive.empty(schema)
        self.decisions = archive.decisions
        self.updates = archive.updates
        """The number of events that are not decisions."""
        self.asked: list[Asked] = []
        """Those after the archive, as are `updated`, `newest`, `ids` and `corrections`."""
        self.updated: list[Progress | Observed | Configured | Redated] = []
        self.newest: dict[int, Progress] = {}
        self.ids: dict[str, int] = {}
        """From a decision's key to its id."""
        self.corrections: tuple[Correction, ...] = ()
        self.suspected: Correction | None = None
        """A correction that this process applies, and has yet to append."""
        self.keyed: dict[str, Keyed] = {}
        self.settings: Mapping[str, Any] | None = None
        self.answered = 0
        """How many decisions have an outcome."""
        self.last_answered = -1
        """The highest id of those that have had one."""
        self.began, self.latest = math.inf, -math.inf
        """The earliest and the latest time at which it was written."""

    @property
    def length(self) -> int:
        return self.decisions + self.updates

    def append(self, event: Event) -> None:
        """Add an event, or raise a `DataError` if it is out of place."""
        if isinstance(event, Asked):
            self._append_decision(event)
        elif isinstance(event, Reported):
            self._append_report(event)
        else:
            self.updated.append(event)
            if isinstance(event, Configured):
                self.settings = event.settings
            elif isinstance(event, Redated):
                self.suspected = None
                self.corrections += (self.correction(event),)
                self.began, self.latest = min(self.began, event.time), event.time
            elif event.key is not None:
                self._restate(event.key, event)
            self.updates += 1
        if event.time > self.latest:
            self.began, self.latest = min(self.began, event.time), event.time

    def mark(self) -> Mark:
        return Mark(
            decisions=self.decisions,
            updates=self.updates,
            answered=self.answered,
            last_answered=self.last_answered,
            latest=self.latest,
            schema=self.schema,
            settings=self.settings,
            corrections=self.corrections,
        )

    def roll_back(self, mark: Mark) -> None:
        """Drop the events after a mark. If this is interrupted, it can be run again."""
        while len(self.updated) > mark.updates - self.archive.updates:
            self._undo(self.updated[-1], mark.updates)
            self.updated.pop()
        while len(self.asked) > mark.decisions - self.archive.decisions:
            self.ids.pop(self.asked[-1].key or "", None)
            self.asked.pop()
        self.decisions, self.updates = mark.decisions, mark.updates
        self.answered, self.last_answered = mark.answered, mark.last_answered
        self.latest, self.schema = mark.latest, mark.schema
        self.settings, self.corrections = mark.settings, mark.corrections

    def decision(self, number: int) -> Asked:
        place = number - self.archive.decisions
        return self.asked[place] if place >= 0 else self.archive.asked(self.schema, number)

    def progress(self, decision: int, updates: float = math.inf) -> Progress:
        """Return a decision's latest `Progress`, or its latest among the first `updates`."""
        found = self.newest.get(decision)
        while found and found.place >= updates:
            found = found.previous
        if found:
            return found
        if decision < self.archive.decisions:
            return self.archive.progress(decision)
        return Progress.unreported(decision, self.asked[decision - self.archive.decisions].rows)

    def keyed_at(self, key: str, updates: int) -> Keyed | None:
        """Return the rows that a key had after the first `updates`."""
        found = self.keyed.get(key)
        while found and found.place >= updates:
            found = found.previous
        return found

    def updates_since(self, count: int) -> list[Any]:
        """Return the updates after the first `count`, none of which may be in the archive."""
        return self.updated[count - self.archive.updates :]

    def lines(self, ids: Sequence[int] | None = None, updates: float = math.inf) -> np.ndarray:
        """Return a line for each row of some decisions, whose ids ascend, or of all.

        They are as they stood after the first `updates`.
        """
        old, first = self.archive.lines, self.archive.decisions
        if ids is None:
            new: Sequence[int] = range(first, self.decisions)
            changed = [*self.newest]
            if not new and not changed and not self.redatings:
                return old
        else:
            old, new = old[places_of(old, ids)], [number for number in ids if number >= first]
            changed = [number for number in ids if number in self.newest]
        added = new_lines(old.dtype, new, [self.asked[number - first] for number in new])
        lines = np.concatenate([old, added], dtype=old.dtype) if len(old) else added
        progress = (self.progress(number, updates) for number in changed)
        update_lines(lines, [each for each in progress if each.place >= 0])
        for correction in self._in_force:
            correction.redate_decisions(lines)
        return lines

    def times_of(self, ids: Sequence[int]) -> np.ndarray:
        """Return when each of some decisions, whose ids ascend, was made."""
        if not self._in_force:
            return np.array([self.decision(number).time for number in ids])
        lines = self.lines(ids)
        return lines["time"][lines["id"].searchsorted(ids)]

    def observed(self, since: int = 0) -> np.ndarray:
        """Return a line for each row without a key: all of them, or those after some updates."""
        old, start = self.archive.observed, max(since, self.archive.updates)
        updates = enumerate(self.updates_since(start), start)
        batches = [(at, u) for at, u in updates if isinstance(u, Observed) and u.key is None]
        lines = observed_lines(old.dtype, batches)
        if len(old) and not since:
            lines = np.concatenate([old, lines], dtype=old.dtype)
        return self._redated(lines)

    def observed_under(self, keys: Sequence[str]) -> np.ndarray:
        """Return a line for each row that some keys have."""
        found = [self.keyed[key] for key in keys]
        batches = [(each.arrival, Observed("observe", each.rows, each.time)) for each in found]
        return self._redated(observed_lines(self.archive.observed.dtype, batches))

    @property
    def redatings(self) -> list[Redated]:
        """Those that apply to the times in the archive and in the events since."""
        return [correction.event for correction in self._in_force]

    def correction(self, event: Redated) -> Correction:
        """Find what a redating would change."""
        return Correction.of(event, self.lines(), self.updates)

    def latest_row(self) -> np.ndarray | None:
        """Return one of the latest rows that have an outcome."""
        for update in reversed(self.updated):
            if isinstance(update, Progress) and update.arrival is not None:
                return update.rows[-1]
            if isinstance(update, Observed) and len(update.rows):
                return update.rows[-1]
        lines, observed = self.archive.lines, self.archive.observed
        told = lines["rows"][np.flatnonzero(lines["arrival"] >= 0)[-1:]]
        found = [
            *observed["rows"][-1:],
            *(r for k in self.keyed.values() for r in k.rows[-1:]),
            *told,
        ]
        return found[-1] if found else None

    def is_foreign(self, schema: Schema, rows: np.ndarray) -> np.ndarray:
        """Say which rows have a label that a model's own schema lacks."""
        found = np.zeros(len(rows), dtype=bool)
        for ours, theirs in zip(schema.columns, self.schema.columns, strict=True):
            if ours.levels != theirs.levels:
                found |= (rows[:, ours.span] >= ours.levels).any(axis=1)
        return found

    def further_values(self, schema: Schema) -> dict[str, list[Any]]:
        """Return those labels by column; for a column without labels, its highest position."""
        return {
            ours.name: [*theirs.labels[ours.levels :]] or [theirs.integer_range[1] - 1]
            for ours, theirs in zip(schema.columns, self.schema.columns, strict=True)
            if ours.levels != theirs.levels
        }

    def archived(self) -> "Log":
        """Return a copy with every event in its archive, and so without any θ or decision's key."""
        lines, asked = self.lines(), self.asked
        sets = [*self.archive.sets]  # One set may stand in it twice, and must keep both places.
        sets += dict.fromkeys(each.actions for each in asked).keys() - sets
        if asked:
            places = {actions: place for place, actions in enumerate(sets)}
            numbers, sizes = [places[each.actions] for each in asked], [len(e.rows) for e in asked]
            lines["set"][len(self.archive.lines) :] = np.repeat(numbers, sizes)
        log = Log(self.schema, Archive(self.decisions, self.updates, lines, self.observed(), sets))
        for key, keyed in self.keyed.items():
            time = keyed.time
            for correction in self._in_force:
                time = correction.time_of(time, keyed.arrival)
            log.keyed[key] = Keyed(keyed.rows, time, keyed.arrival)
        log.answered, log.last_answered = self.answered, self.last_answered
        log.began, log.latest, log.settings = self.began, self.latest, self.settings
        return log

    @property
    def _in_force(self) -> tuple[Correction, ...]:
        return (*self.corrections, self.suspected) if self.suspected else self.corrections

    def _redated(self, observed: np.ndarray) -> np.ndarray:
        for correction in self._in_force:
            correction.redate_observed(observed)
        return observed

    def _append_decision(self, event: Asked) -> None:
        if event.key in self.ids:
            raise DataError(f"Decision {self.ids[event.key]} has the key {event.key!r} already.")
        self.asked.append(event)
        if event.key is not None:
            self.ids[event.key] = self.decisions
        self.decisions += 1

    def _append_report(self, event: Reported) -> None:
        decision, place, before = event.decision, self.updates, self.progress(event.decision)
        status: Status = "closed"
        rows, arrival, told = before.rows, before.arrival, before.told
        if event.kind == "tell":
            if len(event.rows) != len(rows):
                raise DataError(f"Decision {decision} has {len(rows)} rows, not {len(event.rows)}.")
            rows, (status, told) = event.rows, _standing(self.schema, event, told)
            arrival = None if status == "pending" else place if arrival is None else arrival
        elif event.kind == "waive":
            told = (WAIVED,) * (len(rows) * len(self.schema.outcomes))
        elif event.kind == "retract":
            status, rows, arrival = "pending", self.decision(decision).rows, None
        progress = Progress(decision, status, rows, arrival, told, place, before)
        self.updated.append(progress)
        self.newest[decision] = progress
        self.updates += 1
        self.answered += (arrival is not None) - (before.arrival is not None)
        if arrival is not None and decision > self.last_answered:
            self.last_answered = decision

    def _restate(self, key: str, event: Observed) -> None:
        before = self.keyed.get(key)
        known = before or Keyed(event.rows[:0], event.time, self.updates)
        rows = np.vstack([known.rows, event.rows]) if event.kind == "extend" else event.rows
        self.keyed[key] = known._replace(rows=rows, place=self.updates, previous=before)

    def _undo(self, update: Progress | Event, updates: int) -> None:
        """Put an update's decision or key back as it was after the first `updates`."""
        if isinstance(update, Progress):
            if (earlier := self.progress(update.decision, updates)).place >= 0:
                self.newest[update.decision] = earlier
            else:
                self.newest.pop(update.decision, None)
        elif isinstance(update, Observed) and update.key is not None:
            if keyed := self.keyed_at(update.key, updates):
                self.keyed[update.key] = keyed
            else:
                self.keyed.pop(update.key, None)


def _standing(
    schema: Schema, event: Reported, told: tuple[float, ...] | None
) -> tuple[Status, tuple[float, ...]]:
    """Return the status that a "tell" gives its decision, and when each outcome came."""
    rows, time = event.rows, event.time
    is_whole = not math.isnan(rows.item(rows.argmax()))  # argmax stops at the first NaN.
    if told is None and event.times is None and is_whole:
        return "told", (time,) * (len(rows) * len(schema.outcomes))
    is_known = schema.has_outcomes(rows)
    has_any = is_known.any(axis=0).tolist()
    pairs = zip(told or [math.inf] * is_known.size, is_known.ravel().tolist(), strict=True)
    told = tuple(min(first, time) if has_come else first for first, has_come in pairs)
    if event.times is not None:
        given = event.times.ravel()
        told = tuple(np.where(np.isnan(given), told, given).tolist())
    if all(has_any) and is_known.any(axis=1).all():
        return "told", told
    return ("partial" if any(has_any) else "pending"), told
