"""A chain as plain data and arrays, and back again if its target is still the same."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.diagnostics.mixing import Lag, Mixing
from pmbandit.samplers.geometry.prior_range import PriorRange
from pmbandit.samplers.modes.peaks import Peaks
from pmbandit.samplers.modes.regions import Region
from pmbandit.samplers.monitor import Monitor, Rivals, SearchSchedule
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.particles import Particles
from pmbandit.samplers.protocol import Sampler, SamplerState
from pmbandit.samplers.smc import SMC, SmcChain
from pmbandit.samplers.target import Target
from pmbandit.samplers.trace import RecentDraws
from pmbandit.samplers.tuning import Tuning

_VERSION = 1
"""Raise it when a field of a state changes its meaning but not its name."""
_KINDS = {
    kind.__name__: kind
    for kind in (
        *(Chain, Tuning, Moves, PriorRange, Region, Mixing, Lag, Peaks, RecentDraws),
        *(Monitor, Rivals, SearchSchedule, SmcChain, SMC, Particles),
    )
}
_PROBES = 3


def saved(state: SamplerState | None, settings: Sampler, table: Table) -> Any:
    """Return a state as JSON values and arrays, or None if it has no warm chain."""
    chain = state.chain if isinstance(state, SmcChain) else state
    if not isinstance(chain, Chain):
        return None
    probes = np.concatenate([chain.position, chain.tuning.moves.prior_range.draws[:_PROBES]])
    return {
        "target": _target(chain.model, settings),
        "probes": probes,
        "log_densities": Target(chain.model, table).log_densities(probes),
        "state": _plain(state),
    }


def restored(plain: Any, model: CompiledModel, settings: Sampler, table: Table) -> Any:
    """Undo `saved`, or return None if the model, the settings, the rows or this code differ."""
    if not plain or model.parameters.per_row or plain["target"] != _target(model, settings):
        return None
    log_densities = Target(model, table).log_densities(plain["probes"])
    if not np.allclose(log_densities, plain["log_densities"], rtol=1e-11, atol=1e-9):
        return None
    state = _built(plain["state"], model)
    if isinstance(state, SmcChain) and state.settings == settings:
        return state._replace(settings=settings)
    return state


def _target(model: CompiledModel, settings: Sampler) -> str:
    shapes = [_names(kind) for kind in _KINDS.values()]
    return repr((_VERSION, shapes, settings, len(model.parameters.start), model.density_key))


def _names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind)) if is_dataclass(kind) else kind._fields


def _plain(value: Any) -> Any:
    if isinstance(value, CompiledModel):
        return {"model": None}
    if (name := type(value).__name__) in _KINDS:
        return {name: [_plain(getattr(value, field)) for field in _names(type(value))]}
    if isinstance(value, dict):
        return {"dict": _plain([*value.items()])}
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return value.item() if isinstance(value, np.generic) else value


def _built(plain: Any, model: CompiledModel) -> Any:
    if isinstance(plain, list):
        return [_built(each, model) for each in plain]
    if not isinstance(plain, dict):
        return plain
    ((name, values),) = plain.items()
    if name in ("model", "dict"):
        return model if name == "model" else dict(_built(values, model))
    kind = _KINDS[name]
    return kind(**dict(zip(_names(kind), _built(values, model), strict=True)))
