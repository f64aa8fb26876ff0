"""Which rows of a log count at a given time, and what has changed since an earlier one."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import DataError, DataWarning, warn
from pmbandit.log.archive import observed_lines, slots_of
from pmbandit.log.deadline import read_waits
from pmbandit.log.events import Observed, Progress
from pmbandit.log.ledger import Log
from pmbandit.model import CompiledModel
from pmbandit.rows.reader import check_complete
from pmbandit.samplers.drift.ages import Span, Stamps

_SLOTS = 2**20
_NO_IDS, _NO_TIMES = np.empty(0, dtype=int), np.empty(0)


class Moment(NamedTuple):
    """A log at some time, with the decisions that have yet to reach a deadline."""

    log: Log
    now: float = -math.inf
    waiting: np.ndarray = _NO_IDS
    waiting_since: np.ndarray = _NO_TIMES

    @property
    def first_waiting(self) -> int:
        return self.waiting.item(0) if len(self.waiting) else self.log.decisions


class News(NamedTuple):
    """Rows in the order in which they came to count, as `Posterior.conditioned` takes them."""

    rows: np.ndarray
    earlier: np.ndarray | None
    stamps: Stamps
    moment: Moment


class Counting:
    """Reads logs for one model and its deadlines."""

    def __init__(
        self, model: CompiledModel, deadline: Any, span: Span | None, *, is_shared: bool = False
    ) -> None:
        self.model, self.waits, self.is_shared = (
            model,
            read_waits(model.schema, deadline),
            is_shared,
        )
        self.is_timed = bool(self.waits or (span and span.is_time))
        self.is_plain = not (self.waits or span or is_shared)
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

    def everything(self, log: Log, now: float) -> News:
        lines = log.lines()
        moment = self._moment(log, now, lines["id"], lines["time"])
        observed = [log.observed(), self._keyed(log, log.keyed)]
        return self._news(moment, observed, lines, self.counted(log, lines, now), None)

    def since(self, before: Moment, log: Log, now: float) -> News | None:
        """Return the rows that have gained outcomes, or None if any has lost or changed one."""
        old = before.log
        if log.archive is not old.archive:
            return None
        updates = log.updates_since(old.updates)
        keys = {u.key for u in updates if isinstance(u, Observed) and u.key is not None}
        if any(len(old.keyed[key].rows) for key in keys & old.keyed.keys()):
            return None
        touched = {update.decision for update in updates if isinstance(update, Progress)}
        moment = Moment(log, now)
        if self.waits:
            added = range(old.decisions, log.decisions)
            ids = np.concatenate([before.waiting, np.arange(added.start, added.stop)])
            times = np.concatenate([before.waiting_since, [log.decision(n).time for n in added]])
            for wait in self.waits:
                is_due = times + wait.seconds <= now
                is_due[: len(before.waiting)] &= before.waiting_since + wait.seconds > before.now
                touched.update(ids[is_due].tolist())
            moment = self._moment(log, now, ids, times)
        if not updates and not touched:
            nothing = np.empty((0, log.schema.width))
            return News(nothing, None, Stamps(now, _NO_TIMES, _NO_IDS), moment)

        lines = log.lines(sorted(touched))
        rows = self.counted(log, lines, now)
        earlier = np.full_like(rows, math.nan)
        if known := sorted(number for number in touched if number < old.decisions):
            was = self.counted(old, old.lines(known), before.now)
            earlier[: len(was)] = np.where(self._has_outcome(was)[:, None], was, math.nan)
        if (~np.isnan(earlier) & (earlier != rows)).any():
            return None
        observed = [log.observed(old.updates), self._keyed(log, keys)]
        return self._news(moment, observed, lines, rows, earlier)

    def seed(self, log: Log) -> np.ndarray:
        """Return the rows that a log began with."""
        observed = log.observed()
        rows = self._usable(log, observed["rows"][observed["is_history"]])
        return rows[self._has_outcome(rows)]

    def reported(self, log: Log, since: int) -> np.ndarray:
        """Return the rows with outcomes in a log's latest updates, even if they do not count."""
        nothing = np.empty((0, log.schema.width))
        rows = self._usable(log, np.vstack([nothing, *(u.rows for u in log.updates_since(since))]))
        return rows[self._has_outcome(rows)]

    def defaulted(self, rows: np.ndarray) -> np.ndarray:
        """Return new decisions' rows as they will count if nothing is told, or refuse them."""
        for wait in self.waits:
            rows[:, wait.column.span] = wait.default
        rows = rows[self._has_outcome(rows)]
        check_complete(self.model.schema, rows, "a decision that takes its deadline's default")
        return rows

    def _usable(self, log: Log, rows: np.ndarray) -> np.ndarray:
        """Return a copy of some rows, without the outcomes that this model cannot explain.

        Those come from workers whose models have other labels, or fewer columns.
        """
        rows, schema = rows.copy(), self.model.schema
        if not self.is_shared:
            return rows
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
        blocks, names = self.model.schema.blocks, []
        for block in blocks * len(blocks):  # One block may read another's outcome.
            is_told = ~np.isnan(rows[:, [column.start for column in block.outcomes]]).all(axis=1)
            for column in block.columns:
                is_lacking = is_told & np.isnan(rows[:, column.span]).any(axis=1)
                if is_lacking.any():
                    names.append(column.name)
                    is_told &= ~is_lacking
                    for outcome in block.outcomes:
                        rows[is_lacking, outcome.span] = math.nan
        return names

    def counted(self, log: Log, lines: np.ndarray, now: float) -> np.ndarray:
        """Return the rows of some decisions' lines, with the outcomes that count."""
        rows = self._usable(log, lines["rows"])
        for wait in self.waits:
            wait.settle(rows, lines, now)
        if self.waits:
            rows[log.is_foreign(self.model.schema, lines["rows"])] = math.nan
            self._complete(rows)
        return rows

    def _has_outcome(self, rows: np.ndarray) -> np.ndarray:
        return ~np.isnan(rows[:, self.model.schema.outcome_starts]).all(axis=1)

    def _moment(self, log: Log, now: float, ids: np.ndarray, times: np.ndarray) -> Moment:
        if not self.waits:
            return Moment(log, now)
        is_waiting = times + max(wait.seconds for wait in self.waits) > now
        return Moment(log, now, ids[is_waiting], times[is_waiting])

    def _keyed(self, log: Log, keys: Iterable[str]) -> np.ndarray:
        found = [log.keyed[key] for key in keys]
        batches = [(each.arrival, Observed("observe", each.rows, each.time)) for each in found]
        return observed_lines(log.archive.observed.dtype, batches)

    def _news(
        self,
        moment: Moment,
        observed: list[np.ndarray],
        lines: np.ndarray,
        rows: np.ndarray,
        earlier: np.ndarray | None,
    ) -> News:
        """Join observed rows to those of decisions, and keep those that have a new outcome."""
        starts = self.model.schema.outcome_starts
        is_new = ~np.isnan(rows[:, starts])
        ranks = self._first_counted(lines, is_new) if self.waits else lines["arrival"]
        is_new = (is_new if earlier is None else is_new & np.isnan(earlier[:, starts])).any(axis=1)
        parts = [(rows, lines["time"], ranks, lines["id"] * _SLOTS + slots_of(lines), is_new)]
        for each in (each for each in observed if len(each)):
            given, rank = (
                self._usable(moment.log, each["rows"]),
                "time" if self.waits else "arrival",
            )
            parts.append(
                (given, each["time"], each[rank], np.full(len(each), -1), self._has_outcome(given))
            )
        rows, times, ranks, names, is_new = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        order = is_new.nonzero()[0]
        order = order[np.argsort(ranks[order], kind="stable")]
        if earlier is not None:
            earlier = np.vstack(
                [earlier, np.full((len(rows) - len(earlier), rows.shape[1]), math.nan)]
            )[order]
            earlier = None if np.isnan(earlier).all() else earlier
        return News(rows[order], earlier, Stamps(moment.now, times[order], names[order]), moment)

    def _first_counted(self, lines: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        times = lines["told"].copy()
        for wait in self.waits:
            times[:, wait.place] = lines["time"] + wait.seconds
        return np.where(is_known, times, math.inf).min(axis=1)
