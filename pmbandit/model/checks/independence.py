"""Prove from a graph that each row's value depends on that row alone, or find why it does not.

This is abstract interpretation: each tensor gets a fact, and each op has a rule from the facts of
its inputs to that of its output. An op without a rule leaves the question open.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.scan.op import Scan
from pytensor.tensor.basic import (
    Alloc,
    AllocEmpty,
    ARange,
    Join,
    MakeVector,
    ScalarFromTensor,
    TensorFromScalar,
)
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Argmax, Dot
from pytensor.tensor.pad import Pad
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.signal.conv import Convolve1d
from pytensor.tensor.sort import ArgSortOp, SortOp
from pytensor.tensor.special import LogSoftmax, Softmax

from pmbandit.model.checks.rowfacts import (
    COUNT,
    READS_COUNT,
    READS_POSITION,
    UNSURE,
    Coupled,
    Fact,
    Lengths,
    PerRow,
    RowNumbers,
    as_value,
    broadcast_axis,
    inherited,
    is_level,
    lengths,
)
from pmbandit.model.checks.rowindexing import after_reading, after_writing
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import bare, equals, nodes

_REDUCES = Coupled("reduces over the rows, as x.mean(), x.max() or a product of columns does")
_ASKS_ALL = Coupled("reduces over the rows, as pt.any(x > 0) does")
RUNS_ALONG = Coupled("runs along the rows, as a cumulative sum, a sort or a softmax does")
_CONVOLVES = Coupled("convolves along the rows")
_CARRIES = Coupled("carries a value from row to row in a scan")
_PADS = Coupled("joins other entries to the rows, as a lag does")

_EXTREMES = (type(scalar.maximum), type(scalar.minimum))
_WIDE_ENOUGH = ("int32", "int64", "uint32", "uint64", "float64")


def judge_rows(outputs: Sequence[Variable], inputs: Mapping[Variable, Fact]) -> list[Fact]:
    """Return how each output's values depend on the rows, given how the inputs do."""
    return [as_value(fact) for fact in _interpret(outputs, inputs)]


def _interpret(outputs: Sequence[Variable], inputs: Mapping[Variable, Fact]) -> list[Fact]:
    known = dict(inputs)
    for node in nodes(outputs):
        facts = [known.get(variable) for variable in node.inputs]
        if not any(facts):
            continue
        found: list[Fact]
        if isinstance(node.op, Pad) and _pads_rows(node, facts[0]):
            found = [_PADS]
        elif isinstance(node.op, OpFromGraph):
            inner_inputs, inner_outputs = compat.inner_graph(node.op)
            found = _interpret(inner_outputs, dict(zip(inner_inputs, facts, strict=True)))
        elif isinstance(node.op, compat.READS):
            found = [after_reading(node, known.get)]
        elif isinstance(node.op, compat.WRITES):
            found = [after_writing(node, known.get)]
        else:
            rule = next((rule for ops, rule in _RULES if isinstance(node.op, ops)), _unknown)
            found = [rule(node, facts)] * len(node.outputs)
        known.update(zip(node.outputs, found, strict=True))
    return [known.get(output) for output in outputs]


def _pads_rows(node: Apply, fact: Fact) -> bool:
    widths = bare(node.inputs[1])
    if not isinstance(fact, PerRow) or not isinstance(widths, Constant):
        return False
    return bool(np.broadcast_to(widths.data, (node.inputs[0].ndim, 2))[fact.axis].any())


def _unknown(node: Apply, facts: list[Fact]) -> Fact:
    # A position or a count that has been computed with is past serving as a plain shape or index.
    return inherited([facts[0]] if isinstance(facts[0], Coupled) else [], facts)


def _copy(node: Apply, facts: list[Fact]) -> Fact:
    # A check's conditions span the batch, since one invalid row rightly makes all impossible.
    return facts[0]


def _shape(node: Apply, facts: list[Fact]) -> Fact:
    (fact,), ndim = facts, node.inputs[0].ndim
    if isinstance(fact, Lengths) or not ndim:
        return None
    if not isinstance(fact, PerRow | RowNumbers):
        return UNSURE
    axes = [node.op.i] if isinstance(node.op, Shape_i) else range(ndim)
    return lengths(axis == fact.axis for axis in axes)


def _specify_shape(node: Apply, facts: list[Fact]) -> Fact:
    fact = facts[0]
    is_pinned = isinstance(fact, PerRow) and node.outputs[0].type.shape[fact.axis] is not None
    return UNSURE if is_pinned else fact


