"""Trace an array of codes, or a flag, to the column of labels that it came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.model.adopt.sources import Sources, Unmatched, Use
from pmbandit.rows.labels import is_affirmative

_FEWEST_ROWS_FOR_A_FLAG = 20
"""In a shorter table, a flag that was computed from numbers may follow some labels by chance."""


def coded(
    sources: Sources, values: np.ndarray, use: Use, named: Sequence[str] = ()
) -> Variable | None:
    """Return values as a lookup by one column's labels, or None if no column gives them.

    `named` are the columns that the user says it comes from. Otherwise the table must show it.
    """
    seen = np.unique(values)
    if not (named or use.levels or np.array_equal(seen, np.arange(len(seen)))):
        return None
    tables = {
        name: table
        for name in named or sources.arrays
        if (table := _lookup_table(sources, name, values, use, is_named=bool(named))) is not None
    }
    by_coords = [name for name, table in tables.items() if tuple(table.index) == tuple(use.levels)]
    is_stated = bool(named) or len(by_coords) == 1
    names = by_coords if len(by_coords) == 1 else list(tables)
    if not names:
        return None
    if len(seen) == 2 and not is_stated:
        names += [name for name in _deciding_columns(sources, values) if name not in names]
    if len(names) > 1:
        raise Unmatched(
            f"It could come from any of the columns {names}. "
            + use.remedy(f"lambda d: d[{names[-1]!r}] > ..., or just a column's name")
        )
    name, table = names[0], tables[names[0]]
    is_flag = len(seen) == 2 and not (is_stated or use.levels)
    if is_flag and sources.count < _FEWEST_ROWS_FOR_A_FLAG:
        raise Unmatched(
            f"It follows the labels of {name!r}, but in so few rows that may be chance. "
            + use.remedy(repr(name))
        )
    return looked_up(sources, name, table)


def looked_up(sources: Sources, name: str, table: pd.Series) -> Variable | None:
    """Return the entry of a table for each row's label, unless the column is in use as numbers."""
    if name in sources.used and not sources.labels(name):
        return None
    if table.index.inferred_type.startswith(("date", "time", "period")):
        raise Unmatched(
            f"It holds the codes of {name!r}, whose labels must be text or numbers. Pass "
            f"data.astype({{{name!r}: str}})."
        )
    labels = sources.labels(name) or tuple(table.index.tolist())
    if missing := [label for label in labels if label not in table.index]:
        raise Unmatched(
            f"It comes from {name!r}, but no row gives its value for {missing}. Add it to the "
            "data as a column of its own, as in data.assign(name=...)."
        )
    codes = sources.codes(name, labels)
    entries = table.to_numpy()[table.index.get_indexer(labels)]
    is_plain = np.array_equal(entries, np.arange(len(entries)))
    return codes if is_plain else pt.constant(entries)[codes]


def has_stated_order(sources: Sources, name: str) -> bool:
    """Say whether somebody chose the order of a column's labels, from worst to best."""
    labels = sources.labels(name)
    if not sources.is_text(name) or getattr(sources.dtypes[name], "ordered", False):
        return True
    if len(labels) != 2:
        return False
    by_default = sorted(labels), list(pd.unique(sources.arrays[name]))
    return is_affirmative(labels[1]) or list(labels) not in by_default


def _lookup_table(
    sources: Sources, name: str, values: np.ndarray, use: Use, *, is_named: bool
) -> pd.Series | None:
    """Return the value for each of a column's labels, if they are its codes or a flag of it."""
    column, is_text = sources.arrays[name], sources.is_text(name)
    if column.ndim > 1 or not (is_text or use.levels or is_named) or pd.isna(column).any():
        return None
    by_label = pd.Series(values).groupby(column, sort=False)
    if (by_label.nunique() > 1).any():
        return None
    table, value_count = by_label.first(), len(np.unique(values))
    if labels := _all_labels(sources, name, table, use.levels):
        return pd.Series(range(len(labels)), labels)
    is_flag = is_text and value_count == 2 and len(table) <= sources.count / 2
    is_codes = len(table) == value_count and 1 < value_count < sources.count
    return table.sort_values(kind="stable") if is_named or is_codes or is_flag else None


def _all_labels(
    sources: Sources, name: str, codes: pd.Series, levels: Sequence[Any]
) -> tuple[Any, ...]:
    """Return the label of every level, even of one with no rows, if `codes` bears that out."""
    options = [levels, getattr(sources.dtypes[name], "categories", ())]
    if len(codes) > 1 and sources.arrays[name].dtype.kind in "iuf":
        options.append(codes.index[0] - codes.iloc[0] + np.arange(len(levels)))
    for labels in (pd.Index(list(option)) for option in options):
        is_whole = len(labels) == len(levels) > 0 and labels.is_unique
        if is_whole and codes.min() >= 0 and (labels.get_indexer(codes.index) == codes).all():
            return tuple(labels.tolist())
    return ()


def _deciding_columns(sources: Sources, flag: np.ndarray) -> list[str]:
    """Name the columns whose repeated values, or one threshold, would give a flag."""
    found, is_set = [], flag == flag.max()
    for name, column in sources.arrays.items():
        if column.ndim > 1 or name in sources.outcomes or pd.isna(column).any():
            continue
        inside, outside = pd.Series(column[is_set]), pd.Series(column[~is_set])
        if inside.isin(outside).any():
            continue
        has_repeats = inside.nunique() + outside.nunique() <= sources.count / 2
        has_threshold = not sources.is_text(name) and (
            inside.min() > outside.max() or inside.max() < outside.min()
        )
        if has_repeats or has_threshold:
            found.append(name)
    return found
