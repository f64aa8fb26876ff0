"""A model's prior, likelihood and reward as expressions of θ and of the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.type import RandomType

from pmbandit.errors import ModelError
from pmbandit.history.schema import Column
from pmbandit.model.graph import Interpreted, bare, reads, substitute
from pmbandit.model.layout import Layout
from pmbandit.model.roles import Roles

PINNED_ROWS = (
    "{name} cannot be evaluated on a new number of rows ({cause}). Hold every per-row array in a "
    "pm.Data; write shape=y.shape, or no shape, in place of shape=len(y); keep the outcome and its "
    "predictor the same shape; and use the model as it was before any freeze_dims_and_data."
)


@dataclass(frozen=True)
class Term:
    """One observed variable or likelihood Potential."""

    name: str
    log_density: Variable
    """One value a row, or one array a row that is to be summed."""
    outcomes: tuple[str, ...]
    is_plain_normal: bool = False


@dataclass
class Expressions:
    """Translates a model's graphs into ones that share no data with it.

    Columns become the float64 `inputs`, and static data becomes constants. θ has two forms:
    `natural` holds a placeholder for each free variable, and PyMC's own value variables stand
    for the unconstrained *position* in which samplers move.
    """

    model: Any
    roles: Roles
    static_values: dict[Variable, np.ndarray] = field(default_factory=dict)

    def __post_init__(self) -> None:
        model = self.model
        self.inputs = {
            column.name: pt.tensor(column.name, dtype="float64", shape=(None,) * data.ndim)
            for data, column in self.roles.columns.items()
        }
        self._shapes = {column.name: column.shape for column in self.roles.columns.values()}
        self._data: dict[Variable, Variable] = {
            data: self.inputs[column.name].astype("int64" if column.is_integer else "float64")
            for data, column in self.roles.columns.items()
        }
        any_input = next(iter(self.inputs.values()))
        for dim in self.roles.row_dims:
            if isinstance(model.dim_lengths[dim], SharedVariable):
                self._data[model.dim_lengths[dim]] = any_input.shape[0]
        self.detach([*model.data_vars, *self.static_values])
        # The sort is stable, so the continuous variables come first and in the model's order.
        ordered = sorted(model.free_RVs, key=lambda rv: not rv.dtype.startswith("float"))
        self.natural = {rv: rv.type(name=rv.name) for rv in ordered}
        self._values = self.natural | {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}

    def detach(self, outputs: Sequence[Variable]) -> list[Variable]:
        """Replace the model's data in `outputs`, and nothing else."""
        replacements = {}
        for variable in ancestors(outputs):
            if isinstance(variable, SharedVariable) and not isinstance(variable.type, RandomType):
                # PyMC's graph tools clone shared variables, and a clone keeps its container.
                known = (data for data in self._data if data.container is variable.container)
                original = next(known, variable)
                if original not in self._data:
                    value = self.static_values.setdefault(original, original.get_value())
                    self._data[original] = pt.constant(value, name=original.name)
                replacements[variable] = self._data[original]
        return substitute(outputs, replacements)

    def given_theta(self, outputs: Sequence[Variable]) -> list[Variable]:
        """Express the model's variables by `natural` and the columns."""
        return self.detach(substitute(outputs, self._values))

    def on_rows(
        self, outputs: Sequence[Variable], columns: Mapping[str, Variable], count: Any
    ) -> list[Variable]:
        """Put `columns` in place of the inputs. The others must be read for their shape alone."""
        replacements = {
            variable: columns[name] if name in columns else pt.zeros((count, *self._shapes[name]))
            for name, variable in self.inputs.items()
        }
        return substitute(outputs, replacements)

    def columns_read(self, outputs: Sequence[Variable], columns: Sequence[Column]) -> list[Column]:
        read = reads(outputs)
        return [column for column in columns if self.inputs[column.name] in read]

    def latent_draws(self, parameters: "Parameters") -> dict[Variable, Variable]:
        """Map each per-row latent variable's placeholder to a draw of it, given θ."""
        theta = {rv: self.natural[rv] for rv in parameters.variables}
        draws = self.detach(substitute(parameters.per_row, theta))
        return {self.natural[rv]: draw for rv, draw in zip(parameters.per_row, draws, strict=True)}

    def terms(self) -> list[Term]:
        model = self.model
        densities = transformed_conditional_logp(
            model.observed_RVs, rvs_to_values=self._values, rvs_to_transforms={}
        )
        outcomes = {data: c.name for data, c in self.roles.columns.items() if c.is_outcome}
        terms = []
        for rv, density in zip(model.observed_RVs, self.detach(densities), strict=True):
            value = model.rvs_to_values[rv]
            names = tuple(name for data, name in outcomes.items() if data in reads([value]))
            is_plain = type(rv.owner.op) is NormalRV and rv.ndim == 1 and bare(value) in outcomes
            is_plain = is_plain and bare(value) not in reads(rv.owner.inputs)
            terms.append(Term(rv.name, density, names, is_plain))
        for potential, term in self.roles.likelihood_potentials.items():
            (density,) = self.given_theta([term])
            read = reads([density])
            names = tuple(name for name in outcomes.values() if self.inputs[name] in read)
            terms.append(Term(potential.name, density, names or tuple(outcomes.values())[:1]))
        return terms


