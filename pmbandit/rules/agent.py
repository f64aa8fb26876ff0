"""The one way in which a posterior and a problem become a choice."""

from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from pmbandit.actions import Choice, as_choice
from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.log.ledger import Log
from pmbandit.optimizers.protocol import Optimizer, require_optimizer
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem
from pmbandit.rules.caution import as_caution, narrowed
from pmbandit.rules.forecast import Memo
from pmbandit.rules.outlook import Batch, Outlook, ShippedRule
from pmbandit.samplers.protocol import Draw

PROPENSITY_DRAWS = 1000
_FEW_REPEATS = 20
"""A shipped rule that has run this often without using `rng` always chooses alike."""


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
        self,
        rule: Any,
        optimizer: Optimizer | None,
        caution: Any = None,
        propensities: Any = False,
        horizon: int | None = None,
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
        self.horizon, self.memo = horizon, Memo()
        self._repeats = PROPENSITY_DRAWS if propensities is True else propensities
        self._is_plain = type(self.rule) is Thompson and optimizer is None

    def check(self, actions: EncodedActions) -> None:
        if self.caution or self._repeats:
            actions.require_table("caution=" if self.caution else "propensities=")

    def decide(
        self,
        posterior: Posterior,
        problem: Problem,
        round: int,
        rng: Any,
        log: Log | None = None,
        batch: Batch | None = None,
    ) -> tuple[Posterior, Selection]:
        """Put a problem to the rule."""
        outlook = Outlook(self, posterior, problem, round, rng, log, batch or Batch(round))
        kept = counts = propensity = None
        if self.caution or self._repeats:
            kept, counts = self._prepare(outlook, outlook._batch.prepared)

        choice = self._choice(outlook)

        if outlook._draw is None:  # It is logged, and keeps the sampler warm and checked.
            outlook.draw()
        draw: Any = outlook._draw
        _, best, theta, value = outlook._found
        if choice is not best or theta is not draw.theta:
            value = outlook._problem.value(draw.theta, choice)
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
