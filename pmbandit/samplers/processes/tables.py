"""Lay out a history for the joint density of a model's Gaussian processes."""

from collections.abc import Sequence

import numpy as np

from pmbandit.errors import DataError
from pmbandit.model.processes.joint import Inputs, JointModel
from pmbandit.model.processes.rewriting import Process
from pmbandit.rows.table import Table
from pmbandit.samplers.settings import PROCESSES


def joint_table(model: JointModel, table: Table) -> Table:
    """Number each process's distinct inputs, in the order in which they came. It has no sites."""
    *own_blocks, potentials = table.used()
    blocks, inputs = [[*arrays] for arrays in own_blocks], []
    for process in model.outer.processes:
        cells = _cells_by_block(model, process, own_blocks)
        distinct, numbers = in_order_of_appearance(np.concatenate(cells))
        _require_few(process, len(distinct))
        pieces = np.split(numbers.astype(float), np.cumsum([len(each) for each in cells[:-1]]))
        for arrays, piece in zip(blocks, pieces, strict=True):
            arrays.append(piece if len(piece) else np.zeros(len(arrays[0])))
        ones, slopes = np.ones(len(distinct)), np.zeros((len(distinct), model.hyper_size))
        inputs.append(Inputs(ones, distinct, 0 * ones, 0 * ones, slopes))
    # The model's own table is overwritten as it grows, and this one outlives that.
    copies = [[np.array(array, order="C") for array in b] for b in [*blocks, *inputs, potentials]]
    return Table(copies, [len(block[0]) for block in copies])


def inputs_in(model: JointModel, table: Table) -> dict[Process, Inputs]:
    blocks = table.arrays[len(model.outer.schema.blocks) : -1]
    return {each: Inputs(*block) for each, block in zip(model.outer.processes, blocks, strict=True)}


def arrays_of(table: Table) -> list[np.ndarray]:
    """Return a table as the joint model's interpreted functions take it."""
    return [array for block in table.arrays[:-1] for array in block]


def in_order_of_appearance(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of a matrix, and each row's number among them."""
    _, firsts, groups = np.unique(cells + 0.0, axis=0, return_index=True, return_inverse=True)
    return cells[np.sort(firsts)], firsts.argsort().argsort()[groups.ravel()]


def _cells_by_block(
    model: JointModel, process: Process, blocks: Sequence[list[np.ndarray]]
) -> list[np.ndarray]:
    """Return each row's inputs, side by side. A block that does not read the process has none."""
    columns, found = model.columns_of(process), []
    for block, (weights, *arrays) in zip(model.outer.schema.blocks, blocks, strict=True):
        if model.is_read_by(process, block):
            by_name = {c.name: array for c, array in zip(block.columns, arrays, strict=True)}
            found.append(
                np.hstack([by_name[c.name].reshape(len(weights), c.width) for c in columns])
            )
        else:
            found.append(np.empty((0, sum(column.width for column in columns))))
    return found


def _require_few(process: Process, count: int) -> None:
    most = PROCESSES.most_marginal_inputs if process.is_marginal else PROCESSES.most_latent_inputs
    if count > most:
        raise DataError(
            f"The Gaussian process {process.name!r} would have {count:,} distinct rows of inputs, "
            f"and the limit is {most:,}, since its cost grows with their cube. Nothing was kept. "
            "For more, write it with pm.gp.HSGP or pb.priors.gaussian_process."
        )
