"""Likelihoods of successes, counts, amounts, angles and bounded values."""

import numpy as np
import pymc as pm
from scipy import special

from tests.generated.chance import log_uniform, pick, rounded, unit
from tests.generated.likelihood import Likelihood
from tests.generated.noise import additive
from tests.generated.priors import Slot


def successes(rng):
    link = pick(rng, {"sigmoid": 5, "probit": 2, "": 2})
    trials = pick(rng, {1: 5, 10: 1, 200: 1, 20_000: 0.5})
    symbolic, log_success, log_failure = {
        "sigmoid": (pm.math.sigmoid, special.log_expit, lambda f: special.log_expit(-f)),
        "probit": (pm.math.invprobit, special.log_ndtr, lambda f: special.log_ndtr(-f)),
        "": (lambda f: f, np.log, lambda f: np.log1p(-f)),
    }[link]

    def declare(f, _, y):
        chance = {"logit_p": f} if link == "sigmoid" else {"p": symbolic(f)}
        if trials == 1:
            return pm.Bernoulli("outcome", **chance, observed=y)
        return pm.Binomial("outcome", trials, **chance, observed=y)

    chance = f"{link}(f)" if link else "f"
    return Likelihood(
        text=f"Bernoulli({chance})" if trials == 1 else f"Binomial({trials}, {chance})",
        kind="real" if link else "probability",
        declare=declare,
        log_density=lambda f, _, y: y * log_success(f) + (trials - y) * log_failure(f),
        simulate=lambda f, _, rng: rng.binomial(trials, np.exp(log_success(f))),
        pool=_average,
        largest=4 if link == "probit" else 8,
        is_discrete=True,
    )


def _average(y):
    """For a log density that is linear in the outcome, but for terms that hold no parameter."""
    return y.mean(keepdims=True), np.array([len(y)])


def poisson(rng):
    base = log_uniform(rng, 0.3, 300)
    return Likelihood(
        text=f"Poisson({base:g} * exp(f))",
        declare=lambda f, _, y: pm.Poisson("outcome", base * pm.math.exp(f), observed=y),
        log_density=lambda f, _, y: y * f - base * np.exp(f),
        simulate=lambda f, _, rng: rng.poisson(base * np.exp(f)),
        pool=_average,
        largest=5,
        is_discrete=True,
    )


def poisson_rate(rng):
    return Likelihood(
        text="Poisson(f)",
        kind="positive",
        scale=log_uniform(rng, 0.1, 1000),
        declare=lambda f, _, y: pm.Poisson("outcome", f, observed=y),
        log_density=lambda f, _, y: special.xlogy(y, f) - f,
        simulate=lambda f, _, rng: rng.poisson(f),
        pool=_average,
        is_discrete=True,
    )


def zero_inflated(rng):
    base = log_uniform(rng, 0.5, 20)

    def log_density(f, psi, y):
        count = np.log(psi) + y * f - base * np.exp(f)
        return np.where(y == 0, np.logaddexp(np.log1p(-psi), count), count)

    return Likelihood(
        text=f"ZeroInflatedPoisson(psi, {base:g} * exp(f))",
        extra=Slot("psi", "probability", 0.6),
        declare=lambda f, psi, y: pm.ZeroInflatedPoisson(
            "outcome", psi, base * pm.math.exp(f), observed=y
        ),
        log_density=log_density,
        simulate=lambda f, psi, rng: rng.poisson(base * np.exp(f)) * (rng.random(len(f)) < psi),
        largest=4,
        is_discrete=True,
    )


def negative_binomial(rng):
    base = log_uniform(rng, 1, 100)

    def log_density(f, alpha, y):
        odds = f + np.log(base / alpha)
        ways = special.gammaln(y + alpha) - special.gammaln(alpha)
        return ways + y * odds - (y + alpha) * np.logaddexp(0, odds)

    return Likelihood(
        text=f"NegativeBinomial({base:g} * exp(f), alpha)",
        extra=Slot("alpha", "positive", log_uniform(rng, 0.5, 10)),
        declare=lambda f, alpha, y: pm.NegativeBinomial(
            "outcome", mu=base * pm.math.exp(f), alpha=alpha, observed=y
        ),
        log_density=log_density,
        simulate=lambda f, alpha, rng: rng.poisson(rng.gamma(alpha, base * np.exp(f) / alpha)),
        largest=5,
        is_discrete=True,
    )


def gamma(rng):
    base = unit(rng)

    def log_density(f, alpha, y):
        ratio = np.log(alpha * y / base) - f
        return alpha * ratio - np.exp(ratio) - special.gammaln(alpha)

    return Likelihood(
        text=f"Gamma(alpha, alpha / ({base:g} * exp(f)))",
        extra=Slot("alpha", "positive", log_uniform(rng, 1, 20)),
        declare=lambda f, alpha, y: pm.Gamma(
            "outcome", alpha, alpha / (base * pm.math.exp(f)), observed=y
        ),
        log_density=log_density,
        simulate=lambda f, alpha, rng: rng.gamma(alpha, base * np.exp(f) / alpha),
        largest=5,
    )


def von_mises(rng):
    return Likelihood(
        text="VonMises(f, kappa)",
        scale=1.5,
        extra=Slot("kappa", "positive", log_uniform(rng, 1, 30)),
        may_be_unknown=False,
        declare=lambda f, kappa, y: pm.VonMises("outcome", f, kappa, observed=y),
        log_density=lambda f, kappa, y: kappa * np.cos(y - f),
        simulate=lambda f, kappa, rng: rng.vonmises(f, kappa),
        is_periodic=True,
    )


def uniform(rng):
    return Likelihood(
        text="Uniform(0, f)",
        kind="positive",
        scale=rounded(3 * unit(rng)),
        declare=lambda f, _, y: pm.Uniform("outcome", 0, f, observed=y),
        log_density=lambda f, _, y: np.where(y <= f, -np.log(f), -np.inf),
        simulate=lambda f, _, rng: rng.uniform(0, f),
        pool=lambda y: (y.max(keepdims=True), np.array([len(y)])),
        has_wall=True,
    )


def choose_likelihood(rng):
    families = {
        additive: 54,
        successes: 19,
        poisson: 5,
        poisson_rate: 3,
        zero_inflated: 2,
        negative_binomial: 4,
        gamma: 4,
        von_mises: 4,
        uniform: 5,
    }
    return pick(rng, families)(rng)
