"""Likelihoods that add noise to the predictor: plain, censored, truncated or mixed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

from tests.generated.chance import log_uniform, pick, rounded, unit
from tests.generated.likelihood import Likelihood
from tests.generated.priors import Slot


class Noise(NamedTuple):
    """A standard density and log CDF in plain NumPy, since scipy.stats is slow on large arrays."""

    family: Any
    arguments: Callable
    log_density: Callable
    log_cdf: Callable
    reference: Any


NORMAL = Noise(
    pm.Normal,
    lambda f, sigma: {"mu": f, "sigma": sigma},
    lambda z: -0.5 * (z * z + np.log(2 * np.pi)),
    special.log_ndtr,
    stats.norm(),
)
STUDENT_T = Noise(
    pm.StudentT,
    lambda f, sigma: {"nu": 4, "mu": f, "sigma": sigma},
    lambda z: np.log(3 / 8) - 2.5 * np.log1p(z * z / 4),
    lambda z: _student_log_cdf(z),
    stats.t(4),
)
CAUCHY = Noise(
    pm.Cauchy,
    lambda f, sigma: {"alpha": f, "beta": sigma},
    lambda z: -np.log(np.pi * (1 + z * z)),
    lambda z: np.log(np.arctan2(1, -z) / np.pi),
    stats.cauchy(),
)
LAPLACE = Noise(
    pm.Laplace,
    lambda f, sigma: {"mu": f, "b": sigma},
    lambda z: -np.abs(z) - np.log(2),
    lambda z: np.where(z < 0, z - np.log(2), np.log1p(-np.exp(-np.abs(z)) / 2)),
    stats.laplace(),
)


def _student_log_cdf(z):
    """For four degrees of freedom, in a form that does not cancel in the lower tail."""
    root = np.sqrt(4 + z * z)
    gap = 4 / (root * (root + np.abs(z)))
    tail = gap * gap * (3 - gap) / 4
    return np.log(np.where(z < 0, tail, 1 - tail))


def _two_points(y):
    """A Normal likelihood reads only the count, the mean and the variance."""
    return y.mean() + y.std() * np.array([-1, 1]), np.full(2, len(y) / 2)


def plain(noise, scale, rng):
    degrees = "4, " if noise is STUDENT_T else ""
    return Likelihood(
        text=f"{noise.family.__name__}({degrees}f, sigma)",
        scale=scale,
        extra=Slot("sigma", "positive", rounded(scale * log_uniform(rng, 0.05, 2))),
        declare=lambda f, sigma, y: noise.family(
            "outcome", **noise.arguments(f, sigma), observed=y
        ),
        log_density=lambda f, sigma, y: noise.log_density((y - f) / sigma) - np.log(sigma),
        simulate=lambda f, sigma, rng: f + sigma * noise.reference.ppf(rng.random(len(f))),
        pool=_two_points if noise is NORMAL else None,
    )


def _wrapped(wrapper, noise, **bounds):
    def declare(f, sigma, y):
        inner = noise.family.dist(**noise.arguments(f, sigma))
        return wrapper("outcome", inner, **bounds, observed=y)

    return declare


# Censoring is from below and truncation from above, so both read the lower tail. In the upper one
# PyMC rounds some CDFs to 1, and its model would not be the one that is written.
def censored(noise, scale, rng):
    inner, lower = plain(noise, scale, rng), rounded(scale * rng.uniform(-1, 0.3))
    return replace(
        inner,
        text=f"Censored({inner.text}, lower={lower:g})",
        declare=_wrapped(pm.Censored, noise, lower=lower, upper=None),
        log_density=lambda f, sigma, y: np.where(
            y == lower, noise.log_cdf((lower - f) / sigma), inner.log_density(f, sigma, y)
        ),
        simulate=lambda f, sigma, rng: np.maximum(inner.simulate(f, sigma, rng), lower),
        pool=None,
    )


def truncated(noise, scale, rng):
    inner, upper = plain(noise, scale, rng), rounded(scale * rng.uniform(0.5, 3))

    def simulate(f, sigma, rng):
        share = noise.reference.cdf((upper - f) / sigma) * rng.random(len(f))
        return f + sigma * noise.reference.ppf(share)

    return replace(
        inner,
        text=f"Truncated({inner.text}, upper={upper:g})",
        declare=_wrapped(pm.Truncated, noise, upper=upper),
        log_density=lambda f, sigma, y: (
            inner.log_density(f, sigma, y) - noise.log_cdf((upper - f) / sigma)
        ),
        simulate=simulate,
    )


def mixed(noise, scale, rng):
    """A share of the rows is wild, or does not respond, or responds the other way."""
    inner = plain(noise, scale, rng)
    share, slope, spread = pick(rng, {(0.1, 1, 10): 2, (0.3, 0, 1): 1, (0.4, -1, 1): 1})

    def declare(f, sigma, y):
        parts = [(f, sigma), (slope * f if slope else pt.zeros_like(f), spread * sigma)]
        components = [noise.family.dist(**noise.arguments(*part)) for part in parts]
        return pm.Mixture("outcome", [1 - share, share], components, observed=y)

    def simulate(f, sigma, rng):
        other = inner.simulate(slope * f, spread * sigma, rng)
        return np.where(rng.random(len(f)) < share, other, inner.simulate(f, sigma, rng))

    return replace(
        inner,
        text=f"Mixture({inner.text}, {share:.0%} with {slope} * f and {spread} * sigma)",
        declare=declare,
        log_density=lambda f, sigma, y: np.logaddexp(
            np.log(1 - share) + inner.log_density(f, sigma, y),
            np.log(share) + inner.log_density(slope * f, spread * sigma, y),
        ),
        simulate=simulate,
        pool=None,
    )


def additive(rng):
    noise = pick(rng, {NORMAL: 11, STUDENT_T: 4, CAUCHY: 2, LAPLACE: 2})
    wrapper = pick(rng, {plain: 7, censored: 1, truncated: 1, mixed: 1})
    return wrapper(noise, unit(rng), rng)
