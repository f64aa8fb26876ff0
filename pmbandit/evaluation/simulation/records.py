"""Turn the rounds of a run into arrays."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from pmbandit.rows.schema import Schema

GROUPS = ("actions", "contexts", "outcomes")
"""What `record=` may name. Regret is always kept."""


def as_arrays(log: Sequence[Any], record: Collection[str], schema: Schema) -> dict[str, np.ndarray]:
    """Return the result's variables for one run, each with a leading axis of rounds.

    `log` has six entries a round: the best and the earned reward, the index, and a mapping for
    each of `GROUPS`. It is flat because a tuple a round would keep the garbage collector busy.
    """
    best, earned, indices, *mappings = (log[field::6] for field in range(6))
    arrays = {"regret": np.subtract(best, earned)}
    if "outcomes" in record:
        arrays["reward"] = np.array(earned)
    if "actions" in record and any(index is not None for index in indices):
        arrays["index"] = stack(indices)
    for group, rounds in zip(GROUPS, mappings, strict=True):
        if group not in record:
            continue
        for name in dict.fromkeys(name for values in rounds for name in values):
            column = [values.get(name) for values in rounds]
            known = schema.by_name.get(name)
            if known and known.labels and not known.has_number_labels:
                names = np.array(known.labels)
                column = [_labelled(value, names) for value in column]
            arrays[f"{group[:-1]}_{name}"] = stack(column)
    return arrays


def stack(values: Sequence[Any]) -> np.ndarray:
    """Stack values of which some may be None or short. Gaps are NaN, or "" among strings."""
    try:
        array = np.array(values)
        if array.dtype != object:
            return array
    except ValueError:
        pass  # They differ in shape.
    given = {place: np.asarray(value) for place, value in enumerate(values) if value is not None}
    dtypes = {array.dtype for array in given.values()}
    is_numeric = all(dtype.kind in "biuf" for dtype in dtypes)
    if not is_numeric:
        given = {place: array.astype(str) for place, array in given.items()}
        dtypes = {array.dtype for array in given.values()}
    shape = tuple(map(max, zip(*(array.shape for array in given.values()), strict=True)))
    fill, dtype = (np.nan, float) if is_numeric else ("", np.result_type(*dtypes))
    stacked = np.full((len(values), *shape), fill, dtype)
    for place, array in given.items():
        stacked[place, ...][tuple(map(slice, array.shape))] = array
    return stacked


def _labelled(value: Any, labels: np.ndarray) -> Any:
    if value is None or np.asarray(value).dtype.kind not in "biuf":
        return value
    return labels[np.asarray(value, dtype=int)]
