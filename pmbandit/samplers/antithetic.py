"""Importance sampling for a posterior that is nearly Gaussian, with far less noise than a chain's.

The Gaussian's draws come in opposite pairs and have exactly its covariance. A rule that compares
many means and sds feels their noise: it costs `Lookahead` several per cent more regret.
"""

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.checks.thresholds import MISFIT_FREE
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.nuts import NutsChain
from pmbandit.samplers.population import Weights
from pmbandit.samplers.support import densities

_DRAWS_A_PARAMETER = 8
_EFFECTIVE = 0.8
_INERTIA = 1e-3


def weighted_pairs(
    chain: NutsChain, table: Table, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, Weights] | None:
    """Return at least `count` positions with their weights, or None if a Gaussian does not serve.

    Weights cannot show a tail that the Gaussian never visits, so the chain must have seen none.
    """
    moves, size = chain.tuning.moves, chain.position.shape[1]
    is_gaussian = chain.is_simple and chain.tuning.mixing.misfit < MISFIT_FREE
    if not (is_gaussian and 0 < _DRAWS_A_PARAMETER * size <= count) or moves.has_walls:
        return None
    half = rng.standard_normal((-(-count // 2), size))
    half = np.sqrt(len(half)) * np.linalg.qr(half)[0]
    # Picks by strata would not follow the weights if a pair's two draws were neighbours.
    whitened = rng.permutation(np.vstack([half, -half]))

    positions = moves.regions[0].centre + metric.offsets(moves.covariance_root, whitened)
    _, gradients = densities(moves.model, table, positions)
    fit = fisher.refit(moves.covariance_root, positions, gradients, _INERTIA)
    covariance_root = fit.covariance_root
    newton_step = metric.whitened_gradients(covariance_root, gradients.mean(axis=0, keepdims=True))
    positions = moves.regions[0].centre + metric.offsets(covariance_root, newton_step + whitened)

    log_densities, _ = densities(moves.model, table, positions)
    weights, _ = Weights.equal(len(positions)).times(
        log_densities + np.vecdot(whitened, whitened) / 2
    )
    return (positions, weights) if weights.effective_size >= _EFFECTIVE * count else None
