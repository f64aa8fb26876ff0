"""Policies that put a rule to a PyMC posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import reduce
from typing import Any

import numpy as np

from pmbandit import rules
from pmbandit.actions import ActionSet, Choice, maximize
from pmbandit.errors import DataError
from pmbandit.log import calls
from pmbandit.log.counting import Counting
from pmbandit.log.deadline import Deadline
from pmbandit.log.events import Asked, Observed, Reported
from pmbandit.log.ledger import Log, apply
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.protocol import require_optimizer
from pmbandit.optimizers.scores import Score
from pmbandit.options import require_duration
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rounds import RoundReader
from pmbandit.posterior import Posterior
from pmbandit.rules.agent import Agent
from pmbandit.rules.outlook import Batch
from pmbandit.rules.safety.caution import Caution
from pmbandit.rules.safety.constraints import Constraint
from pmbandit.rules.safety.limits import Limits
from pmbandit.samplers.drift.ages import read_span
from pmbandit.samplers.pool import Pool
from pmbandit.samplers.protocol import Sampler
from pmbandit.state import State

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
    deadline: Deadline | Sequence[Deadline] | None = None
    window: int | str | timedelta | None = None
    half_life: float | str | timedelta | None = None
    interval: str | timedelta | None = None
    constraints: Constraint | Sequence[Constraint] | None = None
    caution: float | Caution | None = None
    floor: Any = None
    propensities: bool | int = False

    def __post_init__(self) -> None:
        self._agent(None)  # To refuse bad options at once.
        self._seconds()
        super().__post_init__()

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        model, span = self._model_in(setting), read_span(self.window, self.half_life)
        state = State.of(
            Posterior.of(model, self.sampler, span), Counting(model, self.deadline, span)
        )
        agent = self._agent(setting)
        return AgentPlayer(agent, state, setting, self._seconds(), rng)

    def _seconds(self) -> float:
        """Return the time from one round to the next."""
        span = read_span(self.window, self.half_life)
        if self.interval is not None:
            return require_duration("interval", self.interval)
        if self.deadline or (span and span.is_time):
            raise DataError(
                "A simulation has rounds, and no clock. Give the policy the time between decisions "
                "too, as in interval='10min'."
            )
        return 1.0

    def _agent(self, setting: Setting | None) -> Agent:
        return Agent(
            self._rule(),
            self.optimizer or (setting.optimizer if setting else None),
            constraints=setting.constraints
            if setting and self.constraints is None
            else self.constraints,
            caution=self.caution,
            floor=self.floor,
            propensities=self.propensities,
            horizon=setting.horizon if setting else None,
        )

    def _rule(self) -> Any:
        return rules.Thompson()


@dataclass(frozen=True, eq=False)
class WithRule(RulePolicy):
    """Any rule as a policy, which decides exactly as a `Bandit` would.

    Parameters
    ----------
    rule, sampler, deadline, window, half_life, caution, floor, propensities
        As for `Bandit`.
    constraints
        The default is the simulation's, and ``[]`` ignores them.
    interval
        The time from one round to the next, such as ``"10min"``, where those options need a clock.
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
    """A `Bandit` without its checks on users' input. Plain Thompson sampling needs no log."""

    def __init__(
        self,
        agent: Agent,
        state: State,
        setting: Setting,
        interval: float,
        rng: np.random.Generator,
    ) -> None:
        self.doubts: list[str] = []
        self.propensities: list[float] = []
        self._agent, self._reader, self._rng = agent, RoundReader(state.posterior.model), rng
        self._is_checked = False
        self._interval, self._round, self._pending = interval, 0, dict[int, tuple[int, Any]]()
        """From the id of each awaited action to its decision's, and the action."""
        history = calls.observed("history", self._reader.history(setting.history), 0.0)
        state = state.learnt(reduce(apply, history, state.log), 0.0, rng)
        is_plain = type(agent.rule) is rules.Thompson and state.counting.is_plain
        self._posterior, self._state = state.posterior, None if is_plain else state
        self._advice: Pool | None = None

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        problem, number, log, batch = (
            self._reader.problem(actions, context),
            self._round,
            None,
            None,
        )
        if not self._is_checked:
            self._agent.check(problem.actions)
            self._is_checked = True
        if state := self._state:
            log, now = state.log, number * self._interval
            if state.counting.is_timed:
                state = self._learnt(state, log, now)
                batch = Batch(number, state.counted.first_waiting if state.counting.waits else None)
        self._posterior, made = self._agent.decide(
            self._posterior, problem, number, self._rng, log, batch
        )
        choice, _, value, doubt, propensity, _ = made
        self._round += 1
        if state:
            rows = problem.rows(choice)
            if state.counting.waits:
                state.counting.defaulted(rows.copy())
            event = Asked(rows, problem.row, None, None, None, value, bool(doubt), propensity, now)
            self._state = state._replace(log=apply(state.log, event))
            self._pending[id(choice.action)] = number, choice.action
        if doubt:
            self.doubts.append(doubt)
        if propensity is not None:
            self.propensities.append(propensity)
        return choice

    def learn(self, observation: Observation, /) -> None:
        rows, state = self._reader.rows(observation), self._state
        if state is None:
            self._posterior = self._posterior.conditioned(rows, self._rng)
            return
        now, found = (
            (self._round - 1) * self._interval,
            self._pending.pop(id(observation.action), None),
        )
        event = Reported("tell", found[0], now, rows) if found else Observed("observe", rows, now)
        self._learnt(state, apply(state.log, event), now)

    def close_latest(self) -> None:
        """Note that the latest choice revealed nothing, as ``tell(decision, {})`` does."""
        if state := self._state:
            number, _ = self._pending.popitem()[1]
            event = Reported("close", number, number * self._interval)
            self._learnt(state, apply(state.log, event), event.time)

    def withdraw(self) -> None:
        """Forget the latest choice, which a replay could not play."""
        self._round -= 1
        if state := self._state:
            self._state = state._replace(log=state.log._replace(decisions=self._round))
            self._pending.popitem()

    def _learnt(self, state: State, log: Log, now: float) -> State:
        self._state = state._replace(posterior=self._posterior).learnt(log, now, self._rng)
        self._posterior = self._state.posterior
        return self._state

    def recommend(
        self, actions: ActionSet, context: Mapping[str, Any], rng: np.random.Generator, /
    ) -> Choice:
        """Return the action with the best posterior mean, and leave later choices as they were."""
        problem, posterior = self._reader.problem(actions, context), self._posterior
        _, pool = posterior._replace(pool=self._advice).pooled(_ADVICE_DRAWS, rng, self._round)
        self._advice, picks = pool, pool.picks(_ADVICE_DRAWS, None)
        mean = Score(lambda rows: problem.picked_rewards(pool.thetas, picks, rows).mean(axis=0))
        if constraints := self._agent.constraints:
            return Limits(problem, constraints, pool.thetas[picks]).best(
                mean, rng, self._agent.optimizer
            )
        return maximize(mean, actions, rng, self._agent.optimizer)[0]
