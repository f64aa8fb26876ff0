"""Least-squares confidence sets, and the squared radius β* that makes them hold the truth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import dawsn, gammaln

from pmbandit.errors import DataError
from pmbandit.options import require_number, require_rate
from pmbandit.theory.arrays import Floats, PriorDraws, as_table, finite, positions, round_counts
from pmbandit.theory.classes import FunctionClass, as_class

EXACT_TERMS = 64


@dataclass(frozen=True, eq=False)
class ConfidenceSet:
    """The functions of a finite class that lie near the least-squares fit.

    Attributes
    ----------
    estimate : int
        The row with the least squared error.
    members : ndarray of bool
        For each row, whether it is in the set.
    lower, upper : ndarray
        For each action, the least and greatest mean reward among the members.
    """

    estimate: int
    members: NDArray[np.bool_]
    lower: Floats
    upper: Floats

    @property
    def widths(self) -> Floats:
        """The set's width at each action."""
        return self.upper - self.lower


def confidence_set(
    values: ArrayLike | PriorDraws, actions: ArrayLike, rewards: ArrayLike, *, beta: float
) -> ConfidenceSet:
    """Return the functions within √β of the least-squares fit, over the actions played.

    `values` is (functions × actions), and `actions` gives a column position for each reward.
    """
    table = as_table(values)
    played = positions("actions", actions, table.shape[1])
    observed = finite("rewards", rewards).ravel()
    if len(played) != len(observed):
        raise DataError(f"Got {len(played)} actions and {len(observed)} rewards. Give one of each.")
    counts = np.bincount(played, minlength=table.shape[1])
    means = np.bincount(played, observed, minlength=table.shape[1]) / np.maximum(counts, 1)
    estimate = int(((table - means) ** 2 @ counts).argmin())
    members = (table - table[estimate]) ** 2 @ counts <= require_number("beta", beta, or_zero=True)
    return ConfidenceSet(estimate, members, table[members].min(0), table[members].max(0))


def sub_gaussian_radius(
    functions: FunctionClass | ArrayLike,
    rounds: ArrayLike,
    *,
    sigma: float,
    delta: float,
    alpha: float = 0.0,
) -> Floats:
    """Return β* for σ-sub-Gaussian noise (Russo and Van Roy, equation 8).

    The sets hold the truth in all rounds at once with probability 1 − 2δ or more. `alpha` is the
    scale of the cover, which must be above 0 for an infinite class.
    """
    functions = as_class(functions)
    _check_levels(functions, delta, alpha)
    return sub_gaussian_beta(
        functions, round_counts("rounds", rounds), require_number("sigma", sigma), delta, alpha
    )


def sub_exponential_radius(
    functions: FunctionClass | ArrayLike,
    rounds: ArrayLike,
    *,
    sigma: float,
    b: float,
    delta: float,
    alpha: float = 0.0,
    lambda_: float | None = None,
) -> Floats:
    """Return β* for (σ², b)-sub-exponential noise (Grant and Leslie, equation 3).

    `lambda_` must be below 1/(2σ²) and at most 1/(2Cb), where C is the class's span. The default
    is the best value for each entry of `rounds`; fix it for sets that must hold in all rounds at
    once. The other arguments are those of `sub_gaussian_radius`.
    """
    functions = as_class(functions)
    _check_levels(functions, delta, alpha)
    sigma, b = require_number("sigma", sigma), require_number("b", b)
    if lambda_ is not None and (
        2 * require_number("lambda_", lambda_) * sigma**2 >= 1
        or 2 * lambda_ * functions.span * b > 1
    ):
        raise DataError(
            f"lambda_ must be below 1/(2σ²) and at most 1/(2Cb), with σ = {sigma:g}, "
            f"C = {functions.span:g} and b = {b:g}; got {lambda_:g}. Leave it out for the best."
        )
    counts = round_counts("rounds", rounds)
    return sub_exponential_beta(functions, counts, sigma, b, delta, alpha, lambda_)


def sub_gaussian_beta(
    functions: FunctionClass,
    rounds: Floats,
    sigma: float,
    delta: Floats | float,
    alpha: Floats | float,
) -> Floats:
    """Evaluate equation 8 on checked arguments, which broadcast."""
    union = 8 * sigma**2 * (functions.log_covering_number(alpha) - np.log(delta))
    noise = np.sqrt(8 * sigma**2 * np.log(4 * rounds**2 / delta))
    return union + 2 * alpha * rounds * (8 * functions.span + noise)


def sub_exponential_beta(
    functions: FunctionClass,
    rounds: Floats,
    sigma: float,
    b: float,
    delta: Floats | float,
    alpha: Floats | float,
    lambda_: Floats | float | None = None,
) -> Floats:
    """Evaluate equation 3 on checked arguments, which broadcast."""
    union = functions.log_covering_number(alpha) - np.log(delta)
    cover = 2 * alpha * rounds * (4 * functions.span + alpha)
    noise = 2 * alpha * _noise_envelope(rounds, sigma, b, delta)
    if lambda_ is None:
        # β* has one minimum in λ, at the root of a quadratic.
        inverse = sigma**2 * (2 + np.sqrt(4 + (cover + 2 * noise) / (union * sigma**2)))
        lambda_ = 1 / np.maximum(inverse, 2 * functions.span * b)
    share = lambda_ * sigma**2
    return (union / lambda_ + cover * (1 - share) + noise) / (1 - 2 * share)


def _noise_envelope(rounds: Floats, sigma: float, b: float, delta: Floats | float) -> Floats:
    """Sum max(√(2σ²x), 2bx) with x = ln(4i²/δ) over the rounds i: equation 3's two sums."""
    offset = np.log(4 / delta)
    # n₀, capped at the number of rounds in logs because it overflows for small b.
    log_switch = (sigma**2 / (2 * b**2) - offset) / 2
    switch = np.minimum(np.floor(np.exp(np.minimum(log_switch, np.log(rounds + 1)))), rounds)
    late = (rounds - switch) * offset + 2 * (gammaln(rounds + 1) - gammaln(switch + 1))

    def root(i: Floats | float) -> Floats:
        return np.sqrt(offset + 2 * np.log(i))

    def partial_sum(i: Floats | float) -> Floats:
        # The integral plus half the last term. The root is concave, so this errs upwards.
        return i * (root(i) - np.sqrt(2) * dawsn(root(i) / np.sqrt(2))) + root(i) / 2

    early = partial_sum(np.maximum(switch, EXACT_TERMS)) - partial_sum(EXACT_TERMS)
    for i in range(1, EXACT_TERMS + 1):
        early = early + root(i) * (i <= switch)
    return np.sqrt(2) * sigma * early + 2 * b * late


def _check_levels(functions: FunctionClass, delta: float, alpha: float) -> None:
    require_rate("delta", delta)
    if np.isinf(functions.log_covering_number(require_number("alpha", alpha, or_zero=True))):
        raise DataError("An infinite class has no cover at alpha = 0. Try alpha = 1 / horizon².")
