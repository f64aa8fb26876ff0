"""Policies that learn about each action from its own payoffs alone."""

import math
from dataclasses import dataclass

import numpy as np

from pmbandit.errors import DataError
from pmbandit.options import require_number
from pmbandit.policies.formula import FormulaPolicy, Scorer


class Tally:
    """Counts and sums by action. An action is known by its values, so the set may change."""

    def __init__(self) -> None:
        self._places: dict[bytes, int] = {}
        self._totals = np.zeros((2, 0))
        self._latest: tuple[np.ndarray, np.ndarray] | None = None

    def totals(self, features: np.ndarray) -> np.ndarray:
        """Return the counts, and then the sums, of the actions with these features."""
        if self._latest is None or self._latest[0] is not features:
            self._latest = features, np.array([self._place(row) for row in features])
        return self._totals[:, self._latest[1]]

    def update(self, features: np.ndarray, payoff: float) -> None:
        place = self._place(features)
        self._totals[:, place] += (1.0, payoff)

    def _place(self, features: np.ndarray) -> int:
        place = self._places.setdefault(features.tobytes(), len(self._places))
        if place == self._totals.shape[1]:
            self._totals = np.hstack([self._totals, np.zeros((2, place + 1))])
        return place


class TallyPolicy(FormulaPolicy):
    _needs_list = True

    def _prior(self, size: int) -> Tally:
        return Tally()


@dataclass(frozen=True, kw_only=True, eq=False)
class IndependentUCB(TallyPolicy):
    """Try each action, then maximise mean + `beta` √(ln t / n): Russo and Van Roy's Algorithm 1.

    The default `beta` gives UCB1, for payoffs in [0, 1]. `payoff` is as for `LinearThompson`.
    """

    beta: float = math.sqrt(2)

    def __post_init__(self) -> None:
        require_number("beta", self.beta, or_zero=True)

    def _scorer(self, belief: Tally, round: int, rng: np.random.Generator) -> Scorer:
        def scores(features: np.ndarray) -> np.ndarray:
            counts, sums = belief.totals(features)
            pulls = np.maximum(counts, 1)
            bounds = sums / pulls + self.beta * np.sqrt(math.log(round) / pulls)
            return np.where(counts > 0, bounds, np.inf)

        return scores


@dataclass(frozen=True, kw_only=True, eq=False)
class IndependentThompson(TallyPolicy):
    """Thompson sampling with a normal belief for each action: Russo and Van Roy's Algorithm 3.

    Every action has the same prior; for one each, use `LinearThompson` on an index. `payoff` is
    as for `LinearThompson`.
    """

    prior_mean: float = 0.0
    prior_sd: float = 1.0
    noise_sd: float = 1.0

    def __post_init__(self) -> None:
        require_number("prior_sd", self.prior_sd)
        require_number("noise_sd", self.noise_sd)
        if np.ndim(self.prior_mean) or not np.isfinite(self.prior_mean):
            raise DataError(f"prior_mean must be one finite number, not {self.prior_mean!r}.")

    def _scorer(self, belief: Tally, round: int, rng: np.random.Generator) -> Scorer:
        def scores(features: np.ndarray) -> np.ndarray:
            counts, sums = belief.totals(features)
            precisions = self.prior_sd**-2 + counts / self.noise_sd**2
            means = (self.prior_mean / self.prior_sd**2 + sums / self.noise_sd**2) / precisions
            return rng.normal(means, precisions**-0.5)

        return scores
