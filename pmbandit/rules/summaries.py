"""Rules that maximise a summary of many posterior draws of f_θ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.options import MOST_DRAWS, require_count, require_number
from pmbandit.rules.outlook import Outlook, ShippedRule


@dataclass(frozen=True, kw_only=True)
class Greedy(ShippedRule):
    """Choose the action with the highest posterior mean of f_θ; ε-greedy if `epsilon` is set.

    Parameters
    ----------
    draws
        How many posterior draws estimate the mean. Their Monte Carlo error explores a little.
    epsilon
        The probability of choosing at random instead.
    """

    draws: int = 100
    epsilon: float = 0.0

    def __post_init__(self) -> None:
        require_count("draws", self.draws, 1, MOST_DRAWS)
        require_number("epsilon", self.epsilon, most=1, or_zero=True)

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        if self.epsilon and rng.random() < self.epsilon:
            return outlook.random_action(rng)
        rewards = outlook.reward_functions(self.draws)
        return outlook.maximize(lambda candidates: rewards(candidates).mean(axis=0))


@dataclass(frozen=True, kw_only=True)
class BayesUCB(ShippedRule):
    """Choose the action with the highest posterior quantile of f_θ (Kaufmann et al.).

    Parameters
    ----------
    draws
        How many posterior draws estimate the quantile, which so stops near 1 − 1 / `draws`.
    quantile
        A fixed level. The default is 1 − 1 / (t + 1) in round t = 1, 2, ...
    """

    draws: int = 100
    quantile: float | None = None

    def __post_init__(self) -> None:
        require_count("draws", self.draws, 1, MOST_DRAWS)
        if self.quantile is not None:
            require_number("quantile", self.quantile, most=1)

    def __call__(self, outlook: Outlook, rng: np.random.Generator, /) -> Any:
        rank = math.ceil((self.quantile or 1 - 1 / (outlook.round + 2)) * self.draws) - 1
        rewards = outlook.reward_functions(self.draws)
        return outlook.maximize(lambda candidates: np.sort(rewards(candidates), axis=0)[rank])
