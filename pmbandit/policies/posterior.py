"""Policies that act on a summary of many posterior draws of f_θ."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Choice, maximize
from pmbandit.optimizers.score import Score
from pmbandit.options import require_count, require_number
from pmbandit.policies.protocol import Player, Setting
from pmbandit.policies.ruled import AgentPlayer, ModelPolicy
from pmbandit.posterior import Posterior
from pmbandit.rules.agent import Agent
from pmbandit.samplers.protocol import Sampler


@dataclass(frozen=True, kw_only=True, eq=False)
class SummaryPolicy(ModelPolicy):
    sampler: str | Sampler = "auto"
    draws: int = 100

    def __post_init__(self) -> None:
        require_count("draws", self.draws, 1)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True, eq=False)
class Greedy(SummaryPolicy):
    """Choose the action with the highest posterior mean of f_θ; ε-greedy if `epsilon` is set.

    Parameters
    ----------
    model, reward, optimizer, sampler
        As for `Thompson`.
    draws
        How many posterior draws estimate the mean. They are renewed when rows arrive, and their
        Monte Carlo error explores a little.
    epsilon
        The probability of choosing at random instead.
    """

    epsilon: float = 0.0

    def __post_init__(self) -> None:
        require_number("epsilon", self.epsilon, most=1, or_zero=True)
        super().__post_init__()

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        return _SummaryPlayer(self, lambda f, _: f.mean(axis=0), self.epsilon, setting, rng)


@dataclass(frozen=True, kw_only=True, eq=False)
class BayesUCB(SummaryPolicy):
    """Choose the action with the highest posterior quantile of f_θ (Kaufmann et al.).

    Parameters
    ----------
    model, reward, optimizer, sampler
        As for `Thompson`.
    draws
        How many posterior draws estimate the quantile, which so stops near 1 − 1 / `draws`.
    quantile
        A fixed level. The default is 1 − 1 / (t + 1) in round t = 1, 2, ...
    """

    quantile: float | None = None

    def __post_init__(self) -> None:
        if self.quantile is not None:
            require_number("quantile", self.quantile, most=1)
        super().__post_init__()

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        def bounds(f: np.ndarray, round: int) -> np.ndarray:
            return np.quantile(f, self.quantile or 1 - 1 / (round + 1), axis=0)

        return _SummaryPlayer(self, bounds, 0.0, setting, rng)


class _SummaryPlayer(AgentPlayer):
    def __init__(
        self,
        policy: SummaryPolicy,
        summary: Callable[[np.ndarray, int], np.ndarray],
        epsilon: float,
        setting: Setting,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(
            Agent(), Posterior.of(policy._model_in(setting), policy.sampler), setting, rng
        )
        self._optimizer = policy.optimizer or setting.optimizer
        self._summary, self._epsilon, self._count = summary, epsilon, policy.draws
        self._thetas: np.ndarray | None = None
        self._round = 0

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        self._round += 1
        if self._rng.random() < self._epsilon:
            return actions.sample(self._rng)
        if self._thetas is None:
            self._posterior, _ = self._posterior.drawn(
                self._rng
            )  # Only a draw keeps the sampler warm, and reports its doubts.
            self._thetas = self._posterior.thetas(self._count, self._rng)
        drawn = [*map(self._reader.problem(actions, context).objective, self._thetas)]
        score = Score(
            lambda columns: self._summary(np.array([f(columns) for f in drawn]), self._round)
        )
        return maximize(score, actions, self._rng, optimizer=self._optimizer)[0]

    def learn(self, observation: Any, /) -> None:
        super().learn(observation)
        self._thetas = None
