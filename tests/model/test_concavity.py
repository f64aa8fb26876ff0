"""A density that is proved log-concave is so numerically, and the proof covers the usual models."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.distributions import transforms

from pmbandit.model import compile_model
from pmbandit.model.checks import concavity
from pmbandit.model.checks.curvature import Form
from pmbandit.model.functions.density import density_graph
from pmbandit.model.graphs.basic import Interpreted
from tests import models
from tests.zoo import ZOO

ROWS = 4


class Regression:
    """The columns of a model under construction, and shorthands for its usual parts."""

    def __init__(self):
        self.x, self.table = pm.Data("x", np.zeros(0)), pm.Data("table", np.zeros((0, 3)))
        self.arm = pm.Data("arm", np.zeros(0, int))

    def line(self, name="w"):
        return self.table @ pm.Normal(name, 0, 3, shape=3)

    def observe(self, family, *parameters, width=(), **named):
        is_count = family.dist(*parameters, **named).dtype.startswith("int")
        outcome = pm.Data("y", np.zeros((0, *width), int if is_count else float))
        family("obs", *parameters, observed=outcome, **named)

    def normal(self, mean):
        self.observe(pm.Normal, mean, 3.0)

    def unused(self, _):
        self.normal(self.line())


def potential(write):
    return lambda m: m.unused(pm.Potential("penalty", write(pm.Normal("v", 0, 5, shape=3))))


def prior(family, *parameters, **named):
    return lambda m: m.unused(family("v", *parameters, **named))


def positive(name="s"):
    return pm.HalfNormal(name, 3)


def walk(name, sigma):
    return pm.GaussianRandomWalk(name, 0, sigma, init_dist=pm.Normal.dist(), steps=2)


sigmoid = pm.math.sigmoid

CONCAVE = {
    "linear": lambda m: m.normal(pm.Flat("a") - m.line() / 2 + m.x * pm.Laplace("b", 0, 1)),
    "rearranged": lambda m: m.normal(
        pt.concatenate([pt.zeros(1), pm.Normal("v", shape=(2, 2)).T.ravel().cumsum()])[m.arm]
    ),
    "switch on data": lambda m: m.normal(pt.switch(m.x > 0, m.line(), pm.Logistic("v"))),
    "written entries": lambda m: m.normal(pt.zeros(3)[1:].set(pm.Normal("v", shape=2))[m.arm]),
    "centred locations": lambda m: m.normal(pm.Normal("v", pm.Normal("a"), 2, shape=3)[m.arm]),
    "correlated prior": lambda m: m.normal(m.table @ pm.MvNormal("v", np.ones(3), np.eye(3) + 1)),
    "zero sum": lambda m: m.normal(pm.ZeroSumNormal("v", shape=3)[m.arm]),
    "random walk": lambda m: m.normal(walk("v", 0.5)[m.arm]),
    "noise in a column": lambda m: m.observe(pm.Normal, m.line(), pt.exp(m.x)),
    "scale alone": lambda m: m.observe(pm.Normal, m.x, positive()),
    "Laplace scale": lambda m: m.observe(pm.Laplace, m.x, pt.exp(m.line())),
    "Logistic scale": lambda m: m.observe(pm.Logistic, m.x, pt.exp(m.line())),
    "vector outcome": lambda m: m.observe(
        pm.MvNormal, m.table * pm.Normal("v", shape=3), np.eye(3) + 1, width=(3,)
    ),
    "Laplace": lambda m: m.observe(pm.Laplace, m.line(), 1),
    "Logistic": lambda m: m.observe(pm.Logistic, m.line(), 1),
    "Gumbel": lambda m: m.observe(pm.Gumbel, m.line(), 2),
    "skewed": lambda m: m.observe(pm.SkewNormal, mu=m.line(), sigma=4, alpha=2),
    "quantile": lambda m: m.observe(pm.AsymmetricLaplace, mu=m.line(), b=1, kappa=2),
    "logit": lambda m: m.observe(pm.Bernoulli, logit_p=m.line()),
    "complement": lambda m: m.observe(pm.Bernoulli, 1 - sigmoid(m.line())),
    "logit by hand": lambda m: m.observe(pm.Bernoulli, 1 / (1 + pt.exp(-m.line()))),
    "probit": lambda m: m.observe(pm.Binomial, 5, pm.math.invprobit(m.line() / 3)),
    "Geometric": lambda m: m.observe(pm.Geometric, sigmoid(m.line())),
    "exposure": lambda m: m.observe(pm.Poisson, m.x**2 * pt.exp(m.line())),
    "softplus rate": lambda m: m.observe(pm.Poisson, pt.softplus(m.line())),
    "overdispersed": lambda m: m.observe(pm.NegativeBinomial, mu=pt.exp(m.line()), alpha=2),
    "Gamma": lambda m: m.observe(pm.Gamma, 0.5, 0.5 / pt.exp(m.line())),
    "Exponential": lambda m: m.observe(pm.Exponential, pt.exp(m.line())),
    "Weibull": lambda m: m.observe(pm.Weibull, 0.7, pt.exp(m.line())),
    "LogNormal": lambda m: m.observe(pm.LogNormal, m.line(), 1),
    "softmax": lambda m: m.observe(pm.Categorical, logit_p=m.table @ pm.Normal("v", shape=(3, 3))),
    "Beta arms": lambda m: m.observe(pm.Binomial, 4, pm.Beta("p", 0.3, 0.5, shape=3)[m.arm]),
    "Uniform arms": lambda m: m.observe(pm.Bernoulli, pm.Uniform("p", shape=3)[m.arm]),
    "Gamma arms": lambda m: m.observe(pm.Poisson, pm.Gamma("r", 0.2, 1, shape=3)[m.arm]),
    "Dirichlet arms": lambda m: m.observe(
        pm.Categorical, pm.Dirichlet("p", np.full((3, 3), 0.2))[m.arm]
    ),
    "scales of scales": lambda m: m.unused(
        pm.InverseGamma("a", 2, pm.HalfCauchy("b", pm.HalfStudentT("c", 3, positive())))
    ),
    "half flat": prior(pm.HalfFlat),
    "wide Uniform": prior(pm.Uniform, -2, 5),
    "smoothness": potential(lambda v: -2 * ((v[1:] - v[:-1]) ** 2).sum()),
    "hinge": potential(lambda v: -pt.maximum(v, 0) - pt.abs(v[0]) + pt.log(sigmoid(v))),
}

CURVED = {
    "unknown noise": lambda m: m.observe(pm.Normal, m.line(), positive()),
    "positive slope": lambda m: m.normal(positive() * m.x),
    "product": lambda m: m.normal(pm.Normal("a", 0, 9) * m.line()),
    "ratio": lambda m: m.normal(m.line() / positive()),
    "square": lambda m: m.normal(m.line() ** 2),
    "switch on θ": lambda m: m.normal(pt.switch(m.line() > 0, 5.0, -5.0)),
    "rounded": lambda m: m.normal(m.line().astype(int) * 1.0),
    "index from θ": lambda m: m.normal(m.table[:, pm.Normal("v", shape=3).argmax()]),
    "shape from θ": lambda m: m.normal(m.x * pt.nonzero(pm.Normal("v", shape=3) > 0)[0].shape[0]),
    "funnel": lambda m: m.unused(pm.Normal("v", 0, positive())),
    "walk of unknown pace": lambda m: m.unused(walk("v", positive())),
    "bounded mean": lambda m: m.normal(pm.Uniform("v", -20, 20) * m.x),
    "heavy prior": prior(pm.StudentT, 1, sigma=0.1),
    "heavy noise": lambda m: m.observe(pm.StudentT, 1, mu=m.line(), sigma=0.1),
    "restricted Normal": prior(pm.Normal, 9, 1, transform=transforms.log),
    "ordered": prior(pm.Normal, [0, 9], 1, transform=transforms.ordered),
    "mixture": prior(pm.NormalMixture, [0.5, 0.5], [-2, 2], 0.3),
    "guessing": lambda m: m.observe(pm.Bernoulli, 0.25 + 0.75 * sigmoid(m.line())),
    "ceiling": lambda m: m.observe(pm.Bernoulli, 0.5 * sigmoid(3 * m.line())),
    "two hurdles": lambda m: m.observe(pm.Bernoulli, sigmoid(m.line()) * sigmoid(m.line("v"))),
    "one share of a softmax": lambda m: m.observe(
        pm.Bernoulli, pt.special.softmax(3 * m.table @ pm.Normal("v", 0, 9, shape=(3, 3)), -1)[:, 0]
    ),
    "background rate": lambda m: m.observe(pm.Poisson, 0.1 + pt.exp(3 * m.line())),
    "reward for size": potential(lambda v: (v**2).sum()),
    "penalty of either sign": potential(lambda v: (np.array([-1, 1, -1]) * v**2).sum()),
    "least of several": potential(lambda v: -999 * pt.minimum((v + 1) ** 2, (v - 1) ** 2)),
}

BEYOND_THE_RULES = {
    "discrete": prior(pm.Bernoulli, 0.5),
    "truncated": prior(pm.Truncated, pm.Laplace.dist(0, 1), lower=0),
    "own density": prior(pm.CustomDist, logp=lambda value: -(value**2)),
    "narrowed Uniform": prior(pm.Uniform, default_transform=transforms.Interval(-1, 2)),
    "shares of the wrong axis": lambda m: m.observe(
        pm.Categorical, pm.Dirichlet("p", np.ones((3, 3))).T[m.arm]
    ),
    "some of the shares": lambda m: m.observe(
        pm.Categorical, pm.Dirichlet("p", np.ones((3, 3)))[m.arm, :2]
    ),
}


def built(write):
    with pm.Model() as model:
        regression = Regression()
        write(regression)
    return compile_model(model, regression.x)


def made_up(column, rng):
    shape = (ROWS, *column.shape)
    if column.is_integer:
        return (
            rng.integers(column.levels or 2, size=shape) | (rng.random() < 0.3) * column.is_outcome
        )
    return rng.exponential(3, shape) if column.is_outcome else rng.normal(size=shape)


def worst_dip(model):
    """Return how far the log density falls below a chord, over random histories and points.

    The chords are a random one, and one along the direction that the Hessian bends up most.
    """
    graph = density_graph(model.expressions, model.parameters, model.schema, model.terms)
    density, rng, dips = Interpreted(*graph), np.random.default_rng(0), []
    for _ in range(40):
        history = []
        for block in model.schema.blocks:
            history += [rng.exponential(20, ROWS), *(made_up(c, rng) for c in block.columns)]
        centre, step = rng.normal(size=(2, len(model.parameters.start)))
        near = centre + 1e-5 * np.eye(len(centre) + 1, len(centre))
        *slopes, slope = (density(point, *history, [1])[2] for point in near)
        steepest = np.linalg.eigh(np.nan_to_num(slopes - slope, posinf=0, neginf=0))[1][:, -1]
        for chord in (step, 0.05 * steepest):
            left, middle, right = (
                sum(density(centre + k * chord, *history, [1])[:2]) for k in (-1, 0, 1)
            )
            if np.isfinite(left + right):
                dips.append(((left + right) / 2 - middle) / (1 + abs(left + right)))
    assert len(dips) > 20
    return max(dips)


ROUNDING = 1e-7


@pytest.mark.parametrize("write", CONCAVE.values(), ids=CONCAVE)
def test_what_is_proved_is_concave(write):
    model = built(write)
    assert model.is_log_concave
    assert worst_dip(model) < ROUNDING


@pytest.mark.parametrize("write", CURVED.values(), ids=CURVED)
def test_what_is_not_concave_is_not_proved(write):
    model = built(write)
    assert not model.is_log_concave
    assert worst_dip(model) > ROUNDING


@pytest.mark.parametrize("write", BEYOND_THE_RULES.values(), ids=BEYOND_THE_RULES)
def test_what_has_no_rule_is_not_proved(write):
    assert not built(write).is_log_concave


def test_a_planted_rule_is_caught(monkeypatch):
    wrong = [(Form.AFFINE, Form.AFFINE, Form.LOG_AFFINE)]
    monkeypatch.setitem(concavity._RULES, pm.Normal.rv_type, wrong)
    model = built(CURVED["unknown noise"])
    assert model.is_log_concave
    assert worst_dip(model) > ROUNDING


def test_the_shared_models_that_are_proved():
    assert compile_model(models.linear()).is_log_concave
    problems = {name: build() for name, build in ZOO.items()}
    proved = {n for n, p in problems.items() if compile_model(p.model, p.reward).is_log_concave}
    assert proved == {"beta_arms", "binomial", "dirichlet", "prior_potential", "zero_sum"}
