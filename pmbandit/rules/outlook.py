"""What a rule is given."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from pmbandit.actions import maximize
from pmbandit.decision import ReadOnly
from pmbandit.log.ledger import Log
from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.scores import Score
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import DrawnReward, Problem
from pmbandit.rules.forecast import Forecast
from pmbandit.rules.past import Arrivals
from pmbandit.samplers.pool import USES, Pool
from pmbandit.samplers.protocol import Draw


class Batch:
    """What the decisions of one call share."""

    __slots__ = ("first", "first_waiting", "forecast", "prepared")

    def __init__(self, first: int, first_waiting: int | None = None) -> None:
        self.first, self.first_waiting = first, first_waiting
        """The ids of its first decision and, under a deadline, of the first that is waiting."""
        self.prepared: dict[Any, Any] = {}
        """By pool and context, what caution kept and how often the rule chose each action."""
        self.forecast: tuple[Any, Any] = None, None


class Outlook:
    """What a rule knows in one round.

    Attributes
    ----------
    actions
        The action set: for a table, a `Finite`. Under caution, the part that it allows.
    context
        A mapping from column to value.
    """

    __slots__ = (
        *("actions", "context", "_posterior", "_problem", "_round", "_rng", "_agent", "_log"),
        *("_batch", "_draw", "_doubt", "_found", "_stand_ins", "_has_told_round", "_picked"),
    )

    def __init__(
        self,
        agent: Any,
        posterior: Posterior,
        problem: Problem,
        round: int,
        rng: np.random.Generator,
        log: Log | None,
        batch: Batch,
    ) -> None:
        self.actions, self.context = problem.actions.set, problem.context
        self._agent, self._posterior, self._problem = agent, posterior, problem
        self._round, self._rng, self._log, self._batch = round, rng, log, batch
        self._has_told_round, self._picked = False, 0
        self._draw: Draw | None = None
        self._doubt: str | None = None
        self._stand_ins: Iterator[np.ndarray] | None = None
        self._found: tuple[Any, Any, Any, float] = None, None, None, 0.0
        """The latest answer of `maximize`, the same as a choice, the θ behind it and its score."""

    @property
    def round(self) -> int:
        """How many decisions came before this one."""
        self._has_told_round = True
        return self._round

    @property
    def horizon(self) -> int | None:
        """The number of rounds in a simulation or a replay, and otherwise None."""
        return self._agent.horizon

    def rewards(self, draws: int) -> np.ndarray:
        """Return expected rewards by draw and action of a table: a new pick from the pool."""
        self._problem.actions.require_table("outlook.rewards()")
        pool = self._pool(draws)
        self._picked += draws
        if self._picked > USES * len(pool.thetas):  # As by a rule that draws until it is satisfied.
            self._posterior, self._picked = self._posterior._replace(pool=None), draws
            pool = self._pool(max(draws, len(pool.thetas)))
        return self._problem.picked_rewards(pool.thetas, pool.picks(draws, self._rng))

    def reward_functions(self, draws: int) -> Callable[[Mapping[str, Any]], np.ndarray]:
        """Return a function from candidates' columns to expected rewards by draw and candidate.

        It suits any action set. Its draws change only when the pool does.
        """
        problem, pool = self._problem, self._pool(draws)
        picks = pool.picks(draws, None)
        return lambda candidates: problem.picked_rewards(pool.thetas, picks, candidates)

    def forecast(self, draws: int) -> Forecast:
        """Return draws of what some candidates pay, and of what playing each would show."""
        problem, agent, pool = self._problem, self._agent, self._pool(draws)
        key, batch = (self.round, draws, id(pool.thetas)), self._batch
        if batch.forecast[0] != key:  # Propensities run a rule many times.
            log, picks = self._log or Log.empty(problem.model.schema), pool.picks(draws, None)
            arrivals = Arrivals.of(log, problem, batch.first, batch.first_waiting)
            made = Forecast(problem, pool.thetas, picks, arrivals, agent.optimizer, agent.memo)
            batch.forecast = key, made
        return batch.forecast[1]

    def draw(self) -> Objective:
        """Return f_θ for a fresh draw of θ, as a function of candidates' columns."""
        if self._stand_ins:
            return self._problem.objective(next(self._stand_ins))
        self._posterior, self._draw = self._posterior.drawn(self._rng)
        self._doubt = self._doubt or self._draw.doubt
        return DrawnReward(self._problem, self._draw.theta)

    def maximize(self, f: Callable[[Mapping[str, Any]], np.ndarray]) -> Any:
        """Return the action that is best by `f`, which scores a batch of candidates' columns."""
        objective: Any = f if type(f) is DrawnReward else Score(f)
        choice, value = maximize(objective, self.actions, self._rng, self._agent.optimizer)
        answer = choice.index if self.actions.is_table else ReadOnly(choice.action)
        self._found = answer, choice, getattr(objective, "theta", None), value
        return answer

    def random_action(self, rng: np.random.Generator) -> Any:
        """Return an action drawn at random, in a form that a rule may return."""
        action, index = self.actions.sample(rng)
        return index if self.actions.is_table else action

    def _pool(self, draws: int) -> Pool:
        require_count("draws", draws, 1, MOST_DRAWS)
        self._posterior, pool = self._posterior.pooled(draws, self._rng, self._round)
        self._doubt = self._doubt or pool.doubt
        return pool


class ShippedRule:
    """Marks the rules that `simulate` can tell from policies."""
