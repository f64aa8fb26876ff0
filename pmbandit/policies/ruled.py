"""Thompson sampling, and what it shares with other policies that sample a PyMC posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.actions import ActionSet, Choice
from pmbandit.errors import DataError
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.protocol import require_optimizer
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rounds import RoundReader
from pmbandit.posterior import Posterior
from pmbandit.rules.agent import Agent
from pmbandit.rules.caution import Caution
from pmbandit.samplers.protocol import Sampler


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelPolicy:
    """The options of every policy that works from a PyMC model."""

    model: Any = None
    reward: Any = None
    optimizer: Optimizer | None = None

    def __post_init__(self) -> None:
        require_optimizer(self.optimizer)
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
        agent = Agent(self.optimizer or setting.optimizer, self.caution)
        return AgentPlayer(agent, Posterior.of(self._model_in(setting), self.sampler), setting, rng)


class AgentPlayer:
    """Decides as a `Bandit` does. The trial keeps the log."""

    def __init__(
        self, agent: Agent, posterior: Posterior, setting: Setting, rng: np.random.Generator
    ) -> None:
        self.doubts: list[str] = []
        self._agent, self._reader, self._rng = agent, RoundReader(posterior.model), rng
        self._posterior = posterior.conditioned(self._reader.history(setting.history), rng)
        self._round = 0

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        problem = self._reader.problem(actions, context)
        self._posterior, made = self._agent.decide(self._posterior, problem, self._round, self._rng)
        self._round += 1
        if made.doubt:
            self.doubts.append(made.doubt)
        return made.choice

    def learn(self, observation: Observation, /) -> None:
        self._posterior = self._posterior.conditioned(self._reader.rows(observation), self._rng)
