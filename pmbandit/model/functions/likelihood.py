"""The likelihood run by NumPy: slow, but ready at once and apart from the compiled density."""

from functools import cached_property

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.model.functions.density import per_row
from pmbandit.model.graphs.basic import Interpreted, substitute
from pmbandit.model.graphs.indexing import guarded
from pmbandit.model.meaning.expressions import Expressions, Term
from pmbandit.model.meaning.parameters import Parameters
from pmbandit.rows.schema import Block, Schema
from pmbandit.rows.table import Table


class Likelihood:
    def __init__(
        self,
        expressions: Expressions,
        parameters: Parameters,
        schema: Schema,
        terms: dict[Block, list[Term]],
    ) -> None:
        self._expressions, self._parameters = expressions, parameters
        self._schema, self._terms = schema, terms

    def of_rows(self, thetas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the log likelihood of each complete row under each flat θ."""
        arrays = self._schema.split(rows)
        values = (self._parameters.theta_layout.unpack(theta).values() for theta in thetas)
        return np.array([self._by_row(*theta, *arrays)[0] for theta in values])

    def allows(self, position: np.ndarray, table: Table, rng: np.random.Generator) -> bool:
        """Say whether a position can explain a table's rows, drawing any per-row latents."""
        blocks = zip(self._by_block, table.used(), strict=False)
        return all(np.isfinite(f(position, *arrays[1:], rng=rng)[0]) for f, arrays in blocks)

    @cached_property
    def _by_row(self) -> Interpreted:
        for rv in self._parameters.per_row:
            raise ModelError(
                f"{rv.name!r} has one value a row, so θ alone gives the rows no likelihood. "
                "Integrate it out, as pm.NegativeBinomial and pm.StudentT do."
            )
        total = per_row([term for terms in self._terms.values() for term in terms])
        inputs = [*self._parameters.natural_values, *self._expressions.inputs.values()]
        return Interpreted(inputs, [total])

    @cached_property
    def _by_block(self) -> list[Interpreted]:
        """For each block, the log posterior of a position given that block's rows alone."""
        expressions, parameters, functions = self._expressions, self._parameters, []
        for block, terms in self._terms.items():
            columns = {column.name: expressions.inputs[column.name] for column in block.columns}
            rows = substitute([per_row(terms)], expressions.latent_draws(parameters.per_row))
            rows = expressions.on_rows(rows, columns, next(iter(columns.values())).shape[0])
            total = parameters.log_prior + substitute(rows, parameters.natural_values)[0].sum()
            if parameters.log_potentials is not None:
                total += parameters.log_potentials
            inputs = [parameters.position, *columns.values()]
            functions.append(Interpreted(inputs, guarded([total], inputs[1:], -np.inf)))
        return functions
