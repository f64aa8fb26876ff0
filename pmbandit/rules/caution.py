"""Rule out the actions that could turn out badly (Russo and Van Roy, 2014, Example 2)."""

import numbers
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from pmbandit.actions.encoded import EncodedActions
from pmbandit.errors import DataError
from pmbandit.options import MOST_DRAWS, require_count, require_rate
from pmbandit.problem import Problem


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


def narrowed(caution: Caution, problem: Problem, rewards: np.ndarray) -> tuple[Problem, np.ndarray]:
    """Return the cautious part of a table, and where its actions lie in the whole."""
    # Interpolating would turn a reward of -inf into NaN.
    bounds = np.quantile(rewards, caution.quantile, axis=0, method="inverted_cdf")
    is_kept = bounds >= bounds.max() - caution.slack
    if not is_kept.all():
        problem = problem._replace(actions=_part(problem.actions, is_kept.tobytes()))
    return problem, np.flatnonzero(is_kept)


@lru_cache(maxsize=64)
def _part(actions: EncodedActions, mask: bytes) -> EncodedActions:
    kept = actions.require_table("caution=").take(np.frombuffer(mask, bool))
    return EncodedActions(actions.schema, kept)
