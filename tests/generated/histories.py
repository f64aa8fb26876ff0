"""Histories, from none to thousands of rows, and not always as the model expects them."""

from typing import NamedTuple

import numpy as np

from tests.generated.chance import log_uniform, pick
from tests.generated.priors import LEVELS

STORIES = {"plain": 11, "outliers": 2, "clusters": 2, "conflict": 3, "change": 2}

DISTINCT_ROWS = {1: 300, 2: 80, 3: 40}
"""What quadrature can afford, by the number of parameters, where rows cannot be pooled."""


class WeightedRows(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray


def choose_length(rng):
    low, high = pick(rng, {(0, 0): 1, (1, 5): 3, (5, 40): 7, (40, 400): 6, (400, 4000): 3})
    return int(log_uniform(rng, low, high)) if high else 0


def choose_column(predictor, scale, length, rng):
    """Return the actions on offer, and the `x` of each row. Some actions are played far more."""
    count = pick(rng, {1: 1, 2: 2, 3: 2, 5: 4, 20: 4 if length <= 40 else 0})
    match predictor.column:
        case "arms":
            offer = np.arange(len(predictor.slots))
        case "steps":
            offer = np.arange(LEVELS + 1.0)
        case "signed":
            offer = scale * rng.uniform(-2, 2, count).round(2)
        case "positive":
            offer = scale * rng.uniform(pick(rng, {0.1: 3, 1.7: 1}), 2, count).round(2)
    shares = rng.dirichlet(np.full(len(offer), pick(rng, {5.0: 2, 0.5: 1})))
    return offer, rng.choice(offer, length, p=shares)


def second_world(story, length, rng):
    """Say which rows come from other parameters than the first truth."""
    match story:
        case "clusters":
            return rng.random(length) < 0.5
        case "change":
            return np.arange(length) >= length * rng.uniform(0.2, 0.8)
        case "outliers":
            return rng.permutation(length) < max(1, length // 25)
    return np.zeros(length, bool)


def coarsened(x, y, limit):
    """Record outcomes with the finest resolution that leaves at most `limit` distinct rows.

    Each takes the value of an outcome near it at the same `x`, and so stays in the support.
    """
    if len(np.unique(np.c_[x, y], axis=0)) <= limit:
        return y
    places = np.empty(len(y))
    for level in np.unique(x):
        offsets = y[x == level] - np.median(y[x == level])
        places[x == level] = np.arcsinh(offsets / (np.quantile(np.abs(offsets), 0.7) or 1))
    for step in 0.002 * 1.3 ** np.arange(50):
        bins = np.c_[x, np.round(places / step)]
        _, first, inverse = np.unique(bins, axis=0, return_index=True, return_inverse=True)
        if len(first) <= limit:
            break
    return y[first[inverse.ravel()]]


def weighted(x, y, pool):
    """Return few rows with the same likelihood as all of them, up to a constant."""
    rows, counts = np.unique(np.c_[x, y], axis=0, return_counts=True)
    distinct = WeightedRows(*rows.T, counts)
    if pool is None or not len(x):
        return distinct
    parts = [np.broadcast_arrays(level, *pool(y[x == level])) for level in np.unique(x)]
    pooled = WeightedRows(*np.hstack(parts))
    return min(distinct, pooled, key=lambda option: len(option.x))
