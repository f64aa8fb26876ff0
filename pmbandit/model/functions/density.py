"""The log posterior of a position, given a table of weighted rows."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Variable

from pmbandit.model.graphs.basic import substitute
from pmbandit.model.graphs.branches import with_lazy_branches
from pmbandit.model.graphs.constants import loosened
from pmbandit.model.graphs.indexing import guarded
from pmbandit.model.graphs.rewrites import gradient_of_rows, with_fewer_calls, without_blas
from pmbandit.model.meaning.expressions import Expressions, Term
from pmbandit.model.meaning.parameters import Parameters
from pmbandit.rows.schema import Block, Column, Schema


def group_terms(
    expressions: Expressions, terms: Sequence[Term], columns: Sequence[Column]
) -> dict[Block, list[Term]]:
    """Gather the terms that explain the same outcomes into blocks."""
    groups: dict[tuple[str, ...], list[Term]] = {}
    for term in terms:
        groups.setdefault(term.outcomes, []).append(term)
    blocks = {}
    for names, members in groups.items():
        read = expressions.columns_read([term.log_density for term in members], columns)
        outcomes = tuple(column for column in columns if column.name in names)
        is_pooled = len(members) == 1 and members[0].is_plain_normal
        used = tuple(column for column in columns if column in read or column in outcomes)
        is_entrywise = len(members) == 1 and members[0].entries is not None
        pooled, entrywise = outcomes[0] if is_pooled else None, names[0] if is_entrywise else None
        blocks[Block(used, outcomes, pooled, entrywise)] = members
    return blocks


def per_row(terms: Sequence[Term]) -> Variable:
    """Return the terms' log likelihood for each row."""
    summed = [_of_seen(term).sum(axis=tuple(range(1, term.log_density.ndim))) for term in terms]
    return sum(summed[1:], start=summed[0])


def _of_seen(term: Term) -> Variable:
    """Return a term's log density, which is 0 for an entry that is NaN."""
    if term.entries is None:
        return term.log_density
    is_unseen, axes = pt.isnan(term.entries), tuple(range(1, term.entries.ndim))
    # A seen entry of the same row stands in, since a value outside the support spoils gradients.
    stand_in = pt.where(is_unseen, -np.inf, term.entries).max(axis=axes, keepdims=True)
    filled = pt.where(is_unseen, stand_in, term.entries)
    return pt.where(is_unseen, 0.0, substitute([term.log_density], {term.entries: filled})[0])


def density_graph(
    expressions: Expressions,
    parameters: Parameters,
    schema: Schema,
    terms: dict[Block, list[Term]],
) -> tuple[list[Variable], list[Variable]]:
    """Return the inputs and outputs that `native.CFunction` takes."""
    inputs, parts = [parameters.position], []
    for block in schema.blocks:
        weights = pt.vector("weights", dtype="float64")
        columns = {c.name: expressions.inputs[c.name].type(c.name) for c in block.columns}
        rows = per_row(terms[block])
        if not parameters.per_row:
            rows = with_lazy_branches(rows, expressions.inputs.values())
        (rows,) = expressions.on_rows([rows], columns, weights.shape[0])
        parts.append((weights * rows).sum())
        inputs += [weights, *columns.values()]
    inputs.append(pt.vector("potential_weights", dtype="float64"))
    if parameters.log_potentials is not None:
        parts.append((inputs[-1] * parameters.log_potentials).sum())
    outputs = substitute(
        [parameters.log_prior, sum(parts[1:], start=parts[0])], parameters.natural_values
    )
    outputs = loosened(without_blas(guarded(outputs, inputs[1:], -np.inf)))
    outputs = with_fewer_calls(rewrite_pregrad(outputs))
    outputs.append(gradient_of_rows(outputs[0] + outputs[1], parameters.position))
    return inputs, [pt.cast(output, "float64") for output in outputs]
