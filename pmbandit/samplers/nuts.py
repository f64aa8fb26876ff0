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
from pmbandit.samplers import metric
from pmbandit.samplers.kernels.shock import add_pull
from pmbandit.samplers.kernels.target import GRADIENT
from pmbandit.samplers.kernels.trajectory import STATISTICS, advance
from pmbandit.samplers.protocol import Draw, Draws, seed_from
from pmbandit.samplers.stickiness import Stickiness
from pmbandit.samplers.support import densities, find_start
from pmbandit.samplers.warmup import first_factor, memory_length, warm_up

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
_KEPT_DRAWS = 127
_CHAINS = 4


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


class Tuning(NamedTuple):
    """The slowly changing part of a chain."""

    settings: NUTS
    model: CompiledModel
    factor: np.ndarray
    stickiness: Stickiness
    transitions: int
    """How many transitions make one draw."""
    interval: int
    """How many draws may pass before the next fit, if no rows bring it forward."""
    no_pull: np.ndarray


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
    size = len(position)
    positions = trace[:, :size]
    fit = metric.refit(factor, positions, densities(model, table, positions)[1], size / len(trace))
    stickiness = Stickiness().after_transitions(positions, trace[:, size])
    stickiness = stickiness.after_fit(fit.misfit, has_moved=False)
    no_pull = np.zeros((2, GRADIENT + size))
    tuning = Tuning(settings, model, fit.factor, stickiness, stickiness.transitions(), 16, no_pull)
    return NutsChain(tuning, (trace,), step, no_pull)


