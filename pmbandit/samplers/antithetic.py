"""Importance sampling for a posterior that is nearly Gaussian, with far less noise than a chain's.

The Gaussian's draws come in opposite pairs and have exactly its covariance. A rule that compares
many means and sds feels their noise: it costs `Lookahead` several per cent more regret. A draw
also costs two evaluations, where a chain's costs dozens, which matters on a long history.
"""

import math

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.chain import Chain
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.particles import Particles
from pmbandit.samplers.settings import INDEPENDENCE, REUSE
from pmbandit.samplers.target import Target

_SHRINKAGE = 1e-3
"""The Gaussian's draws span every direction, so its fit needs next to no shrinking."""


def weighted_pairs(
    chain: Chain, table: Table, count: int, rng: np.random.Generator
) -> Particles | None:
    """Return at least `count` weighted particles, or None if a Gaussian does not serve.

    Weights cannot show a tail that the Gaussian never visits, so the chain must have seen none.
    """
    moves, target = chain.tuning.moves, Target(chain.model, table)
    is_gaussian = chain.tuning.mixing.non_gaussianity < INDEPENDENCE.gaussian_enough
    has_enough = count >= REUSE.antithetic_draws_a_parameter * moves.size
    if not (chain.is_simple and is_gaussian and has_enough) or moves.has_hard_bounds:
        return None
    half = rng.standard_normal((math.ceil(count / 2), moves.size))
    half = np.sqrt(len(half)) * np.linalg.qr(half)[0]
    # Picks by strata would not follow the weights if a pair's two draws were neighbours.
    whitened = rng.permutation(np.vstack([half, -half]))

    centre = moves.regions[0].centre
    positions = centre + metric.offsets(moves.covariance_root, whitened)
    _, gradients = target.with_gradients(positions)
    root = fisher.refit(moves.covariance_root, positions, gradients, _SHRINKAGE).covariance_root
    newton_step = metric.whitened_gradients(root, gradients.mean(axis=0, keepdims=True))
    positions = centre + metric.offsets(root, newton_step + whitened)

    log_weights = target.log_densities(positions) + np.vecdot(whitened, whitened) / 2
    particles = Particles.equal(positions).times(log_weights)
    return particles if particles.effective_size >= REUSE.antithetic_share * count else None
