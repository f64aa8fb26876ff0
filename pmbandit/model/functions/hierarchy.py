"""Hierarchies: which variables are the children of others, and where their parents put them.

In a centred hierarchy, a small scale squeezes its group into a funnel's neck. A sampler gets down
it by moving a parent while each child stays as many of its prior's scales from its location.
In a non-centred one, rows that pin down `scale * offset` bend the posterior into a thin ridge. A
sampler gets along it by moving the scale while that product stays as it is.

Both are one move, given a location and a scale for each child. Any that depend on the parents alone
keep it exact, and good ones make it fast.
"""

import math
from functools import cached_property
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.distributions.timeseries import RandomWalkRV
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import Variable

from pmbandit.model.functions import native
from pmbandit.model.graphs.basic import reads, substitute
from pmbandit.model.graphs.centring import Centred
from pmbandit.model.graphs.constants import loosened
from pmbandit.model.graphs.indexing import guarded
from pmbandit.model.graphs.offsets import scales_of_offsets
from pmbandit.model.graphs.rewrites import without_blas
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.parameters import Parameters


class Hierarchy:
    def __init__(self, expressions: Expressions, parameters: Parameters) -> None:
        self._expressions, self._parameters = expressions, parameters
        variables, parents = parameters.variables, set()
        generations: dict[Variable, int] = {}
        for rv in (rv for rv in expressions.model.free_RVs if rv in variables):
            read = reads(rv.owner.inputs, stop=variables).intersection(variables)
            is_apart = isinstance(expressions.model.rvs_to_transforms[rv], Centred)
            if read and rv.dtype.startswith("float") and not is_apart:
                generations[rv] = 1 + max(generations.get(parent, 0) for parent in read)
                parents |= read
        self.is_centred = bool(generations)
        self._children = set(generations)
        self._scales = {} if self.is_centred else self._scales_of_offsets()
        for offset, scales in self._scales.items():
            generations[offset] = 1
            parents.update(scales)
        slots = zip(variables, parameters.position_layout.slots, strict=True)
        self.parents = [slot for rv, slot in slots if rv in parents]
        self.depth: int = max(generations.values(), default=0)
        """The number of generations of children; 0 if there is no hierarchy."""

    def _scales_of_offsets(self) -> dict[Variable, list[Variable]]:
        """Map each offset to the scales that multiply it and are scalars, or have its shape."""
        parameters = self._parameters
        natural, moved = (
            {slot.name: slot.shape for slot in layout.slots}
            for layout in (parameters.theta_layout, parameters.position_layout)
        )
        found = scales_of_offsets(self._expressions.model, parameters.variables)
        fitting = {
            offset: [rv for rv in scales if natural[rv.name] in ((), (1,), moved[offset.name])]
            for offset, scales in found.items()
        }
        return {offset: scales for offset, scales in fitting.items() if scales}

    @cached_property
    def conditional_priors(self) -> Any:
        """The C function that gives, in a gradient's place, every location and then every scale."""
        expressions, parameters = self._expressions, self._parameters
        layout, position = parameters.position_layout, parameters.position
        values = [expressions.model.rvs_to_values[rv] for rv in parameters.variables]
        pieces = dict(zip(values, layout.split(position), strict=True))
        with native.compiling():
            locations_and_scales = [
                self._location_and_scale(rv, slot.shape)
                for rv, slot in zip(parameters.variables, layout.slots, strict=True)
            ]
            locations, scales = (
                pt.concatenate(
                    [
                        pt.broadcast_to(pt.cast(part, "float64"), slot.shape).ravel()
                        for part, slot in zip(parts, layout.slots, strict=True)
                    ]
                )
                for parts in zip(*locations_and_scales, strict=True)
            )
            is_usable = (pt.abs(locations) < math.inf) & (scales > 0) & (scales < math.inf)
            both = pt.concatenate(
                [pt.where(is_usable, locations, 0.0), pt.where(is_usable, scales, 1.0)]
            )
            outputs = substitute(expressions.on_rows(expressions.detach([both]), {}, 2), pieces)
            outputs = rewrite_pregrad(loosened(without_blas(guarded(outputs, [], math.nan))))
            zero = pt.zeros((), dtype="float64")
            return native.CFunction([position], [zero, zero, *outputs], None)

    def _location_and_scale(self, rv: Variable, shape: tuple[int, ...]) -> tuple[Any, Any]:
        """Return a child's location and scale, by its parents' value variables.

        A centred child's scale is the inverse of the density at the location, which is right up to
        a constant for every location-scale family, and near enough for the others.
        """
        model = self._expressions.model
        if rv in self._scales:
            (product,) = model.replace_rvs_by_values([math.prod(self._scales[rv])])
            return 0.0, 1 / pt.abs(product if shape else product.sum())
        if rv not in self._children:
            return 0.0, 1.0
        value, transform = model.rvs_to_values[rv], model.rvs_to_transforms[rv]
        try:
            location = support_point(rv)
        except NotImplementedError:
            return 0.0, 1.0
        location = location if transform is None else transform.forward(location, *rv.owner.inputs)
        (location,) = model.replace_rvs_by_values([location])
        location = pt.specify_shape(pt.broadcast_to(location, shape), shape).astype(value.dtype)
        (log_density,) = substitute(model.logp([rv], sum=False), {value: location})
        joint = shape[log_density.ndim :]
        log_density = pt.shape_padright(log_density, len(joint))
        if not (isinstance(rv.owner.op, RandomWalkRV) and len(joint) == 1 and joint[0] > 1):
            return location, pt.exp(-log_density / pt.prod(pt.as_tensor([1.0, *joint])))
        # A walk shrinks towards its own first value, wherever the rows have put that.
        is_step = pt.arange(joint[0]) > 0
        location = is_step * (location - location[..., :1] + value[..., :1])
        return location, pt.where(is_step, pt.exp(-log_density / (joint[0] - 1)), 1.0)
