"""A checked model, whose functions compile when they are first needed."""

import uuid
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.model.checks import atoms
from pmbandit.model.checks.concavity import is_log_concave
from pmbandit.model.checks.joint import check_joint
from pmbandit.model.checks.probe import Probe
from pmbandit.model.checks.rows import Rows
from pmbandit.model.checks.signs import signs_of
from pmbandit.model.functions import native
from pmbandit.model.functions.covariance import Covariance
from pmbandit.model.functions.density import density_graph, group_terms, per_row
from pmbandit.model.functions.forward import OutcomeDraws
from pmbandit.model.functions.hierarchy import Hierarchy
from pmbandit.model.functions.likelihood import Likelihood
from pmbandit.model.functions.outcome_means import OutcomeMeans
from pmbandit.model.functions.prior import PriorDraws
from pmbandit.model.functions.prior_density import PriorDensity
from pmbandit.model.functions.reward import Reward
from pmbandit.model.graphs.basic import reads, snapshot, substitute
from pmbandit.model.graphs.constants import loosened
from pmbandit.model.graphs.python_ops import python_ops
from pmbandit.model.meaning.expressions import Expressions
from pmbandit.model.meaning.layout import join
from pmbandit.model.meaning.means import check_reward, default_reward
from pmbandit.model.meaning.parameters import find_parameters
from pmbandit.model.meaning.roles import Roles, find_roles
from pmbandit.model.processes.rewriting import PROCESSES, Process
from pmbandit.rows.schema import Schema
from pmbandit.rows.table import empty_table

CARRIED_REWARD = "_pmbandit_reward"
"""The attribute of a `pm.Model` that holds a reward to use when none is given."""