def _dimshuffle(node: Apply, facts: list[Fact]) -> Fact:
    (fact,), order = facts, list(node.op.new_order)
    if isinstance(fact, PerRow | RowNumbers):
        return replace(fact, axis=order.index(fact.axis)) if fact.axis in order else UNSURE
    return fact if fact == COUNT and len(order) <= 1 else as_value(fact)


def _elementwise(node: Apply, facts: list[Fact]) -> Fact:
    op, output = node.op.scalar_op, node.outputs[0]
    if isinstance(op, scalar.Identity | scalar.Cast) and output.dtype in _WIDE_ENOUGH:
        return facts[0]
    if _keeps_count(node, facts):
        return COUNT
    is_check = isinstance(op, scalar.Switch) and facts[0] == _ASKS_ALL
    if is_check and any(equals(branch, -np.inf) for branch in node.inputs[1:]):
        # Some of PyMC's densities check their support for the whole batch in this way.
        facts = [None, *facts[1:]]
    if isinstance(op, scalar.Second) and not isinstance(facts[0], PerRow):
        # It takes only a shape from its first input.
        return inherited(facts[1:]) if facts[0] else as_value(facts[1])
    values = [as_value(fact) for fact in facts]
    is_ratio = isinstance(op, scalar.TrueDiv | scalar.IntDiv)
    if is_ratio and all(value in (READS_COUNT, UNSURE) for value in values):
        return UNSURE  # The count may cancel.
    axis = broadcast_axis(node.inputs, values, output.ndim)
    return inherited(values) if axis is None else PerRow(axis)


def _keeps_count(node: Apply, facts: list[Fact]) -> bool:
    """Say whether an op gives the count of rows back, as those that broadcast or tile shapes do."""
    others = [variable for variable, fact in zip(node.inputs, facts, strict=True) if fact != COUNT]
    if isinstance(node.op.scalar_op, scalar.Mul):
        return facts.count(COUNT) == 1 and all(equals(other, 1) for other in others)
    return isinstance(node.op.scalar_op, _EXTREMES) and not others


def _make_vector(node: Apply, facts: list[Fact]) -> Fact:
    if all(fact in (None, COUNT) for fact in facts):
        return lengths(fact == COUNT for fact in facts)
    return inherited(fact for fact in facts if fact != COUNT)


def _join(node: Apply, facts: list[Fact]) -> Fact:
    parts = [(v, fact) for v, fact in zip(node.inputs, facts, strict=True) if v.ndim]
    facts, axis = [fact for _, fact in parts], compat.joined_axis(node)
    if any(isinstance(fact, Lengths) for fact in facts):
        return _joined_lengths(parts)
    if axis is not None and PerRow(axis) in facts:
        return _PADS if None in facts else inherited(facts)
    is_aligned = axis is not None and isinstance(facts[0], PerRow) and len(set(facts)) == 1
    return facts[0] if is_aligned else inherited(facts)


def _joined_lengths(parts: list[tuple[Variable, Fact]]) -> Fact:
    entries: list[bool] = []
    for variable, fact in parts:
        if isinstance(fact, Lengths):
            entries += fact.is_count
        elif fact is None and variable.type.shape[0] is not None:
            entries += [False] * variable.type.shape[0]
        else:
            return inherited([], [fact for _, fact in parts])
    return lengths(entries)


def _arange(node: Apply, facts: list[Fact]) -> Fact:
    start, _, step = node.inputs
    if facts[1] == COUNT and equals(start, 0) and equals(step, 1):
        return RowNumbers(0)
    is_counted = any(as_value(fact) == READS_COUNT for fact in facts)
    return READS_POSITION if is_counted else inherited(facts)


def _alloc(node: Apply, facts: list[Fact]) -> Fact:
    ndim = node.outputs[0].ndim
    shape, value = facts[len(facts) - ndim :], facts[0] if isinstance(node.op, Alloc) else None
    if shape.count(COUNT) == 1 and shape.count(None) == ndim - 1:
        axis = shape.index(COUNT)
        if isinstance(value, PerRow | RowNumbers):
            is_aligned = value.axis + ndim - node.inputs[0].ndim == axis
            return replace(value, axis=axis) if is_aligned else inherited([value])
        if value is None and is_level(node.inputs[0], axis, ndim):
            return PerRow(axis)
    return inherited([value], shape)