class NutsChain(NamedTuple):
    tuning: Tuning
    traces: tuple[np.ndarray, ...]
    """The latest transitions. The last row begins with the current position."""
    step: float
    pull: np.ndarray
    shock: float = 0.0
    """Of the rows since the last draw."""
    drift: float = 0.0
    """The sum of the shocks since the last fit."""
    age: int = 0
    """The number of draws since the last fit."""
    daring: float = 1.0
    """The share of the allowed rejection rate that is in use. Divergences halve it."""
    trouble: float = 0.0
    """The recent share of draws that needed a repair."""

    @property
    def position(self) -> np.ndarray:
        return self.traces[-1][-1, : self.tuning.factor.shape[1]]

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "NutsChain":
        tuning, traces, step = self[:3]
        model = tuning.model
        tables = (change.addresses, model.no_rows.addresses)
        pull, shock = add_pull(model.density.address, *tables, traces[-1], tuning.factor, self.pull)
        if shock <= _LARGE_SHOCK:
            return NutsChain(tuning, traces, step, pull, shock, *self[5:])
        table = before.joined(change)
        recent = self.recent()
        log_densities, _ = densities(model, table, recent)
        if not np.isfinite(log_densities).any():
            return tuning.settings.start(model, table, rng)
        factor = tuning.factor if shock < 1e6 else None
        return warm_chain(
            tuning.settings, model, table, recent[np.argmax(log_densities)], rng, factor
        )

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["NutsChain", Draw]:
        chain = self
        size = self.tuning.factor.shape[1]
        is_stale = self.drift + self.shock > 2 + size / 5 or self.age >= self.tuning.interval
        if is_stale or self.shock > _MILD_SHOCK:
            chain = self._refitted(table)
        rounds = 2 if self.shock > _MILD_SHOCK else 1
        chain, diagnostics = chain._advanced(table, rounds, rng)
        repairs = 0
        while _is_faulty(diagnostics) and repairs < _REPAIRS:
            chain, diagnostics = chain._repaired(table, repairs, rng)._advanced(table, 2, rng)
            repairs += 1
        if repairs:
            chain = chain._replace(trouble=chain.trouble + 0.02)
        diagnostics["repairs"] = repairs
        theta = chain.tuning.model.constrain(chain.position)
        return chain, Draw(theta, diagnostics, chain._doubt(diagnostics))

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        chain, traces = self, []
        model, size = self.tuning.model, len(self.position)
        for _ in range(_CHAINS):
            for _ in range(10):
                chain, _ = chain.draw(table, rng)
            traces.append(chain._run(table, draws, rng)[0])
        trace = np.array(traces)
        statistics = dict(zip(STATISTICS, np.moveaxis(trace[..., size:], -1, 0), strict=True))
        for name, kind in (("diverging", bool), ("n_steps", int), ("tree_depth", int)):
            statistics[name] = statistics[name].astype(kind)
        theta = [[model.constrain(row[:size]) for row in rows] for rows in trace]
        share = statistics["diverging"].mean()
        doubt = f"{share:.0%} of the transitions diverged. {_REMEDY}" if share > 0.01 else None
        return Draws(np.array(theta), statistics, doubt)

    def recent(self) -> np.ndarray:
        """Return the latest positions, oldest first."""
        size = self.tuning.factor.shape[1]
        length = memory_length(size)
        return np.concatenate(self.traces[-1 - length // 3 :])[-length:, :size].copy()

    def _run(self, table: Table, count: int, rng: np.random.Generator) -> tuple[Any, ...]:
        tuning = self.tuning
        function, depth = tuning.model.density.address, tuning.settings.max_treedepth
        state = (self.position, tuning.factor, self.step)
        return advance(function, table.addresses, *state, count, depth, 0.0, 0.0, seed_from(rng))

    def _advanced(
        self, table: Table, rounds: int, rng: np.random.Generator
    ) -> tuple["NutsChain", dict[str, Any]]:
        tuning, traces, step, _, shock, drift, age, daring, trouble = self
        count, size = rounds * tuning.transitions, tuning.factor.shape[1]
        trace, _, acceptance, steps, divergences, saturated = self._run(table, count, rng)
        diagnostics = {
            "lp": trace.item(count - 1, size),
            "diverging": divergences > 0,
            "acceptance_rate": acceptance,
            "n_steps": steps,
            "step_size": step,
            "reached_max_treedepth": 2 * saturated > count,
            "transitions": count,
        }
        excess = acceptance - 1 + (1 - tuning.settings.target_accept) * daring
        chain = NutsChain(
            tuning,
            (*traces[-_KEPT_DRAWS:], trace),
            step * math.exp(_GAIN * excess / math.sqrt(daring)),
            tuning.no_pull,
            0.0,
            drift + shock,
            age + 1,
            min(daring * (1 + _RECOVERY * count), 1.0),
            trouble * 0.98,
        )
        return chain, diagnostics

    def _refitted(self, table: Table) -> "NutsChain":
        tuning, size = self.tuning, len(self.position)
        stickiness, interval, recent = tuning.stickiness, tuning.interval, self.recent()
        log_densities, gradients = densities(tuning.model, table, recent)
        if np.isfinite(log_densities).all() and self.age * tuning.transitions >= len(recent) / 2:
            stickiness = stickiness.after_transitions(recent, log_densities)
        is_steady = self.age >= interval
        if is_steady:
            # Fits grow rare on a steady target, so that they leave no bias, and see more of it.
            is_gaussian = stickiness.misfit.value < 0.02
            interval = min(4 * interval, 1024) if is_gaussian else min(interval * 3 // 2, 256)
            draws = np.array([trace[-1, :size] for trace in self.traces[-self.age :]])
            of_draws = densities(tuning.model, table, draws)
            if np.isfinite(of_draws[0]).all():
                stickiness = stickiness.after_draws(draws, of_draws[0])
            recent = np.concatenate([recent, draws])
            pairs = zip((log_densities, gradients), of_draws, strict=True)
            log_densities, gradients = map(np.concatenate, pairs)
        kept = np.isfinite(log_densities)
        fit = metric.refit(tuning.factor, recent[kept], gradients[kept], size / len(recent))
        stickiness = stickiness.after_fit(fit.misfit, has_moved=not is_steady)
        tuning = tuning._replace(
            factor=fit.factor,
            stickiness=stickiness,
            transitions=stickiness.transitions(),
            interval=interval,
        )
        return self._replace(tuning=tuning, shock=0.0, drift=0.0, age=0)

    def _repaired(self, table: Table, attempt: int, rng: np.random.Generator) -> "NutsChain":
        """Take smaller steps; if that was not enough, adapt again as well."""
        tuning, daring = self.tuning, max(self.daring / 2, _LEAST_DARING)
        chain = self._refitted(table) if attempt == 1 else self
        if attempt == 2:
            chain = warm_chain(
                tuning.settings, tuning.model, table, self.position, rng, tuning.factor
            )
        step = 0.7 * min(chain.step, 2 * self.step)
        return chain._replace(step=step, daring=daring, trouble=self.trouble)

    def _doubt(self, diagnostics: dict[str, Any]) -> str | None:
        if _is_faulty(diagnostics):
            return f"NUTS still diverged or stalled after {_REPAIRS} repairs. {_REMEDY}"
        if diagnostics["repairs"] and self.trouble > 0.25:
            return f"NUTS keeps diverging, however small its steps. {_REMEDY}"
        if diagnostics["reached_max_treedepth"]:
            return f"NUTS reached max_treedepth, so draws may be correlated. {_REMEDY}"
        return None


_REMEDY = "Reparametrise the model (non-centre hierarchies, rescale columns), or use sampler='smc'."


def _is_faulty(diagnostics: dict[str, Any]) -> bool:
    return diagnostics["diverging"] or diagnostics["acceptance_rate"] < 0.2