class CompiledModel:
    """What the engine knows of a user's model. It holds no rows and no sampler state.

    θ comes in two flat forms: the unconstrained *position* in which samplers move, and natural
    *theta*, which the reward takes.
    """

    def __init__(
        self,
        model: Any,
        reward: Variable | None,
        roles: Roles | None = None,
        static_values: dict[Variable, np.ndarray] | None = None,
        *,
        readings: Mapping[str, str] | None = None,
    ) -> None:
        """`roles` and `static_values` are for a copy, since the model's data may have changed."""
        self.token = uuid.uuid4().hex
        self.given_model, self.given_reward = model, reward
        self.source = model = snapshot(model)
        self.processes: tuple[Process, ...] = vars(model).get(PROCESSES, ())
        self._kernels: dict[Process, Covariance] = {}
        check_joint(model)
        self.roles = roles or find_roles(model, [] if reward is None else [reward], readings or {})
        self.expressions = expressions = Expressions(model, self.roles, static_values or {})
        atoms.check_priors(expressions)
        self.parameters = find_parameters(expressions)
        self.layout = self.parameters.theta_layout
        terms = expressions.terms()
        densities = {f"The likelihood {term.name!r}": term.log_density for term in terms}
        self._probe = probe = Probe(expressions, self.parameters)
        latent, columns = self.parameters.per_row, list(self.roles.columns.values())
        # The likelihood goes first, or its faults would be blamed on the reward.
        probe.check_rows(probe.with_levels(columns, [*densities.values()]), densities)
        self.reward_variable = default_reward(model) if reward is None else reward
        expression = self._per_row_expression(self.reward_variable)
        outputs = [*densities.values(), expression]
        columns = probe.with_levels(columns, outputs)
        atoms.check_densities(expressions, probe, columns)

        self.terms = group_terms(expressions, terms, columns)
        if latent and self.processes:
            raise ModelError(
                f"{next(iter(latent)).name!r} has one value a row, which does not work beside a "
                "Gaussian process. Integrate it out, or write the process with pm.gp.HSGP."
            )
        if latent and len(self.terms) > 1:
            raise ModelError(
                f"{next(iter(latent)).name!r} has one value a row, which works only with "
                "a single observed variable. Integrate it out, as pm.NegativeBinomial does."
            )
        aliases = {term.name: term.outcomes[0] for term in terms}
        static = {data.name: value for data, value in expressions.static_values.items()}
        static = {data.name: static[data.name] for data in model.data_vars if data.name in static}
        self.schema = Schema(tuple(columns), tuple(self.terms), aliases, not latent, static)
        self.reward = self._checked_reward(expression)
        self.rows = Rows(self.schema, expressions, self._probe, outputs)
        self.likelihood = Likelihood(expressions, self.parameters, self.schema, self.terms)
        self.prior = PriorDraws(expressions, self.parameters)
        self.python_ops = python_ops([*densities.values(), self.parameters.log_prior])
        self.no_rows = empty_table(self.schema, potentials=False)

    @cached_property
    def with_its_reward(self) -> Any:
        """The user's `pm.Model` or, if a reward was given, a copy for which that is the default."""
        if self.given_reward is None:
            return self.given_model
        copy = snapshot(self.given_model)
        vars(copy)[CARRIED_REWARD] = self.given_reward
        return copy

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
                "none for a new one. Pass a reward= that averages over it."
            )
        # A mean may still have been broadcast to such a variable's shape.
        count, shapes = next(iter(self.expressions.inputs.values())).shape[0], {}
        for rv, axis in self.parameters.per_row.items():
            shape = [count if each == axis else 1 for each in range(rv.ndim)]
            shapes[self.expressions.natural[rv]] = pt.zeros(shape)
        return substitute(self.expressions.given_theta([variable]), shapes)[0]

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

    def kernel(self, process: Process) -> Covariance:
        if process not in self._kernels:
            self._kernels[process] = Covariance(process, self.expressions, self.parameters)
        return self._kernels[process]

    @cached_property
    def process_cells(self) -> np.ndarray:
        """Which cells of a row are inputs of a Gaussian process."""
        names, columns = {d.name for p in self.processes for d in p.inputs}, self.schema.columns
        return np.repeat([c.name in names for c in columns], [c.width for c in columns])

    @cached_property
    def row_likelihood(self) -> Reward:
        """The log likelihood of each whole row, compiled as a reward is."""
        total = per_row([term for terms in self.terms.values() for term in terms])
        signs = signs_of(self.expressions, [total])
        return Reward(total, self.expressions, self.parameters, self.schema.columns, signs)

    @cached_property
    def hierarchy(self) -> Hierarchy:
        return Hierarchy(self.expressions, self.parameters)

    @cached_property
    def is_log_concave(self) -> bool:
        """Whether the graph proves the log density concave in the position, on any history."""
        return is_log_concave(self.expressions, self.parameters)

    @cached_property
    def density(self) -> native.CFunction:
        """The C function that gives the log prior, the log likelihood and the gradient."""
        if self.parameters.per_row:
            raise ModelError(
                f"{next(iter(self.parameters.per_row)).name!r} has one value a row, so θ grows "
                "with the history. Use sampler='refit', or integrate it out, as "
                "pm.NegativeBinomial and pm.StudentT do."
            )
        with native.compiling():
            graph = density_graph(
                self.expressions,
                self.parameters,
                self.schema,
                self.terms,
            )
            return native.CFunction(*graph, self.schema)

    @property
    def density_key(self) -> str | None:
        return self.density.key

    @cached_property
    def constrain(self) -> Callable[[np.ndarray], np.ndarray]:
        """The map from a position to natural theta."""
        if all(self.source.rvs_to_transforms[rv] is None for rv in self.parameters.variables):
            return np.ndarray.copy
        with native.compiling():
            outputs = loosened([join(list(self.parameters.natural_values.values()))])
            function = native.compiled([self.parameters.position], outputs)
        return lambda position: function(position)[0]

    @cached_property
    def draw_outcomes(self) -> OutcomeDraws:
        return OutcomeDraws(self.expressions, self.parameters, self.schema)

    @cached_property
    def outcome_means(self) -> OutcomeMeans:
        return OutcomeMeans(self.expressions, self.parameters, self.schema)

    @cached_property
    def prior_density(self) -> PriorDensity:
        return PriorDensity(self.expressions, self.parameters)
