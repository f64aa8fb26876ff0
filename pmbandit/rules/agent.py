"""The one way in which a posterior and a problem become a choice."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from pmbandit.actions import Choice, as_choice, maximize
from pmbandit.actions.encoded import EncodedActions
from pmbandit.decision import ReadOnly
from pmbandit.errors import DataError
from pmbandit.optimizers.protocol import Objective, Optimizer, require_optimizer
from pmbandit.optimizers.scores import Score
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import DrawnReward, Problem
from pmbandit.rules.caution import as_caution, narrowed
from pmbandit.samplers.pool import USES, Pool
from pmbandit.samplers.protocol import Draw

PROPENSITY_DRAWS = 1000
_FEW_REPEATS = 20
"""A shipped rule that has run this often without using `rng` always chooses alike."""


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
        *("actions", "context", "_posterior", "_problem", "_round", "_rng", "_optimizer", "_draw"),
        *("_doubt", "_found", "_stand_ins", "_has_told_round", "_picked"),
    )

    def __init__(
        self, posterior: Posterior, problem: Problem, round: int, rng: Any, optimizer: Any
    ) -> None:
        self.actions, self.context = problem.actions.set, problem.context
        self._posterior, self._problem, self._round = posterior, problem, round
        self._rng, self._optimizer, self._has_told_round, self._picked = rng, optimizer, False, 0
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
        choice, value = maximize(objective, self.actions, self._rng, self._optimizer)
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


@dataclass(frozen=True)
class Thompson(ShippedRule):
    """Choose the action that is best under one fresh draw from the posterior."""

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        return outlook.maximize(outlook.draw())


Selection = tuple[Choice, Draw, float, str | None, float | None]
"""A choice, the draw that is logged with it, its value under that, any doubt, its propensity."""


class Agent:
    """A rule, with the options that surround it."""

    def __init__(
        self, rule: Any, optimizer: Optimizer | None, caution: Any = None, propensities: Any = False
    ) -> None:
        is_policy = type(rule).__module__.startswith("pmbandit.policies")
        if rule is not None and (is_policy or isinstance(rule, type) or not callable(rule)):
            raise DataError(
                "rule must be a function (outlook, rng), or an instance from pb.rules such as "
                f"pb.rules.Greedy(), not {rule!r}."
            )
        require_optimizer(optimizer)
        if not isinstance(propensities, bool):
            require_count("propensities", propensities, 1, MOST_DRAWS)
        self.rule = Thompson() if rule is None else rule
        self.optimizer, self.caution = optimizer, as_caution(caution)
        self._repeats = PROPENSITY_DRAWS if propensities is True else propensities
        self._is_plain = type(self.rule) is Thompson and optimizer is None

    def check(self, actions: EncodedActions) -> None:
        if self.caution or self._repeats:
            actions.require_table("caution=" if self.caution else "propensities=")

    def decide(
        self, posterior: Posterior, problem: Problem, round: int, rng: Any, shared: Any = None
    ) -> tuple[Posterior, Selection]:
        """Put a problem to the rule. A batch passes one dict as `shared`, to spare equal work."""
        outlook = Outlook(posterior, problem, round, rng, self.optimizer)
        kept = counts = propensity = None
        if self.caution or self._repeats:
            kept, counts = self._prepare(outlook, {} if shared is None else shared)

        choice = self._choice(outlook)

        if outlook._draw is None:  # It is logged, and keeps the sampler warm and checked.
            outlook.draw()
        draw: Any = outlook._draw
        _, best, theta, value = outlook._found
        if choice is not best or theta is not draw.theta:
            value = outlook.actions._score(problem.objective(draw.theta), choice)
        if counts is not None:
            # Counting this choice too makes it one of many, from which it was picked at random.
            own = outlook._problem.wins(draw.theta[None])[choice.index] if self._is_plain else 1.0
            propensity = min(float((counts[choice.index] + own) / (counts.sum() + 1)), 1.0)
        if kept is not None:
            choice = Choice(choice.action, kept.item(choice.index))
        return outlook._posterior, (choice, draw, value, outlook._doubt, propensity)

    def _choice(self, outlook: Outlook) -> Choice:
        outlook._picked = 0
        answer = self.rule(outlook, outlook._rng)
        found, choice, _, _ = outlook._found
        is_found = choice is not None and answer is found
        return choice if is_found else as_choice(answer, outlook.actions, "rule")

    def _prepare(self, outlook: Outlook, shared: dict[Any, Any]) -> tuple[Any, Any]:
        """Narrow an outlook by caution. Return what was kept, and how often each is chosen."""
        problem, kept, counts = outlook._problem, None, None
        self.check(problem.actions)
        pool = outlook._pool(max(self._repeats, self.caution.draws if self.caution else 0))
        key = pool.born, problem.row.tobytes()
        if key in shared:
            problem, kept, counts = shared[key]
        elif self.caution:
            rewards = problem.picked_rewards(pool.thetas, pool.picks(self.caution.draws, None))
            problem, kept = narrowed(self.caution, problem, rewards)
        outlook._problem, outlook.actions = problem, problem.actions.set
        if self._repeats and counts is None:
            counts = self._counts(outlook, pool.thetas[pool.picks(self._repeats, outlook._rng)])
        shared[key] = problem, kept, None if outlook._has_told_round else counts
        return kept, counts

    def _counts(self, outlook: Outlook, thetas: np.ndarray) -> np.ndarray:
        """Run the rule as often as there are θ, which stand in for its fresh draws."""
        if self._is_plain:
            return outlook._problem.wins(thetas)
        counts, rng = np.zeros(outlook._problem.actions.count), outlook._rng
        outlook._stand_ins = (thetas[rng.integers(len(thetas))] for _ in repeat(None))
        for done in range(1, len(thetas) + 1):
            counts[self._choice(outlook).index] += 1
            if done == 1:  # That run may have renewed the pool.
                state = repr(rng.bit_generator.state)
            is_due = done == _FEW_REPEATS and isinstance(self.rule, ShippedRule)
            if is_due and state == repr(rng.bit_generator.state):
                break
        outlook._stand_ins = None
        return counts
