"""The posterior in which a row's likelihood is raised to the power 2^(-age / half-life).

Between restarts the sampler is told of the decay as of rows with negative weights. That is safe
while the decay is small, since every row stays and the support does not change. Once the weights
have halved it starts afresh, with all its checks, as a lesser mode may have come back.
"""

import math
from typing import NamedTuple

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model import CompiledModel
from pmbandit.rows.merging import merged, weighted
from pmbandit.rows.schema import Schema
from pmbandit.rows.table import Table, empty_table
from pmbandit.samplers.drift.ages import Ages, Span, Stamps

_LEAST_STEP, _LARGEST_STEP = 1e-3, 0.3
"""In half-lives: less time than the first is let pass, and more than the second is a restart."""
_NEGLIGIBLE = 1e-12


class Discounted(NamedTuple):
    schema: Schema
    ages: Ages
    table: Table
    started: float = -math.inf
    """The date of the sampler's last start."""
    is_due_to_restart: bool = True

    @classmethod
    def empty(cls, model: CompiledModel, schema: Schema, span: Span) -> "Discounted":
        for rv in model.parameters.per_row:
            raise ModelError(
                f"{rv.name!r} has one value a row, so a row's likelihood cannot be discounted. Use "
                "window=, or integrate it out, as pm.NegativeBinomial and pm.StudentT do."
            )
        return cls(schema, Ages(span, {}), empty_table(schema, potentials=True))

    def aged(
        self, rows: np.ndarray, earlier: np.ndarray | None, stamps: Stamps | None
    ) -> tuple["Discounted", Table, Table]:
        """Return the next rows, the table until now, and what must be added to that."""
        ages, dates = self.ages.dated(rows, earlier, stamps)
        length, before = ages.span.length, self.table
        step = (ages.now - self.ages.now) / length
        if not len(rows) and (step < _LEAST_STEP or not len(before)):
            return self, before, before
        new = weighted(self.schema, rows, earlier, 2 ** (np.minimum(dates - ages.now, 0) / length))
        is_due = step > _LARGEST_STEP or ages.now - self.started > length
        table = before.scaled(2**-step, potentials=True).joined(new)
        table = merged(self.schema, table, _NEGLIGIBLE if is_due else 0.0)
        change = before.scaled(2**-step - 1, potentials=False).joined(new)
        started = ages.now if is_due else self.started
        return Discounted(self.schema, ages, table, started, is_due), before, change
