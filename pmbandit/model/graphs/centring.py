"""A transform that only shifts a variable, by an amount that other variables set."""

from typing import Any

import pytensor.tensor as pt
from pymc.logprob.transforms import Transform
from pytensor.graph.basic import Variable


class Centred(Transform):
    """Lets samplers move in the intercept of centred predictors, which the slopes barely affect.

    The prior's parameter at `place` is `location` less the slopes' share. The position is the
    variable plus that share, so its own prior has `location` whatever the slopes are.
    """

    name = "centered"

    def __init__(self, location: Any, place: int) -> None:
        self.location, self.place = location, place

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return value + self._shift(inputs)

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return value - self._shift(inputs)

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.zeros_like(value)

    def _shift(self, inputs: tuple[Variable, ...]) -> Variable:
        return self.location - inputs[2 + self.place]  # The generator and the size come first.
