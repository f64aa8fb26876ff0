"""What each decision lost against the best action that it could have taken."""

from collections.abc import Sequence

import numpy as np

from pmbandit.actions import best_value
from pmbandit.actions.encoded import EncodedActions
from pmbandit.log.events import Asked
from pmbandit.model import CompiledModel
from pmbandit.optimizers import Optimizer
from pmbandit.problem import Problem


def regret_of(
    model: CompiledModel,
    decisions: Sequence[Asked],
    thetas: np.ndarray,
    rng: np.random.Generator,
    optimizer: Optimizer | None,
) -> np.ndarray:
    """Return each decision's regret under each θ, with shape (θ, decision)."""
    alike: dict[tuple[int, bytes], list[int]] = {}
    for number, asked in enumerate(decisions):
        alike.setdefault((id(asked.actions), asked.context.tobytes()), []).append(number)
    regret, actions = np.empty((len(thetas), len(decisions))), None
    for numbers in alike.values():
        first = decisions[numbers[0]]
        if actions is None or actions.set is not first.actions:
            actions = EncodedActions(model.schema, first.actions)
        problem = Problem(model, actions, {}, first.context, model.reward)
        rows = np.concatenate([decisions[number].rows for number in numbers])
        starts = np.cumsum([0] + [len(decisions[number].rows) for number in numbers[:-1]])
        columns = [column.of(rows).copy() for column in model.reward.columns]
        for draw, theta in enumerate(thetas):
            earned = np.add.reduceat(model.reward.function(theta, *columns)[0], starts)
            best = best_value(problem.objective(theta), actions.set, rng, optimizer)
            regret[draw, numbers] = max(best, earned.max()) - earned
    return regret
