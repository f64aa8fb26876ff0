"""The log, and the one function that applies an event to it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import DataError
from pmbandit.log.archive import Archive, new_lines, observed_lines, places_of, update_lines
from pmbandit.log.events import WAIVED, Asked, Event, Keyed, Observed, Progress, Status
from pmbandit.rows.schema import Schema
from pmbandit.tuples import packed


class Log(NamedTuple):
    """A log as a value: `apply` makes the next one, and leaves this one as it was.

    Successive logs share their containers, and each reads only the part that is its own. A log
    that was never committed lasts until another is made from its parent.
    """

    schema: Schema
    """The model's, with any further labels that other workers' models have used."""
    decisions: int
    updates: int
    """The number of events that are not decisions."""
    asked: list[Asked]
    """Those after the archive, as are `updated` and `newest`."""
    updated: list[Progress | Observed]
    newest: dict[int, Progress]
    answered: int
    """How many decisions have an outcome."""
    last_answered: int
    """The highest id of those that have had one, or -1."""
    keyed: Mapping[str, Keyed]
    archive: Archive

    @classmethod
    def empty(cls, schema: Schema) -> "Log":
        return cls(schema, 0, 0, [], [], {}, 0, -1, {}, Archive.empty(schema))

    def decision(self, number: int) -> Asked:
        place = number - self.archive.decisions
        return self.asked[place] if place >= 0 else self.archive.asked(self.schema, number)

    def progress(self, decision: int) -> Any:
        """Return a decision's latest `Progress` in this log."""
        found: Any = self.newest.get(decision)
        decisions, updates = self.archive[:2]
        while found and not (
            0 <= found.place < self.updates and self.updated[found.place - updates] is found
        ):
            found = found.previous
        if found or decision >= decisions:
            return found or self.asked[decision - decisions]
        return self.archive.progress(decision)

    def updates_since(self, count: int) -> list[Progress | Observed]:
        """Return the updates after the first `count`, none of which may be in the archive."""
        return self.updated[count - self.archive.updates : self.updates - self.archive.updates]

    def lines(self, ids: Sequence[int] | None = None) -> np.ndarray:
        """Return a line for each row of some decisions, whose ids ascend, or of all."""
        old, first = self.archive.lines, self.archive.decisions
        if ids is None:
            new: Sequence[int] = range(first, self.decisions)
            changed = [number for number in self.newest if number < self.decisions]
            if not new and not changed:
                return old
        else:
            old, new = old[places_of(old, ids)], [number for number in ids if number >= first]
            changed = [number for number in ids if number in self.newest]
        added = new_lines(old.dtype, new, [self.asked[number - first] for number in new])
        lines = np.concatenate([old, added], dtype=old.dtype) if len(old) else added
        update_lines(lines, [each for each in map(self.progress, changed) if each.place >= 0])
        return lines

    def observed(self, since: int = 0) -> np.ndarray:
        """Return a line for each row without a key: all of them, or those after some updates."""
        old, start = self.archive.observed, max(since, self.archive.updates)
        updates = enumerate(self.updates_since(start), start)
        batches = [(at, u) for at, u in updates if isinstance(u, Observed) and u.key is None]
        added = observed_lines(old.dtype, batches)
        return added if since or not len(old) else np.concatenate([old, added], dtype=old.dtype)

    def latest_row(self) -> np.ndarray | None:
        """Return one of the latest rows that have an outcome."""
        for place in reversed(range(self.updates - self.archive.updates)):
            update = self.updated[place]
            if len(update.rows) and getattr(update, "arrival", 0) is not None:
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
        """Return the same log with every event in its archive, and so without any θ."""
        lines, asked = self.lines(), self.asked[: self.decisions - self.archive.decisions]
        sets = [*self.archive.sets]  # One set may stand in it twice, and must keep both places.
        sets += dict.fromkeys(each.actions for each in asked).keys() - sets
        if asked:
            places = {actions: place for place, actions in enumerate(sets)}
            numbers, sizes = [places[each.actions] for each in asked], [len(e.rows) for e in asked]
            lines["set"][len(self.archive.lines) :] = np.repeat(numbers, sizes)
        archive = Archive(self.decisions, self.updates, lines, self.observed(), sets)
        return self._replace(asked=[], updated=[], newest={}, archive=archive)


def apply(log: Log, event: Event) -> Log:
    """Return the log after an event, or raise a `DataError` if the event is out of place."""
    schema, decisions, updates, asked, updated, newest, answered, last, keyed, archive = log
    if isinstance(event, Asked):
        asked[decisions - archive.decisions :] = (event,)
        return packed(Log, (schema, decisions + 1, *log[2:]))
    if isinstance(event, Observed):
        updated[updates - archive.updates :] = [event]
        if event.key is not None:
            known = keyed.get(event.key, Keyed(event.rows[:0], event.time, updates))
            rows = np.vstack([known.rows, event.rows]) if event.kind == "extend" else event.rows
            keyed = {**keyed, event.key: known._replace(rows=rows)}
        return log._replace(updates=updates + 1, keyed=keyed)

    kind, decision, time, rows = event
    before = log.progress(decision)
    status: Status
    arrival, told = before.arrival, before.told
    if kind == "tell":
        status, told = _standing(schema, rows, told, time)
        arrival = None if status == "pending" else updates if arrival is None else arrival
    elif kind == "close":
        status, rows = "closed", before.rows
    elif kind == "waive":
        status, rows, told = (
            "closed",
            before.rows,
            (WAIVED,) * (len(before.rows) * len(schema.outcomes)),
        )
    else:
        status, rows, arrival = "pending", log.decision(decision).rows, None
    if len(rows) != len(before.rows):
        raise DataError(f"Decision {decision} has {len(before.rows)} rows, not {len(rows)}.")
    progress = packed(Progress, (decision, status, rows, arrival, told, updates, before))
    updated[updates - archive.updates :] = [progress]
    newest[decision] = progress
    answered += (arrival is not None) - (before.arrival is not None)
    last = decision if arrival is not None and decision > last else last
    after = schema, decisions, updates + 1, asked, updated, newest, answered, last, keyed, archive
    return packed(Log, after)


def _standing(schema: Schema, rows: np.ndarray, told: Any, time: float) -> tuple[Status, Any]:
    """Return the status of a decision with these rows, and when each outcome was first told."""
    if told is None and not math.isnan(rows.item(rows.argmax())):  # argmax stops at the first NaN.
        return "told", (time,) * (len(rows) * len(schema.outcomes))
    is_known = ~np.isnan(rows[:, schema.outcome_starts])
    has_any = is_known.any(axis=0).tolist()
    pairs = zip(told or [math.inf] * is_known.size, is_known.ravel().tolist(), strict=True)
    told = tuple(min(first, time) if has_come else first for first, has_come in pairs)
    if all(has_any) and is_known.any(axis=1).all():
        return "told", told
    return ("partial" if any(has_any) else "pending"), told
