"""Keep indices in range: compiled code does not check them, and may crash or read garbage."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.scalar import ScalarType

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.axes import indexed_axes
from pmbandit.model.graphs.basic import bare, nodes, reads


@dataclass(frozen=True)
class Lookup:
    """An index that varies with θ or with the row, and the length of the axis it picks from."""

    index: Variable
    length: Variable
    sources: frozenset[Variable]


def lookups(outputs: Sequence[Variable]) -> list[Lookup]:
    return [lookup for node in nodes(outputs) for lookup in _lookups(node)]


def guarded(
    outputs: Sequence[Variable], columns: Collection[Variable], failure: float
) -> list[Variable]:
    """Clip each computed index, and give `failure` in place of outputs where one was clipped.

    A column that is itself the index needs no guard, since it is checked when it is read.
    """
    done: dict[Variable, Variable] = {}
    checks = []
    for node in nodes(outputs):
        inputs = [done.get(variable, variable) for variable in node.inputs]
        rebuilt = node
        if any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            rebuilt = node.clone_with_new_inputs(inputs, strict=False)
        for lookup in list(_lookups(rebuilt)):
            if bare(lookup.index) not in columns:
                index = pt.as_tensor(lookup.index)
                # A negative index that comes from data is a missing category, not "the last".
                lowest = 0 if lookup.sources <= set(columns) else -lookup.length
                clipped = pt.clip(index, lowest, lookup.length - 1).astype(index.dtype)
                checks.append(pt.all(pt.eq(index, clipped)))
                if isinstance(lookup.index.type, ScalarType):
                    clipped = pt.scalar_from_tensor(clipped)
                inputs = [clipped if v is lookup.index else v for v in rebuilt.inputs]
                rebuilt = rebuilt.clone_with_new_inputs(inputs, strict=False)
        done.update(zip(node.outputs, rebuilt.outputs, strict=True))
    safe = [done.get(output, output) for output in outputs]
    return [pt.switch(pt.all(checks), output, failure) for output in safe] if checks else safe


def _lookups(node: Apply) -> Iterator[Lookup]:
    if isinstance(node.op, compat.READS + compat.WRITES):
        for axis, index in indexed_axes(node):
            sources = {v for v in reads([index]) if not v.owner and not isinstance(v, Constant)}
            if sources:
                yield Lookup(index, node.inputs[0].shape[axis], frozenset(sources))
