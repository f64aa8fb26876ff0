"""The columns of a model, and where each lies in a row.

Inside pmbandit a row is one flat float64 vector, in which NaN means "not known".
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pmbandit.errors import DataError, near_match
from pmbandit.rows.labels import Axis
from pmbandit.rows.retyping import read_as_missing, spelt_number

Domain = tuple[tuple[float, ...], tuple[float, ...]]
"""The least and the greatest value of each cell."""

STATIC_HINT = (
    "The model holds that pm.Data fixed for all rows. To let it vary, give it one value a row, as "
    "in pm.Data(name, np.zeros(0)). Otherwise, leave the column out."
)


@dataclass(frozen=True, eq=False)
class Column:
    """A per-row `pm.Data`, or one named part of a matrix."""

    name: str
    start: int
    shape: tuple[int, ...] = ()
    is_outcome: bool = False
    is_integer: bool = False
    is_flag: bool = False
    """Whether the model takes it as a boolean."""
    levels: int | None = None
    """The length of the axis that this column indexes."""
    labels: tuple[Any, ...] = ()
    """Text, beside which numbers are positions; or numbers, and then there are no positions."""
    coords: tuple[Any, ...] = ()
    """Where it has no labels: the coords of the axis that it indexes, unless they are 0, 1, ..."""
    has_stated_positions: bool = False
    """Whether the user has said that its numbers are positions, whatever the coords are."""
    axes: tuple[Axis, ...] = ()
    part_names: tuple[str, ...] = ()
    domain: Domain | None = None
    """The range outside which a frozen HSGP basis is wrong."""

    @cached_property
    def width(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def span(self) -> slice:
        return slice(self.start, self.start + self.width)

    @cached_property
    def cells(self) -> int | slice:
        """The quickest index to this column in one row."""
        return self.span if self.shape else self.start

    def of(self, rows: np.ndarray) -> np.ndarray:
        """Return a view of this column in flat rows, with the column's own shape a row."""
        return rows[:, self.span].reshape(len(rows), *self.shape)

    def is_in(self, rows: np.ndarray) -> np.ndarray:
        """Say which rows have a value here. An array has one if any of its entries has."""
        is_known = rows[:, self.cells] == rows[:, self.cells]  # NaN alone differs from itself.
        return is_known.any(axis=1) if self.shape else is_known

    def as_given(self, values: np.ndarray) -> np.ndarray:
        """Return the model's own values in a form that reads back as the same."""
        return np.array(self.labels)[values.astype(int)] if self.has_number_labels else values

    @cached_property
    def is_any_number(self) -> bool:
        return not self.is_integer and self.domain is None

    @cached_property
    def is_plain(self) -> bool:
        """Whether a row has one number here, which stands for itself."""
        return not (self.shape or self.domain or self.has_number_labels)

    @cached_property
    def integer_range(self) -> tuple[float, float]:
        """The least whole number allowed, and one more than the greatest."""
        count = 2 if self.is_flag else self.levels
        return (-math.inf, math.inf) if count is None else (0, count)

    @cached_property
    def positions(self) -> dict[Any, int]:
        return {label: position for position, label in enumerate(self.labels)}

    @cached_property
    def has_number_labels(self) -> bool:
        return bool(self.labels) and not isinstance(self.labels[0], str)

    @cached_property
    def numerals(self) -> dict[float, int]:
        """For each coord or text label that a number could stand for, that one's position."""
        if self.has_number_labels or self.has_stated_positions:
            return {}
        pairs = enumerate(map(spelt_number, self.labels or self.coords))
        return {number: position for position, number in pairs if number is not None}

    @cached_property
    def labels_read_as_missing(self) -> list[str]:
        return read_as_missing(self.labels) if self.labels and not self.has_number_labels else []

    @cached_property
    def parts(self) -> tuple["Column", ...]:
        return tuple(
            replace(
                self,
                name=name,
                start=self.start + offset,
                shape=(),
                axes=(),
                part_names=(),
                domain=self.domain and ((self.domain[0][offset],), (self.domain[1][offset],)),
            )
            for offset, name in enumerate(self.part_names)
        )


