"""Play rounds, and keep what each step looked like."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pmbandit.actions import Choice
from pmbandit.bandit import Bandit
from pmbandit.decision import Decision
from pmbandit.errors import DataError
from pmbandit.model import CompiledModel
from pmbandit.options import require_count
from pmbandit.plots.belief_data import ActionAxis, BeliefData, belief_data
from pmbandit.reports.experiment import snapshot
from pmbandit.rows.cells import decode
from pmbandit.rules import Thompson


@dataclass(frozen=True, eq=False)
class RoundData:
    """One round: the belief before it, the drawn f_θ, the choice, and the belief after it."""

    before: BeliefData
    drawn: np.ndarray
    chosen: float
    outcome: float | None
    after: BeliefData
    others: np.ndarray
    """A few more draws, for a rule that weighs many."""
    action: Mapping[str, Any]
    outcomes: Mapping[str, Any]
    """All that was observed, by column. `outcome` is the one that is drawn, if any is."""


@dataclass(frozen=True, eq=False)
class Story:
    """Consecutive rounds on one axis, and the true reward if it is known."""

    axis: ActionAxis
    true: np.ndarray | None
    rounds: list[RoundData]
    follows_draw: bool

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
    context: Any,
    truth: Mapping[str, Any] | None,
    respond: Callable[[Decision], Any] | None,
    outcome: str | None,
    draws: int,
    probability: float,
) -> Story:
    """Play `bandit`, which this changes, against `respond` or else against the truth."""
    require_count("rounds", rounds, 1)
    experiment = bandit._experiment()
    model, actions = experiment.model, experiment.problems.default
    if actions is None or actions.set.several:
        raise DataError("This plot needs a set of single actions, such as Box(x=(0, 1)).")
    if respond is not None and not callable(respond):
        raise DataError(f"respond must be a function from a Decision to its outcome: {respond!r}.")
    outcome = outcome or _averaged_outcome(model)
    axis = ActionAxis(experiment.problems, None, context)
    seen = snapshot(experiment, axis.scope, require_count("draws", draws, 2), rng)
    theta = None if truth is None else model.layout.pack(truth)
    if theta is None and respond is None:
        theta = seen.thetas[0]

    def simulated(rows: np.ndarray) -> dict[str, Any]:
        assert theta is not None
        rows = model.draw_outcomes(theta, rows, rng)
        return {column.name: decode(column, rows)[0] for column in model.schema.outcomes}

    played, before = [], belief_data(seen, axis, outcome=outcome, probability=probability)
    for _ in range(rounds):
        decision, others = bandit.ask(context), axis.rewards(rng.choice(seen.thetas, 8))
        rows = seen.problems(context).rows(Choice(dict(decision.action), decision.index))
        bandit.tell(decision, respond(decision) if respond else simulated(rows))
        seen = snapshot(bandit._experiment(), axis.scope, draws, rng)
        after = belief_data(seen, axis, outcome=outcome, probability=probability)
        is_new = len(after.played) > len(before.played)
        newest = after.outcomes[-1] if is_new and after.outcomes is not None else None
        drawn = axis.rewards(model.layout.pack(decision.theta))
        told = {column.name: decode(column, seen.rows[-1:])[0] for column in model.schema.outcomes}
        chosen = axis.places(rows)[0]
        played.append(
            RoundData(before, drawn, chosen, newest, after, others, decision.action, told)
        )
        before = after
    return Story(
        axis,
        None if theta is None else axis.rewards(theta),
        played,
        isinstance(bandit._agent.rule, Thompson),
    )


def _averaged_outcome(model: CompiledModel) -> str | None:
    """Return the outcome whose mean is the reward, if it is one number a row."""
    column = model.schema.outcomes[0]
    is_plain = model.given_reward is None and not (column.shape or column.labels)
    return column.name if is_plain else None
