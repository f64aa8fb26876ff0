"""The mean of each outcome, for those whose distribution has a formula for it."""

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import Interpreted, reads
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.means import outcome_mean
from pmbandit.model.meaning.parameters import Parameters
from pmbandit.rows.schema import Column, Schema


class OutcomeMeans:
    """It leaves out an outcome that is an array, or whose mean depends on another outcome."""

    def __init__(self, expressions: Expressions, parameters: Parameters, schema: Schema) -> None:
        self._schema, self._layout = schema, parameters.theta_layout
        self.inputs: dict[Column, list[Column]] = {}
        """For each outcome that has a mean, the columns that the mean reads."""
        self._functions: dict[Column, Interpreted] = {}
        arguments = [*parameters.natural_values, *expressions.inputs.values()]
        latent = {expressions.natural[rv] for rv in parameters.per_row}
        for rv in expressions.model.observed_RVs:
            try:
                (mean,) = expressions.given_theta([outcome_mean(expressions.model, rv)])
            except ModelError:
                continue
            outcome = schema.by_name[schema.aliases[rv.name]]
            inputs = expressions.columns_read([mean], schema.columns)
            if outcome.shape or latent & reads([mean]) or any(c.is_outcome for c in inputs):
                continue
            self.inputs[outcome] = inputs
            self._functions[outcome] = Interpreted(arguments, [mean])

    def __call__(self, outcome: Column, thetas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return an outcome's mean by draw and row. The rows must have all of its `inputs`."""
        columns, function = self._schema.split(np.nan_to_num(rows)), self._functions[outcome]
        return np.array([function(*self._layout.unpack(t).values(), *columns)[0] for t in thetas])
