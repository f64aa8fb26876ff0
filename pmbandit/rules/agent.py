"""The one way in which a posterior and a problem become a choice."""

from dataclasses import dataclass
from typing import Any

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
from pmbandit.rules.safety.caution import as_caution
from pmbandit.rules.safety.constraints import read_constraints
from pmbandit.rules.safety.floor import floors_of, read_floor
from pmbandit.samplers.protocol import Draw

PROPENSITY_DRAWS = 1000


@dataclass(frozen=True)
class Thompson(ShippedRule):
    """Choose the action that is best under one fresh draw from the posterior."""

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        return outlook.maximize(outlook.draw())


Selection = tuple[Choice, Draw, float, str | None, float | None, np.ndarray | None]
"""A choice, the draw that is logged with it, its value under that, any doubt, its propensity, and
the chance of every row of the table."""


class Agent:
    """A rule, with the options that surround it."""

    def __init__(
        self,
        rule: Any,
        optimizer: Optimizer | None,
        *,
        constraints: Any = None,
        caution: Any = None,
        floor: Any = None,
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
        self.optimizer, self.horizon, self.memo = optimizer, horizon, Memo()
        self.constraints, self.caution = read_constraints(constraints), as_caution(caution)
        self.floor = read_floor(floor)
        self.repeats = PROPENSITY_DRAWS if propensities is True else propensities
        self.is_plain = type(self.rule) is Thompson and optimizer is None
        needs = {
            "floor=": floor is not None,
            "caution=": self.caution,
            "propensities=": self.repeats,
        }
        self._needs_table = next((option for option, is_set in needs.items() if is_set), None)

    def check(self, actions: EncodedActions) -> None:
        """Refuse the usual action set at once, if it does not suit the options."""
        if self._needs_table:
            actions.require_table(self._needs_table)
        if self.floor is not None:
            floors_of(self.floor, actions, is_usual=True)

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
        return outlook._posterior, (choice, draw, value, outlook._doubt, propensity, chances)
