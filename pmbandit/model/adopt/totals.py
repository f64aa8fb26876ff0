"""Read a model that has one row for each variant, and no index, as a model of arms.

In ``Binomial("sold", n=sent, p=p, observed=sales)``, `p` has one value a row only because each
variant has one row so far. The copy keeps `p` by variant, and gains a column that picks from it.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.custom import CustomDistRV
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import MakeVector

from pmbandit.model.adopt.columns import ROW_LABELS
from pmbandit.model.adopt.replacing import replaced
from pmbandit.model.graphs.axes import follow
from pmbandit.model.graphs.basic import GRAPH_LOCK, nodes, reads, substitute, without_c
from pmbandit.model.meaning.means import by_names, default_reward, named_reward


@dataclass(frozen=True, eq=False)
class _Arms:
    """A reading of a model's rows as its variants."""

    original: Any
    by_arm: frozenset[Variable]
    """The variables that have one value for each variant, or are one such value."""
    along: set[tuple[Variable, int]]
    """Each tensor and axis that runs along the variants."""
    column: Variable
    count: int

    @cached_property
    def model(self) -> Any:
        with without_c():
            return _indexed(self.original, self.column, self.along, self.count)


def with_arms(model: Any, reward: Any = None) -> tuple[Any, Any]:
    """Return such a copy and its reward, if the reward reads a variable that has a value a row."""
    with GRAPH_LOCK:
        arms = _arms(model, tuple(model.named_vars.values()))
        if arms is None:
            return model, reward
        variable = named_reward(model, reward)
        if not arms.by_arm & reads([default_reward(model) if variable is None else variable]):
            return model, reward
        if variable is None:
            return arms.model, _rate(arms.model)
        own = by_names(arms.model, variable)
        is_by_row = any(data in reads([own]) for data in _row_data(model, arms.count))
        return arms.model, own if is_by_row else own[arms.column]


def _rate(model: Any) -> Variable | None:
    """Totals differ in size, so the default reward of a Binomial is its chance, not its mean."""
    (rv,) = model.observed_RVs
    return rv.owner.inputs[-1] if isinstance(rv.owner.op, pm.Binomial) else None


@lru_cache(maxsize=16)
def _arms(model: Any, _variables: tuple[Variable, ...]) -> _Arms | None:
    order = list(nodes(model.observed_RVs))
    stacks = [node.outputs[0] for node in order if isinstance(node.op, MakeVector)]
    tried = [
        *filter(_is_exchangeable, model.free_RVs),
        *(s for s in stacks if _is_random(s, model)),
    ]
    flows = {variable: follow(variable, 0, order, in_place=True).sure for variable in tried}
    # The parameters of a logp of the user's own need not run along its rows.
    plain = [rv for rv in model.observed_RVs if not isinstance(rv.owner.op, CustomDistRV)]
    by_arm = [v for v in tried if any((rv, 0) in flows[v] for rv in plain)]
    observed = reads(model.rvs_to_values[rv] for rv in model.observed_RVs)
    outcomes = [data for data in _row_data(model, None) if data in observed]
    if not by_arm or not outcomes or (count := len(outcomes[0].get_value())) < 2:
        return None
    if any(variable.type.shape[0] not in (None, count) for variable in by_arm):
        return None
    name, labels = _labels(model, outcomes[0], count)
    # Without names for its rows, a model with other variables too is a regression with a latent
    # variable for each row.
    if not labels and not reads(by_arm).issuperset(model.free_RVs):
        return None

    index = pytensor.shared(np.arange(count), name)
    index.tag.labels = labels
    along = set().union(*(flows[variable] for variable in by_arm))
    stacked = reads((v for v in by_arm if v in stacks), model.free_RVs).intersection(model.free_RVs)
    return _Arms(model, frozenset(by_arm) | stacked, along, index, count)


def _indexed(model: Any, index: Variable, along: set[tuple[Variable, int]], count: int) -> Any:
    """Fix the size of all that is by variant, and index it where it meets the rows' data."""
    data = _row_data(model, count)
    fixed = {each: pt.constant(each.get_value()) for each in data}

    def is_by_row(variable: Variable) -> bool:
        return not reads([variable], model.free_RVs).isdisjoint([*data, *model.observed_RVs])

    named = [v for v in model.named_vars.values() if v not in model.data_vars]
    by_row = [v for v in named if v not in model.free_RVs and is_by_row(v)]
    meeting = {
        each
        for node in nodes(by_row)
        for each in node.inputs
        if (each, 0) in along and not is_by_row(each) and is_by_row(node.outputs[-1])
    }
    unchanged = [*(v for v in named if v not in by_row), *meeting]
    frozen = dict(zip(unchanged, substitute(unchanged, fixed), strict=True))
    row_dims = {_first_dim(model, variable) for variable in [*data, *by_row]} - {None}
    picked = frozen | {each: frozen[each][index] for each in meeting}
    picked |= {model.dim_lengths[dim]: index.shape[0] for dim in row_dims}
    changed = dict(zip(by_row, substitute(by_row, picked), strict=True))
    copy, _ = replaced(model, frozen | changed)
    for variable in [*data, *by_row]:  # The dim is now that of the variants alone.
        if dims := copy.named_vars_to_dims.get(variable.name):
            copy.named_vars_to_dims[variable.name] = (None, *dims[1:])
    copy.data_vars.insert(0, index)
    return copy


def _first_dim(model: Any, variable: Variable) -> str | None:
    return (model.named_vars_to_dims.get(variable.name) or [None])[0]


def _row_data(model: Any, count: int | None) -> list[Variable]:
    data = [each for each in model.data_vars if isinstance(each, SharedVariable) and each.ndim]
    return [each for each in data if count in (None, len(each.get_value(borrow=True)))]


def _is_exchangeable(rv: Variable) -> bool:
    """A walk along the rows, or another joint distribution, does not make them variants."""
    is_joint = getattr(rv.owner.op, "ndim_supp", 0) == rv.ndim
    is_vector = rv.ndim > 0 and not rv.broadcastable[0]
    return is_vector and (not is_joint or isinstance(rv.owner.op, pm.ZeroSumNormal))


def _is_random(variable: Variable, model: Any) -> bool:
    return not reads([variable]).isdisjoint(model.free_RVs) and not variable.broadcastable[0]


def _labels(model: Any, outcome: Variable, count: int) -> tuple[str, tuple[str, ...]]:
    """Return the new column's name, and the rows' names if each has one of its own."""
    dim = _first_dim(model, outcome)
    dims = [dim, *(_first_dim(model, rv) for rv in model.basic_RVs)]
    options = {**vars(model).get(ROW_LABELS, {})}
    options |= {dim: model.coords[dim] for dim in dims if dim and dim not in options}
    for name, values in options.items():
        if values and len({*values}) == count and all(isinstance(each, str) for each in values):
            return name, tuple(map(str, values))
    return dim or "arm", ()
