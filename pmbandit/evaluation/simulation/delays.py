"""Simulate a model whose rows are the steps of a deadline, and so says when each outcome comes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pmbandit.errors import DataError
from pmbandit.log.deadline import read_deadlines, read_waits
from pmbandit.log.steps import Hazard, hazards_of
from pmbandit.model import CompiledModel
from pmbandit.policies import Observation, Policy
from pmbandit.policies.ruled import RulePolicy


class ModelledDelay(NamedTuple):
    deadline: Any
    rounds_a_step: float

    def hazard(self, model: CompiledModel) -> Hazard:
        return hazards_of(model.schema, read_waits(model.schema, self.deadline))[0]

    def split(self, observation: Observation) -> tuple[Observation, float]:
        """Take an outcome's step out of it, and return the rounds until the middle of that step."""
        outcome = dict(observation.outcome)
        step = outcome.pop(self.deadline.elapsed)
        return observation._replace(outcome=outcome), float(step - 0.5) * self.rounds_a_step


def modelled_delay(environment: Any, policies: Mapping[str, Policy]) -> ModelledDelay | None:
    """Find the steps that the environment's model reads, in the deadlines of the policies."""
    if not isinstance(environment, CompiledModel):
        return None
    read = {column.name for block in environment.schema.blocks for column in block.columns}
    found = {}
    for policy in (each for each in policies.values() if isinstance(each, RulePolicy)):
        for deadline in (each for each in read_deadlines(policy.deadline) if each.elapsed in read):
            (wait, *others) = read_waits(environment.schema, deadline)
            steps: Any = wait.steps
            delay = ModelledDelay(deadline, steps.seconds / policy.seconds())
            found[steps.column, len(steps.numbers), wait.column, delay.rounds_a_step] = delay
            if others or np.isnan(wait.default).any() or len(found) > 1:
                raise DataError(
                    "A model can time only one outcome by its steps, with a default, and the same "
                    "deadline and interval in each policy. For anything else, simulate a plain "
                    "model with feedback=, and give each policy its own model=."
                )
    return next(iter(found.values()), None)
