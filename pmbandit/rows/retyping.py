"""What pandas and spreadsheets make of text when they read it from a file."""

import io
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

SPREADSHEET_DIGITS = 15
"""A spreadsheet keeps so many significant digits of a number."""

_DECORATION = re.compile(r"[\s$€£¥%]|,(?=[0-9]{3})")


def spelt_number(value: Any) -> float | None:
    """Return the number that a value is, or would become: 7 for "007", and 0.5 for "50%"."""
    if isinstance(value, Real | np.bool_):
        return float(value)
    if not isinstance(value, str):
        return None
    text = _DECORATION.sub("", value).lower()
    with suppress(ValueError):
        number = float({"true": "1", "false": "0"}.get(text, text))
        if math.isfinite(number) and "_" not in text:  # Python alone reads 1_0 as ten.
            return number / 100 if "%" in value else number
    return None


def in_a_spreadsheet(value: Any) -> float | None:
    """Return `spelt_number`, to as many digits as a spreadsheet keeps."""
    number = spelt_number(value)
    return None if number is None else float(f"{number:.{SPREADSHEET_DIGITS}g}")


def read_as_missing(texts: Sequence[str]) -> list[str]:
    """Return those that pandas reads as NaN by default, such as "None" and "NA"."""
    written = pd.DataFrame({"text": list(texts)}).to_csv(lineterminator="\r\n")
    is_missing = pd.read_csv(io.StringIO(written), dtype=str)["text"].isna()
    return [text for text, is_lost in zip(texts, is_missing, strict=True) if is_lost]
