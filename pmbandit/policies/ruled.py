"""Policies that put a rule to a PyMC posterior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np

from pmbandit import approximate, rules
from pmbandit.actions import ActionSet, Choice, maximize
from pmbandit.core import Core
from pmbandit.errors import DataError
from pmbandit.log import calls
from pmbandit.log.deadline import Deadline
from pmbandit.log.events import Asked, Event, Reported
from pmbandit.log.ledger import Log, Mark
from pmbandit.log.stores.memory import MemoryStore
from pmbandit.model import CompiledModel, compile_model
from pmbandit.optimizers import Optimizer
from pmbandit.optimizers.protocol import require_optimizer
from pmbandit.optimizers.scores import Score
from pmbandit.options import require_duration
from pmbandit.policies.protocol import Observation, Player, Setting
from pmbandit.policies.rounds import RoundReader
from pmbandit.posterior import Posterior
from pmbandit.rules.safety.caution import Caution
from pmbandit.rules.safety.constraints import Constraint
from pmbandit.rules.safety.limits import Limits
from pmbandit.samplers.pool import Pool
from pmbandit.samplers.protocol import SamplerOption
from pmbandit.settings import Settings, Setup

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
        return setting._compiled if self.model is None else self.model


@dataclass(frozen=True, kw_only=True, eq=False)
class RulePolicy(ModelPolicy):
    """Decides as a `Bandit` with the same options does."""

    sampler: SamplerOption = "auto"
    deadline: Deadline | Sequence[Deadline] | None = None
    window: int | str | timedelta | None = None
    half_life: float | str | timedelta | None = None
    interval: str | timedelta | None = None
    constraints: Constraint | Sequence[Constraint] | None = None
    caution: float | Caution | None = None
    floor: Any = None
    propensities: bool | int = False
    fallback: Any = "safest"

    def __post_init__(self) -> None:
        self.seconds()  # To refuse bad options at once.
        super().__post_init__()

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        model, settings = self._model_in(setting), self._settings(setting.constraints)
        optimizer = self.optimizer or setting.optimizer
        setup = Setup.of(settings, model, None, optimizer, setting.horizon)
        prior = Posterior.of(model, self._sampler(), settings.span)
        core = Core(Log(model.schema), _Forgetful(model), setup, prior, rng)
        return AgentPlayer(core, setting, self.seconds())

    def seconds(self) -> float:
        """Return the time from one round to the next."""
        settings = self._settings(())
        if self.interval is not None:
            return require_duration("interval", self.interval)
        if settings.deadline or (settings.span and settings.span.is_time):
            raise DataError(
                "A simulation has rounds, and no clock. Give the policy the time between decisions "
                "too, as in interval='10min'."
            )
        return 1.0

    def _settings(self, inherited: Sequence[Constraint]) -> Settings:
        return Settings(
            rule=self._rule(),
            deadline=self.deadline,
            window=self.window,
            half_life=self.half_life,
            constraints=inherited if self.constraints is None else self.constraints,
            caution=self.caution,
            floor=self.floor,
            propensities=self.propensities,
            fallback=self.fallback,
        )

    def _rule(self) -> Any:
        return rules.Thompson()

    def _sampler(self) -> SamplerOption:
        return self.sampler


@dataclass(frozen=True, eq=False)
class WithRule(RulePolicy):
    """Any rule as a policy, which decides exactly as a `Bandit` would.

    Parameters
    ----------
    rule, sampler, deadline, window, half_life, caution, floor, propensities
        As for `Bandit`.
    constraints
        The default is the simulation's, and ``[]`` ignores them.
    fallback
        As for `Bandit`, but ``"safest"`` by default, so that every round is played. With None, a
        trial fails where no action meets the constraints.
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
class Laplace(RulePolicy):
    """Thompson sampling by `approximate.Laplace`, with its `scale` and `WithRule`'s options."""

    scale: float = 1.0
    sampler: SamplerOption = field(default="auto", init=False, repr=False)

    def __post_init__(self) -> None:
        self._sampler()  # To refuse a bad scale at once.
        super().__post_init__()

    def _sampler(self) -> SamplerOption:
        return approximate.Laplace(scale=self.scale)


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


class _Forgetful(MemoryStore):
    """Nobody looks up a simulated decision, so its draw and its action set are not kept."""

    def held(self, event: Event) -> Event:
        if isinstance(event, Asked):
            return event._replace(actions=None, theta=None, chances=None)
        return event


