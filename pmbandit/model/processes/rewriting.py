"""Find a model's Gaussian processes, and copy it with each as a function of any row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import MvNormalRV, NormalRV

from pmbandit.errors import ModelError
from pmbandit.model.adopt.replacing import replaced
from pmbandit.model.graphs.axes import follow
from pmbandit.model.graphs.basic import (
    GRAPH_LOCK,
    Interpreted,
    bare,
    equals,
    nodes,
    operation,
    reads,
    substitute,
    without_c,
)
from pmbandit.model.graphs.private import factored_by_cholesky
from pmbandit.model.meaning.roles import is_used_as_integer
from pmbandit.model.processes.covariances import inputs_of, kernel, white_noise

PROCESSES = "_pmbandit_processes"
"""The attribute of a rewritten `pm.Model` that holds its `Process`es."""

_LARGEST_JITTER = 1e-3
"""White noise in a latent process is a jitter up to this variance."""


@dataclass(frozen=True, eq=False)
class Process:
    """A zero-mean Gaussian process. Its mean function stays in the model's own graph."""

    name: str
    covariance: Variable
    """PyMC's matrix over the rows, with its white noise."""
    inputs: tuple[Variable, ...]
    """The columns that the covariance reads."""
    path: Variable
    """Its value at each row, in the rewritten model."""
    is_marginal: bool
    """Whether it is the mean of the observed Normal called `name`, and so can be integrated out."""
    places: tuple[int, ...]
    """Where a row of the anchors holds its inputs."""
    jitter: float
    """The white noise of a latent process."""

    def kernel_at(self, cells: Variable) -> Variable:
        """Return the kernel between rows that hold its inputs side by side."""
        columns = _split(cells, self.inputs, self.covariance)
        return kernel(self.covariance, columns, columns)


@dataclass(frozen=True)
class _Found:
    """A process in the user's model: `value` is the multivariate normal that it makes."""

    name: str
    covariance: Variable
    value: Variable
    mean: Variable
    rv: Variable


def with_paths(model: Any, reward: Any = None) -> tuple[Any, Any]:
    """Return a model and its reward, with each process on the columns as a function of any row."""
    if PROCESSES in vars(model):
        return model, reward
    with GRAPH_LOCK:
        copy, replacements = _with_paths(model, tuple(model.named_vars.values()))
    if isinstance(reward, Variable) and replacements:
        (reward,) = substitute([reward], replacements)
    return copy, reward


@lru_cache(maxsize=16)
def _with_paths(model: Any, _variables: tuple[Variable, ...]) -> tuple[Any, dict[Any, Any]]:
    data = [each for each in model.data_vars if isinstance(each, SharedVariable) and each.ndim]
    found = [each for each in _over_the_rows(model) if inputs_of(each.covariance, data)]
    if not found:
        return model, {}
    _require_plain_kernels(model, found)
    inputs = [tuple(inputs_of(each.covariance, data)) for each in found]
    widths = {c: math.prod(_cell_shape(c)) for c in data if any(c in own for own in inputs)}
    owners = [None] * len(found) + [c for c, width in widths.items() for _ in range(width)]
    with without_c():
        anchors, processes, replacements = _anchors(len(owners)), [], dict[Variable, Variable]()
        for number, (each, own) in enumerate(zip(found, inputs, strict=True)):
            places = tuple(place for place, column in enumerate(owners) if column in set(own))
            used = anchors[anchors[:, number].nonzero()[0]]
            across = _split(used[:, list(places)], own, each.covariance)
            path = kernel(each.covariance, {c: c for c in own}, across) @ used[:, number]
            is_marginal = each.rv in model.observed_RVs
            jitter = 0.0 if is_marginal else _jitter(each, model)
            processes.append(
                Process(each.name, each.covariance, own, path, is_marginal, places, jitter)
            )
            replacements |= _replacement(model, each, path, replacements)
        copy, replacements = replaced(model, replacements, [each.rv for each in found])
        for name in (each.name for each in processes if each.is_marginal):
            if f"{name}_mean" not in copy.named_vars:  # PyMC gives this function no name.
                mean, _ = copy[name].owner.op.dist_params(copy[name].owner)
                dims = copy.named_vars_to_dims.get(name)
                pm.Deterministic(f"{name}_mean", mean, model=copy, dims=dims)
        copy.register_rv(anchors, "_".join([*(each.name for each in found), "anchors"]))
    vars(copy)[PROCESSES] = tuple(processes)
    return copy, replacements


