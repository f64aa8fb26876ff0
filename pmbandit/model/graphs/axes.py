"""Follow one axis of a variable through a graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, ARange, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.special import LogSoftmax, Softmax

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import bare, operation

_KEEP_AXES = Elemwise | SpecifyShape | ViewOp | CheckAndRaise | Join | Softmax | LogSoftmax


@dataclass
class AxisFlow:
    """Where an axis ends up."""

    sure: set[tuple[Variable, int]] = field(default_factory=set)
    possible: set[tuple[Variable, int]] = field(default_factory=set)
    """`sure`, and every axis behind an op whose rule is not known."""
    indices: list[Variable] = field(default_factory=list)
    """The variables that index the axis."""


def follow(
    variable: Variable, axis: int, order: Iterable[Apply], *, in_place: bool = False
) -> AxisFlow:
    """Follow an axis through nodes that are in topological order.

    With `in_place`, stop where entries may move along the axis, as in a slice or a concatenation.
    """
    flow = AxisFlow({(variable, axis)}, {(variable, axis)})
    for node in order:
        for position, source in enumerate(node.inputs):
            for source_axis in range(getattr(source.type, "ndim", 0)):
                is_reached = (source, source_axis) in flow.possible
                if is_reached and not (in_place and _shifts(node, position, source_axis)):
                    _step(flow, node, position, source_axis)
    return flow


def indexed_axes(node: Apply) -> list[tuple[int, Variable]]:
    """Return each axis that an indexing node picks from by integers, with its index."""
    entries = [entry for entry in compat.indices(node) if entry is not None]
    return [
        (axis, entry)
        for axis, entry in enumerate(entries)
        if isinstance(entry, Variable) and entry.type.dtype != "bool"
    ]


def _shifts(node: Apply, position: int, axis: int) -> bool:
    if isinstance(node.op, Join):
        return compat.joined_axis(node) in (axis, None)
    if not isinstance(node.op, compat.READS) or position > 0:
        return False
    entries = [entry for entry in compat.indices(node) if entry is not None]
    return axis < len(entries) and isinstance(entries[axis], slice) and entries[axis] != slice(None)


def _step(flow: AxisFlow, node: Apply, position: int, axis: int) -> None:
    is_sure = (node.inputs[position], axis) in flow.sure
    output = node.outputs[-1]
    reached = _output_axes(node, position, axis)
    if reached is None:
        flow.possible |= {(o, a) for o in node.outputs for a in range(getattr(o.type, "ndim", 0))}
        return
    places = {(output, output_axis) for output_axis in reached}
    flow.possible |= places
    if is_sure:
        flow.sure |= places
        if isinstance(node.op, compat.READS) and position == 0:
            flow.indices += [index for picked, index in indexed_axes(node) if picked == axis]


def _output_axes(node: Apply, position: int, axis: int) -> Sequence[int] | None:
    """Return the output axes that an input's axis becomes, or None if there is no rule."""
    op = node.op
    ndim = node.inputs[position].type.ndim
    output_ndim = getattr(node.outputs[-1].type, "ndim", 0)
    if isinstance(op, Shape | Shape_i):
        return []
    if isinstance(op, _KEEP_AXES):
        return [axis]
    if isinstance(op, DimShuffle):
        return [op.new_order.index(axis)] if axis in op.new_order else []
    if isinstance(op, CAReduce):
        reduced = range(ndim) if op.axis is None else [a % ndim for a in op.axis]
        return [] if axis in reduced else [axis - sum(a < axis for a in reduced)]
    if isinstance(op, Dot):
        if position == 0:
            return [axis] if axis < ndim - 1 else []
        return [output_ndim - 1] if axis > 0 else []
    if isinstance(op, Alloc):
        return [axis + output_ndim - ndim]
    if isinstance(op, Blockwise) and len(node.outputs) == 1:
        return _by_signature(op.inputs_sig[position], op.outputs_sig[0], ndim, output_ndim, axis)
    if isinstance(op, RandomVariable):
        if position < 2:  # The generator and the size come before the parameters.
            return []
        return _by_signature(op.inputs_sig[position - 2], op.output_sig, ndim, output_ndim, axis)
    if isinstance(op, compat.READS):
        return _through_indexing(node, position, axis)
    return None


def _by_signature(
    core: Sequence[str], output_core: Sequence[str], ndim: int, output_ndim: int, axis: int
) -> list[int]:
    batch, output_batch = ndim - len(core), output_ndim - len(output_core)
    if axis < batch:
        return [axis + output_batch - batch]
    return [output_batch + a for a, name in enumerate(output_core) if name == core[axis - batch]]


def _through_indexing(node: Apply, position: int, axis: int) -> list[int] | None:
    entries = compat.indices(node)
    picks = [place for place, entry in enumerate(entries) if isinstance(entry, Variable)]
    if None in entries or any(entries[place].type.dtype == "bool" for place in picks):
        return None
    # NumPy's rule: the picked axes give way to the indices' common shape, which goes first
    # unless they are neighbours.
    width = max((getattr(entries[place].type, "ndim", 0) for place in picks), default=0)
    start = picks[0] if picks and picks[-1] - picks[0] == len(picks) - 1 else 0
    if position > 0:
        return [start + width - node.inputs[position].type.ndim + axis]
    if axis in picks:
        counting = _counting_axes(entries[axis], is_paired=len(picks) > 1)
        return [start + width - entries[axis].type.ndim + a for a in counting]
    kept = axis - sum(place < axis for place in picks)
    return [kept if kept < start else kept + width]


def _counting_axes(index: Variable, *, is_paired: bool) -> list[int]:
    """Return the axis along which an index counts up to a length, as `arange(x.shape[0])` does."""
    source = bare(index)
    if is_paired and isinstance(source, Constant) and source.ndim == index.ndim == 1:
        return [0] if source.data.tolist() == [*range(len(source.data))] else []
    if isinstance(operation(source), Reshape):
        source = bare(source.owner.inputs[0])
    if not isinstance(operation(source), ARange) or isinstance(source.owner.inputs[1], Constant):
        return []
    return [axis for axis, length in enumerate(index.type.shape) if length != 1][:1]
