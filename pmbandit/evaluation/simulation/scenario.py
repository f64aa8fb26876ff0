"""The checked arguments of `simulate`, as every worker gets them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.evaluation.environments.kinds import (
    Environment,
    FunctionEnvironment,
    ModelEnvironment,
    draw_truth,
)
from pmbandit.evaluation.environments.labeled import LabeledTable, TableEnvironment
from pmbandit.evaluation.environments.sources import (
    ContextTable,
    PerTrial,
    for_trial,
    require_each_round,
)
from pmbandit.evaluation.simulation.feedback import Feedback
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.policies import Policy
from pmbandit.problem import read_actions


@dataclass(frozen=True, kw_only=True, eq=False)
class Scenario:
    model: CompiledModel
    environment: Any
    actions: Any
    contexts: Any
    truth: Any
    history: Mapping[str, Any]
    policies: Mapping[str, Policy]
    optimizer: Optimizer | None
    feedback: Feedback | None
    horizon: int
    trials: Sequence[int]
    record: Collection[str]
    seed: int

    def as_actions(self, actions: Any) -> Any:
        """Return a set, or the function that gives sets."""
        if callable(actions):
            require_each_round(actions, "actions")
        is_later = callable(actions) or isinstance(actions, PerTrial)
        return actions if is_later else read_actions(self.model, actions)

    def as_contexts(self, contexts: Any) -> Any:
        """Return None, a table, or the function that gives contexts."""
        if callable(contexts):
            require_each_round(contexts, "contexts")
        if callable(contexts) or isinstance(contexts, PerTrial | ContextTable | None):
            return contexts
        return ContextTable(contexts, self.model.schema)

    def draw_environment(self, rng: np.random.Generator) -> tuple[Environment, str | None]:
        """Return a trial's environment, and any doubt about the draw of its θ."""
        environment = for_trial(self.environment, rng)
        if isinstance(environment, CompiledModel):
            if self.truth is None:
                theta, doubt = draw_truth(environment, self.history, rng)
                return ModelEnvironment(environment, theta), doubt
            theta = environment.layout.pack(for_trial(self.truth, rng))
            return ModelEnvironment(environment, theta), None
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
