"""Lay out θ, and express the prior by the position in which samplers move."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.basic import Variable

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import Interpreted, reads, substitute
from pmbandit.model.meaning.expressions import PINNED_ROWS, Expressions
from pmbandit.model.meaning.layout import Layout
from pmbandit.model.meaning.roles import axes_of


@dataclass(frozen=True)
class Parameters:
    """The free variables that make up θ. Latent variables with a value a row are not among them."""

    variables: tuple[Variable, ...]
    per_row: dict[Variable, int]
    """The axis on which each runs along the rows."""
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


def is_open(rv: Variable) -> bool:
    """Say whether a variable holds the anchors of Gaussian processes, whose number varies."""
    return getattr(rv.tag, "is_open", False)


def initial_point(model: Any, unset: Collection[Variable] = ()) -> list[Variable]:
    """Return an expression for each free variable's unconstrained initial value."""
    return make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values | dict.fromkeys(unset),
        return_transformed=True,
    )


def initial_values(
    expressions: Expressions, count: int, unset: Collection[Variable]
) -> dict[Variable, np.ndarray]:
    """Return each free variable's unconstrained initial value, given `count` rows of zeros."""
    model = expressions.model
    values = initial_point(model, unset)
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
    start, other = (initial_values(expressions, count, model.free_RVs) for count in (2, 3))
    grows = {rv: np.not_equal(start[rv].shape, other[rv].shape) for rv in model.free_RVs}
    per_row = {rv: int(axes.argmax()) for rv, axes in grows.items() if axes.any()}
    if any(value is not None for value in model.rvs_to_initial_values.values()):
        start = initial_values(expressions, 2, per_row)  # An array for the rows fits only those.
    variables = tuple(rv for rv in expressions.natural if rv not in per_row)
    if not variables:
        raise ModelError(
            f"Every free variable, such as {next(iter(per_row)).name!r}, has one value a row, so "
            "no row says anything of a new one. Give the variable a fixed size and index it by a "
            "column, as in p[arm]. A Gaussian process may be gp.Latent, gp.Marginal or gp.HSGP."
        )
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

    layout = Layout.of({rv.name: start[rv] for rv in variables}, {})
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
    theta_layout = Layout.of(
        {rv.name: v for rv, v in zip(variables, theta, strict=True)},
        {rv.name: axes_of(model, rv) for rv in variables},
    )
    return Parameters(
        variables=variables,
        per_row=per_row,
        position_layout=layout,
        theta_layout=theta_layout.opened() if is_open(variables[-1]) else theta_layout,
        start=flat_start,
        position=position,
        natural_values={
            expressions.natural[rv]: v for rv, v in zip(variables, natural, strict=True)
        },
        log_prior=checked[0],
        log_potentials=by_position([model.logp(potentials)])[0] if has_potentials else None,
    )
