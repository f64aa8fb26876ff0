"""Work out a costly branch of a switch only on the rows that take it.

Compiled code works out both branches for every row. A censored likelihood would then spend nearly
all its time on the tail probabilities of rows that are not censored.
"""

from collections.abc import Collection

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.scalar import Switch
from pytensor.scalar.math import BetaInc, GammaInc, GammaIncC

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import nodes, operation, reads, substitute

_COSTLY = BetaInc | GammaInc | GammaIncC
"""Each of these is a series or a continued fraction, and so is its gradient."""


def with_lazy_branches(per_row: Variable, columns: Collection[Variable]) -> Variable:
    """Rewrite a function of each row by itself, whose only per-row inputs are `columns`."""
    for node in nodes([per_row]):
        if _is_chosen_by_data(node, columns) and _is_costly(node.inputs[1]):
            condition, costly, other = node.inputs
            (rows,) = pt.nonzero(condition)
            (taken,) = substitute([costly], {column: column[rows] for column in columns})
            everywhere = pt.broadcast_to(other.astype(node.outputs[0].dtype), condition.shape)
            lazy = pt.set_subtensor(everywhere[rows], taken)
            return with_lazy_branches(substitute([per_row], {node.outputs[0]: lazy})[0], columns)
    return per_row


def _is_chosen_by_data(node: Apply, columns: Collection[Variable]) -> bool:
    """Say whether a node is a switch between values for each row, on the columns alone."""
    if not isinstance(operation(node.outputs[0]), Switch):
        return False
    condition, first, _ = node.inputs
    sources = {v for v in reads([condition]) if not v.owner and not isinstance(v, Constant)}
    are_vectors = condition.broadcastable == first.broadcastable == (False,)
    return are_vectors and bool(sources) and sources <= set(columns)


def _is_costly(branch: Variable) -> bool:
    """Say whether a branch has a costly op of its own, which is not already on fewer rows."""
    lazy = [node.outputs[0] for node in nodes([branch]) if isinstance(node.op, compat.WRITES)]
    return any(isinstance(operation(variable), _COSTLY) for variable in reads([branch], lazy))
