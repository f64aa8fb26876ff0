"""Name the row that no θ can explain."""

import numpy as np

from pmbandit.errors import DataError, ModelError, SamplerError
from pmbandit.model import CompiledModel
from pmbandit.rows.compression import compressed
from pmbandit.rows.reader import to_frame
from pmbandit.rows.table import Table
from pmbandit.samplers.protocol import ImpossibleRows, Sampler


def impossible_row(
    model: CompiledModel, sampler: Sampler, known: Table, rows: np.ndarray, rng: np.random.Generator
) -> DataError:
    """Find the first row that cannot be explained together with those before it."""
    possible, impossible = 0, len(rows)
    while impossible - possible > 1:
        middle = (possible + impossible) // 2
        table = known.joined(compressed(model.schema, rows[:middle], potentials=False))
        try:
            sampler.start(model, table, rng)
            possible = middle
        except ImpossibleRows:
            impossible = middle
        except (ModelError, SamplerError):
            possible = middle
    (row,) = to_frame(model.schema, rows[possible : possible + 1]).to_dict("records")
    place = f"Row {possible}," if len(rows) > 1 else "The row"
    return DataError(
        f"{place} {row}, is impossible: no θ that was tried gives it, with the rows before it, "
        "a positive probability. Nothing was kept. Correct the value, or use a likelihood "
        "whose support includes it."
    )
