"""Rule out the actions that could turn out badly (Russo and Van Roy, 2014, Example 2)."""

import numbers
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.live.rewards import MOST_DRAWS, require_finite, reward_table
from pmbandit.optimizers.offer import Offer
from pmbandit.options import require_count, require_rate


@dataclass(frozen=True)
class Caution:
    """Keep only the actions whose lower credible bound is within a slack of the best such bound.

    The paper takes each action's worst reward over a confidence set for θ. Here the bound is a
    quantile of the action's own posterior reward, which needs no Gaussian posterior.

    Parameters
    ----------
    slack
        In units of the reward. With 0, only the action with the best bound is kept.
    quantile
        The posterior probability that an action's expected reward lies below its bound.
    draws
        How many posterior draws estimate the bounds.
    """

    slack: float
    _: KW_ONLY
    quantile: float = 0.05
    draws: int = 400

    def __post_init__(self) -> None:
        is_number = isinstance(self.slack, numbers.Real) and not isinstance(self.slack, bool)
        if not is_number or not self.slack >= 0:
            raise DataError(
                "caution takes a slack of 0 or more in units of the reward, as in caution=0.1 or "
                f"caution=Caution(0.1, quantile=0.01), not {self.slack!r}."
            )
        require_rate("quantile", self.quantile)
        require_count("draws", self.draws, 2, MOST_DRAWS)


def as_caution(value: Any) -> Caution | None:
    """Read `caution=`, where a bare number is the slack."""
    return value if value is None or isinstance(value, Caution) else Caution(value)


def narrowed(
    caution: Caution, offer: Offer, context: np.ndarray, thetas: np.ndarray
) -> tuple[Offer, np.ndarray]:
    """Return the cautious part of a finite set, and where its actions lie in the whole."""
    objectives = [offer.objective(theta, context) for theta in thetas]
    rewards = reward_table(objectives, require_finite(offer, "caution"))
    # Interpolating would turn a reward of -inf into NaN.
    bounds = np.quantile(rewards, caution.quantile, axis=0, method="inverted_cdf")
    is_kept = bounds >= bounds.max() - caution.slack
    return offer if is_kept.all() else _part(offer, is_kept.tobytes()), np.flatnonzero(is_kept)


@lru_cache(maxsize=64)
def _part(offer: Offer, mask: bytes) -> Offer:
    """Share one set between the decisions that kept the same actions."""
    return Offer(offer.model, require_finite(offer, "caution").take(np.frombuffer(mask, bool)))
