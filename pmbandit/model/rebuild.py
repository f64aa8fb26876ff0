"""A PyMC model of the user's priors and a table's rows, for PyMC's own samplers."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.basic import Variable

from pmbandit.model.compiled import CompiledModel
from pmbandit.model.functions.density import per_row
from pmbandit.model.graphs.basic import substitute
from pmbandit.model.graphs.indexing import guarded
from pmbandit.rows.table import Table


def rebuilt_model(compiled: CompiledModel, table: Table) -> Any:
    """Return a new model with the same free variables, and the rows' likelihood as a Potential."""
    source, expressions = compiled.source, compiled.expressions
    blocks = []
    for block, (weights, *arrays) in zip(compiled.schema.blocks, table.used(), strict=False):
        # Shared variables, so that PyTensor's caches serve any rows.
        pairs = zip(block.columns, arrays, strict=True)
        columns = {column.name: pytensor.shared(array) for column, array in pairs}
        blocks.append((block, pytensor.shared(weights), columns))
    # With per-row latent variables there is one block, and its rows are not compressed.
    _, first_weights, first_columns = blocks[0]
    has_rows, latent = len(table) > 0, compiled.parameters.per_row
    kept = [rv for rv in source.free_RVs if has_rows or rv not in latent]

    natural: dict[Variable, Variable] = {}

    def copied(outputs: list[Variable], columns: Any, weights: Variable) -> list[Variable]:
        on_rows = expressions.on_rows(outputs, columns, weights.shape[0])
        return substitute(on_rows, natural)

    with pm.Model(model=None) as model:
        for rv in kept:
            inputs = copied(expressions.given_theta(rv.owner.inputs), first_columns, first_weights)
            node = rv.owner.clone_with_new_inputs(inputs, strict=False)
            natural[expressions.natural[rv]] = model.register_rv(
                node.outputs[rv.index],
                rv.name,
                default_transform=source.rvs_to_transforms[rv],
                initval=None if rv in latent else source.rvs_to_initial_values[rv],
            )
        for potential in source.potentials:
            if potential not in compiled.roles.likelihood_potentials:
                outputs = expressions.given_theta([potential])
                pm.Potential(potential.name, copied(outputs, first_columns, first_weights)[0])
        for number, (block, weights, columns) in enumerate(blocks):
            if table.counts[number]:
                safe = guarded(
                    [per_row(compiled.terms[block])], expressions.inputs.values(), -np.inf
                )
                pm.Potential(f"pmbandit_rows_{number}", weights * copied(safe, columns, weights)[0])
    return model
