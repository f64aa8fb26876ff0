"""Show results in a notebook, as small tables in which users' labels stay text."""

import sys
from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING, Any

from pmbandit.wording import number

if TYPE_CHECKING:
    import pandas as pd

_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
"""Without these classes, a notebook would typeset a label such as "$5 or $10" as a formula."""
_LEFT = 'style="text-align: left"'


def is_in_notebook() -> bool:
    """Say whether this process is a Jupyter kernel."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def card(title: str, *parts: str) -> str:
    """Put a title above the HTML that the other functions here return."""
    return f'<div class="{_NO_MATHEMATICS}"><p><b>{escape(title)}</b></p>{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def labelled(rows: Mapping[Any, Any]) -> str:
    """Return a table with a label and its value in each row. A value of None is left out."""
    cells = (
        f"<tr><th {_LEFT}>{escape(str(label))}</th><td {_LEFT}>{escape(str(value))}</td></tr>"
        for label, value in rows.items()
        if value is not None
    )
    return f"<table>{''.join(cells)}</table>"


def frame(table: "pd.DataFrame", *, index: bool = True) -> str:
    return table.to_html(index=index, float_format=number, na_rep="", border=0)
