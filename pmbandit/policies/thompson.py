"""Thompson sampling, and what it shares with other policies that sample a PyMC posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Choice, maximize
from pmbandit.errors import DataError
from pmbandit.live.caution import Caution, as_caution, narrowed
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rows import RowReader
from pmbandit.samplers import Belief
from pmbandit.samplers.protocol import Sampler


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelPolicy:
    """The options of every policy that works from a PyMC model."""

    model: Any = None
    reward: Any = None
    optimizer: Optimizer | None = None

    def __post_init__(self) -> None:
        if self.model is None and self.reward is not None:
            raise DataError("A policy's reward= belongs to its own model. Pass model= as well.")
        if self.model is not None:
            # The checked model carries its reward, and each worker compiles it only once.
            vars(self).update(model=compile_model(self.model, self.reward), reward=None)

    def _model_in(self, setting: Setting) -> CompiledModel:
        return setting.model if self.model is None else self.model


@dataclass(frozen=True, kw_only=True, eq=False)
class Thompson(ModelPolicy):
    """Thompson sampling, with the very draws that a `Bandit` makes.

    Parameters
    ----------
    model, reward
        The policy's own model and its reward. The default is the simulation's model and reward.
    optimizer
        As for `Bandit`. The default is the simulation's.
    sampler, caution
        As for `Bandit`. Regret counts the actions that caution rules out, too.
    """

    sampler: str | Sampler = "auto"
    caution: float | Caution | None = None

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        caution = as_caution(self.caution)
        if caution is None:
            return ThompsonPlayer(self, self.sampler, setting, rng)
        return _CautiousPlayer(self, caution, setting, rng)


class ThompsonPlayer:
    """A `Bandit` without its log, its rollback and its `Decision`s, which a trial does not need."""

    def __init__(
        self, policy: ModelPolicy, sampler: Any, setting: Setting, rng: np.random.Generator
    ) -> None:
        model = policy._model_in(setting)
        self.doubts: list[str] = []
        self._reader, self._belief, self._rng = RowReader(model), Belief(model, sampler), rng
        self._optimizer = policy.optimizer or setting.optimizer
        if setting.history:
            self._condition(self._reader.history(setting.history))

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        offer, context_row = self._reader.situation(actions, context)
        f = offer.objective(self._draw(), context_row)
        return maximize(f, actions, self._rng, optimizer=self._optimizer)[0]

    def learn(self, observation: Observation, /) -> None:
        self._condition(self._reader.rows(observation))

    def _draw(self) -> np.ndarray:
        theta, _, doubt = self._belief.draw(self._rng)
        if doubt:
            self.doubts.append(doubt)
        return theta

    def _condition(self, rows: np.ndarray) -> None:
        self._belief.learn(self._belief.conditioned(rows, self._rng), rows)


class _CautiousPlayer(ThompsonPlayer):
    def __init__(
        self, policy: Thompson, caution: Caution, setting: Setting, rng: np.random.Generator
    ) -> None:
        super().__init__(policy, policy.sampler, setting, rng)
        self._caution = caution

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        offer, context_row = self._reader.situation(actions, context)
        thetas = self._belief.thetas(self._caution.draws, self._rng)
        offer, kept = narrowed(self._caution, offer, context_row, thetas)
        f = offer.objective(self._draw(), context_row)
        choice, _ = maximize(f, offer.actions, self._rng, optimizer=self._optimizer)
        return choice._replace(index=kept[choice.index].item())
