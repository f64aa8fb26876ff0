"""The one way in which a posterior and a problem become a choice."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions import Choice, maximize
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.protocol import require_optimizer
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem
from pmbandit.rules.caution import as_caution, narrowed

PROPENSITY_DRAWS = 1000


class Selection(NamedTuple):
    """A choice, and what is logged of how it came about."""

    choice: Choice
    theta: np.ndarray
    value: float
    diagnostics: Mapping[str, Any]
    doubt: str | None
    propensity: float | None


class Agent:
    def __init__(
        self, optimizer: Optimizer | None = None, caution: Any = None, propensities: Any = False
    ) -> None:
        require_optimizer(optimizer)
        if not isinstance(propensities, bool):
            require_count("propensities", propensities, 1, MOST_DRAWS)
        self.optimizer, self.caution = optimizer, as_caution(caution)
        self._repeats = PROPENSITY_DRAWS if propensities is True else propensities

    def check(self, actions: Any) -> None:
        if self.caution or self._repeats:
            actions.require_table("caution=" if self.caution else "propensities=")

    def decide(
        self, posterior: Posterior, problem: Problem, round: int, rng: Any, shared: Any = None
    ) -> tuple[Posterior, Selection]:
        kept = counts = None
        if self.caution or self._repeats:
            self.check(problem.actions)
            shared = {} if shared is None else shared
            if not shared:
                most = max(self._repeats, self.caution.draws if self.caution else 0)
                shared[None] = posterior.thetas(most, rng)
            key = problem.row.tobytes()
            if key not in shared:
                shared[key] = self._prepared(problem, shared[None], rng)
            problem, kept, counts = shared[key]
        posterior, draw = posterior.drawn(rng)
        f = problem.objective(draw.theta)
        choice, value = maximize(f, problem.actions.set, rng, optimizer=self.optimizer)
        propensity = None
        if counts is not None:
            own = 1.0 if self.optimizer else problem.wins(draw.theta[None])[choice.index]
            propensity = min(float((counts[choice.index] + own) / (counts.sum() + 1)), 1.0)
        if kept is not None:
            choice = Choice(choice.action, kept.item(choice.index))
        return posterior, Selection(
            choice, draw.theta, value, draw.diagnostics, draw.doubt, propensity
        )

    def _prepared(self, problem: Problem, thetas: np.ndarray, rng: Any) -> Any:
        kept = counts = None
        if self.caution:
            rewards = problem.rewards(thetas[: self.caution.draws])
            problem, kept = narrowed(self.caution, problem, rewards)
        thetas, actions = thetas[: self._repeats], problem.actions.set
        if self._repeats and self.optimizer is None:
            counts = problem.wins(thetas)
        elif self._repeats:
            objectives = map(problem.objective, thetas)
            found = [maximize(f, actions, rng, optimizer=self.optimizer) for f in objectives]
            counts = np.bincount(
                np.array([choice.index for choice, _ in found]), None, problem.actions.count
            )
        return problem, kept, counts