def _split(
    cells: Variable, columns: Sequence[Variable], covariance: Variable
) -> dict[Variable, Variable]:
    """Read a matrix that holds some columns side by side as a value for each of them."""
    values, start = {}, 0
    for column in columns:
        shape = _cell_shape(column)
        block = cells[:, start : start + math.prod(shape)]
        block = block.reshape((cells.shape[0], *shape)) if len(shape) > 1 else block
        # A placeholder of integers does not by itself make an input whole.
        is_whole = column.dtype == "bool" or is_used_as_integer(column, nodes([covariance]))
        values[column] = (block if shape else block[:, 0]).astype(
            column.dtype if is_whole else "float64"
        )
        start += math.prod(shape)
    return values


def _cell_shape(column: Variable) -> tuple[int, ...]:
    return tuple(column.get_value(borrow=True).shape[1:])


def _anchors(width: int) -> Variable:
    """Each row is an anchor: its weight in each process, and then its inputs.

    The number of rows is left open. The distribution only gives the model's checks a value to try.
    """
    anchors = pm.Normal.dist(size=(pytensor.shared(1), width))
    anchors.tag.is_open = True
    return anchors


def _over_the_rows(model: Any) -> Iterator[_Found]:
    """Yield each multivariate normal that has an entry for each row, those it reads first."""
    outputs = [*model.observed_RVs, *model.potentials]
    order, is_standard = list(nodes(outputs)), _standard_normals(model)
    for node in order:
        value = node.outputs[-1]
        if isinstance(node.op, MvNormalRV) and value in model.basic_RVs and value.ndim == 1:
            mean, covariance = node.op.dist_params(node)
            # PyMC broadcasts the mean to the matrix's size, which would read the whole matrix.
            mean = mean.owner.inputs[1] if isinstance(operation(mean), scalar.Second) else mean
            found = _Found(value.name, covariance, value, mean, value)
        elif isinstance(node.op, Dot) and (rv := bare(node.inputs[1])) in is_standard:
            if (covariance := factored_by_cholesky(node.inputs[0])) is None:
                continue
            name = rv.name.removesuffix("_rotated_")
            found = _Found(name, covariance, value, pt.zeros(()), rv)
        else:
            continue
        if value in outputs or any((o, 0) in follow(value, 0, order).sure for o in outputs):
            yield found


def _standard_normals(model: Any) -> set[Variable]:
    normals = (rv for rv in model.free_RVs if type(rv.owner.op) is NormalRV and rv.ndim == 1)
    return {rv for rv in normals if all(map(equals, rv.owner.op.dist_params(rv.owner), (0, 1)))}


def _require_plain_kernels(model: Any, found: Sequence[_Found]) -> None:
    for rv in (rv for rv in model.free_RVs if not rv.dtype.startswith("float")):
        raise ModelError(
            f"{rv.name!r} is discrete, which the sampler of the Gaussian process {found[0].name!r} "
            "cannot draw. Sum it out, or write the process with pm.gp.HSGP."
        )
    for each in found:
        read = reads([each.covariance], stop=model.basic_RVs)
        for other in (rv for rv in [*(f.rv for f in found), *model.observed_RVs] if rv in read):
            raise ModelError(
                f"The kernel of {each.name!r} reads {other.name!r}, which has a value for each "
                "row. Use pm.gp.HSGP for one of the two."
            )
        if each.rv in model.observed_RVs:
            continue
        for rv in (rv for rv in model.free_RVs if each.rv in reads(rv.owner.inputs)):
            raise ModelError(
                f"The prior of {rv.name!r} reads the Gaussian process {each.name!r}. Integrate "
                "that variable out, or write the process with pm.gp.HSGP."
            )


def _jitter(latent: _Found, model: Any) -> float:
    noise = white_noise(latent.covariance)
    if reads([noise]).isdisjoint([*model.free_RVs, *model.data_vars]):
        jitter = float(Interpreted([], [noise])()[0].max())
        if jitter <= _LARGEST_JITTER:
            return jitter
    raise ModelError(
        f"The latent process {latent.name!r} has white noise, which gives each row an effect of "
        "its own and a new row none. Put that noise in the likelihood, as pm.NegativeBinomial or "
        "gp.Marginal does."
    )


def _replacement(
    model: Any, found: _Found, path: Variable, earlier: Mapping[Variable, Variable]
) -> dict[Variable, Variable]:
    value = substitute([found.mean], earlier)[0] + path
    if found.rv in model.observed_RVs:
        value = pm.Normal.dist(value, pt.sqrt(white_noise(found.covariance)))
    # A product of a matrix and a vector has an axis of length 1.
    return {found.value: value if found.value.ndim == 1 else value[:, None]}
