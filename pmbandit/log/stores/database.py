"""The tables of a stored log, and the queries that every database answers alike."""

import json
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

from pmbandit.errors import StorageError

Result = TypeVar("Result")

FORMAT = 2
PATIENCE = 120.0
"""How many seconds a call waits for other writers."""
DAMAGED = "It is damaged, or is not a pmbandit log. Restore it from a backup, or use another."

CHECKPOINTS = """CREATE TABLE checkpoints (
    name TEXT NOT NULL, part INTEGER NOT NULL, number {whole} NOT NULL, content {bytes} NOT NULL,
    PRIMARY KEY (name, part))"""
TABLES = (
    "CREATE TABLE log (identity TEXT NOT NULL, columns TEXT NOT NULL)",
    "CREATE TABLE streams (id {whole} PRIMARY KEY, time {real} NOT NULL)",
    """CREATE TABLE action_sets (
        id {whole} PRIMARY KEY, digest TEXT NOT NULL UNIQUE, definition TEXT NOT NULL)""",
    """CREATE TABLE events (
        number {whole} PRIMARY KEY, time {real} NOT NULL, kind TEXT NOT NULL, decision {whole},
        data TEXT, context TEXT, action_set {whole} REFERENCES action_sets, position TEXT,
        value {real}, doubtful INTEGER, propensity {real}, theta TEXT,
        chances TEXT, key TEXT, token TEXT)""",
    "CREATE UNIQUE INDEX asks ON events (decision) WHERE kind = 'ask'",
    CHECKPOINTS,
)
_KEPT_CHECKPOINTS = 2
"""One each for the workers with an old model and with a new one."""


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


class Transaction(ABC):
    """The queries that can be made in one transaction."""

    placeholder: ClassVar[str]

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self.format = self._format()
        """0 where there is no log yet."""

    @abstractmethod
    def _format(self) -> int: ...

    @abstractmethod
    def upgrade(self) -> None:
        """Make the tables of the present format, from none or from an earlier one."""

    def is_sound(self) -> bool:
        return True

    def execute(self, query: str, *values: Any) -> Any:
        return self._connection.execute(query.replace("?", self.placeholder), values)

    def scalar(self, query: str, *values: Any) -> Any:
        return (self.execute(query, *values).fetchone() or (None,))[0]

    def insert(self, table: str, lines: Iterable[Sequence[Any]], width: int) -> None:
        query = f"INSERT INTO {table} VALUES ({', '.join([self.placeholder] * width)})"
        self._connection.cursor().executemany(query, lines)

    def create(self, columns: Any) -> None:
        self.upgrade()
        self.execute("INSERT INTO log VALUES (?, ?)", uuid.uuid4().hex, json.dumps(columns))

    def head(self) -> tuple[str | None, int]:
        """Return the log's identity, and the number of its events."""
        query = "SELECT (SELECT identity FROM log), (SELECT coalesce(max(number), 0) FROM events)"
        return self.execute(query).fetchone()

    def decisions(self) -> int:
        return self.scalar("SELECT coalesce(max(decision) + 1, 0) FROM events WHERE kind = 'ask'")

    def columns(self) -> Any:
        return json.loads(self.scalar("SELECT columns FROM log"))

    def set_columns(self, columns: Any) -> None:
        self.execute("UPDATE log SET columns = ?", json.dumps(columns))

    def stamp(self, number: int) -> list[Any]:
        """Return what tells an event from any other that could have had its number."""
        query = f"SELECT time, {self._field('token')} FROM events WHERE number = ?"
        return [*(self.execute(query, number).fetchone() or ())]

    def lines(self, after: int, until: int, *, is_whole: bool = False) -> list[Line]:
        names = (
            name if is_whole or name not in ("theta", "chances") else "NULL"
            for name in Line._fields
        )
        query = f"SELECT {', '.join(map(self._field, names))} FROM events"
        query += " WHERE number > ? AND number <= ? ORDER BY number"
        return list(map(Line._make, self.execute(query, after, until)))

    def append(self, lines: Iterable[Line], after: int) -> None:
        numbered = [(number, *line) for number, line in enumerate(lines, after + 1)]
        self.insert("events", numbered, 1 + len(Line._fields))

    def theta(self, decision: int) -> str:
        return self.scalar("SELECT theta FROM events WHERE kind = 'ask' AND decision = ?", decision)

    def chances(self, ids: range) -> list[str | None]:
        query = f"SELECT {self._field('chances')} FROM events WHERE kind = 'ask'"
        query += " AND decision >= ? AND decision < ? ORDER BY decision"
        return [text for (text,) in self.execute(query, ids.start, ids.stop)]

    def action_set(self, number: int) -> str:
        return self.scalar("SELECT definition FROM action_sets WHERE id = ?", number)

    def add_action_set(self, digest: str, definition: str) -> int:
        """Return the id of a set, which is stored unless it already was."""
        known = self.scalar("SELECT id FROM action_sets WHERE digest = ?", digest)
        return known or self._add("action_sets", digest, definition)

    def add_stream(self, time: float) -> int:
        return self._add("streams", time)

    def checkpoint(self, name: str) -> Iterator[bytes]:
        """Yield a checkpoint's parts, one query each, so that no driver holds them all."""
        query, part = "SELECT content FROM checkpoints WHERE name = ? AND part = ?", 0
        while self.format > 1 and (content := self.scalar(query, name, part)) is not None:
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

    def _add(self, table: str, *values: Any) -> int:
        number = self.scalar(f"SELECT coalesce(max(id), 0) + 1 FROM {table}")
        self.insert(table, [(number, *values)], 1 + len(values))
        return number

    def _field(self, name: str) -> str:
        return "NULL" if self.format == 1 and name in ("chances", "key", "token") else name


class Database(ABC):
    """Where a log is."""

    name: str
    """For messages. It has no password."""

    @abstractmethod
    def run(
        self, work: Callable[[Transaction], Result], *, write: bool = False, create: bool = False
    ) -> Result:
        """Do some work in a transaction, which is durable when this returns, or else undone.

        Writers take turns. `work` may be run again if the transaction could not be finished.
        """

    def is_blank(self) -> bool:
        return not self.run(lambda file: file.format)

    def require_format(self, file: Transaction) -> None:
        if file.format < 0:
            raise self.error("It is not a pmbandit log. Use another.")
        if file.format > FORMAT:
            raise self.error(
                f"It has format {file.format}, and this pmbandit reads up to {FORMAT}. Upgrade it."
            )

    def error(self, problem: str) -> StorageError:
        return StorageError(f"Cannot use the log {self.name}. {problem}")

    def __repr__(self) -> str:
        return f"<the log {self.name}>"
