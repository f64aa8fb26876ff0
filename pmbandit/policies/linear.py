"""Policies for a reward that is linear in its features, with Gaussian beliefs in closed form."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pmbandit.errors import DataError
from pmbandit.options import require_number
from pmbandit.policies.formula import FormulaPolicy, OfColumns, Scorer
from pmbandit.policies.gaussian import Gaussian, ridge
from pmbandit.policies.protocol import Player, Setting


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianPolicy(FormulaPolicy):
    features: OfColumns | None = None
    prior_mean: Any = 0.0
    prior_covariance: Any = 1.0
    noise_sd: float = 1.0

    def __post_init__(self) -> None:
        require_number("noise_sd", self.noise_sd)

    def _prior(self, size: int) -> Gaussian:
        mean = np.asarray(self.prior_mean, float)
        covariance = np.asarray(self.prior_covariance, float)
        if mean.shape not in ((), (size,)) or covariance.shape not in ((), (size,), (size, size)):
            raise DataError(
                f"There are {size} features, but prior_mean has shape {mean.shape} and "
                f"prior_covariance {covariance.shape}. Give a number, or an entry for each feature."
            )
        covariance = covariance if covariance.ndim == 2 else covariance * np.eye(size)
        if np.isfinite(mean).all() and np.isfinite(covariance).all():
            variances, directions = np.linalg.eigh(covariance)
            if np.allclose(covariance, covariance.T) and variances[0] >= -1e-8 * variances[-1]:
                factor = directions * np.sqrt(np.maximum(variances, 0))
                return Gaussian(mean + np.zeros(size), factor, self.noise_sd)
        raise DataError(
            "prior_mean must be finite, and prior_covariance symmetric and positive semi-definite."
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearThompson(GaussianPolicy):
    """Conjugate linear Thompson sampling: Russo and Van Roy's Algorithm 4.

    Parameters
    ----------
    payoff
        The realised reward: an outcome column's name, or a function of a batch of columns. The
        default is the one outcome, where the simulation's reward is its mean.
    features
        A function from a batch of columns to a matrix. The default is the columns that an action
        fills, with an index one-hot coded.
    prior_mean, prior_covariance
        Of the coefficients. A number or a vector stands for a diagonal covariance.
    noise_sd
        The noise in the payoff.
    """

    def _scorer(self, belief: Gaussian, round: int, rng: np.random.Generator) -> Scorer:
        theta = belief.mean + belief.factor @ rng.standard_normal(len(belief.mean))
        return lambda features: features @ theta


@dataclass(frozen=True, kw_only=True, eq=False)
class TunedUCB(GaussianPolicy):
    """Maximise mean + √`beta` · sd: Russo and Van Roy's tuned heuristic.

    The other parameters are those of `LinearThompson`.
    """

    beta: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("beta", self.beta, or_zero=True)

    def _scorer(self, belief: Gaussian, round: int, rng: np.random.Generator) -> Scorer:
        return lambda features: belief.upper_bounds(features, math.sqrt(self.beta))


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearGaussianUCB(GaussianPolicy):
    """Maximise mean + `beta` · ln t · sd: Russo and Van Roy's Algorithm 2.

    The other parameters are those of `LinearThompson`.
    """

    beta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("beta", self.beta, or_zero=True)

    def _scorer(self, belief: Gaussian, round: int, rng: np.random.Generator) -> Scorer:
        return lambda features: belief.upper_bounds(features, self.beta * math.log(round))


@dataclass(frozen=True, kw_only=True, eq=False)
class GaussianUCB(GaussianPolicy):
    """GP-UCB of Srinivas et al.: mean + √β · sd with β = 2 ln(n t² π² / 6`delta`), for n actions.

    The set must be finite. Where the action is an index, `prior_covariance` is the kernel matrix
    of a Gaussian process. The other parameters are those of `LinearThompson`.
    """

    delta: float = 1.0
    _needs_list = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_number("delta", self.delta, most=1)

    def _scorer(self, belief: Gaussian, round: int, rng: np.random.Generator) -> Scorer:
        spread = (round * math.pi) ** 2 / (6 * self.delta)
        return lambda x: belief.upper_bounds(x, math.sqrt(2 * math.log(len(x) * spread)))


@dataclass(frozen=True, kw_only=True, eq=False)
class LinearUCB(FormulaPolicy):
    """The linear UCB of Abbasi-Yadkori, Pál and Szepesvári.

    It maximises the ridge estimate plus ‖x‖ in the norm of V⁻¹ times the radius
    σ √(ln(det V / λᵈ) − 2 ln δ) + √λ S, where V = λI + Σ x xᵀ.

    Parameters
    ----------
    payoff, features
        As for `LinearThompson`.
    norm
        S, a bound on the coefficients' norm: a number, or a function of the trial's truth.
    regularization, delta, noise_sd
        λ, δ and σ.
    """

    norm: Any
    features: OfColumns | None = None
    regularization: float = 1.0
    delta: float = 1.0
    noise_sd: float = 1.0

    def __post_init__(self) -> None:
        require_number("regularization", self.regularization)
        require_number("delta", self.delta, most=1)
        require_number("noise_sd", self.noise_sd)

    def __call__(self, setting: Setting, rng: np.random.Generator, /) -> Player:
        norm = self.norm(setting.truth) if callable(self.norm) else self.norm
        checked = replace(self, norm=require_number("norm", norm, or_zero=True))
        return FormulaPolicy.__call__(checked, setting, rng)

    def _prior(self, size: int) -> Gaussian:
        return ridge(size, self.regularization)

    def _scorer(self, belief: Gaussian, round: int, rng: np.random.Generator) -> Scorer:
        spread = belief.log_determinant - 2 * math.log(self.delta)
        radius = self.noise_sd * math.sqrt(spread) + math.sqrt(self.regularization) * self.norm
        return lambda features: belief.upper_bounds(features, radius)
