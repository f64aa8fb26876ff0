"""Events as lines of the table `events`, and back."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, from_plain
from pmbandit.actions.values import read_only
from pmbandit.log.calls import decision_id
from pmbandit.log.events import Asked, Event, Observed, Reported
from pmbandit.log.ledger import Log, apply
from pmbandit.log.stores import codec
from pmbandit.log.stores.database import Database, Line, Transaction
from pmbandit.model import CompiledModel

NONSENSE = (AttributeError, LookupError, TypeError, ValueError)
"""What reading a damaged value can raise."""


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
        self, log: Log, events: Sequence[Event], first_id: int, token: str, file: Transaction
    ) -> Iterator[Line]:
        number, stored, texts = first_id, set[ActionSet](), dict[Any, str]()
        write_rows, write_theta = partial(codec.write_rows, log.schema), self._theta_text

        def once(write: Callable[[Any], str], values: Any) -> str | None:
            """A large batch repeats its rows, draws and chances."""
            if (
                values is not None
                and (key := (write, values.dtype, values.shape, values.tobytes())) not in texts
            ):
                texts[key] = write(values)
            return None if values is None else texts[key]

        for event in events:
            data = once(write_rows, event.rows)
            if isinstance(event, Reported):
                # A decision of this commit moves up with it, if others have written first.
                shift = (first_id - log.decisions) * (event.decision >= log.decisions)
                yield Line(event.time, event.kind, event.decision + shift, data, token=token)
                continue
            if isinstance(event, Observed):
                key = event.key and codec.dumps(event.key)
                yield Line(event.time, event.kind, None, data, key=key, token=token)
                continue
            if event.actions not in stored:
                stored.add(event.actions)
                definition = codec.write_actions(self.model.schema, event.actions)
                self.set_numbers[event.actions] = file.add_action_set(*definition)
            yield Line(
                event.time,
                "ask",
                number,
                data,
                once(write_rows, event.context[None]),
                self.set_numbers[event.actions],
                once(_listed, np.asarray(event.position)),
                float(event.value),
                int(event.is_doubtful),
                event.propensity,
                once(write_theta, event.theta),
                once(_listed, event.chances),
                token=token,
            )
            number += 1

    def _theta_text(self, theta: np.ndarray) -> str:
        values = self.model.layout.values(theta).items()
        return codec.dumps({n: codec.write_variable(v, self._labels[n]) for n, v in values})

    def theta(self, text: str) -> Mapping[str, Any]:
        stored = json.loads(text)
        return {n: codec.read_variable(v, self._labels.get(n, ())) for n, v in stored.items()}

    def action_set(self, number: int, file: Transaction) -> ActionSet:
        if number not in self._sets:
            self._sets[number] = actions = from_plain(json.loads(file.action_set(number)))
            self.set_numbers[actions] = number
        return self._sets[number]

    def applied(self, log: Log, lines: Sequence[Line], file: Transaction) -> Log:
        """Return a log with the events of its next lines."""
        # Parsing rows together is several times as fast, and equal rows then share an array.
        together = None
        with suppress(*NONSENSE):  # The loop then finds the event at fault.
            log, together = self._parsed(log, lines)
        for number, line in enumerate(lines, log.decisions + log.updates + 1):
            try:
                log, parsed = self._parsed(log, [line]) if together is None else (log, together)
                log = apply(log, self._event(line, log, file, parsed))
            except NONSENSE as error:
                raise self.database.error(
                    f"Event {number} does not fit the model. {error} If the model has not "
                    "changed, restore the log from a backup."
                ) from error
        return log

    def _parsed(self, log: Log, lines: Sequence[Line]) -> tuple[Log, dict[Any, Any]]:
        """Read rows by text and kind. Those of a tell keep `ABSENT`, for `_event` to settle."""
        keys = [
            *dict.fromkeys((t, line.kind) for line in lines for t in (line.data, line.context) if t)
        ]
        schema, tables = codec.read_rows(log.schema, [text for text, _ in keys])
        parsed, of_ask = {}, np.where(schema.is_outcome, math.nan, self.fill)
        for (text, kind), (rows, is_whole) in zip(keys, tables, strict=True):
            if not is_whole and kind != "tell":
                np.copyto(rows, of_ask if kind == "ask" else self.fill, where=rows == codec.ABSENT)
            parsed[text, kind] = rows, is_whole
        return log._replace(schema=schema), parsed

    def _event(self, line: Line, log: Log, file: Transaction, parsed: Mapping[Any, Any]) -> Event:
        time, kind = float(line.time), line.kind
        if kind in ("close", "waive", "retract"):
            return Reported(kind, decision_id(log, line.decision), time)
        rows, is_whole = parsed[line.data, kind]
        if kind in ("history", "observe", "extend"):
            return Observed(kind, rows, time, line.key and json.loads(line.key))
        if kind == "tell":
            number = decision_id(log, line.decision)
            if not is_whole:
                known = log.progress(number).rows
                rows = np.where(
                    rows == codec.ABSENT, np.where(np.isnan(known), self.fill, known), rows
                )
            return Reported(kind, number, time, rows)
        if kind != "ask" or line.decision != log.decisions:
            raise ValueError(f"An event of the kind {kind!r} is out of place.")
        return Asked(
            rows,
            parsed[line.context, kind][0][0],
            self.action_set(line.action_set, file),
            _position(line.position),
            None,
            float(line.value),
            bool(line.doubtful),
            line.propensity,
            time,
        )


def _listed(values: np.ndarray) -> str:
    return codec.dumps(values.tolist())


@lru_cache(4096)
def _position(text: str) -> Any:
    position = json.loads(text)
    return read_only(np.array(position)) if isinstance(position, list) else position
