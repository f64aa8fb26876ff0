"""Read a kernel out of the graph of a covariance matrix over the rows.

Every kernel of `pm.gp.cov` computes some features of each row, and combines two rows' features by
broadcasting, a matrix product or indexing. To get k(x, z), the features that run down the matrix
are rebuilt on x, and those that run across it on z. So no kernel's class needs to be known.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc, AllocDiag, Eye
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape

from pmbandit.errors import ModelError
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.axes import follow
from pmbandit.model.graphs.basic import nodes, operation, reads, substitute

Sides = tuple[int | None, ...]
"""For each axis of a tensor: 0 if it runs down the matrix, 1 if across it, and otherwise None."""


def inputs_of(covariance: Variable, data: Sequence[Variable]) -> list[Variable]:
    """Return those of `data` that the kernel is a function of, row by row."""
    order = list(nodes([covariance]))
    rows = {each: each for each in data if (covariance, 0) in follow(each, 0, order).possible}
    read = reads([kernel(covariance, rows, rows)]) if rows else set()
    return [each for each in rows if each in read]


def kernel(
    covariance: Variable, down: Mapping[Variable, Variable], across: Mapping[Variable, Variable]
) -> Variable:
    """Return the covariances of one set of rows with another, white noise aside.

    Each mapping gives a value for every `pm.Data` that the matrix is over.
    """
    rows = down, across
    lengths = [next(iter(each.values())).shape[0] for each in rows]

    @cache
    def rebuilt(variable: Variable, sides: Sides) -> Variable:
        pairs = zip(sides, variable.broadcastable, strict=True)
        sides = tuple(None if is_broadcast else side for side, is_broadcast in pairs)
        if not {0, 1} <= set(sides):
            return substitute([variable], rows[1 in sides])[0]
        op, inputs = _known_op(variable), variable.owner.inputs
        if isinstance(op, Eye | AllocDiag):
            return pt.zeros([lengths[side or 0] for side in sides])
        if isinstance(op, Alloc):
            value = rebuilt(inputs[0], sides[len(sides) - inputs[0].ndim :])
            sizes = zip(sides, inputs[1:], strict=True)
            return pt.alloc(value, *(size if s is None else lengths[s] for s, size in sizes))
        if isinstance(op, ViewOp | SpecifyShape):
            return rebuilt(inputs[0], sides)
        if isinstance(op, compat.READS):  # As in Coregion, a fixed matrix is read at two indices.
            return inputs[0][tuple(rebuilt(index, sides) for index in inputs[1:])]
        return op(*map(rebuilt, inputs, _sides_of_inputs(variable, sides)))

    return rebuilt(covariance, (0, 1))


def white_noise(covariance: Variable) -> Variable:
    """Return the variance that each row has by itself, as from `WhiteNoise` or a jitter."""
    return sum(map(_diagonal, _white_terms(covariance)), start=pt.zeros(1))


def _known_op(variable: Variable) -> Any:
    op = variable.owner.op if variable.owner else None
    known = Eye | AllocDiag | Alloc | ViewOp | SpecifyShape | Elemwise | DimShuffle | CAReduce | Dot
    is_lookup = isinstance(op, compat.READS) and [v.ndim for v in variable.owner.inputs] == [2] * 3
    if not (isinstance(op, known) or is_lookup):
        raise ModelError(
            f"The covariance over the rows holds {op or 'a fixed matrix'}, so it has no value for "
            "a new row. Build it from the kernels of pm.gp.cov, on inputs that are columns."
        )
    return op


def _sides_of_inputs(variable: Variable, sides: Sides) -> list[Sides]:
    op, inputs = variable.owner.op, variable.owner.inputs
    if isinstance(op, Dot):
        return [(sides[0], None), (None, sides[1])]
    axes = range(inputs[0].ndim)
    if isinstance(op, DimShuffle):
        return [tuple(sides[op.new_order.index(a)] if a in op.new_order else None for a in axes)]
    if isinstance(op, CAReduce):
        kept = iter(sides)
        return [tuple(None if axis in op.axis else next(kept) for axis in axes)]
    return [sides] * len(inputs)


def _white_terms(matrix: Variable) -> Iterator[Variable]:
    """Yield the diagonal matrices that remain when sums and products are multiplied out."""
    op = operation(matrix)
    if isinstance(op, Eye | AllocDiag):
        yield matrix
    elif isinstance(op, scalar.Add | scalar.Identity | scalar.Cast | SpecifyShape | ViewOp):
        for term in matrix.owner.inputs:
            yield from _white_terms(term)
    elif isinstance(op, scalar.Mul):
        factors = matrix.owner.inputs
        for place, factor in enumerate(factors):
            # Counting each product once needs the earlier factors without their own white noise.
            others = [*map(_without_white_noise, factors[:place]), *factors[place + 1 :]]
            yield from (pt.mul(white, *others) for white in _white_terms(factor))
    elif any(isinstance(node.op, Eye | AllocDiag) for node in _square_nodes(matrix)):
        raise ModelError(
            f"The covariance over the rows has white noise inside {op}. Add the noise to the "
            "kernel, or multiply it by one."
        )


def _square_nodes(matrix: Variable) -> Iterator[Variable]:
    """Yield the nodes that an elementwise expression is made of, and those at its edge."""
    pending, seen = [matrix], set()
    while pending:
        node = pending.pop().owner
        if node and node not in seen:
            seen.add(node)
            pending += node.inputs if isinstance(node.op, Elemwise) else []
            yield node


def _without_white_noise(matrix: Variable) -> Variable:
    whites = [n.outputs[0] for n in _square_nodes(matrix) if isinstance(n.op, Eye | AllocDiag)]
    return substitute([matrix], {white: pt.zeros((1, 1)) for white in whites})[0]


def _diagonal(matrix: Variable) -> Variable:
    """Return a matrix's diagonal without making the matrix. A constant one has the length 1."""
    if any(matrix.broadcastable):
        return matrix[0] if matrix.broadcastable[0] else matrix[:, 0]
    op, inputs = _known_op(matrix), matrix.owner.inputs
    if isinstance(op, Eye):
        return pt.ones(1)
    if isinstance(op, AllocDiag):
        is_filled = isinstance(operation(inputs[0]), Alloc)
        return pt.atleast_1d(inputs[0].owner.inputs[0]) if is_filled else inputs[0]
    if isinstance(op, Dot):
        return (inputs[0] * inputs[1].T).sum(axis=1)
    if isinstance(op, Elemwise):
        return op(*map(_diagonal, inputs))
    if isinstance(op, compat.READS):
        return inputs[0][tuple(map(_diagonal, inputs[1:]))]
    if inputs[0].ndim > 2:
        raise ModelError("White noise cannot be multiplied by a periodic kernel. Add the two.")
    return _diagonal(pt.atleast_2d(inputs[0]))
