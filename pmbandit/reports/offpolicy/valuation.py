"""Value fixed policies on logged rounds, with a model as the regression."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError, ModelError, ReplayWarning, SamplerError, SamplerWarning, warn
from pmbandit.model import CompiledModel
from pmbandit.options import require_cells, require_rate
from pmbandit.posterior import Posterior
from pmbandit.problem import Problem
from pmbandit.reports.contexts import cells_read, distinct
from pmbandit.reports.experiment import Experiment
from pmbandit.reports.offpolicy.belief import Believer, earlier_beliefs, rounds_seen
from pmbandit.reports.offpolicy.estimates import Rounds, estimates
from pmbandit.reports.offpolicy.fixed import chances_by_round, read_fixed
from pmbandit.reports.offpolicy.order import has_sorted_contexts
from pmbandit.reports.offpolicy.own import own_rounds

FEWEST_ROWS, FEWEST_EVENTS = 30, 10
_MOST_UNCOVERED, _FAIRLY_SURE = 0.01, 0.9
_FIRST_FIT, _GROWTH, _DRAWS = 10, 1.4, 100
"""The regression is refitted each time that the rounds have grown by this factor."""


def default_payoff(model: CompiledModel) -> str:
    if model.given_reward is not None:
        raise DataError(
            "With reward=, what a logged round earned cannot be read from its outcome. Pass "
            "payoff=: a column's name, or a function such as lambda rows: rows.price * rows.sold."
        )
    return model.schema.outcomes[0].name


def events_among(payoffs: np.ndarray) -> int:
    """Count the payoffs that differ from the commonest one, as a click does."""
    return len(payoffs) - int(np.unique(payoffs, return_counts=True)[1].max(initial=0))


def valued(
    posterior: Posterior,
    actions: EncodedActions,
    rounds: Rounds,
    policies: Mapping[str, Any],
    probability: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """`posterior` must not have seen the rounds."""
    require_rate("probability", probability)
    require_cells("chances", rounds=len(rounds.rows), actions=actions.count)
    named = read_fixed(policies, actions)
    predicted, lines = _predicted(posterior, actions, rounds, rng), []
    has_contexts = (
        len(distinct(rounds.rows, ~(actions.is_filled | actions.schema.is_outcome))[0]) > 1
    )
    has_contexts |= rounds.others is not None  # Its policy may have read what it does not show.
    is_adaptive = not has_sorted_contexts(rounds, actions)

    def line_for(chances: np.ndarray, start: int = 0) -> dict[str, float]:
        """Value a policy that has these chances in the rounds from `start` on."""
        own = rounds.taken(slice(start, None)) if start else rounds
        options = {"has_contexts": has_contexts, "is_adaptive": is_adaptive}
        line = estimates(own, chances, predicted[start:], probability, **options)
        is_used = (own.positions >= 0) & (chances[np.arange(len(chances)), own.positions] > 0)
        return line | {"rows": is_used.sum(), "events": events_among(own.payoffs[is_used])}

    for name, policy in named.items():
        line = line_for(chances_by_round(policy, actions, rounds.rows, rounds.others))
        if (chances := _chances_out_of_sample(policies[name], actions, rounds)) is not None:
            # Earlier beliefs knew less than the present one, which is flattered by this log. So
            # its value lies between theirs and that flattering figure.
            honest = line_for(chances, len(rounds.rows) - len(chances))
            line = honest | {"upper": np.fmax(honest["upper"], line["upper"])}
        lines.append(line)
    result = pd.DataFrame(lines, pd.Index(list(named), name="policy"))
    _warn_of_gaps(result)
    return result


def valued_on_own_log(
    experiment: Experiment,
    actions: EncodedActions,
    chances: np.ndarray,
    policies: Mapping[str, Any],
    payoff: Any,
    probability: float,
) -> pd.DataFrame:
    """`chances` has the chance of each action of the table, by decision."""
    model, state, log = experiment.model, experiment.state, experiment.state.log
    payoff = default_payoff(model) if payoff is None else payoff
    rounds = own_rounds(state, experiment.now, chances, actions, payoff)
    blank = Posterior.of(model, "auto")._replace(plan=state.posterior.plan)
    posterior = blank.conditioned(state.counting.seed(log), experiment.rng)
    return valued(posterior, actions, rounds, policies, probability, experiment.rng)


def _chances_out_of_sample(
    policy: Any, actions: EncodedActions, rounds: Rounds
) -> np.ndarray | None:
    """For a bandit that has learnt from these rounds, return its choices by what it knew before.

    They begin once its belief was fairly sure, or else halfway, and run to the last round.
    """
    if not isinstance(policy, Believer):
        return None
    experiment = policy._experiment()
    if (rows := rounds_seen(experiment, actions.schema, rounds.rows)) is None:
        return None
    learnt = rounds._replace(rows=rows, steps=None)
    if experiment.state.counting.hazards:
        if rounds.steps is None or actions.schema is not experiment.model.schema:
            raise DataError(
                "This bandit has learnt from the log step by step, and the log does not show the "
                "steps. Value its belief with its own bandit.evaluate, or on a later log."
            )
        learnt = rounds
    found: list[np.ndarray] = []
    for stretch, belief in earlier_beliefs(experiment, actions.set, learnt):
        part = rounds.taken(stretch)
        chances = chances_by_round(belief, actions, part.rows, part.others)
        if found or stretch.stop > len(rows) / 2 or np.mean(belief.confidences) >= _FAIRLY_SURE:
            found.append(chances)
    return np.vstack(found) if found else None


def _predicted(
    posterior: Posterior, actions: EncodedActions, rounds: Rounds, rng: np.random.Generator
) -> np.ndarray:
    """Return each action's mean reward in each round, given only earlier rounds.

    A poor regression only widens an interval, so the sampler's doubts do not matter.
    """
    model, payoffs = posterior.model, rounds.payoffs
    found, cells = np.empty((len(payoffs), actions.count)), cells_read([model.reward], actions)
    start, end = 0, _FIRST_FIT
    while start < len(payoffs):
        contexts, group = distinct(rounds.rows[start:end], cells)
        found[start:end] = payoffs[: start or end].mean()
        with (
            suppress(ModelError, SamplerError),
            warnings.catch_warnings(action="ignore", category=SamplerWarning),
        ):
            try:
                thetas = posterior.thetas(_DRAWS, rng)
                problems = [Problem.at(model, actions, row, model.reward) for row in contexts]
                means = [problem.rewards(thetas).mean(axis=0) for problem in problems]
                found[start:end] = np.nan_to_num(means)[group]
            finally:
                if end < len(payoffs):
                    posterior = posterior.conditioned(rounds.as_learnt(slice(start, end)), rng)
        start, end = end, round(end * _GROWTH)
    return found.clip(payoffs.min(), payoffs.max())


def _warn_of_gaps(result: pd.DataFrame) -> None:
    gaps = result["uncovered"][result["uncovered"] > _MOST_UNCOVERED]
    if len(gaps):
        warn(
            "The log does not cover these policies. It had no chance of making this share of their "
            f"choices: {gaps.round(2).to_dict()}. Their values rest on the other rounds and on the "
            "model. For more overlap, log with a floor=.",
            ReplayWarning,
        )
    is_thin = (result["effective_rows"] < FEWEST_ROWS) | (result["events"] < FEWEST_EVENTS)
    if is_thin.any():
        lines = result.loc[is_thin, ["effective_rows", "events"]].itertuples()
        counts = "; ".join(f"{n!r}: effective rows {rows:.0f}, events {e}" for n, rows, e in lines)
        warn(
            f"This log is too small for some intervals to be trusted ({counts}). Each needs "
            f"{FEWEST_ROWS} effective rows and {FEWEST_EVENTS} events. Log more rounds, or log "
            "them more evenly.",
            ReplayWarning,
        )
