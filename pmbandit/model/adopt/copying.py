"""Copy a model with other variables in place of its arrays, and its number of rows set free."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Alloc, AllocEmpty, ARange, MakeVector
from pytensor.tensor.math import Sum
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, SpecifyShape

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.axes import follow
from pmbandit.model.graphs.basic import bare, inner_outputs, nodes
from pmbandit.model.graphs.python_ops import is_typed


class RowAxes:
    """Which axes of a model's variables run along its `count` rows."""

    def __init__(self, model: Any, count: int) -> None:
        self.model, self.count = model, count
        self.observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
        self.outputs = [*model.basic_RVs, *model.deterministics, *model.potentials, *self.observed]
        self.order = list(nodes(self.outputs))

    @cached_property
    def likelihood(self) -> list[Variable]:
        """The variables whose first axis is that of the rows, and which the density reads."""
        summed = [n.inputs[0] for n in nodes(self.model.potentials) if isinstance(n.op, Sum)]
        terms = [v for v in [*self.model.potentials, *summed] if self._may_be_rows(v)]
        return [*self.model.observed_RVs, *self.observed, *terms]

    def reaches(self, variable: Variable, axis: int, targets: Sequence[Variable] = ()) -> bool:
        """Say whether an axis becomes the first of a target, or of any per-row variable."""
        targets = targets or [
            *self.likelihood,
            *filter(self._may_be_rows, self.model.deterministics),
        ]
        flow = follow(variable, axis, self.order)
        return any((target, 0) in flow.possible for target in targets)

    def _may_be_rows(self, variable: Variable) -> bool:
        """Say whether it is as long as the rows, and reads an array that the likelihood reads."""
        if not variable.ndim or variable.type.shape[0] not in (None, self.count):
            return False
        return any(
            self.count in np.shape(value_of(v)) for v in ancestors([variable], self.model.basic_RVs)
        )


def value_of(variable: Variable) -> Any:
    """Return the array that a constant or a `pm.Data` holds."""
    if not isinstance(variable.type, pt.TensorType):
        return None
    if isinstance(variable, SharedVariable):
        return variable.get_value(borrow=True)
    return variable.data if isinstance(variable, Constant) else None


def copied(
    rows: RowAxes,
    replacements: Mapping[Variable, Variable],
    columns: Mapping[Variable, Sequence[tuple[str, Sequence[Any]]]],
    length: Variable,
) -> Any:
    """Return a new model, which shares nothing that can change with the old one.

    Parameters
    ----------
    replacements
        From variables of the old graph to expressions of the new `columns`.
    columns
        Named shared variables, each with the dim and the coords of its axes after the first.
    length
        The number of rows, as an expression.
    """
    old, taken = rows.model, {column.name for column in columns}
    dims = {dim: _unused(dim, "_dim", taken) for dim in old.coords}
    firsts = [(old.named_vars_to_dims.get(rv.name) or (None,))[0] for rv in old.observed_RVs]
    row_dim = next((dims[dim] for dim in firsts if dim), None)
    model, done = pm.Model(check_bounds=old.check_bounds, model=None), dict(replacements)
    for dim, values in old.coords.items():
        size = old.dim_lengths[dim]
        is_free = isinstance(size, SharedVariable) or dims[dim] == row_dim
        model.add_coord(
            dims[dim], values, length=int(size.eval(mode="FAST_COMPILE")) if is_free else size
        )
        if isinstance(size, SharedVariable):
            done[size] = model.dim_lengths[dims[dim]]
    for column, axes in columns.items():
        model.add_coords(dict(axes))
        named = (row_dim, *(dim for dim, _ in axes), *[None] * column.ndim)[: column.ndim]
        model.register_data_var(column, named if any(named) else None)
    for variable in ancestors([*rows.outputs, *old.data_vars], done):
        if isinstance(variable, SharedVariable) and variable not in done:
            done[variable] = copy.deepcopy(variable)

    def freed(node: Apply, inputs: list[Variable]) -> list[Variable]:
        def is_rows(axis: int, size: Variable) -> bool:
            return _is_count(size, rows.count) and any(rows.reaches(v, axis) for v in node.outputs)

        return _with_sizes(node, inputs, lambda a, size: length if is_rows(a, size) else size)

    _rebuild(rows.outputs, done, freed, rows.count)
    taken |= {*model.coords, *old.named_vars}
    for name, variable in old.named_vars.items():
        if variable in replacements:
            continue
        new, named = done.get(variable, variable), old.named_vars_to_dims.get(name)
        if new is variable or new.name not in (None, name):
            new = new.copy() if variable not in old.basic_RVs else new
        new.name = _unused(name, "_", taken) if name in model.named_vars else name
        register(model, old, variable, new, named and tuple(map(dims.get, named)), done)
    return model


def _unused(name: str, suffix: str, taken: set[str]) -> str:
    return _unused(name + suffix, suffix, taken) if name in taken else name


