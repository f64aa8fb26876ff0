"""The best choice of several rows. Their scores add, so no link can be peeled off."""

import numpy as np

from pmbandit.actions import Choice, Paths, TopK
from pmbandit.actions.paths import random_path
from pmbandit.actions.slates import choose_rows
from pmbandit.optimizers.protocol import Objective
from pmbandit.optimizers.scores import total


def best_slate(f: Objective, slates: TopK, rng: np.random.Generator) -> tuple[Choice, float]:
    """Give the k best rows, best first, and their sum."""
    scores = f(slates.rows.columns)
    threshold = np.partition(scores, -slates.k)[-slates.k]
    contenders = rng.permutation((scores >= threshold).nonzero()[0])
    ranks = scores
    if len(contenders) > slates.k and f.predictor is not f:
        ranks = f.predictor(slates.rows.columns)
    positions = contenders[np.argsort(-ranks[contenders], kind="stable")[: slates.k]]
    return choose_rows(slates.rows, positions), total(scores[positions])


def best_path(f: Objective, paths: Paths, rng: np.random.Generator) -> tuple[Choice, float]:
    """Give the best path and its sum, by dynamic programming. Tied paths are equally likely."""
    scores = f(paths.rows.columns)
    weights = scores.tolist()
    best = {paths.source: 0.0}
    arrivals = {}
    for edge in paths.order:
        tail, head = paths.edges[edge]
        is_barred = -np.inf in (best[tail], weights[edge])
        arrivals[edge] = -np.inf if is_barred else best[tail] + weights[edge]
        best[head] = max(best.get(head, -np.inf), arrivals[edge])
    tight = [edge for edge in paths.order if arrivals[edge] == best[paths.edges[edge][1]]]
    route = random_path(paths, tight, rng)
    return choose_rows(paths.rows, route), total(scores[route])
