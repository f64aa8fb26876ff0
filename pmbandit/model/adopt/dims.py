"""Write a `pymc.dims` model with plain tensors, by PyTensor's own lowering."""

from functools import lru_cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions import transforms
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.sharedvar import TensorSharedVariable

from pmbandit.errors import ModelError
from pmbandit.model.graphs.basic import GRAPH_LOCK, is_distribution, nodes, substitute, without_c
from pmbandit.model.graphs.private import Kind, default_transform, kind_of

_REWARD = "pmbandit_reward"
_TRANSFORMS = {"log": transforms.log, "logodds": transforms.logodds}


def has_dims(variable: Any) -> bool:
    return hasattr(getattr(variable, "type", None), "dims")


def lowered(model: Any, reward: Any = None) -> tuple[Any, Any]:
    """Return a model and its reward with plain tensors. The copy shares the model's data."""
    if not any(map(has_dims, model.named_vars.values())):
        return model, reward
    is_expression = isinstance(reward, Variable)
    variables = (*model.named_vars.items(), *[(_REWARD, reward)] * is_expression)
    with GRAPH_LOCK, without_c():
        return _lowered(model, variables), _REWARD if is_expression else reward


@lru_cache(maxsize=16)
def _lowered(old: Any, variables: tuple[tuple[str, Variable], ...]) -> Any:
    observed = [old.rvs_to_values[rv] for rv in old.observed_RVs]
    given = [*(variable for _, variable in variables), *observed]
    outputs = rewrite_graph([v.values if has_dims(v) else v for v in given], ("lower_xtensor",))
    plain = dict(zip(given, substitute(outputs, _plain_roots(outputs)), strict=True))
    model = pm.Model(check_bounds=old.check_bounds, model=None)
    for dim, coords in old.coords.items():
        model.add_coord(dim, coords, length=old.dim_lengths[dim])
    for name, variable in variables:
        new, value = plain[variable], plain.get(old.rvs_to_values.get(variable))
        dims = variable.type.dims if has_dims(variable) else old.named_vars_to_dims.get(name)
        if variable in old.basic_RVs and isinstance(new.owner.op, DimShuffle):
            order = np.argsort(new.owner.op.new_order).tolist()
            new, dims = new.owner.inputs[0], tuple(dims[axis] for axis in order)
            value = value if value is None else value.transpose(order)
        if variable in old.basic_RVs and not is_distribution(new.owner):
            raise ModelError(f"{name!r} has no plain form. Write it with pm's own distribution.")
        if variable in old.data_vars:
            model.data_vars.append(new)
        elif variable in old.free_RVs:
            model.free_RVs.append(new)
            new.name, transform = name, _transform(name, new, old.rvs_to_transforms[variable])
            model.create_value_var(new, transform=transform, default_transform=None)
            model.set_initval(new, _initval(old.rvs_to_initial_values[variable]))
        elif variable in old.observed_RVs:
            model.observed_RVs.append(new)
            model.create_value_var(new, transform=None, default_transform=None, value_var=value)
        else:
            new = new.copy()
            (model.potentials if variable in old.potentials else model.deterministics).append(new)
        new.name = name
        model.add_named_variable(new, dims and tuple(d if d in old.coords else None for d in dims))
    return model


def _plain_roots(outputs: list[Variable]) -> dict[Variable, Variable]:
    """Map each conversion of a constant, of data or of a generator to a plain one."""
    roots: dict[Variable, Variable] = {}
    shared: dict[int, Variable] = {}
    for node in nodes(outputs):
        source, result = node.inputs[0] if node.inputs else None, node.outputs[0]
        if kind_of(node.op) == Kind.PLAIN_GENERATOR and isinstance(result.type, RandomType):
            roots[result] = pytensor.shared(np.random.default_rng(0))
        elif has_dims(source) and isinstance(source, Constant):
            roots[result] = pt.constant(source.data)
        elif has_dims(source) and isinstance(source, SharedVariable):
            new = TensorSharedVariable(result.type, None, None, container=source.container)
            roots[result] = shared.setdefault(id(source.container), new)
    return roots


def _transform(name: str, rv: Variable, given: Any) -> Any:
    if not type(given).__module__.startswith("pymc.dims"):
        return given
    default = default_transform(rv.owner.op, rv)
    if given.name == getattr(default, "name", None):
        return default
    if given.name not in _TRANSFORMS:
        raise ModelError(
            f"The {given.name} transform of {name!r} has no plain form. Write that variable with "
            "pm's own distribution, and wrap it in pymc.dims.as_xtensor."
        )
    return _TRANSFORMS[given.name]


def _initval(given: Any) -> Any:
    return None if isinstance(given, Variable) else getattr(given, "values", given)
