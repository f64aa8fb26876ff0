"""Turn `sampler=` into settings, and choose for `"auto"`."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.history.table import Table
from pmbandit.model import CompiledModel
from pmbandit.model.modes import Modes
from pmbandit.samplers.guard import GuardedChain
from pmbandit.samplers.handover import long_history
from pmbandit.samplers.nuts import NUTS
from pmbandit.samplers.protocol import Chain, Sampler
from pmbandit.samplers.refit import Refit
from pmbandit.samplers.smc import SMC

LARGEST_FOR_SMC = 32
"""Beyond this many parameters, `"auto"` starts with NUTS even if there may be several modes."""

_BY_NAME: dict[str, Sampler] = {"nuts": NUTS(), "smc": SMC(), "refit": Refit()}


@dataclass(frozen=True)
class Plan:
    """Which sampler to run, and why."""

    sampler: Sampler
    reason: str
    fallback: SMC | None = None
    """What takes over if NUTS turns out not to suit."""
    handover: float = math.inf
    """The number of distinct rows from which the fallback is the cheaper."""

    def start(self, model: CompiledModel, table: Table, rng: np.random.Generator) -> Chain:
        if not isinstance(self.sampler, NUTS) or model.modes is Modes.ONE:
            return self.sampler.start(model, table, rng)
        return GuardedChain(self.sampler.start(model, table, rng), self.fallback, table.weight())


def plan_for(model: CompiledModel, sampler: Any) -> Plan:
    if isinstance(sampler, str) and sampler == "auto":
        return _choose(model)
    settings = _BY_NAME.get(sampler) if isinstance(sampler, str) else sampler
    if isinstance(settings, type) or not isinstance(settings, Sampler):
        raise DataError(
            "sampler must be 'auto', 'nuts', 'smc', 'refit', or settings such as NUTS(), "
            f"not {sampler!r}."
        )
    return Plan(settings, "it was asked for")


def _choose(model: CompiledModel) -> Plan:
    if model.parameters.per_row:
        return Plan(Refit(), f"{model.parameters.per_row[0].name!r} has one value a row")
    discrete = [slot.name for slot in model.layout.slots if slot.is_discrete]
    if discrete:
        return Plan(Refit() if model.prior.improper else SMC(), f"{discrete[0]!r} is discrete")
    if model.prior.improper:
        return Plan(NUTS(), f"{model.prior.improper[0]!r} has a flat prior, which SMC cannot draw")
    is_small = model.layout.size <= LARGEST_FOR_SMC
    if model.modes is Modes.SEVERAL and is_small:
        return Plan(SMC(), model.modes.value)
    joint = "and" if model.modes is Modes.ONE else "and restarts check it, as"
    reason = f"the model is continuous, {joint} {model.modes.value}"
    return Plan(NUTS(), reason, SMC(), long_history(model.layout.size) if is_small else math.inf)
