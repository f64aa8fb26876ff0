"""Classes of reward functions, with upper bounds on their eluder dimension and covering number.

The papers put rewards in [0, C]. Adding one constant to every function changes neither regret nor
these quantities, so C is the `span` of the mean rewards, wherever they lie.
"""

import math
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from pmbandit.errors import DataError
from pmbandit.options import require_count, require_number
from pmbandit.theory.arrays import Floats, PriorDraws, as_table, finite
from pmbandit.theory.eluder import EluderDimension, is_searchable, longest_sequences


@dataclass(frozen=True, eq=False)
class FiniteClass:
    """Every function that the prior can give, as a (functions × actions) table of mean rewards."""

    values: Floats

    def __post_init__(self) -> None:
        _refuse_lower_bounds(self.values)
        object.__setattr__(self, "values", as_table(self.values))

    @cached_property
    def size(self) -> int:
        """The number of distinct functions."""
        return len(np.unique(self.values, axis=0))

    @property
    def span(self) -> float:
        """The largest mean reward less the smallest."""
        return float(np.ptp(self.values))

    def eluder_upper_bound(self, epsilon: ArrayLike) -> Floats:
        """Return the exact dimension of a small class, else the number of actions (C.1)."""
        return (_scales("epsilon", epsilon)[..., None] < self._thresholds).sum(-1).astype(float)

    def log_covering_number(self, alpha: ArrayLike) -> Floats:
        """Return the log of the class's size, which bounds every cover (Example 4)."""
        return np.zeros_like(_scales("alpha", alpha)) + math.log(self.size)

    @cached_property
    def _thresholds(self) -> Floats:
        if not is_searchable(self.values):
            return np.full(self.values.shape[1], np.inf)
        return np.array([below for below, _, _ in longest_sequences(self.values, 0.0)])


@dataclass(frozen=True)
class GeneralizedLinearClass:
    """The functions g(θ·φ(a)), for an increasing inverse link g.

    Attributes
    ----------
    dimension : int
        The length of θ.
    parameter_norm, feature_norm : float
        Upper limits on ‖θ‖₂ and ‖φ(a)‖₂.
    least_slope, greatest_slope : float
        Limits on g' wherever ``|θ·φ|`` ≤ `parameter_norm` × `feature_norm`.
    """

    dimension: int
    _: KW_ONLY
    parameter_norm: float
    feature_norm: float
    least_slope: float
    greatest_slope: float

    def __post_init__(self) -> None:
        require_count("dimension", self.dimension)
        for name in ("parameter_norm", "feature_norm", "least_slope", "greatest_slope"):
            require_number(name, getattr(self, name))
        if self.least_slope > self.greatest_slope:
            raise DataError("least_slope is above greatest_slope. Swap them.")

    @property
    def span(self) -> float:
        """An upper limit on the largest mean reward less the smallest."""
        return 2 * self.parameter_norm * self.feature_norm * self.greatest_slope

    def eluder_upper_bound(self, epsilon: ArrayLike) -> Floats:
        """Return Proposition 12's bound, with the feature norm that its proof needs."""
        factor = 3 * (self.greatest_slope / self.least_slope) ** 2
        with np.errstate(divide="ignore"):
            log = np.log(factor * (1 + (self.span / _scales("epsilon", epsilon)) ** 2))
        return self.dimension * factor * math.e / (math.e - 1) * log + 1

    def log_covering_number(self, alpha: ArrayLike) -> Floats:
        """Bound the log size of an α-cover in the sup norm.

        By volume, at most (1 + 2S/r)^d points of a ball of radius S are r apart from each other.
        """
        with np.errstate(divide="ignore"):
            return self.dimension * np.log1p(self.span / _scales("alpha", alpha))


@dataclass(frozen=True)
class LinearClass(GeneralizedLinearClass):
    """The functions θ·φ(a) with bounded ‖θ‖₂ and ‖φ(a)‖₂: Proposition 11 is 12 with slope 1."""

    least_slope: float = field(default=1.0, init=False)
    greatest_slope: float = field(default=1.0, init=False)


FunctionClass = FiniteClass | GeneralizedLinearClass


def as_class(functions: FunctionClass | ArrayLike) -> FunctionClass:
    """Return a class whose complexity is bounded from above; a bare table is a finite class."""
    return functions if isinstance(functions, FunctionClass) else FiniteClass(functions)  # type: ignore[arg-type]


def _refuse_lower_bounds(given: object) -> None:
    remedy = "Pass the whole class, as a FiniteClass, a LinearClass or a GeneralizedLinearClass."
    if isinstance(given, PriorDraws) or (
        isinstance(given, EluderDimension) and given.is_lower_bound
    ):
        raise DataError(
            "Prior draws and greedy searches give only a lower bound on a class's complexity, "
            f"and a guarantee needs an upper bound. {remedy}"
        )
    if isinstance(given, EluderDimension):
        raise DataError(f"A bound needs the eluder dimension at every scale, not at one. {remedy}")


def _scales(name: str, values: ArrayLike) -> Floats:
    array = finite(name, values)
    if (array < 0).any():
        raise DataError(f"{name} must be 0 or more; got {array.min():g}.")
    return array
