"""Importance weighting, and a doubly robust estimate whose interval holds on adaptive data.

A bandit's log is not a sample of independent rounds, and the weights of its poor actions grow as it
learns. Each round's doubly robust score is still unbiased given the rounds before, if the
regression saw only those. Weighting the scores by their inverse sds, as foreseen from those rounds,
makes their sum a martingale of steady variance, and so about Normal (Hadad and others, 2021; Zhan
and others, 2021). The interval departs from theirs by allowing for skew and for few rounds.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy  # It loads each subpackage at first use.

_LEAST_CHANCE = 1e-6
"""Stands in for a chance of 0, so that rounds which could not show a policy hardly count."""
_LOOK_BACK, _FEWEST_BACK = 0.1, 20
"""A round's variance is foreseen from this share of the rounds before it, and at least so many."""


class Steps(NamedTuple):
    lines: np.ndarray
    """The log's line for each round."""
    rows_of: Callable[[np.ndarray], np.ndarray]


class Rounds(NamedTuple):
    """Logged rounds in the order of their decisions, against one table of actions."""

    rows: np.ndarray
    positions: np.ndarray
    """Of the logged actions in the table, or -1."""
    payoffs: np.ndarray
    propensities: np.ndarray
    chances: np.ndarray | None
    """By round and action, if the log has them all."""
    others: Mapping[str, list[Any]] | None = None
    """Of a log that is not a bandit's own, the columns that the model lacks."""
    steps: Steps | None = None
    """Of a bandit's own log, if its model learns from the steps of a deadline."""

    def as_learnt(self, stretch: slice) -> np.ndarray:
        """Return the rows that some rounds give the model."""
        return self.steps.rows_of(self.steps.lines[stretch]) if self.steps else self.rows[stretch]

    def taken(self, index: np.ndarray | slice) -> "Rounds":
        places = np.arange(len(self.rows))[index]
        others = self.others and {n: [v[at] for at in places] for n, v in self.others.items()}
        chances = None if self.chances is None else self.chances[index]
        return self._replace(
            rows=self.rows[index],
            positions=self.positions[index],
            payoffs=self.payoffs[index],
            propensities=self.propensities[index],
            chances=chances,
            steps=self.steps and self.steps._replace(lines=self.steps.lines[index]),
            others=others,
        )


def estimates(
    rounds: Rounds,
    policy: np.ndarray,
    predicted: np.ndarray,
    probability: float,
    *,
    has_contexts: bool,
    is_adaptive: bool = True,
) -> dict[str, float]:
    """`policy` has the chance of each action, and `predicted` its payoff, by round.

    Unless `is_adaptive`, all rounds have the same weight.
    """
    taken = np.arange(len(policy)), rounds.positions
    weights = np.where(rounds.positions >= 0, policy[taken], 0) / rounds.propensities
    direct = (policy * predicted).sum(axis=1)
    scores = direct + weights * (rounds.payoffs - predicted[taken])
    shares = np.ones(len(policy))
    if is_adaptive:
        shares = _foreseen(rounds, policy, weights, has_contexts) ** -0.5
    shares /= shares.sum()
    value, used = shares @ scores, shares * weights
    lower, upper = _interval(value, shares * (scores - value), probability)
    if np.isin(rounds.payoffs, (0, 1)).all():
        lower, upper = np.clip([lower, upper], 0, 1)
    is_shown = bool(used.any())
    return {
        "value": value,
        "lower": lower if is_shown else math.nan,
        "upper": upper if is_shown else math.nan,
        "effective_rows": used.sum() ** 2 / (used @ used) if is_shown else 0.0,
        "uncovered": _uncovered(rounds, policy, weights),
        "importance_weighted": np.mean(weights * rounds.payoffs),
        "self_normalized": weights @ rounds.payoffs / weights.sum() if is_shown else math.nan,
        "doubly_robust": scores.mean(),
    }


def _foreseen(
    rounds: Rounds, policy: np.ndarray, weights: np.ndarray, has_contexts: bool
) -> np.ndarray:
    """Return each round's expected squared weight. To read its own context would bias the value."""
    count, share = len(policy), _LOOK_BACK
    if rounds.chances is not None:
        squares, fewest = (
            (policy**2 / np.maximum(rounds.chances, _LEAST_CHANCE)).sum(axis=1),
            _FEWEST_BACK,
        )
        if not has_contexts:
            return squares
    else:  # The weights that came about are a far noisier guide.
        squares, share, fewest = weights**2, 0.5, _FEWEST_BACK * policy.shape[1]
    now = np.arange(count)
    starts = np.maximum(now - np.maximum(share * now, fewest).astype(int), 0)
    totals = np.concatenate([[0], squares.cumsum()])
    # Rounds before the first are taken to have been uniform.
    even = squares[0] if rounds.chances is not None else policy.shape[1] * policy[0] @ policy[0]
    absent = np.maximum(fewest - now, 0)
    return np.maximum((totals[now] - totals[starts] + absent * even) / (now - starts + absent), 1)


def _interval(value: float, terms: np.ndarray, probability: float) -> tuple[float, float]:
    error = math.sqrt(terms @ terms)
    if len(terms) < 2 or not error > 1e-12 * abs(value):
        return math.nan, math.nan
    terms = terms / error
    reach = scipy.stats.t.isf((1 - probability) / 2, max(1 / np.sum(terms**4) - 1, 1))
    normal = scipy.stats.norm.isf((1 - probability) / 2)
    shift = np.sum(terms**3) * (2 * normal**2 + 1) / 6  # Johnson's (1978) correction.
    return value + error * (shift - reach), value + error * (shift + reach)


def _uncovered(rounds: Rounds, policy: np.ndarray, weights: np.ndarray) -> float:
    """Return the share of a policy's choices that the logging policy could not have made."""
    if rounds.chances is not None:
        return float((policy * (rounds.chances == 0)).sum(axis=1).mean())
    # Weights average 1 less that share. Only a shortfall that chance would not give is reported.
    shortfall, error = 1 - weights.mean(), weights.std() / math.sqrt(len(weights))
    return float(shortfall) if shortfall > 3.5 * error else 0.0
