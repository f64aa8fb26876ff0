"""Compare particles with the draws of a chain that was checked by other means."""

import math

import numpy as np

from pmbandit.samplers.checks.thresholds import DISAGREEMENT

DRAWS = 64
"""How many of the chain's draws a comparison takes."""


def agrees(
    particles: np.ndarray, weights: np.ndarray, effective_size: float, draws: np.ndarray
) -> bool:
    """Say whether each coordinate falls alike, for both, about the draws' quartiles."""
    cuts = np.sort(draws, axis=0)[[len(draws) * quarter // 4 for quarter in (1, 2, 3)], None]
    gaps = weights @ (particles <= cuts) - (draws <= cuts).mean(axis=1)
    # A share's sd is at most a half, over the root of the number of draws.
    error = 0.5 * math.sqrt(1 / len(draws) + 1 / effective_size)
    return bool(np.abs(gaps).max() < math.sqrt(DISAGREEMENT**2 + 2 * math.log(gaps.size)) * error)
