"""Find non-centred hierarchies, in which a group's effects are a scale times some offsets."""

from collections.abc import Collection, Iterator
from typing import Any

from pymc.distributions.transforms import ZeroSumTransform
from pytensor.graph.basic import Variable
from pytensor.scalar import Mul

from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import bare, nodes, operation


def scales_of_offsets(
    model: Any, variables: Collection[Variable]
) -> dict[Variable, list[Variable]]:
    """Map each unconstrained variable to the constrained ones that multiply it, if any do.

    A wrong guess costs a sampler some time, and cannot make its draws wrong.
    """
    found: dict[Variable, list[Variable]] = {}
    for node in nodes([*model.observed_RVs, *model.potentials]):
        if isinstance(operation(node.outputs[0]), Mul):
            factors = [each for each in _factors(node.outputs[0]) if each in variables]
            factors = [rv for rv in dict.fromkeys(factors) if rv.dtype.startswith("float")]
            offsets = [rv for rv in factors if _may_be_rescaled(model.rvs_to_transforms[rv])]
            scales = [rv for rv in factors if rv not in offsets]
            if len(offsets) == 1 and len(scales) > len(found.get(offsets[0], ())):
                found[offsets[0]] = scales
    return found


def _may_be_rescaled(transform: Any) -> bool:
    return transform is None or isinstance(transform, ZeroSumTransform)


def _factors(product: Variable) -> Iterator[Variable]:
    """Yield what a product is made of, through any indexing."""
    product = bare(product)
    if isinstance(operation(product), Mul):
        for factor in product.owner.inputs:
            yield from _factors(factor)
    elif isinstance(operation(product), compat.READS):
        yield from _factors(product.owner.inputs[0])
    else:
        yield product
