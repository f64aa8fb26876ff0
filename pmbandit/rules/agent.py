"""The one way in which a posterior and a problem become a choice."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pmbandit.actions import Choice
from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.log.ledger import Log
from pmbandit.optimizers.protocol import Optimizer, require_optimizer
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem
from pmbandit.rules.forecast import Memo
from pmbandit.rules.guarded import from_set, from_table
from pmbandit.rules.outlook import Batch, Outlook, ShippedRule
from pmbandit.rules.safety.caution import Caution
from pmbandit.rules.safety.constraints import Constraints
from pmbandit.rules.safety.fallback import check_fallback
from pmbandit.rules.safety.floor import floors_of
from pmbandit.samplers.protocol import Draw
from pmbandit.tuples import packed

PROPENSITY_DRAWS = 1000


@dataclass(frozen=True)
class Thompson(ShippedRule):
    """Choose the action that is best under one fresh draw from the posterior."""

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        return outlook.maximize(outlook.draw())


class Selection(NamedTuple):
    choice: Choice
    draw: Draw
    """The one that is logged with it."""
    value: float
    """Of the choice, under that draw."""
    doubt: str | None
    propensity: float | None
    chances: np.ndarray | None
    """Of every row of the table."""
    is_fallback: bool


def read_rule(rule: Any) -> Any:
    is_policy = type(rule).__module__.startswith("pmbandit.policies")
    if rule is not None and (is_policy or isinstance(rule, type) or not callable(rule)):
        raise DataError(
            "rule must be a function (outlook, rng), or an instance from pb.rules such as "
            f"pb.rules.Greedy(), not {rule!r}."
        )
    return Thompson() if rule is None else rule


def read_repeats(propensities: Any, floor: Any) -> int:
    """Read `propensities=` as a number of further runs. A floor turns them on by default."""
    if propensities is None or isinstance(propensities, bool):
        is_wanted = floor is not None if propensities is None else propensities
        return PROPENSITY_DRAWS if is_wanted else 0
    return require_count("propensities", propensities, 1, MOST_DRAWS)


class Agent:
    """A rule, with the checked settings that surround it."""

    def __init__(
        self,
        rule: Any,
        optimizer: Optimizer | None,
        *,
        constraints: Constraints = (),
        caution: Caution | None = None,
        floor: Any = None,
        repeats: int = 0,
        fallback: Any = None,
        horizon: int | None = None,
    ) -> None:
        require_optimizer(optimizer)
        self.rule = rule = read_rule(rule)
        self.optimizer, self.horizon, self.memo = optimizer, horizon, Memo()
        self.constraints, self.caution, self.floor = constraints, caution, floor
        self.repeats, self.fallback = repeats, fallback
        self.is_plain = type(rule) is Thompson and optimizer is None
        needs = {"floor=": floor is not None, "caution=": caution, "propensities=": repeats}
        self._needs_table = next((option for option, is_set in needs.items() if is_set), None)

    def check(self, actions: EncodedActions) -> None:
        """Refuse the usual action set at once, if it does not suit the options."""
        if self._needs_table:
            actions.require_table(self._needs_table)
        if self.floor is not None:
            floors_of(self.floor, actions, is_usual=True)
        check_fallback(self.fallback, actions)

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
        propensity = chances = None
        if not (self._needs_table or self.constraints or outlook._batch.taken):
            choice = outlook._choice()
        elif self._needs_table or problem.actions.set.is_table:
            problem.actions.require_table(self._needs_table or "")
            choice, propensity, chances = from_table(self, outlook)
        else:
            choice = from_set(self, outlook)

        if outlook._draw is None:  # It is logged, and keeps the sampler warm and checked.
            outlook.draw()
        draw: Any = outlook._draw
        _, best, theta, value = outlook._found
        if choice is not best or theta is not draw.theta:
            value = problem.value(draw.theta, choice)
        if self.constraints:
            draw = draw._replace(
                diagnostics={**draw.diagnostics, "meets_constraints": outlook._is_safe}
            )
        found = choice, draw, value, outlook._doubt, propensity, chances, not outlook._is_safe
        return outlook._posterior, packed(Selection, found)
