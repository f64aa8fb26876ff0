"""Bambi formulas of different kinds, which run with no edit."""

from dataclasses import dataclass, field
from functools import cached_property

import bambi as bmb
import numpy as np

from tests.gallery.tables import cycled, survey


def shops(rng, rows):
    data = survey(rng, rows)
    answer = np.where(data["bought"], "yes", "no")
    return data.assign(shop=cycled([30, 2, 101, 1, 7], rng, rows), answer=answer)


@dataclass
class Formula:
    formulas: str | tuple
    family: str = "gaussian"
    options: dict = field(default_factory=dict)

    @cached_property
    def data(self):
        return shops(np.random.default_rng(0), 60)

    def build(self):
        formula = bmb.Formula(*np.atleast_1d(self.formulas).tolist())
        return bmb.Model(formula, self.data, family=self.family, **self.options)

    @cached_property
    def model(self):
        return self.build()


LOG = {"link": "log"}
FORMULAS = {
    "interactions": Formula("y ~ scale(x) * town + center(z):x + np.log(exposure) + bought"),
    "multilevel": Formula("answer['yes'] ~ x + (x | shop) + (1 | town)", "bernoulli"),
    "spline": Formula("visits ~ bs(x, df=5) + offset(np.log(exposure))", "poisson"),
    "hsgp": Formula("y ~ hsgp(x, m=6, c=1.5) + z"),
    "distributional": Formula(("y ~ poly(x, 3) + C(shop)", "sigma ~ error + town"), "t"),
    "binomial": Formula("p(hits, trials) ~ x + I(x ** 2) + S(town)", "binomial"),
    "ordinal": Formula("grade ~ x + town", "cumulative"),
    "first_level": Formula("answer ~ 0 + town + C(z > 0)", "bernoulli"),
    "counts": Formula("visits ~ x + (0 + town | shop) + (1 | town:shop)", "negativebinomial"),
    "beta": Formula(("share ~ town:bs(x, df=3) + I(z * (town == 'Oslo'))", "kappa ~ 1"), "beta"),
    "gamma": Formula("positive ~ x + shop + (poly(z, 2) | shop)", "gamma", LOG),
    "surfaces": Formula("y ~ 0 + hsgp(x, z, by=answer, m=3, c=3)"),
    "choice": Formula("town ~ x + answer + (1 | shop)", "categorical"),
    "own_function": Formula(
        "y ~ saturated(x, half=2) + bs(np.log(exposure), df=4)",
        options={
            "extra_namespace": {"saturated": lambda x, half: np.where(x > 0, x / (x + half), 0)},
            "potentials": [("Intercept", lambda intercept: -(intercept**2))],
        },
    ),
    "truncated": Formula("truncated(error, lb=0.5) ~ x", "exponential"),
    "bounded_intercept": Formula(
        "y ~ exposure + (1 | town)",
        options={
            "priors": {"Intercept": bmb.Prior("Uniform", lower=-5, upper=5)},
            "noncentered": False,
        },
    ),
}
