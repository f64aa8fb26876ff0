"""What each row really earned, where the model's form lets its outcomes show that."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pmbandit.log.steps import Hazard
from pmbandit.model import CompiledModel
from pmbandit.model.functions.reward import Reward
from pmbandit.reports.chronology import Chronology, row_groups
from pmbandit.rows.schema import Column

_DRAWS, _TOLERANCE = 12, 1e-6
_MOST_DISTINCT_ROWS = 20_000

Terms = list[tuple[Column, ...]]
"""Each term is one outcome, or the product of two."""


class Payoffs(NamedTuple):
    values: np.ndarray
    """By row. Its mean is the reward, and it is NaN where the row does not show it."""
    weights: np.ndarray
    """The exposure of each row, such as its number of trials, or else 1."""
    outcomes: tuple[Column, ...]
    direction: int
    """1 or -1 if one outcome always raises or always lowers the payoff, and else 0."""
    are_totals: bool = False


def payoffs_of(
    model: CompiledModel, reward: Reward, chronology: Chronology, thetas: np.ndarray
) -> Payoffs | None:
    """Find how the outcomes give the reward, or return None if they do not.

    A reward such as ``price * p`` is an affine function of the outcomes' means, with coefficients
    that the row fixes and θ does not. The same function of the outcomes is then an unbiased payoff
    that needs no model. The coefficients are solved for, and must fit every one of a dozen draws.
    """
    rows = chronology.whole_outcomes
    if reward is model.reward and model.given_reward is None and not chronology.hazards:
        outcome = model.schema.outcomes[0]
        return Payoffs(rows[:, outcome.start], np.ones(len(rows)), (outcome,), 1)
    outcomes = [*model.outcome_means.inputs]
    singles: Terms = [(outcome,) for outcome in outcomes]
    forms = [[each] for each in singles] + [singles] * (len(singles) > 1)
    forms += [[pair] for pair in combinations(outcomes[:4], 2)]
    thetas = np.unique(thetas, axis=0)
    thetas = thetas[:: max(len(thetas) // _DRAWS, 1)]
    if len(thetas) < _DRAWS:
        return None
    return next(
        filter(None, (_solved(model, reward, chronology, thetas, form) for form in forms)), None
    )


def _solved(
    model: CompiledModel, reward: Reward, chronology: Chronology, thetas: np.ndarray, terms: Terms
) -> Payoffs | None:
    outcomes = tuple(dict.fromkeys(outcome for term in terms for outcome in term))
    inputs = {column for outcome in outcomes for column in model.outcome_means.inputs[outcome]}
    rows, hazards = chronology.whole_outcomes, chronology.hazards
    inputs -= {hazard.steps.column for hazard in hazards}
    is_read = np.zeros(model.schema.width, dtype=bool)
    for column in inputs | {*reward.read}:
        is_read[column.span] = True
    is_whole = ~np.isnan(rows[:, is_read]).any(axis=1)
    groups = row_groups(rows[is_whole][:, is_read])
    examples = rows[is_whole][np.unique(groups, return_index=True)[1]]
    if not 0 < len(examples) <= _MOST_DISTINCT_ROWS:
        return None

    means = {outcome: _means(model, outcome, thetas, examples, hazards) for outcome in outcomes}
    features = np.array([np.prod([means[each] for each in term], axis=0) for term in terms]).T
    rewards = reward.for_each(thetas, *(c.of(examples).copy() for c in reward.columns)).T
    if not (np.isfinite(features).all() and np.isfinite(rewards).all()):
        return None
    x, y = features - features.mean(1, keepdims=True), rewards - rewards.mean(1, keepdims=True)
    slopes = (np.linalg.pinv(x, 1e-10) @ y[:, :, None])[:, :, 0]
    misfit = np.abs(y - np.einsum("rdt,rt->rd", x, slopes)).max(axis=1)
    is_fit = misfit <= _TOLERANCE * y.std(axis=1) + 1e-12 * np.abs(rewards).max(axis=1)
    is_blank = ~x.any(axis=(1, 2))  # Such as a day with no trials.
    if not (is_fit | is_blank).all() or is_blank.all():
        return None
    offsets = np.where(is_fit, rewards.mean(1) - np.sum(features.mean(1) * slopes, axis=1), np.nan)

    offsets[np.abs(offsets) <= _TOLERANCE * np.abs(rewards).max(axis=1)] = 0

    observed = np.array([_product(term, rows[is_whole]) for term in terms]).T
    values, weights = np.full(len(rows), np.nan), np.ones(len(rows))
    values[is_whole] = offsets[groups] + np.sum(observed * slopes[groups], axis=1)
    is_single = len(outcomes) == 1
    are_totals = is_single and bool(inputs - {*reward.read})
    if are_totals:
        weights[is_whole] = 1 / np.abs(np.where(slopes[:, 0], slopes[:, 0], 1))[groups]
    direction = int((slopes >= 0).all()) - int((slopes <= 0).all()) if is_single else 0
    return Payoffs(values, weights, outcomes, direction, are_totals)


def _means(
    model: CompiledModel,
    outcome: Column,
    thetas: np.ndarray,
    rows: np.ndarray,
    hazards: Sequence[Hazard],
) -> np.ndarray:
    """Return an outcome's mean by draw and row. For one that has steps, that is by its deadline.

    The means of the steps give it only if the outcome is 0 until it is 1. Otherwise it is NaN.
    """
    for hazard in hazards:
        for wait in (wait for wait in hazard.waits if wait.column is outcome):
            chances = model.outcome_means(outcome, thetas, hazard.at_each_step(rows))
            means = 1 - (1 - chances.reshape(len(thetas), len(rows), -1)).prod(axis=2)
            return means if outcome.is_integer and wait.default == 0 else means * np.nan
    return model.outcome_means(outcome, thetas, rows)


def _product(outcomes: tuple[Column, ...], rows: np.ndarray) -> np.ndarray:
    """Where one factor is 0 the other need not be known, as a spend is not without a click."""
    factors = rows[:, [outcome.start for outcome in outcomes]]
    return np.where((factors == 0).any(axis=1), 0, factors.prod(axis=1))
