"""Weighted rows, laid out for the compiled density."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pmbandit.rows.schema import Schema


class Table:
    """Weighted rows for each block of the likelihood.

    `arrays[b]` holds block b's weights and then its columns, of which the first `counts[b]` rows
    are in use. After the schema's blocks comes one without columns, which weighs the prior's
    Potentials, so that SMC can temper them in like a row. `addresses` is what compiled code
    reads: for each block its count, and the address of each array.
    """

    __slots__ = ("_offsets", "addresses", "arrays", "counts")

    def __init__(self, arrays: list[list[np.ndarray]], counts: Sequence[int]) -> None:
        self.arrays = arrays
        self.counts = list(counts)
        self._offsets = []
        addresses: list[int] = []
        for block, count in zip(arrays, counts, strict=True):
            self._offsets.append(len(addresses))
            addresses += [count, *(array.ctypes.data for array in block)]
        self.addresses = np.array(addresses, dtype=np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in a copy.
        return Table, (self.arrays, self.counts)

    def __len__(self) -> int:
        return sum(self.counts[:-1])

    def weight(self) -> float:
        """Return how many rows the table stands for."""
        if self.counts == [1, 0]:  # A round's one row.
            return self.arrays[0][0].item(0)
        return max(float(block[0].sum()) for block in self.used()[:-1])

    def set_count(self, block: int, count: int) -> None:
        self.addresses[self._offsets[block]] = self.counts[block] = count

    def used(self) -> list[list[np.ndarray]]:
        pairs = zip(self.arrays, self.counts, strict=True)
        return [[array[:count] for array in block] for block, count in pairs]

    def joined(self, other: "Table", weight: float = 1.0) -> "Table":
        """Return a copy of these rows followed by those of `other`, weighted by `weight`."""
        arrays = [
            [np.concatenate(pair) for pair in zip(ours, [weight * weights, *theirs], strict=True)]
            for ours, (weights, *theirs) in zip(self.used(), other.used(), strict=True)
        ]
        return Table(arrays, [len(block[0]) for block in arrays])

    def scaled(self, factor: float, *, potentials: bool) -> "Table":
        """Return the same rows with their weights multiplied."""
        blocks = [[factor * weights, *columns] for weights, *columns in self.used()[:-1]]
        return Table([*blocks, [np.ones(1)]], [*self.counts[:-1], int(potentials)])

    def halves(self) -> tuple["Table", "Table"]:
        """Split the rows between two tables, neither empty if there are two rows or more."""
        remaining = sum(self.counts) // 2
        cuts = []
        for count in self.counts:
            cuts.append(min(count, remaining))
            remaining -= cuts[-1]
        rest = [[a[cut:] for a in block] for block, cut in zip(self.used(), cuts, strict=True)]
        return Table(self.arrays, cuts), Table(rest, [len(block[0]) for block in rest])


def empty_table(schema: Schema, *, potentials: bool, capacity: int = 0) -> Table:
    """Return a table without rows, which does or does not count the prior's Potentials."""
    arrays = [
        [np.empty(capacity), *(np.empty((capacity, *column.shape)) for column in block.columns)]
        for block in schema.blocks
    ]
    return Table([*arrays, [np.ones(1)]], [0] * len(arrays) + [int(potentials)])
