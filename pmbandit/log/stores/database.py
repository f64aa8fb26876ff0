"""The queries that every database answers alike."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, NamedTuple, TypeVar

from pmbandit.errors import StorageError
from pmbandit.log.stores import migrations
from pmbandit.log.stores.damage import Damaged, stored_json
from pmbandit.log.stores.tables import FORMAT, Dialect

Result = TypeVar("Result")

PATIENCE = 120.0
"""How many seconds a call waits for other writers."""
DAMAGED = "It is damaged, or is not a pmbandit log. Restore it from a backup, or use another."

_KEPT_CHECKPOINTS = 2
"""One each for the workers with an old model and with a new one."""
_LISTED = 500
"""The most values that one query looks up."""
_RECENT = 1000
"""So many of the latest decisions show the usual actions of a log that has not recorded them."""


class WriteRefused(StorageError):
    """This process may only read the log."""


class Line(NamedTuple):
    """A line of the table `events`, without its number."""

    time: float
    kind: Any
    decision: Any = None
    data: Any = None
    context: Any = None
    action_set: Any = None
    position: Any = None
    value: Any = None
    doubtful: Any = None
    propensity: float | None = None
    theta: str | None = None
    chances: str | None = None
    key: str | None = None
    token: str | None = None
    """Random, and the same for all the events of one commit."""
    times: str | None = None
    fallback: int | None = None


class Head(NamedTuple):
    identity: str | None
    length: int
    """The number of events."""
    stamp: list[Any]
    """That of the event that was asked for."""


class Transaction(ABC):
    """The queries that can be made in one transaction."""

    dialect: ClassVar[Dialect]

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.format = self._format()
        """0 where there is no log yet."""

    @abstractmethod
    def _format(self) -> int: ...

    @abstractmethod
    def _set_format(self) -> None:
        """Record that the tables are those of the present format."""

    def upgrade(self) -> None:
        """Make the tables of the present format, from none or from an earlier one."""
        dialect = self.dialect
        statements = migrations.statements(self.format, dialect) if self.format else None
        for statement in statements or dialect.creation:
            self.execute(statement.format(**dialect.types))
        self._set_format()
        self.format = FORMAT

    def time(self) -> float | None:
        """Return the time by the database's own clock, if it has one."""
        return None

    def is_sound(self) -> bool:
        return True

    def execute(self, query: str, *values: Any) -> Any:
        return self._connection.execute(query.replace("?", self.dialect.placeholder), values)

    def scalar(self, query: str, *values: Any) -> Any:
        return (self.execute(query, *values).fetchone() or (None,))[0]

    def insert(self, table: str, lines: Iterable[Sequence[Any]], width: int) -> None:
        query = f"INSERT INTO {table} VALUES ({', '.join([self.dialect.placeholder] * width)})"
        self._connection.cursor().executemany(query, lines)

    def create(self, columns: Any) -> None:
        self.upgrade()
        self.execute("INSERT INTO log VALUES (?, ?, NULL)", uuid.uuid4().hex, json.dumps(columns))

    def head(self, seen: int = 0) -> Head:
        """Return what every transaction checks, with the stamp of the event numbered `seen`."""
        identity, length, *stamp = self.execute(head_query(self.format), seen).fetchone()
        return Head(identity, length, stamp)

    def decisions(self) -> int:
        return self.scalar("SELECT coalesce(max(decision) + 1, 0) FROM events WHERE kind = 'ask'")

    def columns(self) -> Any:
        described = stored_json(self.scalar("SELECT columns FROM log"), dict, "list of columns")
        needed = {"outcome", "labelled", "shape", "parts"}
        if not all(isinstance(each, dict) and needed <= {*each} for each in described.values()):
            raise Damaged("Its list of columns is incomplete.")
        return described

    def settings(self) -> Mapping[str, Any] | None:
        """Return the latest settings, or None if the log has recorded none."""
        query = "SELECT data FROM events WHERE kind = 'settings' ORDER BY number DESC LIMIT 1"
        text = self.scalar(query) if self.format == FORMAT else None
        return None if text is None else stored_json(text, dict, "record of settings")

    def usual_actions(self) -> int | None:
        """Return the id of the set that was last given to a bandit as its own."""
        return self.scalar(f"SELECT {migrations.selected(self.format, 'log', 'actions')} FROM log")

    def set_usual_actions(self, number: int | None) -> None:
        self.execute("UPDATE log SET actions = ?", number)

    def commonest_actions(self) -> int | None:
        """Return the id of the set that most of the latest decisions chose from."""
        query = """SELECT action_set FROM events WHERE kind = 'ask' AND decision >= ?
            GROUP BY action_set ORDER BY count(*) DESC, max(decision) DESC LIMIT 1"""
        return self.scalar(query, self.decisions() - _RECENT)

    def set_columns(self, columns: Any) -> None:
        self.execute("UPDATE log SET columns = ?", json.dumps(columns))

    def stamp(self, number: int) -> list[Any]:
        """Return what tells an event from any other that could have had its number."""
        return self.head(number).stamp

    def lines(self, after: int, until: int, *, is_whole: bool = False) -> list[Line]:
        skipped = () if is_whole else ("theta", "chances")
        fields = ["NULL" if name in skipped else self._field(name) for name in Line._fields]
        query = f"SELECT {', '.join(fields)} FROM events"
        query += " WHERE number > ? AND number <= ? ORDER BY number"
        return list(map(Line._make, self.execute(query, after, until)))

    def append(self, lines: Iterable[Line], after: int) -> None:
        numbered = [(number, *line) for number, line in enumerate(lines, after + 1)]
        self.insert("events", numbered, 1 + len(Line._fields))

    def asks(self, fields: Sequence[str], by: str, values: Sequence[Any]) -> Iterator[Any]:
        """Yield some fields of the decisions whose field `by`, which has an index, has a value."""
        query = f"SELECT {', '.join(map(self._field, fields))} FROM events WHERE kind = 'ask'"
        query += f" AND {self._field(by)} IS NOT NULL AND {self._field(by)} IN "
        for start in range(0, len(values), _LISTED):
            some = values[start : start + _LISTED]
            yield from self.execute(f"{query}({', '.join('?' * len(some))})", *some).fetchall()

    def keys(self) -> list[tuple[int, str]]:
        key = self._field("key")
        query = f"SELECT decision, {key} FROM events WHERE kind = 'ask' AND {key} IS NOT NULL"
        return self.execute(query).fetchall()

    def chances(self, ids: range) -> list[str | None]:
        query = f"SELECT {self._field('chances')} FROM events WHERE kind = 'ask'"
        query += " AND decision >= ? AND decision < ? ORDER BY decision"
        return [text for (text,) in self.execute(query, ids.start, ids.stop)]

    def action_set(self, number: int) -> Mapping[str, Any]:
        text = self.scalar("SELECT definition FROM action_sets WHERE id = ?", number)
        return stored_json(text, dict, "action set")

    def digest_of(self, number: int | None) -> str | None:
        return self.scalar("SELECT digest FROM action_sets WHERE id = ?", number)

    def add_action_set(self, digest: str, definition: str) -> int:
        """Return the id of a set, which is stored unless it already was."""
        known = self.scalar("SELECT id FROM action_sets WHERE digest = ?", digest)
        return known or self._add("action_sets", digest, definition)

    def add_stream(self, time: float) -> int:
        return self._add("streams", time)

    def checkpoint(self, name: str) -> Iterator[bytes]:
        """Yield a checkpoint's parts, one query each, so that no driver holds them all."""
        query, part = "SELECT content FROM checkpoints WHERE name = ? AND part = ?", 0
        while isinstance(content := self.scalar(query, name, part), bytes):
            yield content
            part += 1

    def checkpoint_number(self, name: str) -> int:
        return self.scalar("SELECT number FROM checkpoints WHERE name = ? AND part = 0", name) or 0

    def set_checkpoint(self, name: str, number: int, parts: Iterable[bytes]) -> None:
        query = "SELECT name FROM checkpoints WHERE part = 0 AND name != ? ORDER BY number DESC"
        others = [found for (found,) in self.execute(query, name)]
        for old in [name, *others[_KEPT_CHECKPOINTS - 1 :]]:
            self.execute("DELETE FROM checkpoints WHERE name = ?", old)
        for part, content in enumerate(parts):
            self.execute("INSERT INTO checkpoints VALUES (?, ?, ?, ?)", name, part, number, content)

    def note(self, name: str) -> Any:
        """Return the bytes that were put beside a checkpoint. They go when it is replaced."""
        return self.scalar("SELECT content FROM checkpoints WHERE name = ? AND part = -1", name)

    def set_note(self, name: str, content: bytes) -> None:
        self.execute("DELETE FROM checkpoints WHERE name = ? AND part = -1", name)
        if number := self.checkpoint_number(name):
            self.execute("INSERT INTO checkpoints VALUES (?, -1, ?, ?)", name, number, content)

    def _add(self, table: str, *values: Any) -> int:
        number = self.scalar(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")
        self.insert(table, [(number, *values)], 1 + len(values))
        return number

    def _field(self, name: str) -> str:
        return migrations.selected(self.format, "events", name)


@cache
def head_query(format: int) -> str:
    return f"""SELECT (SELECT identity FROM log), (SELECT coalesce(max(number), 0) FROM events),
        time, {migrations.selected(format, "events", "token")}
        FROM (SELECT 1) AS one LEFT JOIN events ON number = ?"""


class Database(ABC):
    """Where a log is."""

    name: str
    """For messages. It has no password."""
    is_read_only = False
    """Whether the user has asked that nothing be written."""

    def run(
        self, work: Callable[[Transaction], Result], *, write: bool = False, create: bool = False
    ) -> Result:
        """Do some work in a transaction, which is durable when this returns, or else undone.

        Writers take turns. `work` may be run again if the transaction could not be finished.
        """
        if write:
            self.require_writable()
        try:
            return self._run(work, write, create)
        except Damaged as error:
            raise self.error(f"{error} {DAMAGED}") from None

    @abstractmethod
    def _run(self, work: Callable[[Transaction], Result], write: bool, create: bool) -> Result: ...

    def require_writable(self) -> None:
        if self.is_read_only:
            raise self.error(
                "It was opened with read_only=True, so this call, which would add to it, was "
                "refused. To look, use summary() or recommend(). To write, open it without that.",
                is_refusal=True,
            )

    def glance(self, seen: int) -> Head | None:
        """Return `Transaction.head` of a log in the present format, if that costs far less."""
        return None

    def settings(self) -> Mapping[str, Any] | None:
        return None if self.is_blank() else self.run(lambda file: file.settings())

    def is_blank(self) -> bool:
        return not self.run(lambda file: file.format)

    def require_format(self, file: Transaction) -> None:
        if file.format < 0:
            raise self.error("It is not a pmbandit log. Use another.")
        if file.format > FORMAT:
            raise self.error(
                f"It has format {file.format}, and this pmbandit reads up to {FORMAT}. Upgrade it."
            )

    def error(self, problem: str, *, is_refusal: bool = False) -> StorageError:
        kind = WriteRefused if is_refusal else StorageError
        return kind(f"Cannot use the log {self.name}. {problem}")

    def __repr__(self) -> str:
        return f"<the log {self.name}>"