class AgentPlayer:
    """The core of a `Bandit`, with rounds for a clock."""

    def __init__(self, core: Core, setting: Setting, interval: float) -> None:
        self.doubts: list[str] = []
        self.propensities: list[float] = []
        self.fallbacks: list[bool] = []
        self.is_approximate = core.state.posterior.is_approximate
        self._latest_theta = np.empty(0)
        self._core, self._interval = core, interval
        self._reader = RoundReader(core.state.posterior.model)
        self._pending: dict[int, tuple[int, Any]] = {}
        """From the id of each awaited action to its decision's, and the action."""
        self._before_choice: Mark | None = None
        self._advice: Pool | None = None
        history = calls.observed("history", self._reader.history(setting.history), 0.0)
        core.record(lambda *_: history, lambda: 0.0)

    def choose(self, actions: ActionSet, context: Mapping[str, Any], /) -> Choice:
        problem, state = self._reader.problem(actions, context), self._core.state
        if self._before_choice is None:
            # The first round's actions stand in for a bandit's usual ones.
            agent, settings = state.setup.agent, state.setup.settings.tied_to(problem.actions)
            agent.floor, agent.fallback = settings.floor, settings.fallback
            agent.check(problem.actions)
        self._before_choice, number = state.committed, state.log.decisions
        made: Any = self._core.decide([problem], number * self._interval)
        (selection,) = made.selections
        self._pending[id(selection.choice.action)] = number, selection.choice.action
        self._latest_theta = selection.draw.theta
        if selection.doubt:
            self.doubts.append(selection.doubt)
        if selection.propensity is not None:
            self.propensities.append(selection.propensity)
        if state.setup.agent.constraints:
            self.fallbacks.append(selection.is_fallback)
        return selection.choice

    @property
    def theta(self) -> dict[str, Any]:
        """The draw of the latest choice."""
        layout = self._reader.model.layout
        values = layout.values(self._latest_theta)
        return {slot.name: values[slot.name] for slot in layout.fixed_slots}

    def learn(self, observation: Observation, /) -> None:
        self.learn_delayed(observation, None)

    def learn_delayed(self, observation: Observation, delay: float | None, /) -> None:
        """Take in an outcome that came so many rounds after its decision, as ``at=`` says."""
        state, now = self._core.state, self._now()
        found = self._pending.pop(id(observation.action), None)
        if found is None:
            rows = self._reader.rows(observation)
            rows = rows[state.log.schema.has_outcomes(rows).any(axis=1)]
            events: Sequence[Event] = calls.observed("observe", rows, now)
        else:
            number, _ = found
            rows = self._reader.rows(observation, state.log.decision(number).rows)
            times = None
            if delay is not None and state.counting.waits:
                shape = len(rows), len(state.log.schema.outcomes)
                times = np.full(shape, (number + delay) * self._interval)
            events = calls.with_closing(state.log, Reported("tell", number, now, rows, times))
        self._core.record(lambda *_: events, self._now)

    def close_latest(self) -> None:
        """Note that the latest choice revealed nothing, as ``tell(decision, {})`` does."""
        number, _ = self._pending.popitem()[1]
        self._core.record(lambda _, now: [Reported("close", number, now)], self._now)

    def withdraw(self) -> None:
        """Forget the latest choice, which a replay could not play."""
        self._core.roll_back(self._before_choice)
        self._pending.popitem()

    def recommend(
        self, actions: ActionSet, context: Mapping[str, Any], rng: np.random.Generator, /
    ) -> Choice:
        """Return the action with the best posterior mean, and leave later choices as they were."""
        problem, state = self._reader.problem(actions, context), self._core.state
        agent, posterior = state.setup.agent, state.posterior._replace(pool=self._advice)
        _, pool = posterior.pooled(_ADVICE_DRAWS, rng, state.log.decisions)
        self._advice, picks = pool, pool.picks(_ADVICE_DRAWS, None)
        mean = Score(lambda rows: problem.picked_rewards(pool.thetas, picks, rows).mean(axis=0))
        if agent.constraints:
            limits = Limits(problem, agent.constraints, pool.thetas[picks])
            return limits.best(mean, rng, agent.optimizer)
        return maximize(mean, actions, rng, agent.optimizer)[0]

    def _now(self) -> float:
        """Return the time of the latest round."""
        return max(self._core.state.log.decisions - 1, 0) * self._interval
