"""Play rounds of Thompson sampling, and keep what each step looked like."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmbandit.bandit import Bandit
from pmbandit.decision import Decision
from pmbandit.errors import DataError
from pmbandit.history.values import decode
from pmbandit.options import require_count
from pmbandit.plots.belief_data import ActionAxis, BeliefData, belief_data


@dataclass(frozen=True, eq=False)
class RoundData:
    """One round: the belief before it, the drawn f_θ, the choice, and the belief after it."""

    before: BeliefData
    drawn: np.ndarray
    chosen: float
    outcome: float | None
    after: BeliefData


@dataclass(frozen=True, eq=False)
class Story:
    """Consecutive rounds on one axis, and the true reward if it is known."""

    axis: ActionAxis
    true: np.ndarray | None
    rounds: list[RoundData]

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest finite value that any panel shows."""
        parts = [self.true]
        for one in self.rounds:
            bands = [edge for b in (one.before, one.after) for edge in (b.lower, b.upper)]
            parts += [*bands, one.drawn]
        parts.append(self.rounds[-1].after.outcomes)
        values = np.ma.masked_invalid(np.concatenate([p for p in parts if p is not None]))
        return float(values.min()), float(values.max())


def play(
    bandit: Bandit,
    rounds: int,
    rng: np.random.Generator,
    *,
    context: Any,
    truth: Mapping[str, Any] | None,
    respond: Callable[[Decision], Any] | None,
    outcome: str | None,
    draws: int,
    probability: float,
) -> Story:
    """Play `bandit`, which this changes, against `respond` or else against the truth."""
    require_count("rounds", rounds, 1)
    model, offer = bandit._model, bandit._offer
    if offer is None or offer.actions.several:
        raise DataError("This plot needs a set of single actions, such as Box(x=(0, 1)).")
    if respond is not None and not callable(respond):
        raise DataError(f"respond must be a function from a Decision to its outcome: {respond!r}.")
    axis = ActionAxis(offer, context)
    theta = None if truth is None else model.layout.pack(truth)
    if theta is None and respond is None:
        theta = bandit._belief.thetas(1, rng)[0]

    def belief() -> BeliefData:
        return belief_data(bandit, axis, rng, outcome=outcome, draws=draws, probability=probability)

    def simulated(decision: Decision) -> dict[str, Any]:
        assert theta is not None
        rows = model.draw_outcomes(theta, bandit._log.records[decision.id].rows, rng)
        return {column.name: decode(column, rows)[0] for column in model.schema.outcomes}

    played, before = [], belief()
    for _ in range(rounds):
        decision = bandit.ask(context)
        bandit.tell(decision, (respond or simulated)(decision))
        record, after = bandit._log.records[decision.id], belief()
        seen = None if outcome is None else record.rows[0, model.schema.by_name[outcome].start]
        drawn, chosen = axis.rewards(model.layout.pack(decision.theta)), axis.places(record.rows)[0]
        played.append(RoundData(before, drawn, chosen, seen, after))
        before = after
    return Story(axis, None if theta is None else axis.rewards(theta), played)
