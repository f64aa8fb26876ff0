"""Explore for as long as the rounds that are left can repay it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from pmbandit.errors import DataError
from pmbandit.options import MOST_DRAWS, require_count
from pmbandit.rules.forecast import average
from pmbandit.rules.outlook import Outlook, ShippedRule

_MOST_PRECISION = 4.0
"""Beyond this ratio of signal to noise, one play settles an action all the same."""
_RIVALS = 6
"""So many actions in each context are weighed as the next leader."""
_RECURRENCE = 15.0
"""A choice that recurs can be explored play by play, and given up early, which a plan cannot."""
_CLEARLY = 3.0
"""Another action replaces the hopeful one if it teaches this many times as much for its cost."""
_TINY = 1e-300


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

        rewards, signals = forecast.rewards - means, forecast.signals
        strengths = np.einsum("ikd,ikd->kd", signals, signals) / len(signals) + _TINY
        own = np.einsum("ik,ikd->kd", rewards, signals) / len(signals)
        variances, precisions = _resolvable(own**2, strengths)
        bonuses = np.sqrt(variances * np.log1p(left * np.minimum(precisions, _MOST_PRECISION)))

        contrasts, gaps = _rivals(forecast.later_rewards)
        gains, stake = _gains(contrasts, gaps, signals, strengths, left)
        costs, hopeful = means[leader] - means, int(np.argmax(means + bonuses))
        if forecast.later_rewards.shape[1] > 1:
            optimism = 1 + _RECURRENCE * _likeness(rewards, leader, forecast.later_rewards)
            is_repaid = left * (optimism * gains - gains[leader]) >= costs
            hopeful = int(np.argmax(np.where(is_repaid, means + bonuses, -np.inf)))

        yields = gains / (costs + stake + _TINY)
        is_better = left * (gains - gains[hopeful]) > costs - costs[hopeful]
        is_better &= yields > _CLEARLY * yields[hopeful]
        return forecast.candidates[np.argmax(yields * is_better) if is_better.any() else hopeful]


def _resolvable(squares: np.ndarray, strengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance that endless plays would remove, and one play's signal-to-noise ratio.

    `squares` are squared covariances with the signals, whose variances are `strengths`.
    """
    variances = (squares / strengths).sum(axis=-1) + _TINY
    return variances, squares.sum(axis=-1) / variances + _TINY


def _rivals(later: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the closest rivals' centred leads over each context's leader, and their mean gaps."""
    contexts, means = np.arange(later.shape[1])[:, None], average(later)
    leaders = means.argmax(axis=1)[:, None]
    gaps, leads = means[contexts, leaders] - means, later - later[:, contexts, leaders]
    variances = np.einsum("ick,ick->ck", leads, leads) / len(later) - gaps**2
    distances = gaps / np.sqrt(np.maximum(variances, _TINY))
    distances[contexts, leaders] = np.inf
    closest = np.argsort(distances, axis=1)[:, : min(_RIVALS, means.shape[1] - 1)]
    gaps = gaps[contexts, closest]
    return leads[:, contexts, closest] + gaps, gaps


def _gains(
    leads: np.ndarray, gaps: np.ndarray, signals: np.ndarray, strengths: np.ndarray, left: int
) -> tuple[np.ndarray, float]:
    """Return what a play of each action adds to a later round, and what knowing θ would add."""
    count, flat = len(leads), leads.reshape(len(leads), -1)
    spreads = np.einsum("ip,ip->p", flat, flat) / count + _TINY
    covariances = (flat.T @ signals.reshape(count, -1) / count).reshape(-1, *strengths.shape)
    # Among so few draws, of which about half are effective, anything correlates a little.
    squares = np.maximum(covariances**2 - 2 / count * spreads[:, None, None] * strengths, 0)
    variances, precisions = _resolvable(squares, strengths)

    # One play seldom changes a choice. This many gain about the most for each one.
    gap = gaps.reshape(-1, 1)
    ratios = np.minimum(gap**2, 100 * variances) / variances
    best = (ratios + np.sqrt(1 + 8 * ratios + ratios**2)) / 4
    plays = np.clip(best / precisions, 1, left)
    sds = np.sqrt(variances * (1 - 1 / (1 + plays * precisions)) + _TINY)
    gains = (_excess(gap, sds) / plays).reshape(*gaps.shape, -1).max(axis=1).mean(axis=0)
    return gains, _excess(gaps, np.sqrt(spreads).reshape(gaps.shape)).max(axis=1).mean()


def _excess(gaps: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """Return the mean of max(X − gap, 0), for a Normal X around 0."""
    scores = np.minimum(gaps, 30 * sds) / sds
    return sds * (np.exp(-(scores**2) / 2) / np.sqrt(2 * np.pi) - scores * ndtr(-scores))


def _likeness(rewards: np.ndarray, leader: int, later: np.ndarray) -> np.ndarray:
    """Return for each action about the share of contexts that pose the same choice as this one."""
    now, then = rewards - rewards[:, [leader]], later - later[..., [leader]]
    then -= then.mean(axis=0)
    sizes = np.einsum("ik,ik->k", now, now) * np.einsum("ick,ick->ck", then, then) + _TINY
    return np.mean((np.einsum("ik,ick->ck", now, then) ** 2 / sizes) ** 8, axis=0)
