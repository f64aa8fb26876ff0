"""The prior's log density on the natural scale, for each variable apart."""

from dataclasses import replace

import numpy as np
import pymc as pm

from pmbandit.model.functions.prior import PriorDraws, is_flat
from pmbandit.model.graphs.basic import Interpreted, reads
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.layout import Layout
from pmbandit.model.meaning.parameters import Parameters, is_open


class PriorDensity:
    """It covers the proper part of θ: the variables that are not flat and have no flat ancestor."""

    def __init__(self, expressions: Expressions, parameters: Parameters) -> None:
        flat = {rv for rv in parameters.variables if is_flat(rv) or is_open(rv)}
        variables = tuple(rv for rv in parameters.variables if not flat & reads([rv]))
        self.layout = _part_of(parameters.theta_layout, {rv.name for rv in variables})
        """Where those variables lie in the vectors that the other members take and give."""
        positions = _part_of(parameters.position_layout, {rv.name for rv in variables})
        part = replace(
            parameters, variables=variables, theta_layout=self.layout, position_layout=positions
        )
        self.prior = PriorDraws(expressions, part)
        values = [expressions.natural[rv] for rv in variables]
        densities = [
            pm.logp(expressions.distribution(rv), value, warn_rvs=False)
            for rv, value in zip(variables, values, strict=True)
        ]
        self._function = Interpreted(values, expressions.on_rows(densities, {}, 2))

    def __call__(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """Return each variable's log density given its parents, by draw and independent element."""
        arrays = self.layout.unpack(values)
        results = [self._function(*draw) for draw in zip(*arrays.values(), strict=True)]
        return {
            name: np.reshape([result[place] for result in results], (len(values), -1))
            for place, name in enumerate(arrays)
        }


def _part_of(layout: Layout, names: set[str]) -> Layout:
    slots = [slot for slot in layout.slots if slot.name in names]
    values = {slot.name: np.zeros(slot.shape, slot.dtype) for slot in slots}
    return Layout.of(values, {slot.name: slot.axes for slot in slots})
