"""Work out which `pm.Data` are columns, and what each column may hold."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor import scalar
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.math import Sum
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape
from pytensor.tensor.type import TensorType

from pmbandit.errors import ModelError
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.axes import follow, indexed_axes
from pmbandit.model.graphs.basic import bare, equals, nodes, operation, reads
from pmbandit.model.graphs.private import TAKE_COUNTS
from pmbandit.model.graphs.python_ops import is_typed
from pmbandit.model.meaning.hsgp import frozen_domains
from pmbandit.rows.labels import Axis, labels
from pmbandit.rows.schema import Column


@dataclass(frozen=True)
class Roles:
    """A model's per-row data, and the terms that read it."""

    columns: dict[Variable, Column]
    likelihood_potentials: dict[Variable, Variable]
    """From each Potential that reads a column to its value for each row."""
    row_dims: frozenset[str]


def find_roles(model: Any, rewards: Sequence[Variable], readings: Mapping[str, str]) -> Roles:
    """Find the columns: the data whose first axis is that of the outcomes or of the reward."""
    for variable in [*model.data_vars, *model.basic_RVs]:
        if not isinstance(variable.type, TensorType):
            raise ModelError(
                f"{variable.name!r} is not a dense tensor. Hold it in a pm.Data, as from its "
                ".toarray(), or index a variable by a column in place of a sparse product."
            )
    potentials = {potential: _before_sum(potential) for potential in model.potentials}
    observations = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    # A user's logp may read columns that are not among the distribution's parameters.
    custom = [
        pm.logp(rv, value)
        for rv, value in zip(model.observed_RVs, observations, strict=True)
        if isinstance(rv.owner.op, CustomDistRV)
    ]
    targets = [*model.observed_RVs, *custom, *rewards]
    everything = [*targets, *potentials.values(), *observations, *model.free_RVs]
    order = list(nodes(everything))
    flows = {data: follow(data, 0, order) for data in _changeable_data(model)}
    outcomes = [data for rv in model.observed_RVs for data in _outcome_data(model, rv)]

    found = {d for d, flow in flows.items() if any((t, 0) in flow.sure for t in targets)}
    found |= set(outcomes)
    lengths = {_length(data) for data in outcomes or found}
    read, direct = reads(everything), reads(targets, stop=model.free_RVs)
    for data, flow in flows.items():
        is_possible = any((t, 0) in flow.possible for t in [*targets, *potentials.values()])
        if (is_possible or data not in read) and _length(data) in lengths:
            found.add(data)
        elif _length(data) <= 1 and data in direct and any(v in targets for v, _ in flow.possible):
            found.add(data)  # As a constant, its one row would broadcast to every row.

    per_row = {p: term for p, term in potentials.items() if found & reads([term], model.free_RVs)}
    for data, flow in flows.items():
        if any((term, 0) in flow.sure for term in per_row.values()):
            found.add(data)
    if not outcomes:
        outcomes = list(found & (reads(per_row.values()) - reads(rewards)))
    if not outcomes:
        raise ModelError(
            "The model has no outcome to learn from. Put the outcomes in a pm.Data and observe "
            "it, as in y = pm.Data('y', np.zeros(0)) and pm.Normal('obs', mu, 1, observed=y)."
        )

    columns: dict[Variable, Column] = {}
    indexed, domains = picked_axes(model, order), frozen_domains(found, order, model.basic_RVs)
    for data in (data for data in model.data_vars if data in found):
        is_flag = data.dtype == "bool" and data not in outcomes
        declared = getattr(data.tag, "labels", ())  # As `with_columns` finds them.
        reading, axes = readings.get(data.name), indexed.get(data, [])
        own_labels = declared or _labels(data.name, axes, reading)
        column = Column(
            data.name,
            start=sum(column.width for column in columns.values()),
            shape=data.get_value(borrow=True).shape[1:],
            is_outcome=data in outcomes,
            levels=len(declared) or None,
            is_integer=is_flag or bool(declared) or _needs_integers(model, data, order),
            is_flag=is_flag,
            labels=own_labels,
            coords=() if own_labels else _coords(axes),
            has_stated_positions=reading == "positions",
            axes=axes_of(model, data)[1:],
            domain=domains.get(data) or getattr(data.tag, "domain", None),
        )
        names = column.axes[0].names if data.ndim == 2 else ()
        names = names if names and isinstance(names[0], str) else ()
        taken = {other.name for other in found}.union(*(c.part_names for c in columns.values()))
        columns[data] = replace(column, part_names=() if taken & set(names) else names)
    dims = model.named_vars_to_dims
    named = [v for v in [*columns, *model.observed_RVs] if model.named_vars.get(v.name) is v]
    row_dims = {dims[v.name][0] for v in named if dims.get(v.name)}
    _check_readings(readings, list(columns.values()), [data.name for data in indexed])
    return Roles(columns, per_row, frozenset(row_dims - {None}))


def _changeable_data(model: Any) -> list[Variable]:
    return [data for data in model.data_vars if isinstance(data, SharedVariable) and data.ndim]


def _length(data: Variable) -> int:
    return len(data.get_value(borrow=True))


def _before_sum(potential: Variable) -> Variable:
    """Return what each row adds to a Potential that is made of sums over the rows."""
    try:
        return _summand(potential) if potential.ndim == 0 else potential
    except NotImplementedError:
        return potential


