"""Rules that seek to learn which action is the best."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.options import MOST_DRAWS, require_count, require_number
from pmbandit.rules.forecast import average
from pmbandit.rules.gains import TINY, strengths_of
from pmbandit.rules.outlook import Outlook, ShippedRule

_WARINESS = 0.5
"""Adding this share of the least regret to each trims the worst runs, and keeps the mean."""


@dataclass(frozen=True, kw_only=True)
class InformationDirected(ShippedRule):
    """Pay the least squared regret for what is learnt of the best action.

    This is Russo and Van Roy's (2018) variance-based information-directed sampling, with the
    variance taken of what a play shows rather than of its reward, and with each regret raised by
    half the least one. It needs no horizon.

    Parameters
    ----------
    draws
        How many posterior draws estimate regret and information.
    """

    draws: int = 200

    def __post_init__(self) -> None:
        require_count("draws", self.draws, 10, MOST_DRAWS)

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        forecast = outlook.forecast(self.draws)
        rewards, signals = forecast.rewards, forecast.signals
        means, winners = average(rewards), rewards.argmax(axis=1)
        regrets = rewards[np.arange(len(rewards)), winners].mean() - means
        counts = np.bincount(winners)
        groups, counts = np.flatnonzero(counts)[:, None] == winners, counts[counts > 0]
        if len(counts) == 1:
            return forecast.candidates[regrets.argmin()]
        sums = groups @ signals.reshape(len(signals), -1)
        explained = (1 / counts @ sums**2).reshape(signals.shape[1:])
        totals = 1 + strengths_of(signals)
        regrets += _WARINESS * regrets.min()
        return forecast.candidates[_least_ratio(regrets, (explained / totals).sum(axis=1), rng)]


def _least_ratio(regrets: np.ndarray, gains: np.ndarray, rng: np.random.Generator) -> int:
    """Draw from the mixture with the least regret² / gain, which needs two actions at most."""
    order = np.argsort(regrets)
    useful = order[gains[order] >= np.maximum.accumulate(gains[order])]
    regret, gain = regrets[useful, None], gains[useful, None] + TINY
    dearer, richer = regret.T - regret, gain.T - gain
    with np.errstate(all="ignore"):
        shares = np.fmin(np.fmax(regret / dearer - 2 * gain / richer, 0), 1)
        ratios = (regret + shares * dearer) ** 2 / (gain + shares * richer + TINY)
    first, second = divmod(ratios.argmin(), len(useful))
    return int(useful[second if rng.random() < shares[first, second] else first])


@dataclass(frozen=True, kw_only=True)
class TopTwo(ShippedRule):
    """Find the best action soon, whatever is earned meanwhile (Russo, 2016).

    The leader is the best action under one draw, and the challenger is the best under the next
    draw that disagrees. If none does, it is the action that trails by the fewest sds.

    Parameters
    ----------
    leader_share
        The chance of playing the leader.
    draws
        How many posterior draws are searched for a challenger.
    """

    leader_share: float = 0.5
    draws: int = 200

    def __post_init__(self) -> None:
        require_number("leader_share", self.leader_share, most=1)
        require_count("draws", self.draws, 10, MOST_DRAWS)

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        forecast = outlook.forecast(self.draws)
        winners = rng.permutation(forecast.rewards.argmax(axis=1))
        leader, others = winners[0], winners[winners != winners[0]]
        if rng.random() < self.leader_share:
            return forecast.candidates[leader]
        if len(others):
            return forecast.candidates[others[0]]
        leads = forecast.rewards[:, [leader]] - forecast.rewards
        spreads = leads.std(axis=0)
        if not spreads.any():
            return forecast.candidates[leader]
        closeness = spreads / (leads.mean(axis=0) + TINY)
        return forecast.candidates[closeness.argmax()]
