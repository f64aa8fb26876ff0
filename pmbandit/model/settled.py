"""A model's reward and outcomes, when Deterministics are given values in place of their parents."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.ops import ViewOp
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc

from pmbandit.model.compiled import CompiledModel
from pmbandit.model.functions.forward import OutcomeDraws
from pmbandit.model.graphs.basic import Interpreted, bare, operation, reads, substitute, unpadded


class Settled:
    """Its functions take θ, of which the settled parts are not read, and then a value for each."""

    def __init__(self, model: CompiledModel, variables: Sequence[Variable]) -> None:
        self._model, self._variables = model, variables
        self._inputs = [pt.tensor(dtype=each.dtype, shape=each.type.shape) for each in variables]
        self._replacements = dict(zip(variables, self._inputs, strict=True))
        for variable, placeholder in zip(variables, self._inputs, strict=True):
            # The model may go on with the expression that it handed to `pm.Deterministic`.
            inner = unpadded(variable)
            if inner.ndim == variable.ndim:
                self._replacements[inner] = placeholder

    def read_by_reward(self) -> list[str]:
        """Name the free variables that the reward still depends on."""
        return self._read_by([self._model.reward_variable])

    def read_by_outcomes(self) -> list[str]:
        return self._read_by(_parameters_of_outcomes(self._model))

    def _read_by(self, outputs: Sequence[Variable]) -> list[str]:
        source = self._model.source
        read = reads(outputs, stop=[*self._replacements, *source.basic_RVs])
        return [rv.name for rv in source.free_RVs if rv in read and rv not in self._replacements]

    def rewards(
        self, theta: np.ndarray, values: Sequence[np.ndarray], rows: np.ndarray
    ) -> np.ndarray:
        free_values = self._model.layout.unpack(theta).values()
        columns = self._model.schema.split(np.nan_to_num(rows))
        return self._reward(*free_values, *values, *columns)[0].astype(float).ravel()

    @cached_property
    def _reward(self) -> Interpreted:
        model, expressions = self._model, self._model.expressions
        outputs = expressions.given_theta(substitute([model.reward_variable], self._replacements))
        inputs = [*model.parameters.natural_values, *self._inputs, *expressions.inputs.values()]
        return Interpreted(inputs, outputs)

    @cached_property
    def draw_outcomes(self) -> OutcomeDraws:
        model = self._model
        return OutcomeDraws(model.expressions, model.parameters, model.schema, self._replacements)


def shape_of(model: CompiledModel, variable: Variable) -> tuple[int | None, ...]:
    """Return a variable's shape, with None for the number of rows."""
    expressions, schema = model.expressions, model.schema
    inputs = [*model.parameters.natural_values, *expressions.inputs.values()]
    function = Interpreted(inputs, expressions.given_theta([variable]))
    free_values = model.layout.unpack(model.constrain(model.parameters.start)).values()
    first, second = (
        function(*free_values, *schema.split(np.zeros((count, schema.width))))[0].shape
        for count in (2, 3)
    )
    return tuple(one if one == other else None for one, other in zip(first, second, strict=True))


def reward_in_likelihood(model: CompiledModel) -> Variable:
    """Return the reward as the likelihood has it, if it does, without any copy or broadcast."""
    in_likelihood: Collection[Variable] = reads(_parameters_of_outcomes(model))
    variable = model.reward_variable
    while variable not in in_likelihood:
        op = operation(variable)
        if isinstance(op, ViewOp | Alloc | scalar.Second):
            variable = variable.owner.inputs[isinstance(op, scalar.Second)]
        elif bare(variable) is not variable:
            variable = variable.owner.inputs[0]
        else:
            return model.reward_variable
    return variable if variable.ndim == model.reward_variable.ndim else model.reward_variable


def _parameters_of_outcomes(model: CompiledModel) -> list[Variable]:
    return [parameter for rv in model.source.observed_RVs for parameter in rv.owner.inputs]
