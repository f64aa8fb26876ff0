"""Reuse a compiled model for as long as the user's model stays as it was."""

import copyreg
from collections import deque
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
from pytensor.graph.basic import Variable, equal_computations

from pmbandit.errors import ModelError
from pmbandit.model.adopt.dims import lowered
from pmbandit.model.adopt.formula import is_formula_model, pymc_form
from pmbandit.model.adopt.numbers import readings_of
from pmbandit.model.adopt.totals import with_arms
from pmbandit.model.compiled import CARRIED_REWARD, CompiledModel
from pmbandit.model.functions.native import compiling
from pmbandit.model.graphs import compat
from pmbandit.model.meaning.means import named_reward
from pmbandit.model.processes.rewriting import with_paths


@dataclass(frozen=True)
class _Entry:
    compiled: CompiledModel
    outline: tuple[Any, ...]


_recent: deque[_Entry] = deque(maxlen=64)


def compile_model(model: Any, reward: Any = None) -> CompiledModel:
    """Check a PyMC or Bambi model, or return the result of having done so, which is taken too."""
    if isinstance(model, CompiledModel):
        return model
    if is_formula_model(model):
        model = pymc_form(model)
    if not isinstance(model, compat.MODEL_TYPE):
        raise ModelError(
            f"Expected a pm.Model, but got {type(model).__name__}. Pass the object from "
            "`with pm.Model() as model:`, or a bambi.Model."
        )
    readings = readings_of(model)
    reward = vars(model).get(CARRIED_REWARD) if reward is None else reward
    model, reward = with_arms(*with_paths(*lowered(model, reward)))
    variable = named_reward(model, reward)
    known = (
        e for e in list(_recent) if e.compiled.given_model is model and _is_current(e, variable)
    )
    compiled = next((entry.compiled for entry in known), None)
    if compiled is None:
        with compiling():
            compiled = _remember(CompiledModel(model, variable, readings=readings))
    return compiled


def _pickled(compiled: CompiledModel) -> tuple[Any, ...]:
    """Reduce a compiled model to its source, which each process checks and compiles once."""
    static_values = compiled.expressions.static_values
    source = (compiled.source, compiled.given_reward, compiled.roles, static_values)
    return _unpickle, (compiled.token, cloudpickle.dumps(source))


copyreg.pickle(CompiledModel, _pickled)


def _unpickle(token: str, source: bytes) -> CompiledModel:
    for entry in list(_recent):
        if entry.compiled.token == token:
            return entry.compiled
    with compiling():
        compiled = CompiledModel(*cloudpickle.loads(source))
    compiled.token = token
    return _remember(compiled)


def _remember(compiled: CompiledModel) -> CompiledModel:
    _recent.appendleft(_Entry(compiled, _outline(compiled)))
    return compiled


def _outline(compiled: CompiledModel) -> tuple[Any, ...]:
    model, roles = compiled.given_model, compiled.roles
    return (
        list(model.named_vars.values()),
        {dim: coords for dim, coords in model.coords.items() if dim not in roles.row_dims},
        [data.get_value(borrow=True).shape[1:] for data in roles.columns],
    )


def _is_current(entry: _Entry, reward: Variable | None) -> bool:
    compiled = entry.compiled
    known = compiled.given_reward
    if known is not reward and (
        None in (known, reward) or not equal_computations([known], [reward])
    ):
        return False
    return entry.outline == _outline(compiled) and all(
        np.array_equal(data.get_value(borrow=True), value)
        for data, value in compiled.expressions.static_values.items()
    )
