"""A checked model, whose functions compile when they are first needed."""

import uuid
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import DataError, ModelError
from pmbandit.history.evidence import Table, empty_table
from pmbandit.history.schema import Schema
from pmbandit.history.tables import read_rows
from pmbandit.model import native
from pmbandit.model.checks import Probe
from pmbandit.model.density import density_graph, group_terms, per_row
from pmbandit.model.expressions import Expressions, find_parameters
from pmbandit.model.forward import OutcomeDraws, PriorDraws
from pmbandit.model.graph import Interpreted, bare, reads
from pmbandit.model.indexing import lookups
from pmbandit.model.layout import join
from pmbandit.model.means import check_reward, default_reward
from pmbandit.model.modes import Modes, judge_modes, signs_of
from pmbandit.model.rebuild import possibility_test
from pmbandit.model.reward import Reward
from pmbandit.model.roles import find_roles


class CompiledModel:
    """What the engine knows of a user's model. It holds no rows and no sampler state.

    θ comes in two flat forms: the unconstrained *position* in which samplers move, and natural
    *theta*, which the reward takes.
    """

    def __init__(
        self,
        model: Any,
        reward: Variable | None,
        static_values: dict[Variable, np.ndarray] | None = None,
    ) -> None:
        self.token = uuid.uuid4().hex
        self.source, self.given_reward = model, reward
        self.roles = find_roles(model, [] if reward is None else [reward])
        self.expressions = expressions = Expressions(model, self.roles, static_values or {})
        self.parameters = find_parameters(expressions)
        self.layout = self.parameters.theta_layout
        terms = expressions.terms()
        expression = self._per_row_expression(default_reward(model) if reward is None else reward)

        densities = {f"The likelihood {term.name!r}": term.log_density for term in terms}
        self._outputs = [*densities.values(), expression]
        self._probe = Probe(expressions, self.parameters)
        columns = self._probe.with_levels(list(self.roles.columns.values()), self._outputs)
        latent = {expressions.natural[rv] for rv in self.parameters.per_row}
        plain = {name: term for name, term in densities.items() if not latent & reads([term])}
        self._probe.check_rows(columns, plain)

        self.terms = group_terms(expressions, terms, columns)
        if latent and len(self.terms) > 1:
            raise ModelError(
                f"{self.parameters.per_row[0].name!r} has one value a row, which works only with "
                "a single observed variable. Integrate it out, as pm.NegativeBinomial does."
            )
        aliases = {term.name: term.outcomes[0] for term in terms}
        self.schema = Schema(tuple(columns), tuple(self.terms), aliases, not latent)
        self.reward = self._checked_reward(expression)
        self.prior = PriorDraws(expressions, self.parameters)
        self.no_rows = empty_table(self.schema, potentials=False)

    def __reduce__(self) -> tuple[Any, ...]:
        from pmbandit.model.cache import pickled

        return pickled(self)

    def quantity(self, variable: Variable) -> Reward:
        """Compile another per-row expression of the model, under the reward's rules."""
        return self._checked_reward(self._per_row_expression(variable))

    def _per_row_expression(self, variable: Variable) -> Variable:
        outcomes = [data for data, column in self.roles.columns.items() if column.is_outcome]
        check_reward(self.source, variable, outcomes)
        read = reads([variable], stop=self.source.free_RVs)
        for rv in (rv for rv in self.parameters.per_row if rv in read):
            raise ModelError(
                f"The reward reads {rv.name!r}, which has a separate value for each row and so "
                "none for a new one. Pass a reward= that averages over it. For a Gaussian "
                "process, use pmbandit.priors, or a latent GP on a fixed grid indexed by a column."
            )
        return self.expressions.given_theta([variable])[0]

    def _checked_reward(self, expression: Variable) -> Reward:
        columns = self.schema.columns
        shape = self._probe.check_rows(columns, {"The reward": expression})
        if np.prod(shape) != 1:
            raise ModelError(
                f"The reward must be one number a row, but each row has shape {shape}. Combine "
                "them, as in (probabilities * utilities).sum(axis=-1), and pass that as reward=."
            )
        expression = expression.ravel() if shape else expression
        signs = signs_of(self.expressions, [expression])
        return Reward(expression, self.expressions, self.parameters, columns, signs)

    @cached_property
    def modes(self) -> Modes:
        return judge_modes(self.expressions)

    @cached_property
    def density(self) -> Any:
        """The C function that gives the log prior, the log likelihood and the gradient."""
        return self._c_function(with_gradient=True)

    @cached_property
    def density_value(self) -> Any:
        """`density` without the gradient."""
        return self._c_function(with_gradient=False)

    def _c_function(self, *, with_gradient: bool) -> Any:
        if self.parameters.per_row:
            raise ModelError(
                f"{self.parameters.per_row[0].name!r} has one value a row, so θ grows with the "
                "history. Use sampler='refit', or integrate it out, as pm.NegativeBinomial and "
                "pm.StudentT do."
            )
        with native.compiling():
            graph = density_graph(
                self.expressions,
                self.parameters,
                self.schema,
                self.terms,
                with_gradient=with_gradient,
            )
            return native.c_function(*graph, self.schema)

    @cached_property
    def constrain(self) -> Callable[[np.ndarray], np.ndarray]:
        """The map from a position to natural theta."""
        if all(self.source.rvs_to_transforms[rv] is None for rv in self.parameters.variables):
            return np.copy
        outputs = [join(list(self.parameters.natural_values.values()))]
        function = native.compiled([self.parameters.position], outputs)
        return lambda position: function(position)[0]

    @cached_property
    def allows(self) -> Callable[[np.ndarray, Table, np.random.Generator], bool]:
        """Say whether a position can explain a table's rows. It is slow, but compiles nothing."""
        return possibility_test(self)

    @cached_property
    def draw_outcomes(self) -> OutcomeDraws:
        return OutcomeDraws(self.expressions, self.parameters, self.schema)

    def log_likelihoods(self, thetas: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the log likelihood of each complete row under each flat θ, uncompiled."""
        arrays = self.schema.split(rows)
        values = (self.layout.unpack(theta).values() for theta in thetas)
        return np.array([self._log_likelihood(*theta, *arrays)[0] for theta in values])

    @cached_property
    def _log_likelihood(self) -> Interpreted:
        for rv in self.parameters.per_row:
            raise ModelError(
                f"{rv.name!r} has one value a row, so θ alone gives the rows no likelihood. "
                "Integrate it out, as pm.NegativeBinomial and pm.StudentT do."
            )
        expressions = self.expressions
        theta = list(self.parameters.natural_values)
        total = per_row([term for terms in self.terms.values() for term in terms])
        return Interpreted([*theta, *expressions.inputs.values()], [total])

    def read_rows(self, table: Any, where: str) -> np.ndarray:
        """Return a user's table as flat rows that compiled code can safely take."""
        rows = read_rows(self.schema, table, where)
        self.check_indices(rows, where)
        return rows

    def first_rows(self, history: Any) -> np.ndarray:
        """Return the rows that `history=` stands for."""
        held = {data.name: data.get_value(borrow=True) for data in self.roles.columns}
        if isinstance(history, str) and history == "model":
            return self.read_rows(held, "the model's own rows")
        if history is None and any(len(held[column.name]) for column in self.schema.outcomes):
            raise DataError(
                "The model holds rows, which may be real data or placeholders. Pass "
                "history='model' to learn from them, history=[] to start without them, or a table."
            )
        return self.read_rows([] if history is None else history, "the history")

    @cached_property
    def _computed_indices(self) -> list[tuple[list[Any], Interpreted]]:
        expressions, found = self.expressions, []
        inputs = set(expressions.inputs.values())
        for lookup in lookups(self._outputs):
            if lookup.sources <= inputs and bare(lookup.index) not in inputs:
                columns = expressions.columns_read([lookup.index], self.schema.columns)
                function = self._probe.function([pt.as_tensor(lookup.index), lookup.length])
                found.append((columns, function))
        return found

    def check_indices(self, rows: np.ndarray, where: str) -> None:
        """Refuse rows from which the model computes an index that is out of range."""
        for columns, function in self._computed_indices:
            is_known = ~np.any([np.isnan(rows[:, c.span]).any(axis=1) for c in columns], axis=0)
            arrays = self.schema.split(np.nan_to_num(rows[is_known]))
            index, length = function(self.parameters.start, *arrays)
            for first in np.argwhere((index < 0) | (index >= length))[:1]:
                raise DataError(
                    f"From {[column.name for column in columns]} in row "
                    f"{np.flatnonzero(is_known)[first[0]]} of {where}, the model computes the "
                    f"index {index[tuple(first)]}. It must lie between 0 and {length - 1}: "
                    "correct the row."
                )
