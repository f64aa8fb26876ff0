"""Where each round's action set and context come from."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions.values import read_only
from pmbandit.errors import DataError
from pmbandit.model import CompiledModel
from pmbandit.problem import read_actions
from pmbandit.rows import cells
from pmbandit.rows.columns import read_columns
from pmbandit.rows.schema import Column, Schema


@dataclass(frozen=True)
class PerTrial:
    draw: Callable[[np.random.Generator], Any]


def per_trial(draw: Callable[[np.random.Generator], Any], /) -> PerTrial:
    """Mark an argument of `simulate` as drawn once for each trial.

    Parameters
    ----------
    draw
        A function of a Generator that returns what `actions`, `contexts`, `truth` or
        `environment` would otherwise be. Each policy gets the same draw.
    """
    if not callable(draw):
        raise DataError(f"per_trial takes a function, as in lambda rng: ..., not {draw!r}.")
    return PerTrial(draw)


def for_trial(value: Any, rng: np.random.Generator) -> Any:
    return value.draw(rng) if isinstance(value, PerTrial) else value


def as_offers(model: CompiledModel, actions: Any) -> Any:
    """Return a set, or what will give sets."""
    return actions if _is_drawn_later(actions, "actions") else read_actions(model, actions)


def as_contexts(model: CompiledModel, contexts: Any) -> Any:
    """Return None, a table, or what will give contexts."""
    is_ready = isinstance(contexts, ContextTable | None) or _is_drawn_later(contexts, "contexts")
    return contexts if is_ready else ContextTable(contexts, model.schema)


def _is_drawn_later(value: Any, name: str) -> bool:
    """Also catch a function that was meant for `per_trial`."""
    if not callable(value):
        return isinstance(value, PerTrial)
    try:
        inspect.signature(value).bind(None, None)
    except TypeError:
        raise DataError(
            f"A function given as {name}= is called every round with (rng, history). To draw "
            "once for each trial, write pb.per_trial(lambda rng: ...)."
        ) from None
    return True


class ContextTable:
    """Rows from which contexts are drawn with replacement."""

    def __init__(self, table: Any, schema: Schema) -> None:
        outcomes = [column.name for column in schema.outcomes]
        self.columns: dict[str, np.ndarray] = {}
        for name, values in read_columns(schema, table, "the contexts", but=outcomes).items():
            if name in schema.by_name:
                cells.encode(schema.by_name[name], values, "the contexts")
            self.columns[str(name)] = read_only_column(str(name), values)
        lengths = {name: len(c) for name, c in self.columns.items()}
        if len(set(lengths.values())) != 1 or not all(lengths.values()):
            raise DataError(
                f"The columns of the contexts must be equally long and not empty: {lengths}."
            )
        self.length = max(lengths.values())

    def row(self, position: int) -> dict[str, Any]:
        return {
            n: c.item(position) if c.ndim == 1 else c[position] for n, c in self.columns.items()
        }


def read_only_column(name: str, values: Any) -> np.ndarray:
    """Return a column as a read-only plain array, even if it came as a Series of vectors."""
    array = cells.as_array(Column(name, 0), values, "the table")
    return read_only(np.array(array.tolist()) if array.dtype == object else array.view())
