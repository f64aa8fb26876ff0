"""Sample afresh with PyMC's own samplers for every draw: slow, and open to any step method."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pymc as pm

from pmbandit.errors import DataError, SamplerError
from pmbandit.model import CompiledModel
from pmbandit.model.graphs.basic import GRAPH_LOCK
from pmbandit.model.rebuild import rebuilt_model
from pmbandit.options import require_count, require_rate
from pmbandit.rows.table import Table
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.diagnostics import doubts
from pmbandit.samplers.diagnostics.mixing import Mixing, autocorrelations
from pmbandit.samplers.forward import ForwardChain
from pmbandit.samplers.initial import candidates, impossible, scattered
from pmbandit.samplers.nuts import NUTS, opened
from pmbandit.samplers.particles import Particles
from pmbandit.samplers.protocol import CHAINS, Draw, Draws
from pmbandit.samplers.settings import INDEPENDENCE, REUSE

_STATISTICS = ("lp", "diverging", "acceptance_rate", "n_steps", "step_size", "energy", "tree_depth")
_RUNS_REMEMBERED = 5
_DRAWS = 64
"""The length of a run whose last state is one draw."""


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

    def start(
        self, model: CompiledModel, table: Table, rng: np.random.Generator
    ) -> "RefitChain | LatentChain":
        """Return the sampler's state for the rows of `table`. A bandit calls this itself."""
        if model.parameters.per_row:
            return LatentChain(self, model, _allowed_position(model, table, rng))
        return RefitChain(self, opened(NUTS(), model, table, rng))


class RefitChain(NamedTuple):
    """PyMC's samplers, held to a checked chain, since they miss modes without a sign."""

    settings: Refit
    guide: ForwardChain | Chain
    divergent_share: float = 0.0
    """Over recent draws: to flag only the runs that diverged would leave the rest biased."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "RefitChain":
        return self._replace(guide=self.guide.condition(before, change, rng))

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["RefitChain", Draw]:
        guide, draw = self.guide.draw(table, rng)
        if isinstance(guide, ForwardChain):
            return self, draw
        theta, statistics, doubt = self._run(guide, table, _DRAWS, 1, rng)
        newest = np.mean(statistics.get("diverging", 0.0))
        share = self.divergent_share + (newest - self.divergent_share) / _RUNS_REMEMBERED
        doubt = draw.doubt or doubt or _divergence(share)
        return RefitChain(self.settings, guide, share), _last(Draws(theta, statistics, doubt))

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        guide, draw = self.guide.draw(table, rng)
        if isinstance(guide, ForwardChain):
            return guide.sample(table, draws, rng)
        theta, statistics, doubt = self._run(guide, table, draws, CHAINS, rng)
        return Draws(theta, statistics, draw.doubt or doubt or _doubt(theta, statistics))

    def _run(
        self, guide: Chain, table: Table, draws: int, chains: int, rng: np.random.Generator
    ) -> Draws:
        """Start MCMC at the guide's draws, or compare SMC's particles with them."""
        settings, model, is_smc = self.settings, guide.model, self.settings.method == "smc"
        positions = guide.positions(table, REUSE.compared_draws if is_smc else chains, rng)
        known = np.array([model.constrain(position) for position in positions])
        theta, statistics = _sampled(settings, model, table, draws, chains, known, rng)
        if not is_smc:
            return Draws(theta, statistics)
        pooled = theta.reshape(-1, theta.shape[-1])
        # PyMC does not count its copies, so a quarter of its particles are taken to be effective.
        particles = Particles.equal(pooled)._replace(duplication_variance=3 / len(pooled))
        is_right = particles.agree_with(known)
        return Draws(theta[:, :draws], statistics, None if is_right else doubts.LOST_PARTICLES)


class LatentChain(NamedTuple):
    """For a model with a latent variable a row, which only PyMC's samplers can take."""

    settings: Refit
    model: CompiledModel
    witness: np.ndarray
    """A position that explains every row, which shows that the rows are possible."""

    def condition(self, before: Table, change: Table, rng: np.random.Generator) -> "LatentChain":
        if self.model.likelihood.allows(self.witness, change, rng):
            return self
        return self._replace(witness=_allowed_position(self.model, before.joined(change), rng))

    def draw(self, table: Table, rng: np.random.Generator) -> tuple["LatentChain", Draw]:
        theta, statistics, doubt = self.sample(table, _DRAWS, rng)
        return self, _last(Draws(theta, statistics, doubt))

    def sample(self, table: Table, draws: int, rng: np.random.Generator) -> Draws:
        """Run chains from draws of the prior, and see that they agree."""
        model, length = self.model, max(draws, _DRAWS)
        starts = [
            p for p in scattered(model, 4 * CHAINS, rng) if model.likelihood.allows(p, table, rng)
        ]
        known = np.array([model.constrain(p) for p in [*starts, *[self.witness] * CHAINS][:CHAINS]])
        theta, statistics = _sampled(self.settings, model, table, length, CHAINS, known, rng)
        doubt = _doubt(theta, statistics)
        return Draws(
            theta[:, :draws], {name: s[:, :draws] for name, s in statistics.items()}, doubt
        )


