"""A model's prior, likelihood and reward as expressions of θ and of the columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV, CustomSymbolicDistRV
from pymc.logprob.basic import transformed_conditional_logp
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.basic import NormalRV
from pytensor.tensor.random.type import RandomType

from pmbandit.model.graphs.basic import bare, nodes, reads, substitute
from pmbandit.model.graphs.python_ops import is_typed
from pmbandit.model.meaning.roles import Roles
from pmbandit.rows.schema import Column

PINNED_ROWS = (
    "{name} cannot be evaluated on a new number of rows ({cause}). Where it has plain arrays, "
    "shape=len(y) or frozen data, pass pb.with_columns(model, data), which puts every per-row "
    "array in a pm.Data and frees the shapes. It cannot see an array that your own logp or Op "
    "takes from outside, so make that an argument. Keep the outcome and its predictor the same "
    "shape."
)


@dataclass(frozen=True)
class Term:
    """One observed variable or likelihood Potential."""

    name: str
    log_density: Variable
    """One value a row, or one array a row that is to be summed."""
    outcomes: tuple[str, ...]
    is_plain_normal: bool = False
    entries: Variable | None = None
    """The column that it observes, if that is an array whose entries it treats independently."""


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
        typed = filter(is_typed, nodes([*model.named_vars.values()]))
        declared = reads([v for node in typed for v in node.inputs], stop=model.basic_RVs)
        self._data: dict[Variable, Variable] = {
            data: self.inputs[column.name].astype(
                data.dtype if column.is_integer and data in declared else _dtype(column)
            )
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

    def distribution(self, rv: Variable) -> Variable:
        """Return a copy of a random variable, with parameters expressed by θ and the columns."""
        inputs = dict(zip(rv.owner.inputs, self.given_theta(rv.owner.inputs), strict=True))
        if isinstance(rv.owner.op, CustomSymbolicDistRV):
            # It cannot be rebuilt on inputs of which less is known, as of a column's width.
            for old in (old for old in inputs if getattr(old.type, "ndim", 0)):
                inputs[old] = pt.specify_shape(inputs[old], old.type.shape)
        return substitute([rv], inputs)[0]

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

    def latent_draws(self, latent: Collection[Variable]) -> dict[Variable, Variable]:
        """Map each per-row latent variable's placeholder to a draw of it, given θ."""
        theta = {rv: value for rv, value in self.natural.items() if rv not in latent}
        draws = self.detach(substitute([*latent], theta))
        return {self.natural[rv]: draw for rv, draw in zip(latent, draws, strict=True)}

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
            is_entrywise = density.ndim == bare(value).ndim == value.ndim > 1
            is_entrywise &= bare(value) in outcomes and bare(value) not in reads(rv.owner.inputs)
            entries = self.inputs[names[0]] if is_entrywise and _is_scalar_family(rv) else None
            terms.append(Term(rv.name, density, names, is_plain, entries))
        for potential, term in self.roles.likelihood_potentials.items():
            (density,) = self.given_theta([term])
            read = reads([density])
            names = tuple(name for name in outcomes.values() if self.inputs[name] in read)
            terms.append(Term(potential.name, density, names or tuple(outcomes.values())[:1]))
        return terms


def _is_scalar_family(rv: Variable) -> bool:
    """A logp of the user's own may mix entries, whatever it declares."""
    return getattr(rv.owner.op, "ndim_supp", None) == 0 and not isinstance(
        rv.owner.op, CustomDistRV
    )


def _dtype(column: Column) -> str:
    return "bool" if column.is_flag else "int64" if column.is_integer else "float64"