def register(model: Any, old: Any, variable: Variable, new: Variable, dims: Any, done: Any) -> None:
    """Give `new` the role in `model` that `variable` has in `old`."""
    if variable in old.data_vars:
        model.register_data_var(new, dims)
        return
    if variable in old.free_RVs:
        transform, start = old.rvs_to_transforms[variable], old.rvs_to_initial_values[variable]
        model.free_RVs.append(new)
        model.create_value_var(new, transform=transform, default_transform=None)
        model.set_initval(new, done.get(start, start) if isinstance(start, Variable) else start)
    elif variable in old.observed_RVs:
        value = old.rvs_to_values[variable]
        new.tag.observations = done.get(value, value)
        model.observed_RVs.append(new)
        options = {"transform": None, "default_transform": None}
        model.create_value_var(new, value_var=new.tag.observations, **options)
    else:
        (model.potentials if variable in old.potentials else model.deterministics).append(new)
    model.add_named_variable(new, dims)


def _with_sizes(node: Apply, inputs: list[Variable], size_of: Callable[..., Any]) -> list[Variable]:
    """Pass each input that gives the length of an output's axis through `size_of(axis, size)`."""
    op = node.op
    if isinstance(op, Alloc | AllocEmpty):
        first = int(isinstance(op, Alloc))
        return [*inputs[:first], *(size_of(*pair) for pair in enumerate(inputs[first:]))]
    if isinstance(op, ARange):
        return [inputs[0], size_of(0, inputs[1]), inputs[2]]
    shape = node.inputs[1] if isinstance(op, Reshape) else None
    op = getattr(op, "base_rv_op", op)  # A Truncated's inputs start with those of its base.
    if isinstance(op, RandomVariable) or getattr(op, "extended_signature", None):
        shape = op.size_param(node)
    if shape is None or not getattr(shape.type, "ndim", 0) or not shape.type.shape[0]:
        return inputs
    place = node.inputs.index(shape)
    sizes = _entries(inputs[place], shape.type.shape[0])
    freed = [size_of(*pair) for pair in enumerate(sizes)]
    if all(new is old for new, old in zip(freed, sizes, strict=True)):
        return inputs
    return [*inputs[:place], pt.stack(freed).astype("int64"), *inputs[place + 1 :]]


def _entries(shape: Variable, count: int) -> list[Variable]:
    source = bare(shape)
    if isinstance(source, Constant):
        return [pt.constant(size) for size in source.data.ravel()]
    is_listed = source.owner and isinstance(source.owner.op, MakeVector)
    return list(source.owner.inputs) if is_listed else [shape[place] for place in range(count)]


def _rebuild(
    outputs: Sequence[Variable], done: dict[Variable, Variable], freed: Any, count: int
) -> None:
    """Clone every node into `done`, so that static shapes are worked out afresh."""
    for node in nodes(outputs):
        if node.outputs[0] in done:
            continue
        op, inputs = node.op, [done.get(variable, variable) for variable in node.inputs]
        inputs = freed(node, inputs)
        if is_typed(node):
            inputs = [new.astype(old.dtype) for new, old in zip(inputs, node.inputs, strict=True)]
        pairs = zip(node.inputs, inputs, strict=True)
        is_looser = not all(old.type.is_super(new.type) for old, new in pairs)
        if isinstance(op, MinibatchRandomVariable) and _is_count(node.inputs[1], count):
            rebuilt = inputs[:1]  # It scales by 1 on these rows, and must on others.
        elif isinstance(op, SpecifyShape) and is_looser:
            sizes = [None if _is_count(size, count) else size for size in inputs[1:]]
            rebuilt = [pt.specify_shape(inputs[0], sizes)]
        elif isinstance(op, SymbolicRandomVariable) and not all(map(_is_same, node.inputs, inputs)):
            rebuilt = _loosened(op, inputs, count).make_node(*inputs).outputs
        elif hasattr(op, "build_inner_graph"):
            rebuilt = op(*inputs, return_list=True)
        elif isinstance(op, OpFromGraph) and is_looser:
            rebuilt = inner_outputs(node)
            _rebuild(rebuilt, done, freed, count)
            rebuilt = [done.get(variable, variable) for variable in rebuilt]
        else:
            rebuilt = op.make_node(*inputs).outputs
        done.update(zip(node.outputs, rebuilt, strict=True))


def _is_count(size: Variable, count: int) -> bool:
    is_scalar = getattr(size.type, "ndim", None) == 0
    return is_scalar and bool(pt.get_scalar_constant_value(size, raise_not_constant=False) == count)


def _is_same(old: Variable, new: Variable) -> bool:
    return old.type == new.type and isinstance(old, Constant) == isinstance(new, Constant)


def _loosened(op: Any, inputs: Sequence[Variable], count: int) -> Any:
    """Return a distribution's op with its inner graph built again on inputs of these types."""
    inner, outputs = compat.inner_graph(op)
    done = {old: new.type() for old, new in zip(inner, inputs, strict=True)}
    lengths = [
        done[old].shape[0] for old in inner if getattr(old.type, "shape", ())[:1] == (count,)
    ]

    def size_of(axis: int, size: Variable) -> Variable:
        return lengths[0] if lengths and axis == 0 and _is_count(size, count) else size

    _rebuild(outputs, done, lambda node, inputs: _with_sizes(node, inputs, size_of), count)
    loose = copy.copy(op)
    graph = [done[variable] for variable in inner], [done.get(each, each) for each in outputs]
    OpFromGraph.__init__(loose, *graph, inline=op.is_inline, name=op.name, on_unused_input="ignore")
    return loose
