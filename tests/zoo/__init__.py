"""Models that tests share, written in the many styles in which users write them.

Each builder is cached, so that a model is compiled once. A test that changes a model, with
`pm.set_data` for instance, takes a fresh one from ``ZOO[name].__wrapped__()``.
"""

from collections.abc import Callable
from functools import cache

from tests.zoo import curves, discrete, outcomes, regressions, structured
from tests.zoo.problem import Problem

__all__ = ["ZOO", "Problem"]

ZOO: dict[str, Callable[[], Problem]] = {
    builder.__name__: cache(builder)
    for builder in [
        structured.beta_arms,
        regressions.logistic,
        regressions.probit,
        regressions.poisson,
        regressions.negative_binomial,
        regressions.binomial,
        regressions.gamma,
        regressions.student_t,
        regressions.laplace,
        structured.hierarchical,
        structured.lkj,
        structured.horseshoe,
        discrete.spike_and_slab,
        discrete.noiseless,
        curves.pricing,
        curves.emax,
        curves.hsgp,
        curves.gp,
        curves.latent_gp,
        outcomes.dirichlet,
        outcomes.ordered_logistic,
        outcomes.censored_weibull,
        outcomes.zero_inflated,
        outcomes.hurdle,
        outcomes.mixture,
        outcomes.custom_dist,
        structured.prior_potential,
        structured.zero_sum,
        outcomes.click_and_spend,
        structured.feature_table,
        curves.bump,
        curves.smooth_class,
    ]
}
