"""Read the times at which outcomes came, as seconds since 1970."""

import math
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.rows.columns import blank_rows


def read_time(value: Any, where: str = "at=") -> float:
    """Read a `datetime`, or text in ISO 8601, that has a time zone. A blank is NaN."""
    if isinstance(value, str):
        with suppress(ValueError):
            value = datetime.fromisoformat(value.strip())
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.timestamp()
    if value is None or (np.ndim(value) == 0 and blank_rows([value]).all()):
        return math.nan
    raise DataError(
        f"The time {value!r:.80} in {where} must have a date, an hour and a time zone, as "
        "datetime.now(UTC) and '2030-01-31T09:00:00Z' do. For a column, use "
        "pd.to_datetime(column).dt.tz_localize(zone)."
    )
