"""The No-U-Turn sampler, kept warm between rounds."""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import ModelError
from pmbandit.history.table import Table
from pmbandit.model import CompiledModel
from pmbandit.model.native import compiling
from pmbandit.options import require_count, require_rate
from pmbandit.samplers.kernels.shock import add_pull
from pmbandit.samplers.kernels.target import GRADIENT
from pmbandit.samplers.kernels.trajectory import STATISTICS, advance, new_trace
from pmbandit.samplers.protocol import Draw, Draws, seed_from
from pmbandit.samplers.support import densities, find_start
from pmbandit.samplers.trail import Trail
from pmbandit.samplers.tuning import Tuning, first_tuning, retuned
from pmbandit.samplers.warmup import first_factor, warm_up

# Shocks are in squared posterior sds: see `kernels.shock`.
_MILD_SHOCK = 2.0
"""Up to here, the usual transitions absorb new rows. Beyond, the metric is fitted again first."""
_LARGE_SHOCK = 30.0
"""Beyond here, the chain warms up again."""

_GAIN = 0.05
"""How far one draw's acceptance rate moves the log step size."""
_REPAIRS = 4
_LEAST_DARING = 1 / 32
_RECOVERY = 0.001
"""What a transition wins back, which leaves about one divergence in 700 transitions."""
_CHAINS = 4
_REMEDY = "Reparametrise the model (non-centre hierarchies, rescale columns), or use sampler='smc'."


@dataclass(frozen=True, kw_only=True)
class NUTS:
    """Settings for the compiled No-U-Turn sampler, which needs every variable to be continuous.

    Parameters
    ----------
    target_accept
        The acceptance rate that the step size aims at. Divergences raise it for a while.
    max_treedepth
        A trajectory has fewer than ``2**max_treedepth`` steps.
    """

    target_accept: float = 0.8
    max_treedepth: int = 10

    def __post_init__(self) -> None:
        require_rate("target_accept", self.target_accept)
        require_count("max_treedepth", self.max_treedepth, 1, 20)

    def start(self, model: CompiledModel, table: Table, rng: np.random.Generator) -> "NutsChain":
        """Return the sampler's state for the rows of `table`. A bandit calls this itself."""
        for slot in (slot for slot in model.layout.slots if slot.is_discrete):
            raise ModelError(
                f"{slot.name!r} is discrete, and NUTS moves only continuous variables. "
                "Use sampler='smc'."
            )
        with nullcontext() if advance.signatures else compiling():  # Kernels compile at first use.
            return warm_chain(self, model, table, find_start(model, table, rng), rng)


def warm_chain(
    settings: NUTS,
    model: CompiledModel,
    table: Table,
    position: np.ndarray,
    rng: np.random.Generator,
    factor: np.ndarray | None = None,
) -> "NutsChain":
    """Return a chain that has warmed up from `position`."""
    factor = first_factor(model, table, position) if factor is None else factor
    trace, factor, step = warm_up(
        model, table, position, factor, settings.target_accept, settings.max_treedepth, rng
    )
    trail = Trail([trace], 1, trace[-1, : len(position)])
    return NutsChain(settings, model, first_tuning(model, table, factor, trace), trail, step)


