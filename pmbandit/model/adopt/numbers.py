"""Say whether the numbers in a column are labels or positions, without editing the model."""

from typing import Any, Literal

from pmbandit.errors import ModelError
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import snapshot

_READINGS = "pmbandit_readings"


def with_numbers(model: Any, /, **readings: Literal["labels", "positions"]) -> Any:
    """Return a model that says how to read numbers in the columns that index its dims.

    With the coords ``[1, 2, 3]``, a 1 could be the first level or the second, so it is refused
    until you say which. The result shares the model's variables and data. Either way, the rows that
    the model itself holds are positions.

    Parameters
    ----------
    model
        A ``pm.Model``, which is not changed.
    **readings
        For each such column, ``"labels"`` for the dim's coords or ``"positions"`` from 0, as in
        ``with_numbers(model, arm="labels")``.
    """
    if not isinstance(model, compat.MODEL_TYPE):
        raise ModelError(
            f"Expected a pm.Model, but got {type(model).__name__}. In a bambi.Model, numbers are "
            "always labels."
        )
    for name, reading in readings.items():
        if not isinstance(reading, str) or reading not in ("labels", "positions"):
            raise ModelError(f"{name}= must be 'labels' or 'positions', not {reading!r}.")
    result = snapshot(model)
    vars(result)[_READINGS] = readings_of(model) | readings
    return result


def readings_of(model: Any) -> dict[str, str]:
    return vars(model).get(_READINGS, {})
