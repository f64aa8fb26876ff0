"""What a choice loses against the best one, under a known θ."""

from collections.abc import Sequence

import numpy as np

from pmbandit.actions import ActionSet, maximize
from pmbandit.history.log import Record
from pmbandit.model import CompiledModel
from pmbandit.optimizers.offer import Offer
from pmbandit.optimizers.protocol import THOROUGH, Objective, Optimizer


def best_value(
    f: Objective, actions: ActionSet, rng: np.random.Generator, optimizer: Optimizer | None
) -> float:
    """Return the most that `f` offers, by a more thorough search than a decision makes.

    A user's `optimizer` may know better still, so its answer counts too.
    """
    _, value = maximize(f, actions, rng, effort=THOROUGH)
    if optimizer is not None:
        value = max(value, maximize(f, actions, rng, optimizer=optimizer)[1])
    return value


def regret_of(
    model: CompiledModel,
    records: Sequence[Record],
    thetas: np.ndarray,
    rng: np.random.Generator,
    optimizer: Optimizer | None,
) -> np.ndarray:
    """Return each decision's regret under each θ, with shape (θ, decision)."""
    situations: dict[tuple[int, bytes], list[int]] = {}
    for number, record in enumerate(records):
        situations.setdefault((id(record.actions), record.context.tobytes()), []).append(number)
    regret, offer = np.empty((len(thetas), len(records))), None
    for numbers in situations.values():
        first = records[numbers[0]]
        if offer is None or offer.actions is not first.actions:
            offer = Offer(model, first.actions)
        rows = np.concatenate([records[number].rows for number in numbers])
        starts = np.cumsum([0] + [len(records[number].rows) for number in numbers[:-1]])
        columns = [column.of(rows).copy() for column in model.reward.columns]
        for draw, theta in enumerate(thetas):
            earned = np.add.reduceat(model.reward.function(theta, *columns)[0], starts)
            f = offer.objective(theta, first.context)
            best = max(best_value(f, offer.actions, rng, optimizer), earned.max())
            regret[draw, numbers] = best - earned
    return regret
