"""The mean of a censored or a truncated variable.

Each family gives `tail(side, x)`: the mass at or below x (side -1) or above it (side 1), and the
integral of the variable over that part. Taking the lesser tail keeps far bounds accurate.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

Tail = Callable[[int, Any], tuple[Any, Any]]

_FAR = np.float64(1e100)
"""Stands in for an infinite bound, which would give inf * 0."""
_TINY = np.float64(1e-290)


def censored_mean(tail: Tail, lower: Any, upper: Any) -> Variable:
    lower, upper = pt.maximum(lower, -_FAR), pt.minimum(upper, _FAR)
    return lower * tail(-1, lower)[0] + _between(tail, lower, upper)[1] + upper * tail(1, upper)[0]


def truncated_mean(tail: Tail, lower: Any, upper: Any, *, is_discrete: bool) -> Variable:
    lower, upper = pt.maximum(lower, -_FAR), pt.minimum(upper, _FAR)
    mass, total = _between(tail, pt.ceil(lower) - 1 if is_discrete else lower, upper)
    # Where the mass underflows, all of it lies against the nearer bound.
    nearer = pt.switch(tail(-1, upper)[0] < 0.5, upper, lower)
    return pt.switch(mass > _TINY, total / pt.maximum(mass, _TINY), nearer)


def _between(tail: Tail, lower: Any, upper: Any) -> list[Variable]:
    is_high = tail(1, lower)[0] < 0.5
    parts = zip(tail(1, lower), tail(1, upper), tail(-1, upper), tail(-1, lower), strict=True)
    return [pt.switch(is_high, a - b, c - d) for a, b, c, d in parts]


def _symmetric(centre: Any, scale: Any, above: Any, integral: Any) -> Tail:
    """`above` and `integral` describe the standardised variable beyond a z of 0 or more."""

    def tail(side: int, x: Any) -> tuple[Any, Any]:
        z = side * (x - centre) / scale
        mass = pt.switch(z > 0, above(abs(z)), 1 - above(abs(z)))
        return mass, centre * mass + side * scale * integral(abs(z))

    return tail


def _weighted(mean: Any, mass: Any) -> Tail:
    """`mass(side, x, 1)` is that of the distribution whose density is weighted by the value."""
    return lambda side, x: (mass(side, x, 0), mean * mass(side, x, 1))


def _gamma_mass(side: int, shape: Any, x: Any) -> Variable:
    return (pt.gammaincc if side > 0 else pt.gammainc)(shape, pt.clip(x, 0, _FAR))


def _beta_mass(side: int, a: Any, b: Any, x: Any) -> Variable:
    return pt.betainc(b, a, 1 - x) if side > 0 else pt.betainc(a, b, x)


def _counting(mean: Any, mass: Any, most: Any = 1e15) -> Tail:
    """`mass(side, count, shift)` is that of a tail which starts after `count` values."""

    def of_value(side: int, x: Any, shift: int) -> Variable:
        count, last = pt.floor(x) + 1 - shift, most - shift
        inside = mass(side, pt.clip(count, 1, pt.maximum(last, 1)), shift)
        return pt.switch(
            count < 1, 1.0 * (side > 0), pt.switch(count > last, 1.0 * (side < 0), inside)
        )

    return _weighted(mean, of_value)


def _normal_above(z: Any) -> Variable:
    return pt.erfc(z / math.sqrt(2)) / 2


def _normal(mu: Any, sigma: Any) -> Tail:
    return _symmetric(mu, sigma, _normal_above, lambda z: pt.exp(pm.logp(pm.Normal.dist(), z)))


def _student(nu: Any, mu: Any, sigma: Any) -> Tail:
    def integral(z: Any) -> Variable:
        usual = (nu + z**2) / (nu - 1) * pt.exp(pm.logp(pm.StudentT.dist(nu), z))
        # A Cauchy tail has no mean, but differences of this give that between two finite bounds.
        cauchy = pt.switch(z < _FAR**0.5, -pt.log1p(z**2) / (2 * math.pi), -np.inf)
        return pt.switch(abs(nu - 1) < 1e-7, cauchy, usual)

    return _symmetric(mu, sigma, lambda z: pt.betainc(nu / 2, 0.5, nu / (nu + z**2)) / 2, integral)


def _generalised_gamma(shape: Any, scale: Any, power: Any) -> Tail:
    def mass(side: int, x: Any, shift: int) -> Variable:
        return _gamma_mass(side, shape + shift / power, (pt.maximum(x, 0) / scale) ** power)

    return _weighted(scale * pt.exp(pt.gammaln(shape + 1 / power) - pt.gammaln(shape)), mass)


def _lognormal(mu: Any, sigma: Any) -> Tail:
    def mass(side: int, x: Any, shift: int) -> Variable:
        return _normal_above(side * (pt.log(pt.maximum(x, _TINY)) - mu - shift * sigma**2) / sigma)

    return _weighted(pt.exp(mu + sigma**2 / 2), mass)


# From a family to its `Tail`, given the parameters of its op.
_TAILS: dict[Any, Callable[..., Tail]] = {
    pm.Normal: _normal,
    pm.StudentT: _student,
    pm.Logistic: lambda mu, s: _symmetric(
        mu, s, lambda z: pt.sigmoid(-z), lambda z: z * pt.sigmoid(-z) + pt.softplus(-z)
    ),
    pm.Laplace: lambda mu, b: _symmetric(
        mu, b, lambda z: pt.exp(-z) / 2, lambda z: (z + 1) * pt.exp(-z) / 2
    ),
    pm.LogNormal: _lognormal,
    pm.Exponential: lambda scale: _generalised_gamma(1.0, scale, 1.0),
    pm.Gamma: lambda shape, scale: _generalised_gamma(shape, scale, 1.0),
    pm.Weibull: lambda power, scale: _generalised_gamma(1.0, scale, power),
    pm.HalfNormal: lambda _, sigma: _generalised_gamma(0.5, sigma * math.sqrt(2), 2.0),
    pm.Beta: lambda a, b: _weighted(
        a / (a + b), lambda side, x, shift: _beta_mass(side, a + shift, b, pt.clip(x, 0, 1))
    ),
    pm.Poisson: lambda rate: _counting(rate, lambda side, k, _: _gamma_mass(-side, k, rate)),
    pm.NegativeBinomial: lambda n, p: _counting(
        n * (1 - p) / p, lambda side, k, shift: _beta_mass(side, n + shift, k, p)
    ),
    pm.Binomial: lambda n, p: _counting(
        n * p, lambda side, k, shift: _beta_mass(-side, k, n - shift - k + 1, p), n
    ),
}
TAILS = {family.rv_type: tail for family, tail in _TAILS.items()}


def tail_of(op: Any, parameters: list[Variable]) -> Tail:
    if type(op) not in TAILS:
        raise NotImplementedError
    return TAILS[type(op)](*(pt.cast(parameter, "float64") for parameter in parameters))
