"""Events as lines of the table `events`, and back."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, from_plain
from pmbandit.actions.values import read_only
from pmbandit.errors import DataError
from pmbandit.log.calls import decision_id
from pmbandit.log.events import Asked, Configured, Event, Observed, Redated, Reported
from pmbandit.log.ledger import Log
from pmbandit.log.stores import codec
from pmbandit.log.stores.damage import Damaged, require_well_formed, stored_json, stored_numbers
from pmbandit.log.stores.database import Database, Line, Transaction
from pmbandit.model import CompiledModel
from pmbandit.rows.schema import Schema

_DOUBTFUL, _APPROXIMATE = 1, 2
"""The bits of the column `doubtful`."""


def short_token(token: bytes) -> int:
    """Return the part of a commit's token that its decisions keep in memory."""
    return int.from_bytes(token[:4])


class Lines:
    def __init__(self, model: CompiledModel, database: Database) -> None:
        self.model, self.database = model, database
        self.fill = np.full(model.schema.width, math.nan)
        self.set_numbers: dict[ActionSet, int] = {}
        self._sets: dict[int, ActionSet] = {}
        self._labels = {
            slot.name: [
                [*map(str, axis.names)] if len(axis.names) == size else None
                for axis, size in zip(slot.axes, slot.shape, strict=False)
            ]
            for slot in model.layout.slots
        }

    def written(
        self, schema: Schema, events: Sequence[Event], ids: range, token: str, file: Transaction
    ) -> Iterator[Line]:
        """Yield the events' lines. Their decisions move from the id `ids.start` to `ids.stop`."""
        number, stored, texts = ids.stop, set[ActionSet](), dict[Any, str]()
        write_rows, write_theta = partial(codec.write_rows, schema), self._theta_text

        def once(write: Callable[[Any], str], values: Any) -> str | None:
            """A large batch repeats its rows, draws and chances."""
            if (
                values is not None
                and (key := (write, values.dtype, values.shape, values.tobytes())) not in texts
            ):
                texts[key] = write(values)
            return None if values is None else texts[key]

        for event in events:
            if isinstance(event, Asked):
                if event.actions not in stored:
                    stored.add(event.actions)
                    self.add_action_set(event.actions, file)
                yield Line(
                    event.time,
                    "ask",
                    decision=number,
                    data=once(write_rows, event.rows),
                    context=once(write_rows, event.context[None]),
                    action_set=self.set_numbers[event.actions],
                    position=_position_text(event.position),
                    value=float(event.value),
                    doubtful=_DOUBTFUL * event.is_doubtful + _APPROXIMATE * event.is_approximate,
                    propensity=event.propensity,
                    theta=once(write_theta, event.theta),
                    chances=once(_listed, event.chances),
                    key=event.key and codec.dumps(event.key),
                    token=token,
                    fallback=int(event.is_fallback),
                )
                number += 1
            elif isinstance(event, Reported):
                decision = event.decision + (len(ids) if event.decision >= ids.start else 0)
                times = None if event.times is None else codec.write_times(schema, event.times)
                data = once(write_rows, event.rows)
                yield Line(event.time, event.kind, decision, data, token=token, times=times)
            elif isinstance(event, Observed):
                data, key = once(write_rows, event.rows), event.key and codec.dumps(event.key)
                yield Line(event.time, event.kind, data=data, key=key, token=token)
            elif isinstance(event, Configured):
                yield Line(event.time, "settings", data=codec.dumps(event.settings), token=token)
            else:
                data = codec.dumps([event.start, event.end, event.earlier])
                yield Line(event.time, "redate", data=data, token=token)

    def add_action_set(self, actions: ActionSet, file: Transaction) -> int:
        definition = codec.write_actions(self.model.schema, actions)
        self.set_numbers[actions] = number = file.add_action_set(*definition)
        return number

    def _theta_text(self, theta: np.ndarray) -> str:
        values = self.model.layout.values(theta).items()
        return codec.dumps({n: codec.write_variable(v, self._labels[n]) for n, v in values})

    def theta(self, text: str) -> Mapping[str, Any]:
        stored = stored_json(text, dict, "draw")
        return {n: codec.read_variable(v, self._labels.get(n, ())) for n, v in stored.items()}

    def action_set(self, number: int, file: Transaction) -> ActionSet:
        if number not in self._sets:
            self._sets[number] = actions = from_plain(file.action_set(number))
            self.set_numbers[actions] = number
        return self._sets[number]

    def apply(self, log: Log, lines: Sequence[Line], file: Transaction) -> None:
        """Append the events of a log's next lines."""
        # Parsing rows together is several times as fast, and equal rows then share an array.
        together = None
        with suppress(Exception):  # The loop then meets it again, at the event at fault.
            together = self._parsed(log, lines)
        for number, line in enumerate(lines, log.length + 1):
            try:
                parsed = self._parsed(log, [line]) if together is None else together
                log.append(self._event(line, log, file, parsed))
            except Exception as error:
                if (fault := _fault(error, line)) is None:
                    raise
                raise self.database.error(
                    f"Event {number} does not fit the model. {fault} If the model has not "
                    "changed, restore the log from a backup."
                ) from error

    def _parsed(self, log: Log, lines: Sequence[Line]) -> dict[Any, Any]:
        """Read rows by text and kind, and give the log any labels that they add.

        Those of a tell keep `ABSENT`, for `_event` to settle.
        """
        with_rows = (line for line in lines if line.kind not in ("settings", "redate"))
        pairs = ((text, line.kind) for line in with_rows for text in (line.data, line.context))
        keys = [pair for pair in dict.fromkeys(pairs) if pair[0]]
        log.schema, tables = codec.read_rows(log.schema, [text for text, _ in keys])
        parsed, of_ask = {}, np.where(log.schema.is_outcome, math.nan, self.fill)
        for (text, kind), (rows, is_whole) in zip(keys, tables, strict=True):
            if not is_whole and kind != "tell":
                np.copyto(rows, of_ask if kind == "ask" else self.fill, where=rows == codec.ABSENT)
            parsed[text, kind] = rows, is_whole
        return parsed

    def _event(self, line: Line, log: Log, file: Transaction, parsed: Mapping[Any, Any]) -> Event:
        time, kind = float(line.time), line.kind
        if kind == "ask" and line.decision == log.decisions:
            rows, position = parsed[line.data, kind][0], _position(line.position)
            if isinstance(position, np.ndarray) and len(position) != len(rows):
                raise DataError(f"It has {len(rows)} rows and {len(position)} positions.")
            return Asked(
                rows,
                parsed[line.context, kind][0][0],
                self.action_set(line.action_set, file),
                position,
                None,
                float(line.value),
                bool(int(line.doubtful or 0) & _DOUBTFUL),
                line.propensity,
                time,
                key=read_key(line.key),
                is_fallback=bool(line.fallback),
                token=int(line.token[:8], 16) if line.token else 0,
                is_approximate=bool(int(line.doubtful or 0) & _APPROXIMATE),
            )
        if kind == "tell":
            number, (rows, is_whole) = decision_id(log, line.decision), parsed[line.data, kind]
            if not is_whole:
                rows = self._completed(rows, log.progress(number).rows)
            times = line.times and stored_json(line.times, dict, "times")
            times = codec.read_times(log.schema, times, len(rows)) if times else None
            return Reported(kind, number, time, rows, times)
        if kind in ("close", "waive", "retract"):
            return Reported(kind, decision_id(log, line.decision), time)
        if kind in ("history", "observe", "extend"):
            return Observed(kind, parsed[line.data, kind][0], time, read_key(line.key))
        if kind == "settings":
            return Configured(stored_json(line.data, dict, "data"), time)
        if kind == "redate" and len(ends := stored_numbers(line.data, "data")) == 3:
            start, end, earlier = ends.tolist()
            return Redated(start, end, earlier, time)
        raise DataError(f"An event of the kind {kind!r} is out of place.")

    def _completed(self, told: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Give a tell the columns that its writer lacked."""
        if len(told) != len(known):
            return told  # The log refuses it.
        return np.where(told == codec.ABSENT, np.where(np.isnan(known), self.fill, known), told)


def read_key(text: Any) -> str | None:
    return None if text is None else stored_json(text, str, "key")


def _fault(error: Exception, line: Line) -> str | None:
    """Say what is wrong with a line that could not be read, or None if the fault is our own."""
    if isinstance(error, DataError | Damaged):
        return str(error)
    try:
        require_well_formed(line)
    except Damaged as damage:
        return str(damage)
    return None


def _listed(values: np.ndarray) -> str:
    return codec.dumps(values.tolist())


def _position_text(position: Any) -> str:
    return str(position) if type(position) is int else _listed(np.asarray(position))


@lru_cache(4096)
def _position(text: str) -> Any:
    position = stored_json(text, int | list | None, "position")
    return read_only(stored_numbers(text, "position")) if isinstance(position, list) else position
