"""Make a graph's numbers its inputs, so that other priors, data and sizes share compiled code.

The model's own numbers leave before the graph is simplified, or a mean of 0 and a scale of 1 would
give it another form. Sizes and indices leave afterwards, since simplifying needs them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor import scalar
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.destroyhandler import DestroyHandler
from pytensor.graph.fg import FunctionGraph
from pytensor.graph.rewriting.basic import MergeOptimizer, dfs_rewriter, node_rewriter
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.rewriting.basic import topo_constant_folding
from pytensor.tensor.rewriting.elemwise import local_inline_composite_constants
from pytensor.tensor.type import TensorType

from pmbandit.model.graphs.basic import bare, nodes, operation

_MOST = 150
"""A graph with more numbers keeps them: Numba is slow to compile so many arguments."""

_IDIOMS = {
    scalar.Add: (1, -1),
    scalar.Mul: (-1, -0.5),
    scalar.Switch: (0,),
    scalar.LogicalComparison: (0,),
}
"""By operation, the numbers that PyTensor must see to stabilise forms such as log(1 + x)."""
_BESIDE_ONE = {scalar.Sub: scalar.Exp | scalar.Erf, scalar.LogicalComparison: scalar.Sigmoid}
"""The same for a 1 that comes second, by what comes first, as in exp(x) − 1."""
_PLAIN = 0, 0.5, 1, 2
_INLINING, _AFTER_FUSION = "local_inline_composite_constants", 49.01


def loosened(outputs: Sequence[Variable]) -> list[Variable]:
    """Fold what is constant, and put shared variables in place of the numbers that remain."""
    graph = FunctionGraph(outputs=list(outputs), copy_inputs=False)
    MergeOptimizer().rewrite(graph)
    topo_constant_folding.rewrite(graph)
    uses = {
        (node, place)
        for node in nodes(graph.outputs)
        for place in range(len(node.inputs))
        if _is_models_number(node, place)
    }
    if len(uses) > _MOST:
        return list(outputs)
    done: dict[Variable, Variable] = {}
    for node in nodes(graph.outputs):
        op, inputs = node.op, [done.get(variable, variable) for variable in node.inputs]
        for place in (place for place in range(len(inputs)) if (node, place) in uses):
            value = inputs[place].data
            if value.dtype != bool and isinstance(op, Elemwise):
                value = value.astype(float)
                if place == 1 and _divides_safely(op, value):
                    op, value = Elemwise(scalar.mul), 1 / value
            inputs[place] = pytensor.shared(np.asarray(value), shape=value.shape)
        if op is not node.op:
            done[node.outputs[0]] = op(*inputs)
        elif inputs != node.inputs:
            rebuilt = node.clone_with_new_inputs(inputs, strict=False)
            done.update(zip(node.outputs, rebuilt.outputs, strict=True))
    return [done.get(output, output) for output in graph.outputs]


def _divides_safely(op: Elemwise, value: np.ndarray) -> bool:
    return isinstance(op.scalar_op, scalar.TrueDiv) and bool((np.abs(value) > 1e-300).all())


def _is_models_number(node: Apply, place: int) -> bool:
    number, op = node.inputs[place], operation(node.outputs[0])
    if not isinstance(number, Constant) or not isinstance(number.type, TensorType):
        return False
    varying = [v for v in node.inputs if not isinstance(v, Constant)]
    if not varying or not isinstance(node.op, Elemwise):
        return bool(varying) and number.dtype == "float64" and number.data.size > 1
    if number.dtype == "bool" or (isinstance(op, scalar.Switch) and _is_special_case(node)):
        return True
    if not any(v.dtype == "float64" for v in varying) or not np.isfinite(number.data).all():
        return False
    if number.data.size != 1:
        return True
    value, other = number.data.item(), operation(bare(varying[0]))
    if isinstance(op, scalar.Second) or (isinstance(op, scalar.Pow) and place == 1):
        return False
    if value == 1 and place == 0 and isinstance(op, scalar.Sub | scalar.TrueDiv):
        return False
    if value == 1 and any(
        isinstance(op, a) and isinstance(other, b) for a, b in _BESIDE_ONE.items()
    ):
        return False
    return not any(isinstance(op, kind) and value in kept for kind, kept in _IDIOMS.items())


def _is_special_case(switch: Apply) -> bool:
    """Say whether a switch turns on a fixed condition, such as that a Gamma's alpha is 1."""
    condition = switch.inputs[0]
    parts = condition.owner.inputs if isinstance(operation(condition), scalar.AND) else []
    return any(isinstance(part, Constant) for part in parts)


def inlining_only_plain_numbers(mode: Any) -> Any:
    """Keep the multiples of a size, which simplifying makes, out of the fused loops' code."""
    rewriter = dfs_rewriter(_inline_plain_numbers, ignore_newtrees=True)
    return mode.excluding(_INLINING).register((rewriter, _AFTER_FUSION))


@node_rewriter([Elemwise])
def _inline_plain_numbers(graph: FunctionGraph, node: Apply) -> Any:
    numbers = [v.data for v in node.inputs if isinstance(v, Constant)]
    is_plain = all(
        np.isin(np.abs(np.nan_to_num(n * 1.0, posinf=0, neginf=0)), _PLAIN).all() for n in numbers
    )
    is_fused = isinstance(node.op.scalar_op, scalar.Composite)
    return is_plain and is_fused and local_inline_composite_constants.transform(graph, node)


def emptied(graph: FunctionGraph, known: Mapping[Variable, Any]) -> tuple[FunctionGraph, list[Any]]:
    """Return a rewritten graph that takes its constants and `known` inputs first, and their values.

    Each use of a constant gets its own input, so that the form does not depend on which are equal.
    """
    order = graph.toposort()
    uses = sum(map(_is_number, (variable for node in order for variable in node.inputs)))
    values, done = dict(known), dict[Variable, Variable]()
    for node in order:
        inputs = [done.get(variable, variable) for variable in node.inputs]
        for place, variable in enumerate(inputs):
            if uses <= _MOST and _is_number(variable):
                inputs[place] = variable.type()
                values[inputs[place]] = variable.data
        done.update(zip(node.outputs, node.clone_with_new_inputs(inputs).outputs, strict=True))
    inputs = [*values, *(variable for variable in graph.inputs if variable not in known)]
    outputs = [done.get(output, output) for output in graph.outputs]
    found = FunctionGraph(inputs, outputs, clone=False)
    found.attach_feature(DestroyHandler())  # It puts the operations that work in place in order.
    arrays = {variable: np.array(v, variable.dtype, order="C") for variable, v in values.items()}
    return found, [a if isinstance(v.type, TensorType) else a[()] for v, a in arrays.items()]


def _is_number(variable: Variable) -> bool:
    is_numeric = isinstance(variable.type, TensorType | scalar.ScalarType)
    return isinstance(variable, Constant) and is_numeric
