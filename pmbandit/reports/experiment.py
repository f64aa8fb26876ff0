"""What a bandit hands to the functions that report on it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions.covering import Scope
from pmbandit.errors import DataError, SamplerWarning, warn
from pmbandit.model import CompiledModel
from pmbandit.model.results import inference_data
from pmbandit.optimizers import Optimizer
from pmbandit.options import MOST_DRAWS, require_cells, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem, Problems, quantity_of
from pmbandit.reports.chronology import Chronology
from pmbandit.reports.contexts import cells_read, context_rows, recent_contexts
from pmbandit.reports.summaries import Report
from pmbandit.rules.safety.constraints import Constraints, quantity_bounded
from pmbandit.samplers.pool import Pool
from pmbandit.samplers.settings import REUSE
from pmbandit.state import State

_EFFECTIVE_SHARE = 0.9
"""Weights may lower the effective number of a report's draws to this share."""


class ReportDraws:
    """The reports' own random stream and pool of draws, so that looking changes no decision."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._pool: Pool | None = None
        self._age = 0.0

    def thetas(self, posterior: Posterior, count: int) -> np.ndarray:
        require_count("draws", count, 1, MOST_DRAWS)
        self._age += count / REUSE.pool_uses
        with_pool = posterior._replace(pool=self._pool)
        _, self._pool = with_pool.pooled(
            count, self.rng, self._age, effective_share=_EFFECTIVE_SHARE
        )
        return self._pool.thetas[self._pool.picks(count, self.rng)]

    @property
    def doubt(self) -> str | None:
        """Why the latest draws may not follow the posterior, if there is a reason to think so."""
        return self._pool.doubt if self._pool else None


class Population(NamedTuple):
    """A report that has no context yet, and the contexts to average it over, as rows."""

    report: Report
    rows: np.ndarray


@dataclass(frozen=True, eq=False)
class Experiment:
    """A bandit at one moment, with a posterior that is in step with its log."""

    problems: Problems
    state: State
    now: float
    constraints: Constraints
    optimizer: Optimizer | None
    draws: ReportDraws

    @property
    def model(self) -> CompiledModel:
        return self.problems.model

    @property
    def rng(self) -> np.random.Generator:
        return self.draws.rng

    @cached_property
    def rows(self) -> np.ndarray:
        return self.state.rows(self.now)

    @cached_property
    def chronology(self) -> Chronology:
        return Chronology.of(self.state, self.now)

    def thetas(self, count: int, scopes: Iterable[Scope]) -> np.ndarray:
        return self.draws.thetas(self.state.posterior.covering(scopes), count)

    def report(
        self, context: Any, actions: Any, quantity: Any, minimize: bool, draws: int
    ) -> Report:
        """Read the arguments of `Bandit.summary`."""
        reward = None if quantity is None else quantity_of(self.model, quantity)
        problem = self.problems(context, actions, reward)
        return self._report_on(problem, problem.row[None], minimize, draws)

    def population(
        self, contexts: Any, actions: Any, quantity: Any, minimize: bool, draws: int
    ) -> Population:
        """Read the arguments of `Bandit.compare`."""
        model, encoded = self.model, self.problems.actions(actions)
        reward = quantity_of(model, quantity)
        if contexts is None:
            bounded = [quantity_bounded(model, each) for each in self.constraints]
            cells = cells_read([reward, *bounded], encoded)
            history = self.rows if cells.any() else encoded.blank[None]
            rows = recent_contexts(self.state.log, history, cells, encoded)
            if np.isnan(rows[:, cells]).any():
                raise DataError("The log has no contexts yet. Pass a table of them as contexts=.")
        else:
            rows = context_rows(contexts, encoded)
        problem = Problem(model, encoded, {}, encoded.blank, reward)
        return Population(self._report_on(problem, rows, minimize, draws), rows)

    def _report_on(
        self, problem: Problem, contexts: np.ndarray, minimize: bool, draws: int
    ) -> Report:
        require_count("draws", draws, 1, MOST_DRAWS)
        count = max([draws, *(each.draws for each in self.constraints)])
        thetas = self.thetas(count, [Scope(problem.actions, contexts)])
        return Report(problem, thetas, -1.0 if minimize else 1.0, self.constraints)


def sampled_posterior(experiment: Experiment, draws: int, var_names: Collection[str] | None) -> Any:
    """Return several chains, in the container that ``pm.sample`` returns."""
    require_count("draws", draws, 1, MOST_DRAWS)
    require_cells("numbers", draws=draws, parameters=experiment.model.layout.size)
    theta, statistics, doubt = experiment.state.posterior._replace(points=None).sample(
        draws, experiment.rng
    )
    if doubt:
        warn(doubt, SamplerWarning)
    var_names = [var_names] if isinstance(var_names, str) else var_names
    return inference_data(experiment.model, experiment.rows, theta, statistics, var_names)


class Snapshot(NamedTuple):
    """What the plots need of a bandit."""

    problems: Problems
    rows: np.ndarray
    thetas: np.ndarray


def snapshot(
    experiment: Experiment, scope: Scope, draws: int, rng: np.random.Generator
) -> Snapshot:
    """Return the problems, the rows and new posterior draws, and leave the pool as it was."""
    thetas = experiment.state.posterior.covering([scope]).thetas(draws, rng)
    return Snapshot(experiment.problems, experiment.rows, thetas)