def _reshape(node: Apply, facts: list[Fact]) -> Fact:
    fact, shape = facts
    if isinstance(fact, Lengths):
        return UNSURE
    before, after = node.inputs[0].type.shape, node.outputs[0].type.shape
    if isinstance(fact, PerRow | RowNumbers) and after and set(before[: fact.axis]) <= {1}:
        widths = before[fact.axis + 1 :], after[1:]
        is_as_wide = None not in widths[0] + widths[1] and len(set(map(math.prod, widths))) == 1
        is_as_long = isinstance(shape, Lengths) and shape.is_count[0] and sum(shape.is_count) == 1
        if (is_as_wide and after[0] is None) or is_as_long:
            return replace(fact, axis=0)
    return inherited([fact], [shape])


def _axes(axis: Any, ndim: int) -> list[int]:
    return list(range(ndim)) if axis is None else [a % ndim for a in np.atleast_1d(axis).tolist()]


def _reduction(node: Apply, facts: list[Fact]) -> Fact:
    fact = as_value(facts[0])
    if not isinstance(fact, PerRow):
        return fact
    axes = _axes(node.op.axis, node.inputs[0].ndim)
    if fact.axis in axes:
        return _ASKS_ALL if node.outputs[0].dtype == "bool" else _REDUCES
    return PerRow(fact.axis - sum(axis < fact.axis for axis in axes))


def _along_an_axis(node: Apply, facts: list[Fact]) -> Fact:
    fact = as_value(facts[0])
    given = bare(node.inputs[-1])
    if not isinstance(fact, PerRow) or not (
        hasattr(node.op, "axis") or isinstance(given, Constant)
    ):
        return inherited(facts)
    axis = node.op.axis if hasattr(node.op, "axis") else given.data
    return RUNS_ALONG if fact.axis in _axes(axis, node.inputs[0].ndim) else fact


def _matrix_product(node: Apply, facts: list[Fact]) -> Fact:
    (left, right), ndim = node.inputs, node.outputs[0].ndim
    if facts[0] == PerRow(left.ndim - 1) or facts[1] == PerRow(max(right.ndim - 2, 0)):
        # Beside a matrix that has no rule, such as a diagonal one, the rows may stay apart.
        return inherited(facts) if UNSURE in facts else _REDUCES
    if facts == [PerRow(left.ndim - 2), None]:
        return PerRow(ndim - min(right.ndim, 2))
    if facts == [None, PerRow(right.ndim - 1)]:
        return PerRow(ndim - 1)
    return inherited(facts)


def _blockwise(node: Apply, facts: list[Fact]) -> Fact:
    op, batch = node.op, node.op.batch_ndim(node)
    axes = {fact.axis for fact in facts if isinstance(fact, PerRow)}
    if axes and max(axes) >= batch:
        if isinstance(op.core_op, Dot):
            return _matrix_product(node, facts)
        return _CONVOLVES if isinstance(op.core_op, Convolve1d) else inherited(facts)
    if len(axes) == 1:
        (axis,) = axes
        if all(
            fact == PerRow(axis) or (fact is None and is_level(variable, axis, variable.ndim))
            for variable, fact in zip(node.inputs, facts, strict=True)
        ):
            return PerRow(axis)
    return inherited(facts) if isinstance(op.core_op, Dot) else _unknown(node, facts)


def _scan(node: Apply, facts: list[Fact]) -> Fact:
    info = node.op.info
    has_state = info.n_sit_sot or info.n_mit_sot or info.n_mit_mot
    return _CARRIES if has_state and as_value(facts[0]) == READS_COUNT else inherited([], facts)


_RULES: list[tuple[Any, Callable[[Apply, list[Fact]], Fact]]] = [
    (Elemwise, _elementwise),
    (DimShuffle, _dimshuffle),
    (Shape | Shape_i, _shape),
    (CheckAndRaise | ViewOp | DeepCopyOp | ScalarFromTensor | TensorFromScalar, _copy),
    (SpecifyShape, _specify_shape),
    (MakeVector, _make_vector),
    (Join, _join),
    (ARange, _arange),
    (Alloc | AllocEmpty, _alloc),
    (Reshape, _reshape),
    (CAReduce | Argmax, _reduction),
    (CumOp | Softmax | LogSoftmax | SortOp | ArgSortOp, _along_an_axis),
    (Dot, _matrix_product),
    (Blockwise, _blockwise),
    (Scan, _scan),
]
