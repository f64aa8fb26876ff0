"""Turn the rounds of a run into arrays."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmbandit.rows.schema import Schema

PREFIXES = {"actions": "action", "contexts": "context", "outcomes": "outcome", "theta": "theta"}
"""What `record=` may name, and how those variables' names begin. Regret is always kept."""
USUAL_RECORD = ("actions", "contexts", "outcomes")


class Played(NamedTuple):
    """One round of a run. The last four fields are in the order of `PREFIXES`."""

    best: float
    earned: float
    position: int | np.ndarray | None
    action: Mapping[str, Any]
    context: Mapping[str, Any]
    outcome: Mapping[str, Any]
    theta: Mapping[str, Any]


def as_arrays(
    log: Sequence[Played], record: Collection[str], schema: Schema
) -> dict[str, np.ndarray]:
    """Return the result's variables for one run, each with a leading axis of rounds."""
    best, earned, indices, *mappings = zip(*log, strict=True)
    arrays = {"regret": np.subtract(best, earned)}
    if "outcomes" in record:
        arrays["reward"] = np.array(earned)
    if "actions" in record and any(index is not None for index in indices):
        arrays["index"] = stack(indices)
    for group, rounds in zip(PREFIXES, mappings, strict=True):
        if group not in record:
            continue
        for name in dict.fromkeys(name for values in rounds for name in values):
            column = [values.get(name) for values in rounds]
            known = None if group == "theta" else schema.by_name.get(name)
            if known and known.labels and not known.has_number_labels:
                names = np.array(known.labels)
                column = [_labelled(value, names) for value in column]
            arrays[f"{PREFIXES[group]}_{name}"] = stack(column)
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
