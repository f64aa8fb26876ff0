"""Forward draws of the outcomes, given θ."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import Interpreted, bare, operation, substitute
from pmbandit.model.graphs.batches import quick_on_many_rows
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.parameters import Parameters
from pmbandit.rows.schema import Column, Schema

_INVERSES: dict[type, Callable[[Any], Any]] = {scalar.Log: pt.exp, scalar.Log1p: pt.expm1}
_CELLS_AT_ONCE = 500_000
"""A short table is repeated up to this size, since each call of an interpreted graph is slow."""


class OutcomeDraws:
    """Draws every outcome column, each after those that its distribution reads."""

    def __init__(
        self,
        expressions: Expressions,
        parameters: Parameters,
        schema: Schema,
        settled: Mapping[Variable, Variable] | None = None,
    ) -> None:
        """`settled` maps variables of the model to further inputs that take their place."""
        model = expressions.model
        if expressions.roles.likelihood_potentials:
            names = [potential.name for potential in expressions.roles.likelihood_potentials]
            raise ModelError(
                f"Outcomes cannot be simulated, because the likelihood has the Potentials {names}. "
                "Write it as an observed distribution, such as pm.Censored or pm.CustomDist."
            )
        theta = parameters.theta_layout.symbol()
        pieces = parameters.theta_layout.split(theta)
        known = dict(zip(parameters.variables, pieces, strict=True)) | dict(settled or {})
        inputs = [theta, *expressions.inputs.values(), *dict.fromkeys((settled or {}).values())]
        self._schema = schema
        steps: dict[Column, Interpreted] = {}
        needs: dict[Column, list[Column]] = {}
        for rv in model.observed_RVs:
            data, draw = _invert(rv, model.rvs_to_values[rv])
            column = schema.by_name[data.name]
            outputs = expressions.detach(substitute([draw], known))
            steps[column] = Interpreted(inputs, quick_on_many_rows(outputs))
            needs[column] = expressions.columns_read(outputs, schema.outcomes)
            known[rv] = model.rvs_to_values[rv]
        self._steps = {column: steps[column] for column in _in_order(needs)}

    def __call__(
        self,
        theta: np.ndarray,
        rows: np.ndarray,
        rng: np.random.Generator,
        settled: Sequence[np.ndarray] = (),
    ) -> np.ndarray:
        """Return a copy of `rows` with outcomes drawn under flat natural `theta`."""
        rows = rows.copy()
        for column in self._schema.outcomes:
            rows[:, column.span] = 0.0  # An observed variable takes its size from its column.
        columns = [*self._schema.split(rows), *settled]
        for column in self._steps:
            (values,) = self._drawn(column, theta, columns, 1, rng)
            rows[:, column.span] = values.reshape(len(rows), column.width)
        return rows

    def replicates(
        self,
        column: Column,
        theta: np.ndarray,
        rows: np.ndarray,
        count: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Draw one outcome `count` times for each row, given the row's other values.

        The result has the dims (replicate, row, cell of the outcome).
        """
        copies = min(count, max(_CELLS_AT_ONCE // rows.size, 1))
        calls = -(-count // copies)
        columns = self._schema.split(np.tile(rows, (copies, 1)))
        values = np.array(self._drawn(column, theta, columns, calls, rng), dtype=float)
        return values.reshape(-1, len(rows), column.width)[:count]

    def _drawn(
        self,
        column: Column,
        theta: np.ndarray,
        columns: list[np.ndarray],
        calls: int,
        rng: np.random.Generator,
    ) -> list[np.ndarray]:
        try:
            results = self._steps[column].repeat(calls, theta, *columns, rng=rng)
        except (NotImplementedError, ValueError) as error:
            raise ModelError(
                f"Column {column.name!r} cannot be simulated ({str(error).splitlines()[0]}). "
                "Check that θ is within its support, that every column the likelihood reads "
                "has a value, and that a CustomDist has dist= or random=."
            ) from error
        return [values for (values,) in results]


def _in_order(needs: dict[Column, list[Column]]) -> list[Column]:
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        name = error.args[1][0].name
        raise ModelError(
            f"Outcomes cannot be simulated, because the distribution of {name!r} depends on "
            f"{name!r} itself, as with n=counts.sum(-1). Hold that number in a pm.Data of its "
            "own, and give it in the action set or the contexts."
        ) from None


def _invert(rv: Variable, value: Variable) -> tuple[Variable, Variable]:
    """Return the data behind an observed value, and the draw of `rv` on that data's scale."""
    draw, value = rv, bare(value)
    while type(operation(value)) in _INVERSES:
        draw, value = _INVERSES[type(operation(value))](draw), bare(value.owner.inputs[0])
    if value.owner is not None:
        raise ModelError(
            f"Outcomes cannot be simulated, because {rv.name!r} observes a function of its column "
            "that pmbandit cannot undo. Observe the pm.Data itself, and move the function into "
            "the distribution's parameters."
        )
    return value, draw
