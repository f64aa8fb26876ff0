"""A point mass is never taken for a density."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pmbandit as pb
from pmbandit.model import compile_model

# PyMC's remark on components of unlike support.
pytestmark = pytest.mark.filterwarnings("ignore:No safe default transform")

HALVES = [0.5, 0.5]


def point(at=0.0):
    return pm.DiracDelta.dist(np.float64(at))


def normal(mean=0.0):
    return pm.Normal.dist(mean)


def censored(mean=0.0, lower=0.0):
    return pm.Censored.dist(normal(mean), lower=lower, upper=None)


def custom(shape):
    return {"dist": lambda size: shape(pm.Normal.dist(size=size))}


def spiked_logp(value):
    return pt.log(0.5) + pt.switch(pt.eq(value, 0), 0, pm.logp(normal(), value))


def guarded_logp(value):
    return pt.switch(pt.eq(value, 0), 0, -(value**3) / pt.tanh(value))


MASSES = {
    "spike and slab": lambda: pm.Mixture("w", HALVES, [point(), normal()]),
    "two points": lambda: pm.Mixture("w", HALVES, [point(), point(1)]),
    "censored": lambda: pm.Censored("w", normal(), lower=0, upper=None),
    "censored by a parameter": lambda: pm.Censored("w", normal(), None, pm.Normal("top")),
    "hurdle": lambda: pm.HurdleGamma("w", 0.5, 2, 1),
    "other hurdle": lambda: pm.HurdleLogNormal("w", 0.5, 0, 1, shape=2),
    "one point": lambda: pm.DiracDelta("w", 1.5),
    "clipped": lambda: pm.CustomDist("w", **custom(lambda z: pt.clip(z, 0, 1))),
    "floored": lambda: pm.CustomDist("w", **custom(lambda z: pt.maximum(z, 0))),
    "switched": lambda: pm.CustomDist("w", **custom(lambda z: pt.switch(z > 0, z, 0))),
    "rounded": lambda: pm.CustomDist("w", **custom(pt.round)),
    "clipped, then bent": lambda: pm.CustomDist(
        "w", **custom(lambda z: 1 + pt.exp(pt.clip(z, 0, 1)))
    ),
    "scaled count": lambda: pm.CustomDist(
        "w", dist=lambda size: 0.5 * pm.Poisson.dist(3, size=size)
    ),
    "count beside a density": lambda: pm.Mixture(
        "w",
        HALVES,
        [pm.CustomDist.dist(dist=lambda size: 1.0 * pm.Poisson.dist(3, size=size)), normal()],
    ),
    "censored component": lambda: pm.Mixture("w", HALVES, [censored(), normal()]),
    "truncated clipped": lambda: pm.Truncated(
        "w",
        pm.CustomDist.dist(
            **custom(lambda z: pt.clip(z, 0, 9)), logcdf=lambda v: pm.logcdf(censored(), v)
        ),
        upper=3,
    ),
    "wrapped": lambda: pm.CustomDist(
        "w", dist=lambda size: pm.Censored.dist(normal(), lower=0, upper=None, size=size)
    ),
    "walk from a point": lambda: pm.GaussianRandomWalk("w", init_dist=point(), steps=3),
    "walk that rests": lambda: pm.RandomWalk(
        "w", init_dist=normal(), innovation_dist=censored(), steps=3
    ),
    "written by hand": lambda: pm.CustomDist("w", logp=spiked_logp),
}

DENSITIES = {
    "mixture": lambda: pm.Mixture("w", HALVES, [normal(), pm.Laplace.dist(0, 1)]),
    "truncated": lambda: pm.Truncated("w", pm.Laplace.dist(0, 1), lower=0),
    "never censored": lambda: pm.Censored("w", normal(), lower=None, upper=None),
    "bent": lambda: pm.CustomDist("w", **custom(lambda z: 1 + pt.exp(z))),
    "folded": lambda: pm.CustomDist("w", **custom(pt.abs)),
    "clipped parameter": lambda: pm.CustomDist(
        "w", pm.Normal("a"), dist=lambda a, size: pm.Normal.dist(pt.maximum(a, 0), size=size)
    ),
    "guarded by hand": lambda: pm.CustomDist("w", logp=guarded_logp),
    "discrete parent": lambda: pm.Normal("w", pm.Poisson("count", 3)),
    "inflated count": lambda: pm.ZeroInflatedPoisson("w", 0.5, 3),
    "the rewrites": lambda: pm.Bernoulli("on", 0.5) * pt.maximum(pm.Normal("raw"), 0),
}


def with_prior(write):
    with pm.Model() as model:
        pm.Normal("obs", write().sum(), 1, observed=pm.Data("y", np.zeros(0)))
    return compile_model(model)


@pytest.mark.parametrize("write", MASSES.values(), ids=MASSES)
def test_a_prior_with_a_point_mass_is_refused_with_the_rewrite(write):
    with pytest.raises(pb.ModelError, match=r"'w' has a point mass.*on \* w.*pt.maximum\(raw, 0\)"):
        with_prior(write)


@pytest.mark.parametrize("write", DENSITIES.values(), ids=DENSITIES)
def test_other_priors_are_accepted(write):
    assert with_prior(write).layout.size


def mixed(write):
    return lambda mean, y: pm.Mixture("obs", HALVES, write(mean), observed=y)


COUNTED_TWICE = {
    "inflated Normal": mixed(lambda m: [point(), normal(m)]),
    "inflated Exponential": mixed(lambda m: [point(), pm.Exponential.dist(pt.exp(m))]),
    "within an unknown range": mixed(lambda m: [point(5), pm.Uniform.dist(0, pm.LogNormal("top"))]),
    "heaped": mixed(lambda m: [point(10), pm.LogNormal.dist(m)]),
    "one censored": mixed(lambda m: [censored(m), normal(m)]),
    "unlike limits": mixed(lambda m: [censored(m), censored(m, lower=1.0)]),
    "one clipped": mixed(
        lambda m: [pm.CustomDist.dist(**custom(lambda z: pt.clip(z, 0, 1))), normal(m)]
    ),
    "within a wrapper": lambda m, y: pm.Censored(
        "obs", pm.Mixture.dist(HALVES, [point(), normal(m)]), lower=None, upper=5, observed=y
    ),
}

COUNTED_ONCE = {
    "censored": lambda m, y: pm.Censored("obs", normal(m), lower=0, upper=None, observed=y),
    "hurdle": lambda m, y: pm.HurdleGamma("obs", 0.5, 1, pt.exp(m), observed=y),
    "inflated count": lambda m, y: pm.ZeroInflatedPoisson("obs", 0.5, pt.exp(m), observed=y),
    "no density at the point": mixed(lambda m: [point(), pm.LogNormal.dist(m)]),
    "point outside the support": mixed(lambda m: [point(-1), pm.Exponential.dist(pt.exp(m))]),
    "like limits": mixed(lambda m: [censored(m), censored(-m)]),
    "point at the limit": mixed(lambda m: [point(), censored(m)]),
    "two points": mixed(lambda m: [point(), point(1)]),
    "the rewrite": lambda m, y: pm.CustomDist(
        "obs",
        m,
        logp=lambda value, m: pt.switch(pt.eq(value, 0), 0, pm.logp(normal(m), value)),
        observed=y,
    ),
}


def with_likelihood(write):
    with pm.Model() as model:
        mean = pm.Normal("w") * pm.Data("x", np.zeros(0))
        write(mean, pm.Data("y", np.zeros(0)))
    return compile_model(model, mean)


@pytest.mark.parametrize("write", COUNTED_TWICE.values(), ids=COUNTED_TWICE)
def test_a_likelihood_that_adds_a_mass_to_a_density_is_refused(write):
    with pytest.raises(pb.ModelError, match=r"'obs' mixes a point mass.*pt.switch"):
        with_likelihood(write)


@pytest.mark.parametrize("write", COUNTED_ONCE.values(), ids=COUNTED_ONCE)
def test_other_likelihoods_with_a_point_mass_are_accepted(write):
    assert [column.name for column in with_likelihood(write).schema.outcomes] == ["y"]
