"""See that a log's rounds can be in the order in which they were played.

A round's weight and its regression are taken from the rounds before it. In a log that was sorted
by action, by outcome or by context, those give the round away, and the estimate is biased.
"""

import math

import numpy as np

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.reports.chronology import is_sorted, row_groups, shuffling_keys
from pmbandit.reports.offpolicy.estimates import Rounds

_FALSE_ALARM, _STAKE = 1e-4, 0.3


def order_of_play(rounds: Rounds, actions: EncodedActions) -> np.ndarray:
    """Return an order in which the rounds could have been played, or refuse the log.

    If the logging policy never changed, any random order is as good as the true one.
    """
    count = len(rounds.rows)
    cause = _sign_of_sorting(rounds)
    if not cause:
        return np.arange(count)
    groups = row_groups(rounds.rows[:, ~actions.schema.is_outcome])
    firsts = np.unique(groups, return_index=True)[1]
    is_steady = np.allclose(rounds.propensities, rounds.propensities[firsts][groups])
    if is_steady and (len(firsts) <= count / 2 or np.ptp(rounds.propensities) == 0):
        return np.argsort(shuffling_keys(count))
    raise DataError(
        f"The log is not in the order of its decisions: {cause}. Its propensities change from "
        "round to round, so the order matters. Sort it by time, and check the propensities."
    )


def has_sorted_contexts(rounds: Rounds, actions: EncodedActions) -> bool:
    """Say whether earlier rounds give away a round's context, as they do a day's number."""
    cells = np.flatnonzero(~(actions.is_filled | actions.schema.is_outcome))
    return any(is_sorted(rounds.rows[:, [cell]], 0) for cell in cells)


def _sign_of_sorting(rounds: Rounds) -> str:
    """Whatever came before, an action's indicator over its propensity has a mean of 1 at most.

    So a gambler who bets on it cannot expect to gain, over any stretch of rounds.
    """
    played = np.unique(rounds.positions[rounds.positions >= 0])
    limit = math.log(len(rounds.rows) * max(len(played), 1) / _FALSE_ALARM)
    for position in played:
        own = np.flatnonzero(rounds.positions == position)
        gains = np.log1p(_STAKE * (1 / rounds.propensities[own] - 1))
        after = gains.cumsum() + (own - np.arange(len(own))) * math.log1p(-_STAKE)
        if np.max(after - np.minimum.accumulate(after - gains)) > limit:
            return "one action comes in longer runs than its propensities allow"
    if is_sorted(rounds.payoffs[:, None], 0):
        return "its rows are sorted by their payoffs"
    if np.ptp(rounds.propensities) and is_sorted(rounds.propensities[:, None], 0):
        steps = np.diff(rounds.propensities)
        if (steps >= 0).all() or (steps <= 0).all():
            return "its rows are sorted by their propensities"
    return ""
