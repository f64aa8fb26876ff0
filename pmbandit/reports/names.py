"""Name actions and contexts as a manager reads them."""

from collections.abc import Iterable

import numpy as np

from pmbandit.actions.encoded import EncodedActions
from pmbandit.rows.cells import decode
from pmbandit.rows.schema import Column
from pmbandit.wording import shown


def action_name(actions: EncodedActions, position: int) -> str:
    row = actions.fill({name: v[[position]] for name, v in actions.encoded.items()}, actions.blank)
    sizes = np.abs(actions.cells).max(axis=0)
    row[:, actions.is_filled] *= np.abs(row[:, actions.is_filled]) > 1e-12 * sizes  # Round-off.
    return values_name(actions.columns.values(), row[0])


def values_name(columns: Iterable[Column], row: np.ndarray) -> str:
    """Name some columns of a row by their labels, or else by their names and values."""
    values = (
        (column.name, row[column.span] if column.shape else decode(column, row[None])[0])
        for column in columns
    )
    return ", ".join(v if isinstance(v, str) else f"{name} {shown(v)}" for name, v in values)
