"""Decisions and observed rows as arrays, which take a fifth of the room of their events."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions.values import read_only
from pmbandit.log.events import STATUSES, Asked, Observed, Progress
from pmbandit.rows.schema import Schema

NONE = -1
"""Stands for no position and no arrival."""


@lru_cache(maxsize=16)
def line_types(width: int, outcomes: int) -> tuple[np.dtype, np.dtype]:
    """Return the types of a line for one row of a decision, and for an observed row."""
    common = [("arrival", "i8"), ("time", "f8"), ("rows", "f8", (width,))]
    own = [("id", "i8"), ("suggested", "f8", (width,)), ("told", "f8", (outcomes,))]
    own += [("value", "f8"), ("propensity", "f8"), ("position", "i4"), ("set", "i4")]
    own += [("token", "u4"), ("status", "i1")]
    own += [("is_doubtful", "?"), ("is_fallback", "?"), ("is_redated", "?")]
    own += [("is_approximate", "?")]
    return np.dtype(common + own, align=True), np.dtype([*common, ("is_history", "?")], align=True)


class Archive(NamedTuple):
    """The part of a log up to some event."""

    decisions: int
    updates: int
    lines: np.ndarray
    """A line for each row of each decision, in the order of their ids."""
    observed: np.ndarray
    """A line for each row that was observed without a key."""
    sets: Sequence[Any]

    @classmethod
    def empty(cls, schema: Schema) -> "Archive":
        lines, observed = line_types(schema.width, len(schema.outcomes))
        return cls(0, 0, np.empty(0, lines), np.empty(0, observed), ())

    def asked(self, schema: Schema, decision: int) -> Asked:
        lines = self._of(decision)
        first, rows = lines[0], lines["suggested"].copy()
        actions, propensity = self.sets[first["set"]], float(first["propensity"])
        position: Any = int(first["position"])
        if position != NONE and actions.several:
            position = read_only(lines["position"].astype(int))
        return Asked(
            rows,
            np.where(action_cells(schema, actions.names), math.nan, rows[0]),
            actions,
            None if first["position"] == NONE else position,
            None,
            float(first["value"]),
            bool(first["is_doubtful"]),
            None if math.isnan(propensity) else propensity,
            float(first["time"]),
            is_fallback=bool(first["is_fallback"]),
            token=int(first["token"]),
            is_approximate=bool(first["is_approximate"]),
        )

    def progress(self, decision: int) -> Progress:
        lines = self._of(decision)
        status, arrival = STATUSES[lines["status"][0]], int(lines["arrival"][0])
        rows, told = lines["rows"].copy(), tuple(lines["told"].ravel().tolist())
        return Progress(
            decision, status, rows, None if arrival == NONE else arrival, told, -1, None
        )

    def _of(self, decision: int) -> np.ndarray:
        return self.lines[slice(*self.lines["id"].searchsorted([decision, decision + 1]))]


def action_cells(schema: Schema, names: Sequence[str]) -> np.ndarray:
    """Say which cells of a row an action set fills. The model may lack some of its names."""
    is_filled = np.zeros(schema.width, dtype=bool)
    for name in schema.by_name.keys() & names:
        is_filled[schema.by_name[name].span] = True
    return is_filled


def places_of(lines: np.ndarray, ids: Any) -> np.ndarray:
    """Return the places of all the lines of some decisions."""
    starts = lines["id"].searchsorted(ids)
    sizes = lines["id"].searchsorted(ids, side="right") - starts
    return np.repeat(starts + sizes - sizes.cumsum(), sizes) + np.arange(sizes.sum())


def slots_of(lines: np.ndarray) -> np.ndarray:
    """Return each line's place among those of its decision."""
    ids = lines["id"].copy()
    return np.arange(len(ids)) - ids.searchsorted(ids)


def new_lines(kind: np.dtype, ids: Sequence[int], asked: Sequence[Asked]) -> np.ndarray:
    """Return the lines of decisions as they were made. The field "set" is left at 0."""
    sizes = [len(each.rows) for each in asked]
    lines = np.zeros(sum(sizes), kind)
    if not asked:
        return lines
    fields = dict(zip(Asked._fields, zip(*asked, strict=True), strict=True))
    lines["id"] = np.repeat(ids, sizes)
    flags = "is_doubtful", "is_fallback", "is_approximate"
    for name in ("time", "value", "propensity", "token", *flags):
        lines[name] = np.array(fields[name], kind[name]).repeat(sizes)
    lines["rows"] = lines["suggested"] = np.concatenate(fields["rows"])
    lines["arrival"], lines["told"] = NONE, math.inf
    lines["position"] = [
        place
        for position, size in zip(fields["position"], sizes, strict=True)
        for place in (
            position
            if isinstance(position, np.ndarray)
            else [NONE if position is None else position] * size
        )
    ]
    return lines


def update_lines(lines: np.ndarray, progress: Sequence[Progress]) -> None:
    """Write where some of the decisions now stand into their lines."""
    if not progress:
        return
    ids, statuses, rows, arrivals, told, _, _ = zip(*progress, strict=True)
    places, sizes = places_of(lines, ids), [*map(len, rows)]
    never = (math.inf,) * lines["told"].shape[1]
    lines["rows"][places] = np.concatenate(rows)
    lines["status"][places] = np.repeat([*map(STATUSES.index, statuses)], sizes)
    lines["arrival"][places] = np.repeat([NONE if at is None else at for at in arrivals], sizes)
    times = [time for each, size in zip(told, sizes, strict=True) for time in each or never * size]
    lines["told"][places] = np.reshape(times, (len(places), -1))


def observed_lines(kind: np.dtype, batches: Sequence[tuple[int, Observed]]) -> np.ndarray:
    """Return the lines of observed rows, given each batch with its place."""
    sizes = [len(batch.rows) for _, batch in batches]
    lines = np.zeros(sum(sizes), kind)
    if batches:
        lines["rows"] = np.concatenate([batch.rows for _, batch in batches])
        lines["arrival"] = np.repeat([place for place, _ in batches], sizes)
        lines["time"] = np.repeat([batch.time for _, batch in batches], sizes)
        lines["is_history"] = np.repeat([batch.kind == "history" for _, batch in batches], sizes)
    return lines
