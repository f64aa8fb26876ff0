"""Read users' tables as rows that a model's compiled code can safely take."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import DataError
from pmbandit.model.checks.probe import Probe
from pmbandit.model.graphs.basic import Interpreted, bare
from pmbandit.model.graphs.indexing import lookups
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.rows.reader import as_columns, read_rows, rows_of
from pmbandit.rows.schema import Column, Schema


class Rows:
    """Adds to the schema's checks those that need the graphs `outputs`."""

    def __init__(
        self, schema: Schema, expressions: Expressions, probe: Probe, outputs: Sequence[Variable]
    ) -> None:
        self._schema, self._expressions = schema, expressions
        self._probe, self._outputs = probe, outputs

    def read(self, table: Any, where: str) -> np.ndarray:
        """Return a table as checked, flat rows. `where` names it in errors."""
        rows = read_rows(self._schema, table, where)
        self.check_indices(rows, where)
        return rows

    def read_history(self, history: Any, fill: Mapping[str, Any] | None = None) -> np.ndarray:
        """Return the rows that `history=` stands for."""
        held = {data.name: data.get_value(borrow=True) for data in self._expressions.roles.columns}
        if isinstance(history, str) and history == "model":
            own, where = self._schema.by_name, "the model's own rows"
            # Here numbers are positions beyond doubt.
            rows = rows_of(self._schema, {n: own[n].as_given(v) for n, v in held.items()}, where)
            self.check_indices(rows, where)
            return rows
        if history is None and any(len(held[column.name]) for column in self._schema.outcomes):
            raise DataError(
                "The model holds rows, which may be real data or placeholders. Pass "
                "history='model' to learn from them, history=[] to start without them, or a table."
            )
        table: Any = [] if history is None else history
        if fill and (given := dict(as_columns(self._schema, table, "the history"))):
            count = len(next(iter(given.values())))
            whole = {p.name for c in self._schema.columns if c.name in given for p in c.parts}
            table = {name: [v] * count for name, v in fill.items() if name not in whole} | given
        return self.read(table, "the history")

    def check_indices(self, rows: np.ndarray, where: str) -> None:
        """Refuse rows from which the model computes an index that is out of range."""
        for columns, function in self._computed_indices:
            is_known = ~np.any([np.isnan(rows[:, c.span]).any(axis=1) for c in columns], axis=0)
            arrays = self._schema.split(np.nan_to_num(rows[is_known]))
            index, length = function(self._probe.start, *arrays)
            for first in np.argwhere((index < 0) | (index >= length))[:1]:
                raise DataError(
                    f"From {[column.name for column in columns]} in row "
                    f"{np.flatnonzero(is_known)[first[0]]} of {where}, the model computes the "
                    f"index {index[tuple(first)]}. It must lie between 0 and {length - 1}: "
                    "correct the row."
                )

    @cached_property
    def _computed_indices(self) -> list[tuple[list[Column], Interpreted]]:
        inputs, found = set(self._expressions.inputs.values()), []
        for lookup in lookups(self._outputs):
            if lookup.sources <= inputs and bare(lookup.index) not in inputs:
                columns = self._expressions.columns_read([lookup.index], self._schema.columns)
                function = self._probe.function([pt.as_tensor(lookup.index), lookup.length])
                found.append((columns, function))
        return found
