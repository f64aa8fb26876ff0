"""Policies that put a rule to a PyMC posterior."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit import rules
from pmbandit.actions import ActionSet, Choice, maximize
from pmbandit.errors import DataError
from pmbandit.log.events import Asked, Log, Reported, apply
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.protocol import require_optimizer
from pmbandit.optimizers.scores import Score
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rounds import RoundReader
from pmbandit.posterior import Posterior
from pmbandit.rules.agent import Agent
from pmbandit.rules.caution import Caution
from pmbandit.samplers.pool import Pool
from pmbandit.samplers.protocol import Sampler

_ADVICE_DRAWS = 400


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
        return AgentPlayer(self._agent(setting.optimizer, setting.horizon), posterior, setting, rng)

    def _agent(self, optimizer: Optimizer | None, horizon: int | None = None) -> Agent:
        optimizer = self.optimizer or optimizer
        return Agent(self._rule(), optimizer, self.caution, self.propensities, horizon)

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
    """A `Bandit` that keeps only as much of a log as its rule may read."""

    def __init__(
        self, agent: Agent, posterior: Posterior, setting: Setting, rng: np.random.Generator
    ) -> None:
        self.doubts: list[str] = []
        self.propensities: list[float] = []
        self._agent, self._reader, self._rng = agent, RoundReader(posterior.model), rng
        self._posterior = posterior.conditioned(self._reader.history(setting.history), rng)
        self._round, self._pending = 0, dict[int, tuple[int, Any]]()
        """From the id of each awaited action to its decision's, and the action."""
        is_plain = type(agent.rule) is rules.Thompson
        self._log = None if is_plain else Log.empty(posterior.model.schema)
        self._advice: Pool | None = None

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        problem, number, log = self._reader.problem(actions, context), self._round, self._log
        self._posterior, made = self._agent.decide(self._posterior, problem, number, self._rng, log)
        choice, _, value, doubt, propensity = made
        self._round += 1
        if log:
            rows = problem.rows(choice)
            event = Asked(rows, problem.row, None, None, None, value, bool(doubt), propensity, 0.0)
            self._log, self._pending[id(choice.action)] = apply(log, event), (number, choice.action)
        if doubt:
            self.doubts.append(doubt)
        if propensity is not None:
            self.propensities.append(propensity)
        return choice

    def learn(self, observation: Observation, /) -> None:
        rows = self._reader.rows(observation)
        self._posterior = self._posterior.conditioned(rows, self._rng)
        if self._log and (found := self._pending.pop(id(observation.action), None)):
            self._log = apply(self._log, Reported("tell", found[0], rows))

    def withdraw(self) -> None:
        """Forget the latest choice, which a replay could not play."""
        self._round -= 1
        if self._log:
            self._log = self._log._replace(decisions=self._round)
            self._pending.popitem()

    def recommend(
        self, actions: ActionSet, context: Mapping[str, Any], rng: np.random.Generator, /
    ) -> Choice:
        """Return the action with the best posterior mean, and leave later choices as they were."""
        problem, posterior = self._reader.problem(actions, context), self._posterior
        _, pool = posterior._replace(pool=self._advice).pooled(_ADVICE_DRAWS, rng, self._round)
        self._advice, picks = pool, pool.picks(_ADVICE_DRAWS, None)
        mean = Score(lambda rows: problem.picked_rewards(pool.thetas, picks, rows).mean(axis=0))
        return maximize(mean, actions, rng, self._agent.optimizer)[0]