def _summand(total: Variable) -> Variable:
    total = bare(total)
    op, inputs = operation(total), total.owner.inputs if total.owner else []
    if isinstance(op, Sum):
        return (
            inputs[0].sum(axis=tuple(range(1, inputs[0].ndim))) if inputs[0].ndim > 1 else inputs[0]
        )
    if (
        isinstance(op, compat.READS)
        and isinstance(operation(inputs[0]), Shape)
        and equals(inputs[1], 0)
    ):
        return pt.ones(total)  # The number of rows, as in n * log(sigma).
    if isinstance(op, scalar.Add | scalar.Sub | scalar.Neg):
        return total.owner.op(*map(_summand, inputs))
    places = range(len(inputs) if isinstance(op, scalar.Mul) else isinstance(op, scalar.TrueDiv))
    for place in places:
        with suppress(NotImplementedError):
            return total.owner.op(*inputs[:place], _summand(inputs[place]), *inputs[place + 1 :])
    raise NotImplementedError


def _outcome_data(model: Any, rv: Variable) -> list[Variable]:
    read = reads([model.rvs_to_values[rv]])
    found = [data for data in _changeable_data(model) if data in read]
    if not found:
        raise ModelError(
            f"{rv.name!r} observes fixed values, so it cannot take new rows. Pass "
            "pb.with_columns(model, data), with the table that the model was built on. That puts "
            "each of its arrays in a pm.Data."
        )
    return found


def _needs_integers(model: Any, data: Variable, order: list[Apply]) -> bool:
    """Say whether a column is a discrete outcome, an index, a count or a Python op's integer.

    Any other column is taken as float64, even if its placeholder happened to hold integers.
    """
    for rv in model.observed_RVs:
        if bare(model.rvs_to_values[rv]) is data:
            return not rv.dtype.startswith("float")
    return is_used_as_integer(data, order)


def is_used_as_integer(data: Variable, order: Iterable[Apply]) -> bool:
    integers = set() if data.dtype.startswith("float") else {data}
    for node in order:
        picks = indexed_axes(node) if isinstance(node.op, compat.READS + compat.WRITES) else []
        if any(index in integers or bare(index) is data for _, index in picks):
            return True
        if is_typed(node) and integers.intersection(node.inputs):
            return True
        output = node.outputs[-1]
        is_whole = str(getattr(output.type, "dtype", "")).startswith(("int", "uint"))
        if is_whole and integers & reads([output], stop=node.inputs):
            is_random = isinstance(node.op, RandomVariable | SymbolicRandomVariable)
            if is_random and node.op.name in TAKE_COUNTS:
                return True
            if isinstance(operation(output), scalar.basic.UnaryBitOp | scalar.basic.BinaryBitOp):
                return True
            if not is_random:
                integers.add(output)
    return False


def axes_of(model: Any, variable: Variable) -> tuple[Axis, ...]:
    """Return a variable's dims, with their coords where no two of those are equal."""
    dims = (*(model.named_vars_to_dims.get(variable.name) or ()), *[None] * variable.ndim)
    coords = (tuple(model.coords.get(dim) or ()) for dim in dims[: variable.ndim])
    return tuple(
        Axis(d, c if len(set(c)) == len(c) else ()) for d, c in zip(dims, coords, strict=False)
    )


def picked_axes(model: Any, order: list[Apply]) -> dict[Variable, list[Axis]]:
    """Find the axes with coords that each column indexes."""
    found: dict[Variable, list[Axis]] = {}
    for variable in model.named_vars.values():
        for place, axis in enumerate(axes_of(model, variable)):
            for index in (
                follow(variable, place, order, in_place=True).indices if axis.labels else ()
            ):
                found.setdefault(bare(index), []).append(axis)
    return found


def _labels(name: str, axes: Sequence[Axis], reading: str | None) -> tuple[Any, ...]:
    """Return the labels that a column's values may be, where they are beyond doubt."""
    options = {axis.names for axis in axes if axis.names}
    if reading == "labels" and not options:
        options = {axis.labels for axis in axes}
        if len(options) != 1 or not all(np.asarray(o).dtype.kind in "biuf" for o in options):
            raise ModelError(
                f"For the numbers in {name!r} to be labels, it must index dims that all have the "
                "same numeric coords."
            )
        return Axis(labels=labels(options.pop())).names
    return options.pop() if len(options) == 1 else ()


def _coords(axes: Sequence[Axis]) -> tuple[Any, ...]:
    """Return the first coords that are not just the positions."""
    return next((a.labels for a in axes if [*a.labels] != [*range(len(a.labels))]), ())


def _check_readings(
    readings: Mapping[str, str], columns: Sequence[Column], indexing: Sequence[str]
) -> None:
    known = {column.name: column for column in columns if column.name in indexing}
    for name, reading in readings.items():
        if name not in known:
            raise ModelError(
                f"with_numbers names {name!r}, but the columns that index a dim with coords are "
                f"{list(known)}."
            )
        if known[name].has_number_labels != (reading == "labels"):
            raise ModelError(
                f"Numbers in {name!r} cannot be {reading}, since its labels are "
                f"{list(known[name].labels[:20])}. Give those as they are."
            )
