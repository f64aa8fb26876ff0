"""Merge many weighted rows at once, without changing their likelihood."""

import math
from collections.abc import Sequence

import numpy as np

from pmbandit.rows.schema import Block, Schema
from pmbandit.rows.table import Table

_ODD = np.uint64(0x9E3779B97F4A7C15)


def key_matrix(block: Block, arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return the cells in which a block's equal rows agree, from its arrays in a `Table`."""
    count, pairs = len(arrays[0]), zip(block.columns, arrays[1:], strict=True)
    parts = [array.reshape(count, c.width) for c, array in pairs if c is not block.pooled]
    return np.concatenate([np.empty((count, 0)), *parts], axis=1)


def merged_block(block: Block, arrays: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
    """Return a block's arrays with equal rows merged, and the places of the pooled ones.

    A pooled row has the mean less the sd. Its twin, with the mean plus the sd, comes at the end.
    """
    first, group = _groups(key_matrix(block, arrays))
    weights = np.bincount(group, arrays[0], len(first))
    if block.pooled is None:
        del group
        return [weights, *(array[first] for array in arrays[1:])], first[:0]
    values, pairs = arrays[block.pooled_place], np.flatnonzero(np.bincount(group) > 1)
    means = np.bincount(group, arrays[0] * values) / weights
    spreads = np.sqrt(np.bincount(group, arrays[0] * (values - means[group]) ** 2) / weights)
    weights[pairs] /= 2
    kept = np.concatenate([first, first[pairs]])
    found = [np.concatenate([weights, weights[pairs]]), *(array[kept] for array in arrays[1:])]
    found[block.pooled_place][pairs] = (means - spreads)[pairs]
    found[block.pooled_place][len(first) :] = (means + spreads)[pairs]
    return found, pairs


def merged(schema: Schema, table: Table, lightest: float = 0.0) -> Table:
    """Return a table with equal rows merged, and without those that weigh `lightest` or less."""
    *blocks, potentials = table.used()
    for number, (block, arrays) in enumerate(zip(schema.blocks, blocks, strict=True)):
        if arrays[0].min(initial=math.inf) <= lightest:
            arrays = [array[arrays[0] > lightest] for array in arrays]
        may_merge = schema.merges_rows and len(arrays[0]) > 1
        blocks[number] = merged_block(block, arrays)[0] if may_merge else arrays
    return Table([*blocks, potentials], [len(arrays[0]) for arrays in [*blocks, potentials]])


def weighted(
    schema: Schema, rows: np.ndarray, earlier: np.ndarray | None, weights: np.ndarray
) -> Table:
    """Return an unmerged table of the outcomes that `rows` has and `earlier` lacks."""
    blocks = []
    for block in schema.blocks:
        is_new = block.is_new(rows, earlier)
        blocks.append([weights[is_new], *(column.of(rows)[is_new] for column in block.columns)])
    return Table([*blocks, [np.ones(1)]], [*(len(arrays[0]) for arrays in blocks), 0])


def _groups(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each group of equal ones, and each row's group.

    Sorting by a hash is ten times as fast as sorting rows. A collision can only split a group.
    """
    bits = cells.view(np.uint64)
    factors = np.cumprod(np.full(cells.shape[1], _ODD))
    order = np.argsort((bits ^ (bits >> np.uint64(32))) @ factors, kind="stable")
    bits, is_first = bits[order], np.ones(len(cells), dtype=bool)
    is_first[1:] = (bits[1:] != bits[:-1]).any(axis=1)
    del bits, cells  # They are as large as the history.
    group = np.empty(len(order), dtype=np.intp)
    group[order] = is_first.cumsum() - 1
    return order[is_first], group
