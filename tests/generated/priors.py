"""Priors, each written twice: for PyMC, and with SciPy for the oracle."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pymc as pm
from scipy import stats

from tests.generated.axes import HalfLine, Levels, Line, Segment
from tests.generated.chance import pick, rounded

LEVELS = 8


class Slot(NamedTuple):
    """A parameter that a predictor or a likelihood needs, and its order of magnitude."""

    name: str
    kind: Literal["real", "positive", "probability", "switch", "level"]
    scale: float = 1.0

    def typical(self, rng):
        match self.kind:
            case "real":
                return self.scale * rng.normal()
            case "positive":
                return self.scale * rng.lognormal(0, 0.5)
            case "probability":
                return rng.beta(1.5, 2.5)
        return float(rng.integers(2 if self.kind == "switch" else LEVELS))


@dataclass(frozen=True)
class Prior:
    """`declare(name, known)` adds it to a model, and `log_density(value, known)` is SciPy's."""

    text: str
    axis: Any
    declare: Callable
    log_density: Callable


def _plain(family, reference, axis, **arguments):
    text = ", ".join(f"{name}={value:g}" for name, value in arguments.items())
    log_density = reference.logpmf if isinstance(axis, Levels) else reference.logpdf
    return Prior(
        f"{family.__name__}({text})",
        axis,
        lambda name, known: family(name, **arguments),
        lambda value, known: log_density(value),
    )


def _line(width, scale, reach):
    return Line(min(width, scale), reach * max(width, scale))


def normal(width, scale, rng):
    return _plain(pm.Normal, stats.norm(0, width), _line(width, scale, 200), mu=0, sigma=width)


def student_t(width, scale, rng):
    reference, axis = stats.t(3, 0, width), _line(width, scale, 1e3)
    return _plain(pm.StudentT, reference, axis, nu=3, mu=0, sigma=width)


def cauchy(width, scale, rng):
    return _plain(pm.Cauchy, stats.cauchy(0, width), _line(width, scale, 1e5), alpha=0, beta=width)


def laplace(width, scale, rng):
    return _plain(pm.Laplace, stats.laplace(0, width), _line(width, scale, 200), mu=0, b=width)


def uniform(width, scale, rng):
    end = 3 * width
    reference = stats.uniform(-end, 2 * end)
    return _plain(pm.Uniform, reference, Segment(-end, end), lower=-end, upper=end)


def truncated_normal(width, scale, rng):
    reference, axis = stats.truncnorm(-1, np.inf, 0, width), HalfLine(width, -width)
    return _plain(pm.TruncatedNormal, reference, axis, mu=0, sigma=width, lower=-width)


def _mixture(weights, means, sds, axis):
    def log_density(value, known):
        parts = stats.norm.logpdf(value[..., None], means, sds) + np.log(weights)
        return np.logaddexp(parts[..., 0], parts[..., 1])

    return Prior(
        f"NormalMixture(w={weights}, mu={means}, sigma={sds})",
        axis,
        lambda name, known: pm.NormalMixture(name, *map(np.array, (weights, means, sds))),
        log_density,
    )


def two_humps(width, scale, rng):
    apart = rounded(min(width, 2 * scale))
    sd = rounded(apart * rng.uniform(0.1, 0.6))
    return _mixture([0.3, 0.7], [-apart, apart], [sd, sd], _line(width, scale, 200))


def spike_and_slab(width, scale, rng):
    spike = rounded(width * pick(rng, {0.1: 1, 0.02: 1}))
    return _mixture([0.5, 0.5], [0.0, 0.0], [spike, width], Line(spike, 200 * max(width, scale)))


def log_normal(width, scale, rng):
    centre, sd = round(np.log(width), 1), pick(rng, {0.5: 1, 1.0: 2, 2.0: 1})
    reference = stats.lognorm(sd, scale=np.exp(centre))
    return _plain(pm.LogNormal, reference, HalfLine(width), mu=centre, sigma=sd)


def half_normal(width, scale, rng):
    return _plain(pm.HalfNormal, stats.halfnorm(0, width), HalfLine(width), sigma=width)


def half_cauchy(width, scale, rng):
    return _plain(pm.HalfCauchy, stats.halfcauchy(0, width), HalfLine(width), beta=width)


def exponential(width, scale, rng):
    return _plain(pm.Exponential, stats.expon(0, width), HalfLine(width), scale=width)


def gamma(width, scale, rng):
    shape = pick(rng, {0.5: 1, 2.0: 3, 5.0: 1})
    rate = rounded(shape / width)
    reference = stats.gamma(shape, scale=1 / rate)
    return _plain(pm.Gamma, reference, HalfLine(width), alpha=shape, beta=rate)


def positive_uniform(width, scale, rng):
    end = 5 * width
    return _plain(pm.Uniform, stats.uniform(0, end), Segment(0, end), lower=0, upper=end)


def beta(width, scale, rng):
    shapes = {(1, 1): 3, (0.5, 0.5): 1, (2, 5): 1, (1, 30): 1}
    alpha, other = pick(rng, shapes) if width >= scale else (2, 200)
    return _plain(pm.Beta, stats.beta(alpha, other), Segment(0, 1), alpha=alpha, beta=other)


def switch(width, scale, rng):
    chance = pick(rng, {0.5: 2, 0.1: 1})
    return _plain(pm.Bernoulli, stats.bernoulli(chance), Levels(2), p=chance)


def level(width, scale, rng):
    reference = stats.randint(0, LEVELS)
    return _plain(pm.DiscreteUniform, reference, Levels(LEVELS), lower=0, upper=LEVELS - 1)


def centred(scale, centre):
    """Return the prior of a member of a hierarchy, whose spread is the parameter "tau"."""
    return Prior(
        f"Normal(mu={centre or 0}, sigma=tau)",
        Line(scale / 100, 1e6 * scale, centre),
        lambda name, known: pm.Normal(name, known.get(centre, 0), known["tau"]),
        lambda value, known: stats.norm.logpdf(value, known.get(centre, 0), known["tau"]),
    )


FAMILIES = {
    "real": {
        normal: 12,
        student_t: 2,
        cauchy: 2,
        laplace: 2,
        uniform: 1.5,
        truncated_normal: 1,
        two_humps: 0.5,
        spike_and_slab: 0.5,
    },
    "positive": {
        half_normal: 4,
        log_normal: 3,
        half_cauchy: 2,
        gamma: 2,
        exponential: 2,
        positive_uniform: 1,
    },
    "probability": {beta: 1},
    "switch": {switch: 1},
    "level": {level: 1},
}
BOUNDED_ABOVE = {uniform, positive_uniform}
HEAVY_TAILED = {cauchy, half_cauchy}


def choose_prior(slot, vagueness, barred, rng):
    """Return a prior that is `vagueness` times as wide as the slot's typical values."""
    families = {key: weight for key, weight in FAMILIES[slot.kind].items() if key not in barred}
    return pick(rng, families)(rounded(slot.scale * vagueness), slot.scale, rng)
