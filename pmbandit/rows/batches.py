"""Read the arguments of `ask_batch` and `tell_batch`."""

from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.decision import Decision
from pmbandit.errors import DataError
from pmbandit.options import require_count

LARGEST_BATCH = 1_000_000


def read_contexts(contexts: Any, columns: Container[str]) -> list[Any]:
    """Return a context for each decision, from a count or a table, without other columns."""
    if isinstance(contexts, Iterable):
        entries = _entries(contexts, "the contexts")
        _check_size(len(entries))
        return [
            {name: value for name, value in entry.items() if name in columns}
            if isinstance(entry, Mapping | pd.Series)
            else entry
            for entry in entries
        ]
    require_count("The number of decisions", contexts, 0)
    _check_size(contexts)
    return [None] * contexts


def read_outcomes(decisions: Any, outcomes: Any) -> list[tuple[Decision | int, Any]]:
    """Pair decisions with outcomes by position, unless an index suggests another pairing."""
    if isinstance(decisions, Mapping | pd.DataFrame):
        raise DataError("Give the decisions as a list of decisions or of ids, such as frame['id'].")
    told, values = _entries(decisions, "the decisions"), _entries(outcomes, "the outcomes")
    if len(told) != len(values):
        raise DataError(
            f"There are {len(told)} decisions and {len(values)} outcomes. Give one for each."
        )
    if isinstance(outcomes, pd.Series | pd.DataFrame):
        ids = [each.id if isinstance(each, Decision) else each for each in told]
        if outcomes.index.name == "id":
            is_paired = outcomes.index.tolist() == ids
        else:
            is_paired = not isinstance(decisions, pd.Series) or decisions.index.equals(
                outcomes.index
            )
        if not is_paired:
            raise DataError(
                "The index of the outcomes does not follow the decisions, so they could be paired "
                "by label or by position. Put them in one order, or pass arrays."
            )
    return list(zip(told, values, strict=True))


def _check_size(count: int) -> None:
    if count > LARGEST_BATCH:
        raise DataError(f"A batch holds at most {LARGEST_BATCH:,} decisions. Split the {count:,}.")


def _entries(table: Any, what: str) -> list[Any]:
    """Return the rows of a table as mappings, or the entries of a sequence."""
    if isinstance(table, pd.DataFrame):
        if not table.columns.is_unique:
            raise DataError(f"A column appears twice in {what}. Keep one of each.")
        return table.to_dict("records") or [{} for _ in table.index]
    if isinstance(table, Mapping):
        columns = [_entries(values, f"{name!r} in {what}") for name, values in table.items()]
        indexes = [values.index for values in table.values() if isinstance(values, pd.Series)]
        if len(set(map(len, columns))) > 1 or not all(i.equals(indexes[0]) for i in indexes):
            raise DataError(f"The columns of {what} differ in length or index. Line them up.")
        return [dict(zip(table, row, strict=True)) for row in zip(*columns, strict=True)]
    is_single = isinstance(table, np.ndarray) and table.ndim == 0
    if is_single or isinstance(table, str | set | frozenset) or not isinstance(table, Iterable):
        raise DataError(
            f"Expected one entry a decision, in order, for {what}, but got {table!r}. Give a list, "
            "an array or a table."
        )
    return list(table)
