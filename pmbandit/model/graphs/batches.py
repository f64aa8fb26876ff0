"""Turn a graph that makes one random draw into one that makes many at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pytensor.graph.basic import Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import CategoricalRV
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape, Shape_i

from pmbandit.model.graphs.basic import Interpreted, inlined, is_random, nodes, substitute
from pmbandit.model.graphs.private import Kind, kind_of

Batches = Callable[[int, np.random.Generator], list[np.ndarray]]
"""From a count and a generator to that many draws of each output, along a new first axis."""

_SHAPE_TRIALS = 16
_CATEGORICAL_KINDS = (Kind.CATEGORICAL, Kind.MIXTURE, Kind.HURDLE)


def batches(outputs: Sequence[Variable]) -> Batches:
    """Draw whole batches, which is about a hundred times as fast, or else one draw at a time."""
    count = pt.scalar("count", dtype="int64")
    try:
        many = Interpreted([count], _vectorised(inlined(outputs), count))
    except (NotImplementedError, ValueError, TypeError):
        one = Interpreted([], outputs)
        return lambda size, rng: list(map(np.array, zip(*one.repeat(size, rng=rng), strict=True)))
    return lambda size, rng: many(size, rng=rng)


def quick_on_many_rows(outputs: Sequence[Variable]) -> list[Variable]:
    """Return a graph with the same law, in which categories and mixtures are drawn all at once."""
    if not any(kind_of(node.op) in _CATEGORICAL_KINDS for node in nodes(outputs)):
        return list(outputs)
    opened = inlined(outputs)
    return list(outputs) if _draws_in_a_loop(opened) else _with_own_generators(opened)


class _QuickCategorical(CategoricalRV):
    """PyTensor's own searches for each row's category in a Python loop."""

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, p: np.ndarray, size: Any) -> np.ndarray:
        uniform = rng.random(p.shape[:-1] if size is None else size)
        return np.sum(np.expand_dims(uniform, -1) >= p.cumsum(axis=-1)[..., :-1], axis=-1)


def _draws_in_a_loop(outputs: Sequence[Variable]) -> bool:
    return any(is_random(n) and not isinstance(n.op, RandomVariable) for n in nodes(outputs))


def _vectorised(outputs: Sequence[Variable], count: Variable) -> list[Variable]:
    if _draws_in_a_loop(outputs):
        raise NotImplementedError("A loop that draws cannot be vectorised.")
    outputs, shapes = _with_known_shapes(_with_own_generators(outputs))
    stand_ins = {draw: draw.type() for draw in shapes}
    drawn: dict[Variable, Variable] = {}

    def batched(variable: Variable) -> Variable:
        (single,) = substitute([variable], stand_ins)
        needed = {v: drawn[v] for v in ancestors([single]) if v in drawn}
        return vectorize_graph(single, needed) if needed else single

    for draw, shape in shapes.items():
        parameters = [batched(parameter) for parameter in draw.owner.inputs[2:]]
        drawn[stand_ins[draw]] = _batch_of(draw, parameters, count, shape)
    results = [batched(output) for output in outputs]
    return [
        result if result.ndim > output.ndim else pt.repeat(result[None], count, axis=0)
        for result, output in zip(results, outputs, strict=True)
    ]


def _with_own_generators(outputs: Sequence[Variable]) -> list[Variable]:
    """Part the draws that shared a generator while one of them was inside another op."""
    done: dict[Variable, Variable] = {}
    for node in nodes(outputs):
        inputs = [done.get(variable, variable) for variable in node.inputs]
        if isinstance(node.op, RandomVariable):
            inputs[0] = pytensor.shared(np.random.default_rng(0))
        if type(node.op) is CategoricalRV:
            rebuilt = _QuickCategorical().make_node(*inputs)
        else:
            rebuilt = node.clone_with_new_inputs(inputs, strict=False)
        done.update(zip(node.outputs, rebuilt.outputs, strict=True))
    return [done.get(output, output) for output in outputs]


def _with_known_shapes(
    outputs: Sequence[Variable],
) -> tuple[list[Variable], dict[Variable, tuple[int, ...]]]:
    """Put constants in place of shapes, and give each draw's shape, with parents first."""
    shapes = [node.outputs[0] for node in nodes(outputs) if isinstance(node.op, Shape | Shape_i)]
    if shapes:
        first, *others = Interpreted([], shapes).repeat(_SHAPE_TRIALS)
        if not all(all(map(np.array_equal, first, other)) for other in others):
            raise NotImplementedError("A shape that varies with the draw cannot be vectorised.")
        outputs = substitute(outputs, dict(zip(shapes, map(pt.constant, first), strict=True)))
    draws = [node.outputs[1] for node in nodes(outputs) if isinstance(node.op, RandomVariable)]
    lengths = Interpreted([], [draw.shape for draw in draws])()
    return list(outputs), {d: tuple(map(int, s)) for d, s in zip(draws, lengths, strict=True)}


def _batch_of(
    draw: Variable, parameters: list[Variable], count: Variable, shape: tuple[int, ...]
) -> Variable:
    op = draw.owner.op
    size = shape[: draw.ndim - op.ndim_supp]
    aligned = []
    for new, old, core in zip(parameters, draw.owner.inputs[2:], op.ndims_params, strict=True):
        if new.ndim > old.ndim:
            if isinstance(op, CustomDistRV):
                raise NotImplementedError("A user's random= need not broadcast its parameters.")
            new = pt.expand_dims(new, tuple(range(1, 1 + len(size) + core - old.ndim)))
        aligned.append(new)
    generator = pytensor.shared(np.random.default_rng(0))
    return op.make_node(generator, (count, *size), *aligned).outputs[1]
