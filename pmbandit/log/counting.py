"""Which rows of a log count at a given time, and what has changed since an earlier one."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import DataError, DataWarning, warn
from pmbandit.log.archive import slots_of
from pmbandit.log.deadline import Wait, read_waits
from pmbandit.log.events import Observed, Progress, Redated
from pmbandit.log.ledger import Log
from pmbandit.log.steps import Hazard, hazards_of
from pmbandit.model import CompiledModel
from pmbandit.rows.reader import check_complete
from pmbandit.samplers.drift.ages import Span, Stamps

_SLOTS = 2**20
_NO_IDS, _NO_TIMES = np.empty(0, dtype=int), np.empty(0)
_DAY = 86_400.0


class Moment(NamedTuple):
    """A point in a log and a time, with the decisions that have yet to reach a deadline."""

    decisions: int = 0
    updates: int = 0
    now: float = -math.inf
    waiting: np.ndarray = _NO_IDS
    waiting_since: np.ndarray = _NO_TIMES
    redatings: Sequence[Redated] = ()

    @property
    def first_waiting(self) -> int:
        return self.waiting.item(0) if len(self.waiting) else self.decisions


NEVER = Moment(updates=-1)
"""Stands for a posterior that no log leads on from, so that every row must be counted anew."""


class News(NamedTuple):
    """Rows in the order in which they came to count, as `Posterior.conditioned` takes them."""

    rows: np.ndarray
    earlier: np.ndarray | None
    stamps: Stamps
    moment: Moment


class _Part(NamedTuple):
    """Some rows of the news, with the fields of `Stamps`."""

    rows: np.ndarray
    times: np.ndarray
    names: np.ndarray
    ranks: np.ndarray
    """What orders the rows by when they came to count."""
    is_new: np.ndarray


class Counting:
    """Reads logs for one model and its deadlines."""

    def __init__(self, model: CompiledModel, deadline: Any, span: Span | None) -> None:
        self.model, self.waits = model, read_waits(model.schema, deadline)
        self.firsts: Mapping[str, int] = {}
        self.is_timed = bool(self.waits or (span and span.is_time))
        self.is_plain = not (self.waits or span)
        durations = [wait.steps.seconds if wait.steps else wait.seconds for wait in self.waits]
        durations += [span.length] if span and span.is_time else []
        self.leeway = min(min(durations, default=math.inf) / 4, _DAY)
        """The seconds by which a clock may step back before what has counted is counted anew."""
        self._warned: set[str] = set()
        window = span.length if span and span.is_time and not span.is_half_life else math.inf
        if sum(wait.seconds >= window for wait in self.waits) == len(model.schema.outcomes):
            raise DataError(
                "Every outcome would leave the window before its deadline lets it count. Make "
                "window= longer than the deadline."
            )

    def begin(self, firsts: Mapping[str, int]) -> None:
        """Take from a store the first decision that has each outcome that was added to it."""
        self.waits = tuple(w._replace(first=firsts.get(w.column.name, 0)) for w in self.waits)
        self.firsts = firsts

    def under(self, waits: Sequence[Wait]) -> "Counting":
        """Return a copy that reads logs under other deadlines."""
        other = copy.copy(self)
        other.waits = tuple(waits)
        return other

    @property
    def hazards(self) -> list[Hazard]:
        """The deadlines that have steps."""
        return hazards_of(self.model.schema, self.waits) if self.waits else []

    def everything(self, log: Log, now: float) -> News:
        lines = log.lines()
        moment = self._moment(log, now, lines["id"], lines["time"])
        parts = [self._decided(lines, self._unstepped(log, lines, now), None)]
        parts += [self._stepped(log, hazard, lines, now) for hazard in self.hazards]
        parts += self._observed(log, [log.observed(), log.observed_under([*log.keyed])])
        return _news(moment, parts, None)

    def since(self, before: Moment, log: Log, now: float) -> News | None:
        """Return the rows that have gained outcomes, or None if any has lost or changed one."""
        if before.updates < log.archive.updates or [*before.redatings] != log.redatings:
            return None
        updates = log.updates_since(before.updates)
        keys = {u.key for u in updates if isinstance(u, Observed) and u.key is not None}
        if any(log.keyed_at(key, before.updates) for key in keys):
            return None
        moment, touched = self._moved_on(before, log, now)
        touched.update(update.decision for update in updates if isinstance(update, Progress))
        if not updates and not touched:
            nothing = np.empty((0, log.schema.width))
            return News(nothing, None, Stamps(now, _NO_TIMES, _NO_IDS), moment)

        lines = log.lines(sorted(touched))
        old_lines = lines[lines["id"] < before.decisions]
        if updates and len(old_lines):
            old_lines = log.lines(np.unique(old_lines["id"]).tolist(), before.updates)
        rows = self._unstepped(log, lines, now)
        earlier = np.full_like(rows, math.nan)
        if len(old_lines):
            was = self._unstepped(log, old_lines, before.now)
            earlier[: len(was)] = np.where(self._has_outcome(was)[:, None], was, math.nan)
        schema, is_added = self.model.schema, np.isnan(earlier) & ~np.isnan(rows)
        has_grown = schema.has_outcomes(earlier) & schema.by_outcome(is_added)  # As arrays can.
        if (~np.isnan(earlier) & (earlier != rows)).any() or has_grown.any():
            return None
        parts = [self._decided(lines, rows, earlier)]
        for hazard in self.hazards:
            counted = hazard.still_counted(old_lines, lines[: len(old_lines)], before.now)
            if counted is None:
                return None
            parts.append(self._stepped(log, hazard, lines, now, counted))
        observed = [log.observed(before.updates), log.observed_under(sorted(keys))]
        return _news(moment, parts + self._observed(log, observed), earlier)

    def as_learnt(self, log: Log, lines: np.ndarray, now: float) -> np.ndarray:
        """Return the rows that some lines give the model, of which each step has its own."""
        parts = [self._decided(lines, self._unstepped(log, lines, now), None)]
        parts += [self._stepped(log, hazard, lines, now) for hazard in self.hazards]
        return np.vstack([part.rows[part.is_new] for part in parts])

    def seed(self, log: Log) -> np.ndarray:
        """Return the rows that a log began with."""
        observed = log.observed()
        rows = self._usable(log, observed["rows"][observed["is_history"]])
        return rows[self._has_outcome(rows)]

    def reported(self, log: Log, since: int) -> np.ndarray:
        """Return the rows with outcomes in a log's latest updates, even if they do not count."""
        found = [u.rows for u in log.updates_since(since) if isinstance(u, Progress | Observed)]
        rows = self._usable(log, np.vstack([np.empty((0, log.schema.width)), *found]))
        return rows[self._has_outcome(rows)]

    def defaulted(self, rows: np.ndarray) -> np.ndarray:
        """Return new decisions' rows as they will count if nothing is told, or refuse them."""
        for wait in self.waits:
            rows[:, wait.column.span] = wait.default
        rows = rows[self._has_outcome(rows)]
        check_complete(self.model.schema, rows, "a decision that takes its deadline's default")
        return rows

    def first_steps(self, rows: np.ndarray) -> np.ndarray:
        """Return new decisions' rows as the log holds them, with 1 in any column `elapsed`."""
        for column in (hazard.steps.column for hazard in self.hazards):
            if not np.isnan(rows[:, column.start]).all():
                raise DataError(
                    f"The deadline fills {column.name!r} with the number of each step. Leave it "
                    "out of the context and the actions."
                )
        return self._in_first_step(rows)

    def without_steps(self, context: np.ndarray) -> np.ndarray:
        """Blank any column `elapsed`, which an archived decision cannot tell from its context."""
        context = context.copy()
        context[[hazard.steps.column.start for hazard in self.hazards]] = math.nan
        return context

    def _in_first_step(self, rows: np.ndarray) -> np.ndarray:
        for hazard in self.hazards:
            rows = rows.copy()
            rows[:, hazard.steps.column.start] = hazard.steps.numbers[0]
        return rows

    def _usable(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """Return a copy of some rows, without the outcomes that this model cannot explain.

        Those come from workers whose models have other labels, or fewer columns.
        """
        rows, schema = rows.copy(), self.model.schema
        if (is_foreign := log.is_foreign(schema, rows)).any():
            rows[is_foreign] = math.nan
            self._warn(f"with {log.further_values(schema)}, which the model lacks", "Add them")
        for name in self._complete(rows):
            self._warn(f"without {name!r}, from a model that lacks it", "Give it a value in fill=")
        self.model.rows.check_indices(rows[self._has_outcome(rows)], "the log")
        return rows

    def _warn(self, kind: str, remedy: str) -> None:
        if kind not in self._warned:
            self._warned.add(kind)
            warn(
                f"The log has rows {kind}. This bandit does not learn from them. {remedy}.",
                DataWarning,
            )

    def _complete(self, rows: np.ndarray) -> list[str]:
        """Blank each outcome whose likelihood lacks a column, and name those columns."""
        blocks, names = self.model.schema.blocks, list[str]()
        if not self._has_outcome(rows[np.isnan(rows).any(axis=1)]).any():
            return names
        for block in blocks * len(blocks):  # One block may read another's outcome.
            is_told = np.any([column.is_in(rows) for column in block.outcomes], axis=0)
            for column in block.columns:
                is_lacking = is_told & block.is_lacking(column, rows)
                if is_lacking.any():
                    names.append(column.name)
                    is_told &= ~is_lacking
                    for outcome in block.outcomes:
                        rows[is_lacking, outcome.span] = math.nan
        return names

    def counted(self, log: Log, lines: np.ndarray, now: float) -> np.ndarray:
        """Return the rows of some decisions' lines, with the outcomes that count.

        An outcome whose deadline has steps is here as it stands once they are all over.
        """
        rows = self._usable(log, self._in_first_step(lines["rows"]))
        for wait in self.waits:
            wait.settle(rows, lines, now)
        if self.waits:
            rows[log.is_foreign(self.model.schema, lines["rows"])] = math.nan
            self._complete(rows)
        return rows

    def _has_outcome(self, rows: np.ndarray) -> np.ndarray:
        return self.model.schema.has_outcomes(rows).any(axis=1)

    def _moment(self, log: Log, now: float, ids: np.ndarray, times: np.ndarray) -> Moment:
        moment = Moment(log.decisions, log.updates, now, redatings=log.redatings)
        if not self.waits:
            return moment
        is_waiting = times + max(wait.seconds for wait in self.waits) > now
        return moment._replace(waiting=ids[is_waiting], waiting_since=times[is_waiting])

    def _moved_on(self, before: Moment, log: Log, now: float) -> tuple[Moment, set[int]]:
        """Return the next moment, and the decisions of which more counts as time has passed."""
        ids, times, due = before.waiting, before.waiting_since, set[int]()
        for wait in self.waits:
            due.update(ids[wait.stage(times, now) != wait.stage(times, before.now)].tolist())
        if self.waits and log.decisions > before.decisions:
            added = np.arange(before.decisions, log.decisions)
            dates = log.times_of(added.tolist())
            for wait in self.waits:
                due.update(added[wait.stage(dates, now) > 0].tolist())
            ids, times = np.concatenate([ids, added]), np.concatenate([times, dates])
        return self._moment(log, now, ids, times), due

    def _unstepped(self, log: Log, lines: np.ndarray, now: float) -> np.ndarray:
        """Return what `counted` does, without the outcomes that count step by step."""
        rows = self.counted(log, lines, now)
        for wait in self.waits:
            if wait.steps:
                rows[:, wait.column.span] = math.nan
        return rows

    def _decided(self, lines: np.ndarray, rows: np.ndarray, earlier: np.ndarray | None) -> _Part:
        is_new = self.model.schema.has_outcomes(rows)
        ranks = self._first_counted(lines, is_new) if self.waits else lines["arrival"]
        if earlier is not None:
            is_new &= ~self.model.schema.has_outcomes(earlier)
        return _Part(rows, lines["time"], _names(lines), ranks, is_new.any(axis=1))

    def _stepped(
        self, log: Log, hazard: Hazard, lines: np.ndarray, now: float, counted: Any = ()
    ) -> _Part:
        """Return a row for each step that is over, but for those `counted` of the first lines."""
        rows, places, steps = hazard.rows(lines, now, counted)
        rows, times = self._usable(log, rows), lines["time"][places]
        ends = times + steps * hazard.steps.seconds
        return _Part(rows, times, _names(lines)[places], ends, self._has_outcome(rows))

    def _observed(self, log: Log, observed: Sequence[np.ndarray]) -> list[_Part]:
        parts = []
        for lines in filter(len, observed):
            rows, names = self._usable(log, lines["rows"]), np.full(len(lines), -1)
            ranks = lines["time" if self.waits else "arrival"]
            parts.append(_Part(rows, lines["time"], names, ranks, self._has_outcome(rows)))
        return parts

    def _first_counted(self, lines: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        times = lines["told"].copy()
        for wait in self.waits:
            times[:, wait.place] = lines["time"] + wait.seconds
        return np.where(is_known, times, math.inf).min(axis=1)


def _names(lines: np.ndarray) -> np.ndarray:
    return lines["id"] * _SLOTS + slots_of(lines)


def _news(moment: Moment, parts: Sequence[_Part], earlier: np.ndarray | None) -> News:
    """Keep the rows that have a new outcome. `earlier` is for those of the first part."""
    whole = parts[0] if len(parts) == 1 else _Part(*map(np.concatenate, zip(*parts, strict=True)))
    order = whole.is_new.nonzero()[0]
    order = order[np.argsort(whole.ranks[order], kind="stable")]
    if earlier is not None:
        others = np.full((len(whole.rows) - len(earlier), earlier.shape[1]), math.nan)
        earlier = np.vstack([earlier, others])[order]
        earlier = None if np.isnan(earlier).all() else earlier
    stamps = Stamps(moment.now, whole.times[order], whole.names[order])
    return News(whole.rows[order], earlier, stamps, moment)
