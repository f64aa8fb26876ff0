"""Turn `sampler=` into settings, and choose for `"auto"`."""

import math
from dataclasses import dataclass
from typing import cast

from pmbandit.errors import DataError
from pmbandit.model import CompiledModel
from pmbandit.options import takes
from pmbandit.samplers.functions import FunctionSampler
from pmbandit.samplers.nuts import NUTS
from pmbandit.samplers.processes.chain import ProcessSampler
from pmbandit.samplers.protocol import Sampler, SamplerOption, Step
from pmbandit.samplers.refit import Refit
from pmbandit.samplers.settings import REUSE
from pmbandit.samplers.smc import SMC

_BY_NAME: dict[str, Sampler] = {"nuts": NUTS(), "smc": SMC(), "refit": Refit()}


@dataclass(frozen=True)
class Plan:
    """Which sampler to run, and why."""

    sampler: Sampler
    reason: str
    handover: float = math.inf
    """The number of distinct rows from which SMC is the cheaper."""


def plan_for(model: CompiledModel, sampler: SamplerOption) -> Plan:
    if model.processes:
        return _for_processes(model, sampler)
    if isinstance(sampler, str) and sampler == "auto":
        return _choose(model)
    if takes(sampler, 3):
        return Plan(FunctionSampler(cast(Step, sampler)), "it was asked for; it is approximate")
    settings = _BY_NAME.get(sampler) if isinstance(sampler, str) else sampler
    if isinstance(settings, type) or not isinstance(settings, Sampler):
        raise DataError(
            "sampler must be 'auto', 'nuts', 'smc', 'refit', settings such as NUTS() or "
            f"approximate.Laplace(), or a function (target, position, rng), not {sampler!r}."
        )
    return Plan(settings, "it was asked for")


def _for_processes(model: CompiledModel, sampler: SamplerOption) -> Plan:
    name = model.processes[0].name
    settings = NUTS() if isinstance(sampler, str) and sampler in ("auto", "nuts") else sampler
    if not isinstance(settings, NUTS | ProcessSampler):
        raise DataError(
            f"The Gaussian process {name!r} needs sampler='auto' or NUTS(), not {sampler!r}. "
            "For another sampler, write it with pm.gp.HSGP or pb.priors.gaussian_process."
        )
    reason = f"{name!r} is a Gaussian process, which is drawn exactly given NUTS's draw"
    return Plan(ProcessSampler(settings) if isinstance(settings, NUTS) else settings, reason)


def _choose(model: CompiledModel) -> Plan:
    if model.parameters.per_row:
        return Plan(Refit(), f"{next(iter(model.parameters.per_row)).name!r} has one value a row")
    discrete = [slot.name for slot in model.layout.slots if slot.is_discrete]
    if discrete:
        return Plan(Refit() if model.prior.improper else SMC(), f"{discrete[0]!r} is discrete")
    if model.is_log_concave:
        reason = "the model is continuous, and its form proves that it has one mode"
    else:
        reason = "the model is continuous, and independent starts check it for other modes"
    return Plan(NUTS(), reason, long_history(model))


def long_history(model: CompiledModel) -> float:
    """Return the number of distinct rows by which SMC is clearly the cheaper.

    A NUTS draw reads every distinct row. SMC reads a new row once for each particle, and all rows
    only to replace a particle, which it does ever more rarely.
    """
    return max(REUSE.handover_rows_a_parameter * model.layout.size, REUSE.fewest_handover_rows)
