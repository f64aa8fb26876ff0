"""Rule out the actions that could turn out badly (Russo and Van Roy, 2014, Example 2)."""

import numbers
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.options import MOST_DRAWS, require_count, require_rate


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
        if not is_number or not (0 <= self.slack < 1e308 or self.slack == np.inf):
            raise DataError(
                "caution takes a slack of 0 or more in units of the reward, as in caution=0.1 or "
                f"caution=Caution(0.1, quantile=0.01), not {self.slack!r}."
            )
        require_rate("quantile", self.quantile)
        require_count("draws", self.draws, 2, MOST_DRAWS)


def as_caution(value: Any) -> Caution | None:
    """Read `caution=`, where a bare number is the slack."""
    return value if value is None or isinstance(value, Caution) else Caution(value)


def lower_bounds(caution: Caution, rewards: np.ndarray) -> np.ndarray:
    # Interpolating would turn a reward of -inf into NaN.
    return np.quantile(rewards, caution.quantile, axis=0, method="inverted_cdf")
