"""Read the keys by which users name decisions and batches of rows."""

import json
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime, time
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.errors import DataError, near_match
from pmbandit.rows.cells import LARGEST_INTEGER
from pmbandit.rows.columns import columns_of, entries, listed, require_lined_up

_LONGEST = 2000
"""In characters of JSON. PostgreSQL cannot index much more."""


def key_text(key: Any) -> str:
    """Spell a key so that a number, a day or an instant is the same however it is given."""
    key = pd.Timestamp(key) if isinstance(key, np.datetime64) else key
    if isinstance(key, datetime) and key.tzinfo is not None:
        key = key.astimezone(UTC)
    if isinstance(key, float) and key.is_integer() and abs(key) <= LARGEST_INTEGER:
        key = int(key)  # A column of whole numbers turns into floats if it has a gap.
    is_key = isinstance(key, str | int | np.integer | date | pd.Period | UUID)
    if not is_key or key is pd.NaT or not str(key).strip():
        raise DataError(f"key must be text, a whole number or a date, not {key!r:.80}.")
    return local_text(key)


def local_text(key: Any) -> str:
    """Spell a key in its own time zone, where midnight stands for the day."""
    is_midnight = isinstance(key, datetime) and key.time() == time()
    return str(key.date() if is_midnight else key)


def decision_key(key: Any) -> str:
    """Spell a decision's key, which a spreadsheet may have padded or given other code points."""
    text = unicodedata.normalize("NFC", key_text(key).strip())
    if len(json.dumps(text)) > _LONGEST:
        raise DataError(f"The key {text!r:.40}… is too long. Use a hash of it.")
    return text


def read_keys(contexts: Any, key: Any, count: int) -> list[str]:
    """Return the key of each decision of a batch, from a column's name or from a sequence."""
    if isinstance(key, str):
        key = _column(contexts, key)
    if not isinstance(key, Iterable) or isinstance(key, str | bytes | Mapping | set | frozenset):
        raise DataError(
            "In a batch, key= is the name of a column of the contexts, or a list with a key for "
            f"each decision, not {key!r:.80}."
        )
    if isinstance(contexts, pd.DataFrame):
        require_lined_up([contexts, key], "the contexts and the keys")
    keys = entries(key) if isinstance(key, xr.DataArray) else listed(key, "the keys")
    if len(keys) != count:
        raise DataError(f"There are {count} decisions and {len(keys)} keys. Give one for each.")
    found = []
    for row, each in enumerate(keys):
        try:
            found.append(decision_key(each))
        except DataError as error:
            raise DataError(f"Row {row} of the batch has no usable key. {error}") from None
    return found


def _column(contexts: Any, name: str) -> Any:
    if not isinstance(contexts, Iterable):
        raise DataError(
            f"key={name!r} names a column, but there is no table of contexts. Pass one that has "
            "it, or give key= a list with a key for each decision."
        )
    if isinstance(contexts, pd.DataFrame) and name in {*contexts.index.names} - {*contexts}:
        return contexts.index.get_level_values(name)
    columns = columns_of(contexts, "the contexts", {name}, "keep")
    if columns and name not in columns:
        raise DataError(
            f"The contexts have no column {name!r} of keys, only {list(columns)[:20]}."
            f"{near_match(name, columns)}"
        )
    return columns.get(name, [])
