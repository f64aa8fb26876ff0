"""What a choice loses against the best one, under a known θ."""

from collections.abc import Sequence

import numpy as np

from pmbandit.history.log import Record
from pmbandit.model import CompiledModel
from pmbandit.optimizers.default import maximize
from pmbandit.optimizers.objective import Offer
from pmbandit.optimizers.protocol import Optimizer


def expected_rewards(model: CompiledModel, theta: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return f_θ at each row."""
    reward = model.reward
    arrays = [rows[:, c.span].reshape(len(rows), *c.shape).copy() for c in reward.columns]
    return reward.function(theta, *arrays)[0]


def best_value(
    offer: Offer,
    theta: np.ndarray,
    context: np.ndarray,
    rng: np.random.Generator,
    optimizer: Optimizer | None = None,
) -> float:
    """Return the most that f_θ offers, by a more thorough search than a decision makes.

    A user's `optimizer` may know better still, so its answer counts too.
    """
    f = offer.objective(theta, context)
    _, value = maximize(f, offer.actions, rng, thorough=True)
    if optimizer is not None:
        value = max(value, maximize(f, offer.actions, rng, optimizer=optimizer)[1])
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
        for draw, theta in enumerate(thetas):
            earned = np.add.reduceat(expected_rewards(model, theta, rows), starts)
            best = max(best_value(offer, theta, first.context, rng, optimizer), earned.max())
            regret[draw, numbers] = best - earned
    return regret