class NutsChain(NamedTuple):
    settings: NUTS
    model: CompiledModel
    tuning: Tuning
    trail: Trail
    step: float
    pull: np.ndarray | None = None
    """Of the rows since the last draw, as `shock` is."""
    shock: float = 0.0
    drift: float = 0.0
    """The sum of the shocks since the last fit."""
    age: int = 0
    """The number of draws since the last fit."""
    daring: float = 1.0
    """The share of the allowed rejection rate that is in use. Divergences halve it."""
    trouble: float = 0.0
    """The recent share of draws that needed a repair."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "NutsChain":
        settings, model, tuning, trail, step, pull, _, drift, age, daring, trouble = self
        pull = np.zeros((2, GRADIENT + len(trail.position))) if pull is None else pull.copy()
        trace, no_rows = trail.traces[trail.length - 1], model.no_rows.addresses
        shock = add_pull(
            model.density.address, change.addresses, no_rows, trace, tuning.factor, pull
        )
        if shock <= _LARGE_SHOCK:
            return NutsChain(
                settings, model, tuning, trail, step, pull, shock, drift, age, daring, trouble
            )
        table, recent = before.joined(change), trail.transitions()
        log_densities, _ = densities(model, table, recent)
        if not np.isfinite(log_densities).any():
            return settings.start(model, table, rng)
        factor = tuning.factor if shock < 1e6 else None
        return warm_chain(settings, model, table, recent[np.argmax(log_densities)], rng, factor)

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["NutsChain", Draw]:
        is_shaken = self.shock > _MILD_SHOCK
        has_drifted = self.drift + self.shock > 2 + len(self.trail.position) / 5
        is_stale = is_shaken or has_drifted or self.age >= self.tuning.interval
        chain = self._retuned(table) if is_stale else self
        chain, diagnostics = chain._advanced(table, 2 if is_shaken else 1, rng)
        doubt = None
        if _is_faulty(diagnostics) or diagnostics["reached_max_treedepth"]:
            chain, diagnostics = chain._repaired(table, diagnostics, rng)
            doubt = chain._doubt(diagnostics)
        return chain, Draw(self.model.constrain(chain.trail.position), diagnostics, doubt)

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        chain, size = self, len(self.trail.position)
        traces = np.empty((_CHAINS, draws, size + len(STATISTICS)))
        for trace in traces:
            for _ in range(10):
                chain, _ = chain.draw(table, rng)
            chain._run(table, trace, rng)
        statistics = dict(zip(STATISTICS, np.moveaxis(traces[..., size:], -1, 0), strict=True))
        for name, kind in (("diverging", bool), ("n_steps", int), ("tree_depth", int)):
            statistics[name] = statistics[name].astype(kind)
        theta = [[self.model.constrain(row[:size]) for row in trace] for trace in traces]
        share = statistics["diverging"].mean()
        doubt = f"{share:.0%} of the transitions diverged. {_REMEDY}" if share > 0.01 else None
        return Draws(np.array(theta), statistics, doubt)

    def _run(self, table: Table, trace: np.ndarray, rng: np.random.Generator) -> tuple[Any, ...]:
        """Fill `trace` with transitions at a fixed step size."""
        return advance(
            self.model.density.address,
            table.addresses,
            self.trail.position,
            self.tuning.factor,
            self.step,
            self.settings.max_treedepth,
            0.0,
            0.0,
            seed_from(rng),
            trace,
        )

    def _advanced(
        self, table: Table, rounds: int, rng: np.random.Generator
    ) -> tuple["NutsChain", dict[str, Any]]:
        settings, model, tuning, trail, step, _, shock, drift, age, daring, trouble = self
        count, size = rounds * tuning.transitions, len(trail.position)
        trace = new_trace(count, size)
        _, acceptance, steps, divergences, saturated = self._run(table, trace, rng)
        diagnostics = {
            "lp": trace.item(count - 1, size),
            "diverging": divergences > 0,
            "acceptance_rate": acceptance,
            "n_steps": steps,
            "step_size": step,
            "reached_max_treedepth": 2 * saturated > count,
            "transitions": count,
            "repairs": 0,
        }
        excess = acceptance - 1 + (1 - settings.target_accept) * daring
        chain = NutsChain(
            settings,
            model,
            tuning,
            trail.extended(trace),
            step * math.exp(_GAIN * excess / math.sqrt(daring)),
            None,
            0.0,
            drift + shock,
            age + 1,
            min(daring * (1 + _RECOVERY * count), 1.0),
            trouble * 0.98,
        )
        return chain, diagnostics

    def _retuned(self, table: Table) -> "NutsChain":
        tuning = retuned(self.model, table, self.tuning, self.trail, self.age)
        return self._replace(tuning=tuning, shock=0.0, drift=0.0, age=0)

    def _repaired(
        self, table: Table, diagnostics: dict[str, Any], rng: np.random.Generator
    ) -> tuple["NutsChain", dict[str, Any]]:
        """Draw anew with smaller steps; if that is not enough, adapt again as well."""
        chain, repairs = self, 0
        while _is_faulty(diagnostics) and repairs < _REPAIRS:
            adapted = chain._retuned(table) if repairs == 1 else chain
            if repairs == 2:
                position, factor = chain.trail.position, chain.tuning.factor
                adapted = warm_chain(self.settings, self.model, table, position, rng, factor)
            chain, diagnostics = adapted._replace(
                step=0.7 * min(adapted.step, 2 * chain.step),
                daring=max(chain.daring / 2, _LEAST_DARING),
                trouble=chain.trouble,
            )._advanced(table, 2, rng)
            repairs += 1
        trouble = chain.trouble + 0.02 * (repairs > 0)
        return chain._replace(trouble=trouble), diagnostics | {"repairs": repairs}

    def _doubt(self, diagnostics: dict[str, Any]) -> str | None:
        if _is_faulty(diagnostics):
            return f"NUTS still diverged or stalled after {_REPAIRS} repairs. {_REMEDY}"
        if diagnostics["repairs"] and self.trouble > 0.25:
            return f"NUTS keeps diverging, however small its steps. {_REMEDY}"
        if diagnostics["reached_max_treedepth"]:
            return f"NUTS reached max_treedepth, so draws may be correlated. {_REMEDY}"
        return None


def _is_faulty(diagnostics: dict[str, Any]) -> bool:
    return diagnostics["diverging"] or diagnostics["acceptance_rate"] < 0.2
