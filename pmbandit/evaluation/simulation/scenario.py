"""The checked arguments of `simulate`, as every worker gets them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from pmbandit.actions.covering import Scope
from pmbandit.errors import DataError
from pmbandit.evaluation.environments.kinds import (
    Environment,
    FunctionEnvironment,
    ModelEnvironment,
    draw_truth,
)
from pmbandit.evaluation.environments.labeled import LabeledTable, TableEnvironment
from pmbandit.evaluation.environments.sources import for_trial
from pmbandit.evaluation.simulation.delays import ModelledDelay
from pmbandit.evaluation.simulation.feedback import Feedback
from pmbandit.evaluation.simulation.offers import Offers
from pmbandit.evaluation.simulation.records import USUAL_RECORD
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.policies import Policy
from pmbandit.rules.safety.constraints import Constraints
from pmbandit.truth import Truth, Truths


class Stream(IntEnum):
    TRUTH = 0
    ACTIONS = 1
    CONTEXTS = 2
    OUTCOMES = 3
    FEEDBACK = 4
    SEARCH = 5
    POLICY = 6
    ADVICE = 7


Streams = Callable[..., np.random.Generator]
"""`Scenario.stream` for one trial."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Scenario:
    model: CompiledModel
    environment: Any
    actions: Any
    contexts: Any
    truth: Any
    horizon: int
    seed: int
    trials: Sequence[int] = (0,)
    policies: Mapping[str, Policy] = field(default_factory=dict)
    history: Mapping[str, Any] = field(default_factory=dict)
    optimizer: Optimizer | None = None
    constraints: Constraints = ()
    """Those that policies inherit."""
    judged: Constraints = ()
    """Those whose violations are recorded."""
    feedback: Feedback | None = None
    delay: ModelledDelay | None = None
    record: Collection[str] = USUAL_RECORD
    simple_regret: bool = False

    def stream(self, trial: int, stream: Stream, *more: Any) -> np.random.Generator:
        """Start any stream afresh, so that no policy, trial or worker affects another's draws."""
        key = (trial, int(stream), *more)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def _scopes(self, model: CompiledModel, trial: int) -> Iterator[Scope]:
        rngs = self.stream(trial, Stream.ACTIONS), self.stream(trial, Stream.CONTEXTS)
        yield from Offers(self.model, self.actions, self.contexts, *rngs).foreseen(
            model, self.horizon
        )

    def draw_environment(self, trial: int) -> tuple[Environment, str | None]:
        """Return a trial's environment, and any doubt about the draw of its θ."""
        rng = self.stream(trial, Stream.TRUTH)
        environment = for_trial(self.environment, rng)
        if isinstance(environment, CompiledModel):
            hazard = self.delay and self.delay.hazard(environment)
            truth, doubt = for_trial(self.truth, rng), None
            if self.truth is None:
                theta, doubt = draw_truth(
                    environment, self.history, self._scopes(environment, trial), rng
                )
                truth = Truth.at(environment, theta)
            truths = Truths(environment, truth, self.horizon)
            return ModelEnvironment(environment, truths, hazard), doubt
        if self.truth is not None:
            raise DataError("truth= sets a model's θ, and this environment has none. Leave it out.")
        if isinstance(environment, LabeledTable):
            if self.contexts is not None:
                raise DataError("A LabeledTable brings its own contexts. Leave out contexts=.")
            return TableEnvironment(environment, self.model), None
        if callable(environment):
            return FunctionEnvironment(environment, self.model), None
        raise DataError(
            "environment must be a pm.Model, a function (columns, rng) or a LabeledTable, and "
            f"per_trial may give one of the last two; it is {type(environment).__name__}."
        )
