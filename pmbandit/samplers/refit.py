"""Sample afresh with PyMC's own samplers for every draw: slow, and the reference."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pymc as pm

from pmbandit.errors import DataError, SamplerError
from pmbandit.history.table import Table
from pmbandit.model import CompiledModel
from pmbandit.model.graph import GRAPH_LOCK
from pmbandit.model.rebuild import rebuilt_model
from pmbandit.options import require_count, require_rate
from pmbandit.samplers.nuts import NUTS
from pmbandit.samplers.protocol import Draw, Draws
from pmbandit.samplers.support import candidates, impossible

_STATISTICS = ("lp", "diverging", "acceptance_rate", "n_steps", "step_size", "energy", "tree_depth")


@dataclass(frozen=True, kw_only=True)
class Refit:
    """Settings for running ``pm.sample`` or ``pm.sample_smc`` on a copy of the model.

    Parameters
    ----------
    method
        ``"mcmc"`` for ``pm.sample``, or ``"smc"`` for ``pm.sample_smc``.
    tune, target_accept
        As for ``pm.sample``. With `step`, set the acceptance rate on the step method instead.
    particles
        The number of draws that ``pm.sample_smc`` carries.
    step
        A function from the copy of the model to its step methods, such as
        ``lambda model: pm.Slice([model["mu"]])``. It is called inside the copy's context.
    """

    method: Literal["mcmc", "smc"] = "mcmc"
    tune: int = 500
    target_accept: float = 0.8
    particles: int = 1000
    step: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        require_count("tune", self.tune, 1)
        require_count("particles", self.particles, 20)
        require_rate("target_accept", self.target_accept)
        if self.method not in ("mcmc", "smc"):
            raise DataError(f"method must be 'mcmc' or 'smc', not {self.method!r}.")
        if self.step is not None and (self.method == "smc" or not callable(self.step)):
            raise DataError(
                "step goes with method='mcmc', and is a function of the model's copy, as in "
                "Refit(step=lambda model: pm.Slice([model['mu']]))."
            )

    def start(self, model: CompiledModel, table: Table, rng: np.random.Generator) -> "RefitChain":
        """Return the sampler's state for the rows of `table`. A bandit calls this itself."""
        if model.prior.improper and not model.parameters.per_row:
            NUTS().start(model, table, rng)  # pm.sample drifts off without a word if improper.
        return RefitChain(self, model, _allowed_position(model, table, rng))


def _allowed_position(model: CompiledModel, table: Table, rng: np.random.Generator) -> np.ndarray:
    for positions in candidates(model, rng):
        for position in positions:
            if model.likelihood.allows(position, table, rng):
                return position
    raise impossible(table)


class RefitChain(NamedTuple):
    settings: Refit
    model: CompiledModel
    witness: np.ndarray
    """A position that explains every row, which shows that the rows are possible."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "RefitChain":
        if self.model.likelihood.allows(self.witness, change, rng):
            return self
        return self._replace(witness=_allowed_position(self.model, before.joined(change), rng))

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["RefitChain", Draw]:
        theta, statistics, doubt = self._run(table, 20, 1, rng)
        diagnostics = {name: values[0, -1].item() for name, values in statistics.items()}
        return self, Draw(theta[0, -1], diagnostics, doubt)

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        return self._run(table, draws, 4, rng)

    def _run(self, table: Table, draws: int, chains: int, rng: np.random.Generator) -> Draws:
        settings, layout = self.settings, self.model.layout
        options: dict[str, Any] = {
            "chains": chains,
            "cores": 1,
            "progressbar": False,
            "compute_convergence_checks": False,
            "random_seed": int(rng.integers(2**31)),
        }
        with GRAPH_LOCK, _quiet_pymc(), rebuilt_model(self.model, table) as copy:
            try:
                if settings.method == "smc":
                    result = pm.sample_smc(max(settings.particles, draws), **options)
                else:
                    result = pm.sample(draws, tune=settings.tune, **options, **self._steps(copy))
            except pm.exceptions.SamplingError as error:
                raise SamplerError(
                    f"pm.sample could not start: {error} Give the variables valid initvals."
                ) from error
        count = result.posterior.sizes["draw"]
        kept = rng.permutation(count)[:draws] if settings.method == "smc" else slice(None)
        values = [result.posterior[s.name].values.reshape(chains, count, -1) for s in layout.slots]
        statistics = {
            name: result.sample_stats[name].values
            for name in _STATISTICS
            if settings.method == "mcmc" and name in result.sample_stats
            if result.sample_stats[name].ndim == 2
        }
        is_divergent = np.mean(statistics.get("diverging", 0)) > 0.05
        doubt = "pm.sample diverged. Reparametrise the model, or raise Refit's target_accept."
        theta = np.concatenate(values, axis=-1, dtype=float)[:, kept]
        return Draws(theta, statistics, doubt if is_divergent else None)

    def _steps(self, copy: Any) -> dict[str, Any]:
        if self.settings.step is not None:
            return {"step": self.settings.step(copy)}
        if not copy.continuous_value_vars:
            return {}
        return {"target_accept": self.settings.target_accept, "nuts_sampler": "pymc"}


@contextmanager
def _quiet_pymc() -> Iterator[None]:
    """Silence the lines that PyMC logs on every run."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        logger.setLevel(level)