def _allowed_position(model: CompiledModel, table: Table, rng: np.random.Generator) -> np.ndarray:
    for positions in candidates(model, rng):
        for position in positions:
            if model.likelihood.allows(position, table, rng):
                return position
    raise impossible(table)


def _doubt(theta: np.ndarray, statistics: Mapping[str, np.ndarray]) -> str | None:
    """Compare several chains, if they are long enough to show anything."""
    if theta.shape[1] >= _DRAWS:
        # The first coordinate stands in for the log density, which not every step method reports.
        chains, length, size = theta.shape
        series = theta[..., [0, *range(size)]].reshape(chains * length, -1)
        lags = autocorrelations(series, np.arange(chains).repeat(length), 0, 1, length // 2)
        mixing = Mixing(lags)
        if mixing.is_stuck():
            return doubts.DISAGREEMENT
    return _divergence(np.mean(statistics.get("diverging", 0.0)))


def _divergence(share: float) -> str | None:
    return doubts.PYMC_DIVERGED if share > INDEPENDENCE.divergent_share else None


def _last(draws: Draws) -> Draw:
    diagnostics = {name: values[0, -1].item() for name, values in draws.statistics.items()}
    return Draw(draws.theta[0, -1], diagnostics, draws.doubt)


def _sampled(
    settings: Refit,
    model: CompiledModel,
    table: Table,
    draws: int,
    chains: int,
    starts: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return θ by chain and draw, and the statistics. SMC gives all its particles, shuffled."""
    options: dict[str, Any] = {
        "chains": chains,
        "cores": 1,
        "progressbar": False,
        "compute_convergence_checks": False,
        "random_seed": int(rng.integers(2**31)),
    }
    with GRAPH_LOCK, _quiet_pymc(), rebuilt_model(model, table) as copy:
        try:
            if settings.method == "smc":
                result = pm.sample_smc(max(settings.particles, draws), **options)
            else:
                options |= {"initvals": [model.layout.unpack(start) for start in starts]}
                result = pm.sample(draws, tune=settings.tune, **options, **_steps(settings, copy))
        except pm.exceptions.SamplingError as error:
            raise SamplerError(
                f"pm.sample could not start: {error} Give the variables valid initvals."
            ) from error
    count = result.posterior.sizes["draw"]
    values = [
        result.posterior[s.name].values.reshape(chains, count, -1) for s in model.layout.slots
    ]
    theta = np.concatenate(values, axis=-1, dtype=float)
    if settings.method == "smc":
        return theta[:, rng.permutation(count)], {}
    statistics = result.sample_stats
    kept = [name for name in _STATISTICS if name in statistics and statistics[name].ndim == 2]
    return theta, {name: statistics[name].values for name in kept}


def _steps(settings: Refit, copy: Any) -> dict[str, Any]:
    if settings.step is not None:
        return {"step": settings.step(copy)}
    if not copy.continuous_value_vars:
        return {}
    # PyMC's usual jitter could throw a chain out of the mode that it starts in.
    return {"target_accept": settings.target_accept, "nuts_sampler": "pymc", "init": "adapt_diag"}


@contextmanager
def _quiet_pymc() -> Iterator[None]:
    """Silence the lines that PyMC logs on every run."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # ArviZ 0.23 takes the stages of SMC for draws, and there may be just two.
            warnings.filterwarnings("ignore", "More chains .* than draws", UserWarning)
            yield
    finally:
        logger.setLevel(level)
