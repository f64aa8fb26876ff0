"""Policies that put a rule to a PyMC posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit import rules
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
class RulePolicy(ModelPolicy):
    """Decides as a `Bandit` with the same options does."""

    sampler: str | Sampler = "auto"
    window: int | None = None
    caution: float | Caution | None = None
    propensities: bool | int = False

    def __post_init__(self) -> None:
        self._agent(None)  # To refuse bad options at once.
        super().__post_init__()

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        posterior = Posterior.of(self._model_in(setting), self.sampler, self.window)
        return AgentPlayer(self._agent(setting.optimizer), posterior, setting, rng)

    def _agent(self, optimizer: Optimizer | None) -> Agent:
        return Agent(self._rule(), self.optimizer or optimizer, self.caution, self.propensities)

    def _rule(self) -> Any:
        return rules.Thompson()


@dataclass(frozen=True, eq=False)
class WithRule(RulePolicy):
    """Any rule as a policy, which decides exactly as a `Bandit` would.

    Parameters
    ----------
    rule, sampler, window, caution, propensities
        As for `Bandit`.
    model, reward, optimizer
        The policy's own. The defaults are the simulation's.
    """

    rule: Any

    def _rule(self) -> Any:
        return self.rule


@dataclass(frozen=True, kw_only=True, eq=False)
class Thompson(RulePolicy):
    """`rules.Thompson` with the options of `WithRule`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Greedy(RulePolicy):
    """`rules.Greedy`, with its `draws` and `epsilon` and the options of `WithRule`."""

    draws: int = rules.Greedy.draws
    epsilon: float = 0.0

    def _rule(self) -> Any:
        return rules.Greedy(draws=self.draws, epsilon=self.epsilon)


@dataclass(frozen=True, kw_only=True, eq=False)
class BayesUCB(RulePolicy):
    """`rules.BayesUCB`, with its `draws` and `quantile` and the options of `WithRule`."""

    draws: int = rules.BayesUCB.draws
    quantile: float | None = None

    def _rule(self) -> Any:
        return rules.BayesUCB(draws=self.draws, quantile=self.quantile)


class AgentPlayer:
    """A `Bandit` without a log, which the trial keeps."""

    def __init__(
        self, agent: Agent, posterior: Posterior, setting: Setting, rng: np.random.Generator
    ) -> None:
        self.doubts: list[str] = []
        self.propensities: list[float] = []
        self._agent, self._reader, self._rng = agent, RoundReader(posterior.model), rng
        self._posterior = posterior.conditioned(self._reader.history(setting.history), rng)
        self._round = 0

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        problem = self._reader.problem(actions, context)
        self._posterior, made = self._agent.decide(self._posterior, problem, self._round, self._rng)
        choice, _, _, doubt, propensity = made
        self._round += 1
        if doubt:
            self.doubts.append(doubt)
        if propensity is not None:
            self.propensities.append(propensity)
        return choice

    def learn(self, observation: Observation, /) -> None:
        self._posterior = self._posterior.conditioned(self._reader.rows(observation), self._rng)
