"""What a rule is given."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from pmbandit.actions import Choice, as_choice, maximize
from pmbandit.decision import ReadOnly
from pmbandit.log.ledger import Log
from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.scores import Score
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import DrawnReward, Problem
from pmbandit.rules.forecast import Forecast
from pmbandit.rules.past import Arrivals, awaited_ids
from pmbandit.rules.safety.distinct import Taken
from pmbandit.rules.safety.limits import Limits
from pmbandit.samplers.lanes import AT_ONCE
from pmbandit.samplers.pool import USES, Pool
from pmbandit.samplers.protocol import Draw

_TRIES = 100


class Batch:
    """What the decisions of one call share."""

    __slots__ = (
        "ahead",
        "arrivals",
        "end",
        "first",
        "first_waiting",
        "forecast",
        "prepared",
        "shared",
        "taken",
    )

    def __init__(
        self,
        first: int,
        first_waiting: int | None = None,
        taken: Taken | None = None,
        size: int = 1,
    ) -> None:
        self.first, self.first_waiting = first, first_waiting
        """The ids of its first decision and, under a deadline, of the first that is waiting."""
        self.end, self.ahead = first + size, list[Draw]()
        """The id after its last, and fresh draws that were made before they were needed."""
        self.prepared: dict[Any, Any] = {}
        """By pool and context, what is allowed and how often the rule chose each action."""
        self.taken = taken
        self.shared: Pool | None = None
        """The draws that stand in for fresh ones, if the batch shares some."""
        self.forecast: tuple[Any, Any] = None, None
        self.arrivals: Arrivals | None = None


class Outlook:
    """What a rule knows in one round.

    Attributes
    ----------
    actions
        The action set: for a table, a `Finite`. Of a table, only the part that is allowed.
    context
        A mapping from column to value.
    """

    __slots__ = (
        *("actions", "context", "_posterior", "_problem", "_round", "_rng", "_agent", "_log"),
        *("_batch", "_draw", "_doubt", "_found", "_stand_ins", "_has_told_round", "_picked"),
        *("_limits", "_held", "_is_safe"),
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
        self._has_told_round, self._picked, self._is_safe = False, 0, True
        self._draw: Draw | None = None
        self._doubt: str | None = None
        self._stand_ins: Iterator[np.ndarray] | None = None
        self._limits: Limits | None = None
        self._held: np.ndarray | None = None
        """The θ that constraints were judged under, which the next `draw` gives."""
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
        problem, agent, pool = self._problem, self._agent, self._pool(draws, is_rough=True)
        key, batch = (self.round, draws, id(pool.thetas), problem.actions), self._batch
        if batch.forecast[0] != key:  # Propensities run a rule many times.
            log, picks = self._log or Log(problem.model.schema), pool.picks(draws, None)
            arrivals, waiting = batch.arrivals, batch.first_waiting
            blocks = awaited_ids(log, range(batch.first, batch.end), waiting)
            if not (arrivals and blocks and arrivals.blocks == blocks):
                batch.arrivals = arrivals = Arrivals(log, problem, blocks, waiting is not None)
            made = Forecast(
                problem,
                pool.thetas,
                picks,
                log,
                arrivals,
                agent.optimizer,
                agent.memo,
                self._limits,
            )
            batch.forecast = key, made
        return batch.forecast[1]

    def draw(self) -> Objective:
        """Return f_θ for a fresh draw of θ, as a function of candidates' columns."""
        if self._held is not None:
            theta, self._held = self._held, None
            return self._problem.objective(theta)
        if self._stand_ins:
            return self._problem.objective(next(self._stand_ins))
        batch = self._batch
        if shared := batch.shared:
            theta = shared.thetas[int(self._rng.random() * len(shared.thetas))]
            self._draw = Draw(theta, {}, shared.doubt)
        elif batch.ahead or batch.end - self._round > AT_ONCE:
            if not batch.ahead:
                self._posterior, batch.ahead = self._posterior.drawn_ahead(self._rng)
            self._draw = batch.ahead.pop()
        else:
            self._posterior, self._draw = self._posterior.drawn(self._rng)
        self._doubt = self._doubt or self._draw.doubt
        return DrawnReward(self._problem, self._draw.theta)

    def maximize(self, f: Callable[[Mapping[str, Any]], np.ndarray]) -> Any:
        """Return the best allowed action by `f`, which scores a batch of candidates' columns."""
        objective: Any = f if type(f) is DrawnReward else Score(f)
        if self._limits is None:
            choice, value = maximize(objective, self.actions, self._rng, self._agent.optimizer)
        else:
            choice = self._limits.best(objective, self._rng, self._agent.optimizer)
            value = self.actions._score(objective, choice)
        answer = choice.index if self.actions.is_table else ReadOnly(choice.action)
        self._found = answer, choice, getattr(objective, "theta", None), value
        return answer

    def random_action(self, rng: np.random.Generator) -> Any:
        """Return an allowed action drawn at random, in a form that a rule may return."""
        for _ in range(_TRIES):
            choice = self.actions.sample(rng)
            if self._limits is None or self._limits.allows(choice):
                return choice.index if self.actions.is_table else choice.action
        return self.maximize(lambda candidates: rng.random(len(candidates[self.actions.names[0]])))

    def _choice(self) -> Choice:
        """Run the rule."""
        self._picked, self._found = 0, (None, None, None, 0.0)
        answer = self._agent.rule(self, self._rng)
        found, choice, _, _ = self._found
        if choice is not None and answer is found:
            return choice
        return as_choice(answer, self.actions, "rule")

    def _hold(self) -> np.ndarray:
        self.draw()
        self._held = theta = self._draw.theta  # type: ignore[union-attr]
        return theta

    def _pool(self, draws: int, *, is_rough: bool = False) -> Pool:
        require_count("draws", draws, 1, MOST_DRAWS)
        self._posterior, pool = self._posterior.pooled(
            draws, self._rng, self._round, is_rough=is_rough
        )
        self._doubt = self._doubt or pool.doubt
        return pool


class ShippedRule:
    """Marks the rules that `simulate` can tell from policies."""
