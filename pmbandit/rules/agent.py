"""A rule with the guardrails around it, and the rule that is used by default."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.optimizers.protocol import Optimizer, require_optimizer
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.rules.forecast import Memo
from pmbandit.rules.outlook import Outlook, Rule, ShippedRule
from pmbandit.rules.safety.caution import Caution
from pmbandit.rules.safety.constraints import Constraints
from pmbandit.rules.safety.fallback import check_fallback
from pmbandit.rules.safety.floor import floors_of

PROPENSITY_DRAWS = 1000


@dataclass(frozen=True)
class Thompson(ShippedRule):
    """Choose the action that is best under one fresh draw from the posterior."""

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        return outlook.maximize(outlook.draw())


def read_rule(rule: Any) -> Rule:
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
        self.is_thompson = type(rule) is Thompson and optimizer is None
        """Whether the choice is a draw's maximum, so that it can be found without the rule."""
        needs = {"floor=": floor is not None, "caution=": caution, "propensities=": repeats}
        self.table_option = next((option for option, is_set in needs.items() if is_set), None)
        """An option in use that works only with a table of actions, if there is one."""

    def check(self, actions: EncodedActions) -> None:
        """Refuse the usual action set at once, if it does not suit the options."""
        if self.table_option:
            actions.require_table(self.table_option)
        if self.floor is not None:
            floors_of(self.floor, actions, is_usual=True)
        check_fallback(self.fallback, actions)
