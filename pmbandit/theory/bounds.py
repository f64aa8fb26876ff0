"""The bounds on Thompson sampling's Bayesian regret that come with constants."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from pmbandit.errors import DataError
from pmbandit.options import require_count, require_number
from pmbandit.theory.arrays import Floats, round_counts
from pmbandit.theory.classes import FiniteClass, FunctionClass, as_class
from pmbandit.theory.confidence import sub_exponential_beta, sub_gaussian_beta
from pmbandit.theory.information import Spectrum

# The values of α and κ that are tried, as shares of the span. Each gives a valid bound.
SCALES = np.append(0.0, np.geomspace(1e-16, 1, 321))


@dataclass(frozen=True, eq=False)
class RegretBound:
    """An upper bound on cumulative Bayesian regret. Call it on horizons of 1 or more.

    Attributes
    ----------
    label : str
        Text for a legend.
    kind : str
        Always "bound", where a `Rate` has "rate".
    """

    label: str
    _formula: Callable[[Floats], Floats] = field(repr=False)
    kind: ClassVar[Literal["bound"]] = "bound"

    def __call__(self, horizons: ArrayLike) -> Floats:
        return self._formula(round_counts("horizons", horizons))


def finite_action_bound(actions: int, *, reward_range: tuple[float, float] = (0, 1)) -> RegretBound:
    """Bound regret with `actions` actions and any prior (Russo and Van Roy, Proposition 2).

    Every observed reward, noise included, must lie in `reward_range`. The paper's range is
    [0, 1], and the bound scales with the range's length.
    """
    if np.shape(reward_range) != (2,) or not 0 < reward_range[1] - reward_range[0] < np.inf:
        raise DataError(
            f"reward_range must be finite limits (low, high); got {reward_range!r}. For unbounded "
            "noise use gaussian_process_bound or eluder_bound."
        )
    span = reward_range[1] - reward_range[0]
    formula = partial(_proposition_2, require_count("actions", actions), span)
    return RegretBound("finite-action bound", formula)


def gaussian_process_bound(covariance: ArrayLike, *, sigma: float) -> RegretBound:
    """Bound regret under a Gaussian prior on finitely many actions (Proposition 5).

    `covariance` is the prior covariance of the mean rewards, with variances of at most 1, and the
    noise is Normal(0, σ²). The information gain is that of `information_gain_bound`.
    """
    spectrum = Spectrum.of(covariance)
    if (variance := spectrum.head[-1]) > 1 + 1e-9:
        raise DataError(
            f"This bound needs prior variances of at most 1; the largest is {variance:.10g}. "
            "Divide covariance by that and sigma by its root, then multiply the bound by the root."
        )
    formula = partial(_proposition_5, spectrum, require_number("sigma", sigma))
    return RegretBound("Gaussian-process bound", formula)


def eluder_bound(functions: FunctionClass | ArrayLike, *, sigma: float) -> RegretBound:
    """Bound regret for any prior on a class, with σ-sub-Gaussian noise (Proposition 9).

    At each horizon it takes δ = 1/(2T), the best that is allowed, and the best α on a grid.
    """
    formula = partial(_proposition_9, as_class(functions), require_number("sigma", sigma))
    return RegretBound("eluder bound", formula)


def finite_class_bound(functions: FiniteClass | ArrayLike, *, sigma: float) -> RegretBound:
    """Bound regret for any prior on a finite class, with σ-sub-Gaussian noise (Proposition 10)."""
    checked = as_class(functions)
    if not isinstance(checked, FiniteClass):
        raise DataError("This bound needs a finite class. Use eluder_bound for an infinite one.")
    formula = partial(_proposition_10, checked, require_number("sigma", sigma))
    return RegretBound("finite-class bound", formula)


def sub_exponential_bound(
    functions: FunctionClass | ArrayLike, *, sigma: float, b: float
) -> RegretBound:
    """Bound regret with (σ², b)-sub-exponential noise (Grant and Leslie, Theorem 1).

    At each horizon it takes δ = 1/(2T), the best λ, and the best α and κ on a grid.
    """
    formula = partial(
        _theorem_1, as_class(functions), require_number("sigma", sigma), require_number("b", b)
    )
    return RegretBound("sub-exponential eluder bound", formula)


def _proposition_2(actions: int, span: float, horizons: Floats) -> Floats:
    root = np.sqrt(actions * horizons * (2 + 6 * np.log(horizons)))
    return span * (2 * np.minimum(actions, horizons) + 4 * root)


def _proposition_5(spectrum: Spectrum, sigma: float, horizons: Floats) -> Floats:
    gain = spectrum.information_gain(horizons, sigma)
    # The log is negative only for one action and one round, where there is no regret.
    log = np.maximum(np.log((horizons**2 + 1) * len(spectrum.head) / np.sqrt(2 * np.pi)), 0)
    return 1 + 2 * np.sqrt(horizons * gain * log / np.log1p(sigma**-2))


def _proposition_9(functions: FunctionClass, sigma: float, horizons: Floats) -> Floats:
    column = horizons[..., None]
    beta = sub_gaussian_beta(functions, column, sigma, 1 / (2 * column), _scales(functions))
    return _sum_of_widths(functions, horizons, 1 / horizons, beta.min(axis=-1))


def _proposition_10(functions: FiniteClass, sigma: float, horizons: Floats) -> Floats:
    beta = 8 * sigma**2 * np.log(2 * functions.size * horizons)
    return _sum_of_widths(functions, horizons, 1 / horizons, beta)


def _theorem_1(functions: FunctionClass, sigma: float, b: float, horizons: Floats) -> Floats:
    column, scales = horizons[..., None], _scales(functions)
    beta = sub_exponential_beta(functions, column, sigma, b, 1 / (2 * column), scales)
    return _sum_of_widths(functions, column, scales, beta.min(-1, keepdims=True)).min(axis=-1)


def _sum_of_widths(
    functions: FunctionClass, horizons: Floats, kappa: Floats, beta: Floats
) -> Floats:
    """Evaluate Grant and Leslie's equation 4, which is Proposition 9 when κ = 1/T."""
    dimension = functions.eluder_upper_bound(kappa)
    root = np.sqrt(dimension * beta * horizons)
    return horizons * kappa + (dimension + 1) * functions.span + 4 * root


def _scales(functions: FunctionClass) -> Floats:
    return functions.span * (SCALES if isinstance(functions, FiniteClass) else SCALES[1:])
