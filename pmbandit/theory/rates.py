"""Results that give only an order of growth. Their height means nothing."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

from pmbandit.errors import DataError
from pmbandit.options import require_count, require_number
from pmbandit.theory.arrays import Floats, round_counts


@dataclass(frozen=True)
class Rate:
    """The curve `scale` × T^`exponent` × (ln T)^`log_power`. Call it on horizons of 1 or more.

    Attributes
    ----------
    label : str
        Text for a legend.
    quantity : str
        What grows at this rate: "regret" or "eluder dimension".
    kind : str
        Always "rate", where a `RegretBound` has "bound".
    """

    label: str
    exponent: float
    _: KW_ONLY
    log_power: float = 0.0
    scale: float = 1.0
    quantity: Literal["regret", "eluder dimension"] = "regret"
    kind: ClassVar[Literal["rate"]] = "rate"

    def __call__(self, horizons: ArrayLike) -> Floats:
        rounds = round_counts("horizons", horizons)
        return self.scale * rounds**self.exponent * np.log(rounds) ** self.log_power

    def through(self, horizon: int, value: float) -> "Rate":
        """Return this rate, rescaled to pass through `value` at `horizon`."""
        height = float(replace(self, scale=1.0)(horizon))
        if height == 0:
            raise DataError("This rate is 0 at horizon 1, whatever its scale. Use a later horizon.")
        return replace(self, scale=require_number("value", value, or_zero=True) / height)


def linear_rate(dimension: int, *, nonzero: int | None = None) -> Rate:
    """Return d √T ln T, for linear rewards (Russo and Van Roy, Proposition 3).

    If θ has at most s = `nonzero` entries that are not 0, return √(sdT), which omits log factors.
    """
    dimension = require_count("dimension", dimension)
    if nonzero is None:
        return Rate("rate √T ln T", 0.5, log_power=1, scale=dimension)
    if require_count("nonzero", nonzero) > dimension:
        raise DataError(f"nonzero must be at most the dimension, {dimension}; got {nonzero}.")
    return Rate("rate √T, up to log factors", 0.5, scale=math.sqrt(nonzero * dimension))


def generalized_linear_rate(dimension: int, *, slope_ratio: float) -> Rate:
    """Return r d √T (ln T)^1.5, where r is the link's greatest slope over its least.

    This is Proposition 4, whose policy starts with d linearly independent actions.
    """
    if require_number("slope_ratio", slope_ratio) < 1:
        raise DataError("slope_ratio is the greatest slope over the least, so it is 1 or more.")
    scale = slope_ratio * require_count("dimension", dimension)
    return Rate("rate √T (ln T)^1.5", 0.5, log_power=1.5, scale=scale)


def smooth_upper_rate(smoothness: int) -> Rate:
    """Return the order of Bayesian regret on F(C, M, L) (Grant and Leslie, Theorem 2)."""
    m = require_count("smoothness", smoothness, least=0)
    return _power("upper rate", 2 * m**2 + 11 * m + 10, 4 * m**2 + 14 * m + 12)


def smooth_lower_rate(smoothness: int) -> Rate:
    """Return the order of any policy's regret on the worst instance for each T (Theorem 5)."""
    m = require_count("smoothness", smoothness, least=0)
    return _power("worst-case lower rate", m + 2, 2 * m + 3)


def smooth_eluder_rate(smoothness: int) -> Rate:
    """Return the order of the eluder dimension at ε = L/T (Theorem 3)."""
    rate = _power("eluder dimension rate", 1, require_count("smoothness", smoothness, least=0) + 1)
    return replace(rate, quantity="eluder dimension")


def _power(name: str, numerator: int, denominator: int) -> Rate:
    common = math.gcd(numerator, denominator)
    return Rate(
        f"{name} T^({numerator // common}/{denominator // common})", numerator / denominator
    )
