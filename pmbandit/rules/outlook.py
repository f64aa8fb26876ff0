"""What a rule is given, and how its answer is read."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions import Choice, as_choice, maximize
from pmbandit.decision import ReadOnly
from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.scores import Score
from pmbandit.problem import DrawnReward, Problem
from pmbandit.rules.forecast import Forecast
from pmbandit.rules.safety.limits import Limits
from pmbandit.rules.turn import Turn
from pmbandit.samplers.settings import REUSE

_RANDOM_TRIES = 100
"""After so many random actions that are not allowed, an allowed one is searched for."""


class Answer(NamedTuple):
    """What a rule chose."""

    choice: Choice
    is_maximum: bool = False
    """Whether `Outlook.maximize` found it."""
    theta: np.ndarray | None = None
    """The draw under which it is the best, if there is one."""
    value: float = math.nan
    """Its score in that search."""


class Outlook:
    """What a rule knows in one round.

    Attributes
    ----------
    actions
        The action set: for a table, a `Finite`. Of a table, only the part that is allowed.
    context
        A mapping from column to value.
    """

    __slots__ = ("_limits", "_maximum", "_picked", "_problem", "_turn", "actions", "context")

    def __init__(self, turn: Turn, problem: Problem, limits: Limits | None) -> None:
        self.actions, self.context = problem.actions.set, problem.context
        self._turn, self._problem, self._limits = turn, problem, limits
        self._picked = 0
        self._maximum: tuple[object, Answer] | None = None
        """What `maximize` last returned, and what that stands for."""

    @property
    def round(self) -> int:
        """How many decisions came before this one."""
        self._turn.has_read_round = True
        return self._turn.number

    @property
    def horizon(self) -> int | None:
        """The number of rounds in a simulation or a replay, and otherwise None."""
        return self._turn.horizon

    def rewards(self, draws: int) -> np.ndarray:
        """Return expected rewards by draw and action of a table: a new pick from the pool."""
        self._problem.actions.require_table("outlook.rewards()")
        pool = self._turn.pool(draws)
        self._picked += draws
        if self._picked > REUSE.pool_uses * len(pool.thetas):
            # A rule that draws until it is satisfied must not see the same draws for ever.
            self._turn.discard_pool()
            pool, self._picked = self._turn.pool(max(draws, len(pool.thetas))), draws
        return self._problem.picked_rewards(pool.thetas, pool.picks(draws, self._turn.rng))

    def reward_functions(self, draws: int) -> Callable[[Mapping[str, Any]], np.ndarray]:
        """Return a function from candidates' columns to expected rewards by draw and candidate.

        It suits any action set. Its draws change only when the pool does.
        """
        problem, pool = self._problem, self._turn.pool(draws)
        picks = pool.picks(draws, None)
        return lambda candidates: problem.picked_rewards(pool.thetas, picks, candidates)

    def forecast(self, draws: int) -> Forecast:
        """Return draws of what some candidates pay, and of what playing each would show."""
        self._turn.has_read_round = True  # It counts the decisions that are pending.
        return self._turn.forecast(self._problem, self._limits, draws)

    def draw(self) -> Objective:
        """Return f_θ for a fresh draw of θ, as a function of candidates' columns."""
        return self._problem.objective(self._turn.next_theta())

    def maximize(self, f: Callable[[Mapping[str, Any]], np.ndarray]) -> Any:
        """Return the best allowed action by `f`, which scores a batch of candidates' columns."""
        objective: Objective = f if isinstance(f, DrawnReward) else Score(f)
        theta = f.theta if isinstance(f, DrawnReward) else None
        rng, optimizer = self._turn.rng, self._turn.optimizer
        if self._limits is None:
            choice, value = maximize(objective, self.actions, rng, optimizer)
        else:
            choice = self._limits.best(objective, rng, optimizer)
            value = self.actions._score(objective, choice)
        returned = choice.index if self.actions.is_table else ReadOnly(choice.action)
        self._maximum = returned, Answer(choice, is_maximum=True, theta=theta, value=value)
        return returned

    def random_action(self, rng: np.random.Generator) -> Any:
        """Return an allowed action drawn at random, in a form that a rule may return."""
        for _ in range(_RANDOM_TRIES):
            choice = self.actions.sample(rng)
            if self._limits is None or self._limits.allows(choice):
                return choice.index if self.actions.is_table else choice.action
        return self.maximize(lambda candidates: rng.random(len(candidates[self.actions.names[0]])))


Rule = Callable[[Outlook, np.random.Generator], Any]


class ShippedRule:
    """Marks the rules that `simulate` can tell from policies."""


def run_rule(rule: Rule, turn: Turn, problem: Problem, limits: Limits | None = None) -> Answer:
    """Put a problem to a rule. Its searches keep to `limits`."""
    outlook = Outlook(turn, problem, limits)
    returned = rule(outlook, turn.rng)
    if outlook._maximum and returned is outlook._maximum[0]:
        return outlook._maximum[1]
    return Answer(as_choice(returned, outlook.actions, "rule"))
