"""Optimism for generalised linear rewards."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.special import expit

from pmbandit.errors import DataError
from pmbandit.options import require_number
from pmbandit.policies.formula import FormulaPolicy, OfColumns, Scorer
from pmbandit.policies.gaussian import ridge

# For each canonical link: the mean, its slope as a function of the mean, and the largest payoff.
_LINKS: dict[str, tuple[Callable[..., Any], Callable[..., Any], float]] = {
    "logit": (expit, lambda mean: mean * (1 - mean), 1.0),
    "log": (np.exp, lambda mean: mean, math.inf),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class GLMUCB(FormulaPolicy):
    """GLM-UCB of Filippi et al.: maximise g(x·θ̂) + `scale` √(ln t) ‖x‖, in the norm of V⁻¹.

    θ̂ is the quasi-likelihood estimate and V = λI + Σ x xᵀ. It departs from the paper twice: a
    ridge penalty replaces the opening rounds and the projection of θ̂, and `scale` replaces the
    constants of the confidence radius, which depend on the least slope of g.

    Parameters
    ----------
    payoff, features
        As for `LinearThompson`.
    link
        ``"logit"`` for payoffs in [0, 1], or ``"log"`` for counts.
    scale, regularization
        The width of the bound, and λ.
    """

    features: OfColumns | None = None
    link: Literal["logit", "log"] = "logit"
    scale: float = 1.0
    regularization: float = 1.0

    def __post_init__(self) -> None:
        if self.link not in _LINKS:
            raise DataError(f"link must be one of {list(_LINKS)}, not {self.link!r}.")
        require_number("scale", self.scale, or_zero=True)
        require_number("regularization", self.regularization)

    def _prior(self, size: int) -> "_Fit":
        return _Fit(self, size)

    def _scorer(self, belief: "_Fit", round: int, rng: np.random.Generator) -> Scorer:
        theta, width = belief.estimate(), self.scale * math.sqrt(math.log(round))
        return lambda x: belief.mean(x @ theta) + width * belief.design.sds(x)


class _Fit:
    def __init__(self, policy: GLMUCB, size: int) -> None:
        self._policy, self.design = policy, ridge(size, policy.regularization)
        self.mean, self._slope, self._largest = _LINKS[policy.link]
        self._places: dict[bytes, int] = {}
        self._features, self._counts = np.empty((0, size)), np.empty(0)
        self._weighted_payoffs, self._theta = np.zeros(size), np.zeros(size)

    def update(self, features: np.ndarray, payoff: float) -> None:
        if not 0 <= payoff <= self._largest:
            raise DataError(
                f"The {self._policy.link} link needs payoffs in [0, {self._largest:g}], but got "
                f"{payoff:g}. Rescale them with payoff=."
            )
        place = self._places.setdefault(features.tobytes(), len(self._places))
        if place == len(self._counts):
            self._features = np.vstack([self._features, features])
            self._counts = np.append(self._counts, 0.0)
        self._counts[place] += 1
        self._weighted_payoffs += payoff * features
        self.design.update(features, payoff)

    def estimate(self) -> np.ndarray:
        """Run Newton's method, with steps that move no linear predictor by more than 1."""
        features, penalty = self._features, self._policy.regularization
        for _ in range(100):
            means = self.mean(features @ self._theta)
            score = self._weighted_payoffs - (self._counts * means) @ features
            information = (features.T * (self._counts * self._slope(means))) @ features
            information += penalty * np.eye(len(score))
            step = np.linalg.solve(information, score - penalty * self._theta)
            reach = np.abs(features @ step).max(initial=0.0)
            self._theta = self._theta + step / max(reach, 1.0)
            if reach < 1e-4:
                break
        return self._theta
