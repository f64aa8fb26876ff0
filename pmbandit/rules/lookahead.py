"""Explore for as long as the rounds that are left can repay it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.rules.forecast import average
from pmbandit.rules.gains import TINY, bonuses, gradients, rivals, strengths_of
from pmbandit.rules.outlook import Outlook, ShippedRule

_RECURRENCE = 15.0
"""A choice that recurs can be explored play by play, and given up early, which a plan cannot."""
_CLEARLY = 10.0
"""Another action replaces the hopeful one if it teaches this many times as much for its cost."""


@dataclass(frozen=True, kw_only=True)
class Lookahead(ShippedRule):
    """Seek the least regret over a known number of rounds.

    Each action gets an index like Gittins': its mean, plus as many sds as the rounds left and its
    informativeness warrant. Each also gets a knowledge gradient (KG*: Ryzhov, Frazier and Powell,
    2010): what a play is expected to add to the best mean, in the contexts seen so far. The rule
    takes the highest index among the actions whose gradient repays their cost, unless another
    teaches far more for its cost.

    Parameters
    ----------
    horizon
        The number of decisions in all; a rough figure will do. In `simulate` and `replay` the
        default is theirs. Past it, as many decisions are expected as have been made.
    draws
        How many posterior draws estimate these quantities.
    """

    horizon: int | None = None
    draws: int = 200

    def __post_init__(self) -> None:
        if self.horizon is not None:
            require_count("horizon", self.horizon, 1, 10**18)
        require_count("draws", self.draws, 10, MOST_DRAWS)

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        horizon, made = self.horizon or outlook.horizon, outlook.round
        if horizon is None:
            raise DataError(
                "Lookahead needs the number of decisions in all, as in Lookahead(horizon=5000). "
                "If there is no such number, use InformationDirected()."
            )
        left = horizon - made - 1 if made < horizon else made
        forecast = outlook.forecast(self.draws)
        means = average(forecast.rewards)
        leader = int(means.argmax())
        if not left or len(means) == 1:
            return forecast.candidates[leader]

        signals, later, rounds = forecast.signals, forecast.later_rewards, float(left)
        strengths, (leads, gaps) = strengths_of(signals), rivals(later)
        products = leads.reshape(gaps.size, -1) @ signals.reshape(len(signals), -1)
        covariances = (products / len(signals)).reshape(*gaps.shape, *strengths.shape)
        gains, stake = gradients(leads, gaps, covariances, strengths, rounds)
        costs = means[leader] - means
        indices = means + bonuses(forecast.rewards, signals, strengths, rounds)
        if later.shape[1] > 1:
            optimism = 1 + _RECURRENCE * _likeness(forecast.rewards - means, leader, later)
            indices[rounds * (optimism * gains - gains[leader]) < costs] = -np.inf
        hopeful = int(indices.argmax())

        yields = gains / (costs + stake + TINY)
        is_better = rounds * (gains - gains[hopeful]) > costs - costs[hopeful]
        is_better &= yields > _CLEARLY * yields[hopeful]
        return forecast.candidates[np.argmax(yields * is_better) if is_better.any() else hopeful]


def _likeness(rewards: np.ndarray, leader: int, later: np.ndarray) -> np.ndarray:
    """Return for each action about the share of contexts that pose the same choice as this one."""
    now, then = rewards - rewards[:, [leader]], later - later[..., [leader]]
    then -= then.mean(axis=0)
    sizes = np.einsum("ik,ik->k", now, now) * np.einsum("ick,ick->ck", then, then) + TINY
    return np.mean((np.einsum("ik,ick->ck", now, then) ** 2 / sizes) ** 8, axis=0)