@dataclass(frozen=True)
class Parameters:
    """The free variables that make up θ. Latent variables with a value a row are not among them."""

    variables: tuple[Variable, ...]
    per_row: tuple[Variable, ...]
    position_layout: Layout
    theta_layout: Layout
    start: np.ndarray
    """PyMC's initial point, as a position."""
    position: Variable
    natural_values: dict[Variable, Variable]
    """From each variable's placeholder, in θ's order, to its value as a function of `position`."""
    log_prior: Variable
    """The prior's log density at `position`, with its Jacobian and without its Potentials."""
    log_potentials: Variable | None


def initial_values(expressions: Expressions, count: int) -> dict[Variable, np.ndarray]:
    """Return each free variable's unconstrained initial value, given `count` rows of zeros."""
    model = expressions.model
    values = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=True,
    )
    try:
        function = Interpreted([], expressions.on_rows(expressions.detach(values), {}, count))
        return dict(zip(model.free_RVs, function(), strict=True))
    except (ValueError, TypeError, AssertionError, IndexError) as error:
        cause = str(error).splitlines()[0]
        raise ModelError(PINNED_ROWS.format(name="The prior", cause=cause)) from error


def find_parameters(expressions: Expressions) -> Parameters:
    """Lay out θ, and express the prior by the position."""
    model = expressions.model
    if not model.free_RVs:
        raise ModelError(
            "The model has no free variable, so there is nothing to learn. Add a prior."
        )
    start, other = initial_values(expressions, 2), initial_values(expressions, 3)
    per_row = tuple(rv for rv in model.free_RVs if start[rv].shape != other[rv].shape)
    variables = tuple(rv for rv in expressions.natural if rv not in per_row)
    potentials = [p for p in model.potentials if p not in expressions.roles.likelihood_potentials]
    for variable in [*variables, *potentials]:
        forbidden = [*expressions.roles.columns, *model.observed_RVs]
        forbidden += per_row if variable in variables else ()
        read = reads(variable.owner.inputs, stop=model.basic_RVs)
        for source in (source for source in forbidden if source in read):
            raise ModelError(
                f"The prior of {variable.name!r} reads {source.name!r}, so it would change with "
                f"every row. Use fixed numbers: pm.Normal('mu', 10, 5), not pm.Normal('mu', "
                f"{source.name}.mean(), 5)."
            )

    layout = Layout.of({rv.name: start[rv] for rv in variables})
    flat_start = np.concatenate([start[rv].ravel() for rv in variables], dtype=float)
    position = pt.tensor("position", dtype="float64", shape=(layout.size,))
    values = [model.rvs_to_values[rv] for rv in variables]
    pieces = dict(zip(values, layout.split(position), strict=True))

    def by_position(outputs: Sequence[Variable], count: int = 2) -> list[Variable]:
        return substitute(expressions.on_rows(expressions.detach(outputs), {}, count), pieces)

    natural = by_position(model.replace_rvs_by_values(list(variables)))
    log_prior = model.logp(list(variables))
    checked = [*by_position([log_prior]), *by_position([log_prior], 3), *natural]
    on_two, on_three, *theta = Interpreted([position], checked)(flat_start)
    if not np.isclose(on_two, on_three, equal_nan=True):
        raise ModelError(
            "The prior depends on the number of rows, so it would change every round. "
            "Use a fixed number in place of the data's length."
        )
    has_potentials = potentials and not set(per_row) & reads(potentials)
    return Parameters(
        variables=variables,
        per_row=per_row,
        position_layout=layout,
        theta_layout=Layout.of({rv.name: v for rv, v in zip(variables, theta, strict=True)}),
        start=flat_start,
        position=position,
        natural_values={
            expressions.natural[rv]: v for rv, v in zip(variables, natural, strict=True)
        },
        log_prior=checked[0],
        log_potentials=by_position([model.logp(potentials)])[0] if has_potentials else None,
    )