@dataclass(frozen=True, eq=False)
class Block:
    """The likelihood terms that need the same outcomes, and so count the same rows."""

    columns: tuple[Column, ...]
    outcomes: tuple[Column, ...]
    """The outcomes that these terms explain. `columns` may hold others that they only read."""
    pooled: Column | None = None
    """An outcome that only a plain Normal reads, so that its mean and spread are sufficient."""
    entrywise: str | None = None
    """An outcome that is an array of entries which are independent given θ, so any may be NaN."""

    def is_new(self, rows: np.ndarray, earlier: np.ndarray | None) -> np.ndarray:
        """Say which rows have these terms' outcomes, and lacked them when they were `earlier`."""
        is_told = self.outcomes[0].is_in(rows)
        return is_told if earlier is None else is_told & ~self.outcomes[0].is_in(earlier)

    def is_lacking(self, column: Column, rows: np.ndarray) -> np.ndarray:
        """Say which rows lack what these terms need of one of their columns."""
        if column.name == self.entrywise:
            return ~column.is_in(rows)
        return np.isnan(rows[:, column.span]).any(axis=1)

    @cached_property
    def pooled_place(self) -> int:
        """Where a `Table` keeps `pooled` among this block's arrays."""
        return 1 + self.columns.index(self.pooled)


@dataclass(frozen=True, eq=False)
class Schema:
    """Everything that reading and compressing rows needs to know about a model."""

    columns: tuple[Column, ...]
    blocks: tuple[Block, ...]
    aliases: Mapping[str, str] = field(default_factory=dict)
    """From an observed variable's name to that of its column, for error messages."""
    merges_rows: bool = True
    """False where equal rows must stay apart, as each has its own latent variables or weight."""
    static: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The value of each `pm.Data` that is not a column."""

    @cached_property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @cached_property
    def outcomes(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.is_outcome)

    @cached_property
    def outcome_starts(self) -> np.ndarray:
        return np.array([column.start for column in self.outcomes])

    def by_outcome(self, is_marked: np.ndarray) -> np.ndarray:
        """Given a flag by row and cell, say by row and outcome whether any cell has it."""
        return np.column_stack([is_marked[:, column.span].any(axis=1) for column in self.outcomes])

    def has_outcomes(self, rows: np.ndarray) -> np.ndarray:
        """Say, by row and outcome, whether there is a value."""
        return self.by_outcome(~np.isnan(rows))

    @cached_property
    def is_outcome(self) -> np.ndarray:
        """For each cell of a row."""
        return np.repeat([c.is_outcome for c in self.columns], [c.width for c in self.columns])

    @cached_property
    def by_name(self) -> dict[str, Column]:
        parts = {part.name: part for column in self.columns for part in column.parts}
        return parts | {column.name: column for column in self.columns}

    @cached_property
    def flat_columns(self) -> tuple[Column, ...]:
        """The columns as tables show them: a matrix with named parts is split into those."""
        return tuple(part for column in self.columns for part in column.parts or (column,))

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return a view of `rows` for each column, in that column's shape."""
        return [column.of(rows) for column in self.columns]

    def find(self, name: str, where: str) -> Column:
        """Return the column called `name`; `where` says who asked, for the error."""
        if name in self.by_name:
            return self.by_name[name]
        known = [column.name for column in self.columns]
        hint = self.alias_hint(name) or near_match(name, self.by_name)
        hint = f" {STATIC_HINT}" if name in self.static else hint
        raise DataError(
            f"{name!r} in {where} is not a column of the model, whose columns are {known}.{hint}"
        )

    def alias_hint(self, name: str) -> str:
        if name not in self.aliases:
            return ""
        return (
            f" {name!r} names the observed variable: use {self.aliases[name]!r}, "
            "the name of its pm.Data."
        )
