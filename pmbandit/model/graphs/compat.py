"""The differences between PyMC 5 and PyMC 6."""

from collections.abc import Mapping
from typing import Any

import pymc as pm
import xarray as xr
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor import subtensor
from pytensor.tensor.type_other import NoneTypeT, SliceType

IS_PYMC_5 = pm.__version__.startswith("5.")

MODEL_TYPE = pm.Model if IS_PYMC_5 else pm.model.core.BaseModel

FUSES_SUMS = not IS_PYMC_5
"""Whether a sum of elementwise terms compiles to one loop, with no array between."""

READS: tuple[type, ...] = (subtensor.Subtensor, subtensor.AdvancedSubtensor)
WRITES: tuple[type, ...] = (subtensor.IncSubtensor, subtensor.AdvancedIncSubtensor)
if IS_PYMC_5:
    READS += (subtensor.AdvancedSubtensor1,)
    WRITES += (subtensor.AdvancedIncSubtensor1,)


def indices(node: Apply) -> list[Any]:
    """Return an indexing node's entries: a variable, a slice, or None for a new axis."""
    inputs = node.inputs[1 if isinstance(node.op, READS) else 2 :]
    if hasattr(node.op, "idx_list"):
        return list(subtensor.indices_from_subtensor(inputs, node.op.idx_list))
    return [_entry(index) for index in inputs]


def _entry(index: Variable) -> Any:
    if isinstance(index.type, SliceType):
        return slice(*map(_entry, index.owner.inputs)) if index.owner else index.data
    return None if isinstance(index.type, NoneTypeT) else index


def joined_axis(node: Apply) -> int | None:
    """Return the axis along which a `Join` concatenates, or None if it is not fixed."""
    axis = getattr(node.inputs[0], "data", None) if IS_PYMC_5 else node.op.axis
    return None if axis is None else int(axis) % node.outputs[0].ndim


def inner_graph(op: Any) -> tuple[list[Variable], list[Variable]]:
    """Return the inputs and outputs of an op's inner graph, as one that can be rebuilt."""
    if not hasattr(op.fgraph, "bind"):
        return list(op.inner_inputs), list(op.inner_outputs)
    inputs = [variable.type() for variable in op.inner_inputs]
    return inputs, list(op.fgraph.bind(inputs))


def inference_data(groups: Mapping[str, xr.Dataset]) -> Any:
    """Wrap datasets in the container that `pm.sample` returns."""
    if IS_PYMC_5:
        import arviz as az

        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(groups)
