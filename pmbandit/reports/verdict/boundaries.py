"""How clear a lead must be, in standard errors, when it may be looked at every day.

A fixed threshold is crossed sooner or later by chance alone. Both boundaries here rise as the rows
accumulate. The actions may have been picked from several `alternatives`, which raises them too.
"""

import math

_BAYES_FACTOR, _HIGHEST_EARLY = 7.0, 4.0
_LOWEST, _HIGHEST_EARLY_BY_MODEL, _CHEAPEST_ROWS = 2.7, 3.1, 6000


def within_periods(information: float, alternatives: float) -> float:
    """Return the Normal-mixture boundary of Robbins (1970), as in Howard and others (2021).

    With little information it is capped, so that a vast difference need not wait for more rows.
    """
    information = max(information, 1e-9)
    square = (1 + 1 / information) * (2 * math.log(_BAYES_FACTOR) + math.log1p(information))
    if information < 1:
        square = min(square, _HIGHEST_EARLY**2)
    return math.sqrt(square + 2 * math.log(alternatives))


def by_model(row_count: int, alternatives: float) -> float:
    """Return the boundary for the posterior mean of a lead, over its posterior sd.

    Thompson sampling starves a loser, so that its evidence grows too slowly for a mixture boundary.
    This one spends most of its chance of a false winner on experiments of a few thousand rows, and
    the chance that it spends on each doubling beyond those halves. Its constants come from
    simulations of two equal arms, read daily.
    """
    growth = math.log(max(row_count, 1) / _CHEAPEST_ROWS)
    square = _LOWEST**2 + 2 * growth
    if growth < 0:
        square = min(_LOWEST**2 - 3 * growth, _HIGHEST_EARLY_BY_MODEL**2)
    return math.sqrt(square + 2 * math.log(alternatives))
