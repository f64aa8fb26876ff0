"""Turn rows into a `Table`, compressed without changing their likelihood."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from pmbandit.rows.merging import key_matrix, merged_block
from pmbandit.rows.schema import Block, Schema
from pmbandit.rows.table import Table, empty_table

_FEW = 20
_MOST_KEYS = 50_000
"""Later rows are not matched with a longer first load. They merge among themselves."""


def _key_cells(block: Block) -> np.ndarray | slice:
    """Return the cells in which equal rows agree: as a slice, which is quicker, if they adjoin."""
    kept = [column for column in block.columns if column is not block.pooled]
    cells = [column.start + offset for column in kept for offset in range(column.width)]
    if cells and cells[-1] - cells[0] == len(cells) - 1:
        return slice(cells[0], cells[-1] + 1)
    return np.array(cells, dtype=np.intp)


class CompressedRows:
    """A history, compressed without changing its likelihood.

    Equal rows become one weighted row. Where a block has a pooled outcome, rows with equal
    inputs become two, at the outcomes' mean ± sd, each with half the count.
    """

    def __init__(self, schema: Schema, *, potentials: bool = True) -> None:
        self.schema = schema
        self.table = empty_table(schema, potentials=potentials, capacity=8)
        self._key_cells = [_key_cells(block) for block in schema.blocks]
        # From a row's key to its slot or, once pooled, to (slot, slot, count, mean, squares).
        self._groups: list[dict[bytes, Any]] = [{} for _ in schema.blocks]

    def add(self, rows: np.ndarray, earlier: np.ndarray | None = None) -> None:
        """Count checked rows. `earlier` is the same rows before their newest outcomes came."""
        for number, block in enumerate(self.schema.blocks):
            is_new = block.is_new(rows, earlier)
            new = rows if is_new.all() else rows[is_new]
            if len(new) > _FEW and not self.table.counts[number] and self.schema.merges_rows:
                self._load(number, block, new)
            else:
                for row in new:
                    self._add(number, block, row)

    def _load(self, number: int, block: Block, rows: np.ndarray) -> None:
        """Fill an empty block as `_add` would, without a step in Python for each row."""
        columns = [column.of(rows) for column in block.columns]
        loaded, pairs = merged_block(block, [np.ones(len(rows)), *columns])
        count = len(loaded[0]) - len(pairs)
        if count <= _MOST_KEYS:
            entries: list[Any] = [*range(count)]
            for high, low in enumerate(pairs.tolist(), count):
                total, (least, most) = 2 * loaded[0][low], loaded[block.pooled_place][[low, high]]
                entries[low] = low, high, total, (least + most) / 2, total * (most - least) ** 2 / 4
            keys = map(bytes, key_matrix(block, loaded)[:count])
            self._groups[number] = dict(zip(keys, entries, strict=True))
        arrays, sizes = list(self.table.arrays), list(self.table.counts)
        arrays[number], sizes[number] = loaded, len(loaded[0])
        self.table = Table(arrays, sizes)

    def _add(self, number: int, block: Block, row: np.ndarray) -> None:
        if not self.schema.merges_rows:
            self._append(number, block, row)
            return
        groups = self._groups[number]
        key = row[self._key_cells[number]].tobytes()
        group = groups.get(key)
        if group is None:
            groups[key] = self._append(number, block, row)
        elif block.pooled is None:
            self.table.arrays[number][0][group] += 1
        else:
            place = block.pooled_place
            if isinstance(group, int):
                only = self.table.arrays[number][place].item(group)
                group = (group, self._append(number, block, row), 1, only, 0.0)
            low, high, count, mean, squares = group
            outcome = row.item(block.pooled.start)
            deviation = outcome - mean
            count += 1
            mean += deviation / count
            squares += deviation * (outcome - mean)
            groups[key] = (low, high, count, mean, squares)
            weights, outcomes = self.table.arrays[number][0], self.table.arrays[number][place]
            spread = math.sqrt(max(squares, 0.0) / count)
            weights[low] = weights[high] = count / 2
            outcomes[low], outcomes[high] = mean - spread, mean + spread

    def _append(self, number: int, block: Block, row: np.ndarray) -> int:
        slot = self.table.counts[number]
        if slot == len(self.table.arrays[number][0]):
            arrays = list(self.table.arrays)
            room = max(slot // 4, 8)
            arrays[number] = [
                np.concatenate([a, np.empty((room, *a.shape[1:]))]) for a in arrays[number]
            ]
            self.table = Table(arrays, self.table.counts)
        weights, *columns = self.table.arrays[number]
        weights[slot] = 1.0
        for array, column in zip(columns, block.columns, strict=True):
            array[slot] = row[column.span].reshape(column.shape)
        self.table.set_count(number, slot + 1)
        return slot


def compressed(
    schema: Schema, rows: np.ndarray, earlier: np.ndarray | None = None, *, potentials: bool
) -> Table:
    """Return a table of the outcomes that `rows` has and `earlier` lacks."""
    found = CompressedRows(schema, potentials=potentials)
    found.add(rows, earlier)
    return found.table


class RowBatches:
    """Batches of rows in the order in which they came. They are appended, and never changed."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.batches: list[tuple[np.ndarray, np.ndarray | None]] = []
        """The arguments of each call of `CompressedRows.add`."""
        self._compressed, self._count = CompressedRows(schema), 0
        """The first `_count` batches."""
        self._row = np.empty((1, schema.width))
        arrays = [[np.ones(1), *(c.of(self._row) for c in b.columns)] for b in schema.blocks]
        self._one_row = Table([*arrays, [np.ones(1)]], [0] * (len(arrays) + 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return RowBatches, (self.schema,), {"batches": self.batches}

    def roll_back(self, length: int) -> None:
        """Drop the batches after the first `length`."""
        if self._count > length:
            self._count = sys.maxsize
        del self.batches[length:]

    def table(self, length: int) -> Table:
        """Return the first `length` batches, compressed."""
        if (count := self._count) != length:
            self._count = sys.maxsize  # If this is interrupted, start again.
            if count > length:
                self._compressed, count = CompressedRows(self.schema), 0
            for batch in self.batches[count:length]:
                self._compressed.add(*batch)
            self._count = length
        return self._compressed.table

    def table_of(self, rows: np.ndarray, earlier: np.ndarray | None) -> Table:
        """Return a table of some rows alone, which holds until the next call."""
        if len(rows) != 1 or earlier is not None:
            return compressed(self.schema, rows, earlier, potentials=False)
        self._row[...] = rows
        for number, block in enumerate(self.schema.blocks):
            is_told = block.is_new(rows, None).item()
            if is_told != self._one_row.counts[number]:
                self._one_row.set_count(number, is_told)
        return self._one_row


class GrowingRows(NamedTuple):
    """Every row so far: a commit point in some `RowBatches`.

    Any batches after it are those of a call that failed, or that only looked ahead. `extended`
    rolls them back, so it must be called on the latest point that is still in use.
    """

    source: RowBatches
    length: int

    @classmethod
    def empty(cls, schema: Schema) -> "GrowingRows":
        return cls(RowBatches(schema), 0)

    def extended(self, rows: np.ndarray, earlier: np.ndarray | None) -> "GrowingRows":
        self.source.roll_back(self.length)
        self.source.batches.append((rows, earlier))
        return GrowingRows(self.source, self.length + 1)

    @property
    def table(self) -> Table:
        return self.source.table(self.length)

    def since(self, before: "GrowingRows") -> Table:
        """Return a table of the rows that came after those of `before`, as `change` does."""
        batches = self.source.batches[before.length : self.length]
        if len(batches) == 1:
            return self.change(*batches[0])
        rows = CompressedRows(self.source.schema, potentials=False)
        for batch in batches:
            rows.add(*batch)
        return rows.table

    def change(self, rows: np.ndarray, earlier: np.ndarray | None) -> Table:
        """Return a table of new rows alone, which holds until the next call."""
        return self.source.table_of(rows, earlier)
