"""Every kind of action set, from a PyMC model to a decision and its regret."""

import itertools
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings, strategies as st
from scipy import special
from scipy.optimize import linprog

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.graphs.basic import Interpreted
from tests import models

TRUTH = np.random.default_rng(0).normal(0, 3, 10)


@cache
def regression(size, link):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, size)))
        y = pm.Data("y", np.zeros(0))
        predictor = x @ pm.Normal("theta", 0, 1, shape=size)
        if link == "identity":
            pm.Normal("reward", predictor, 1, observed=y)
        else:
            pm.Bernoulli("reward", logit_p=predictor, observed=y)
    return model


def random_constraints(rng, size, scale):
    """Return a polytope of about `scale` across, as arguments of linprog."""
    inside = rng.uniform(-0.5, 0.5, size) * scale
    upper, equal = rng.normal(size=(size // 2 + 1, size)), rng.normal(size=(size // 10, size))
    constraints = {"A_ub": upper, "b_ub": upper @ inside + rng.uniform(0, scale, len(upper))}
    if len(equal):
        constraints |= {"A_eq": equal, "b_eq": equal @ inside}
    return constraints | {"bounds": (-scale, scale)}


@pytest.mark.slow
@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize("link", ["identity", "logistic"])
def test_the_linear_predictor_is_at_the_optimum_of_linprog(size, link):
    rng, saturated = np.random.default_rng(size), 0
    bandit = pb.Bandit(regression(size, link), random_seed=rng)
    for scale in [0.01, 0.1, 1, 100, 100] * 2:
        constraints = random_constraints(rng, size, scale)
        decision = bandit.ask(actions=pb.Polytope("x", **constraints))
        x, theta = decision.action["x"], decision.theta["theta"]
        assert x @ theta == pytest.approx(-linprog(-theta, **constraints).fun, abs=1e-6, rel=0)
        assert np.all(constraints["A_ub"] @ x <= constraints["b_ub"] + 1e-6)
        expected = x @ theta if link == "identity" else special.expit(x @ theta)
        assert decision.value == pytest.approx(expected)
        saturated += decision.value == 1
        if scale < 1:
            bandit.tell(decision, rng.integers(2))
    assert saturated or link == "identity"


FEATURES = np.random.default_rng(1).normal(size=(8, 10))
EDGES = [(0, 1), (0, 2), (1, 2), (1, 3), (2, 3), (2, 4), (3, 4), (0, 4)]
ROUTES = [[7], [1, 5], [1, 4, 6], [0, 3, 6], [0, 2, 5], [0, 2, 4, 6]]
SHAPE = FEATURES.T @ FEATURES + np.eye(10)
WEIGHTS = np.arange(2, 12)
SUBSETS = np.array(list(itertools.product([0, 1], repeat=10)))

# Each set, and the most that it offers under θ, worked out without pmbandit.
SETS = {
    "top k": (
        pb.TopK({"x": FEATURES}, 3),
        lambda theta: max(map(sum, itertools.combinations(FEATURES @ theta, 3))),
    ),
    "paths": (
        pb.Paths({"x": FEATURES}, EDGES, source=0, target=4),
        lambda theta: max((FEATURES[route] @ theta).sum() for route in ROUTES),
    ),
    "simplex": (pb.Simplex("x", 10, total=2), lambda theta: 2 * theta.max()),
    "ellipsoid": (
        pb.Ellipsoid("x", FEATURES[0], radius=0.5, shape=SHAPE),
        lambda theta: FEATURES[0] @ theta + 0.5 * np.sqrt(theta @ SHAPE @ theta),
    ),
    "box": (pb.Box(x=(-1, np.ones(10))), lambda theta: np.abs(theta).sum()),
    "knapsack": (
        pb.Polytope("x", A_ub=[WEIGHTS], b_ub=[20], bounds=(0, 1), integrality=1),
        lambda theta: (SUBSETS[SUBSETS @ WEIGHTS <= 20] @ theta).max(),
    ),
}


@pytest.mark.parametrize("name", SETS)
def test_decisions_and_regret_match_brute_force(name):
    actions, best = SETS[name]
    rng, earned = np.random.default_rng(0), []
    bandit = pb.Bandit(models.linear(), actions, random_seed=rng)
    for _ in range(8):
        decision = bandit.ask()
        x, theta = decision.action["x"], decision.theta["theta"]
        assert np.sum(x @ theta) == pytest.approx(best(theta)) == decision.value
        bandit.tell(decision, rng.normal(x @ TRUTH))
        earned.append(np.sum(x @ TRUTH))
    regret = bandit.regret({"theta": TRUTH})
    np.testing.assert_allclose(regret, best(TRUTH) - np.array(earned), atol=1e-8)
    assert regret.min() >= 0 and bandit.regret(draws=3).min() >= 0
    assert len(bandit.history) == len(bandit.decisions) >= 8


@pytest.mark.parametrize(
    ("actions", "segments"),
    [
        (pb.Box(arm=range(2), segment=range(3), price=([-1], [2])), [0, 1, 2]),
        (pb.Product({"segment": [0, 2]}, pb.Box(arm=range(2)), pb.Box(price=([-1], [2]))), [0, 2]),
    ],
)
def test_integers_and_products_match_brute_force(actions, segments):
    def best(theta):
        return theta["mu"][:, segments].max() + (theta["slope"] * [-1, 2]).max()

    def reward(theta, action):
        return theta["mu"][action["arm"], action["segment"]] + theta["slope"] @ action["price"]

    truth, lost = {"mu": TRUTH[:6].reshape(2, 3), "slope": TRUTH[6:7]}, []
    bandit = pb.Bandit(models.contextual(), actions, history=[], random_seed=0)
    for _ in range(8):
        decision = bandit.ask()
        assert reward(decision.theta, decision.action) == pytest.approx(best(decision.theta))
        bandit.tell(decision, reward(truth, decision.action))
        lost.append(best(truth) - reward(truth, decision.action))
    np.testing.assert_allclose(bandit.regret(truth), lost, atol=1e-8)


def test_a_poor_optimiser_is_obeyed_and_its_regret_is_against_the_true_best():
    def worst_corner(f, actions, rng):
        corners = np.eye(actions.size)
        slope = f.gradient({"x": corners})["x"][0]
        np.testing.assert_allclose(slope, f({"x": corners}))
        return {"x": corners[slope.argmin()]}

    actions = pb.Simplex("x", 10)
    bandit = pb.Bandit(models.linear(), actions, optimizer=worst_corner, random_seed=0)
    decision = bandit.ask()
    corner = decision.theta["theta"].argmin()
    assert decision.action["x"][corner] == 1
    assert bandit.regret({"theta": TRUTH}).item() == pytest.approx(TRUTH.max() - TRUTH[corner])

    bandit = pb.Bandit(models.linear(), actions, optimizer=lambda *_: {"x": np.ones(10)})
    with pytest.raises(pb.DataError, match="sum"):
        bandit.ask()
    assert bandit.decisions.empty


@pytest.mark.slow
def test_a_gradient_that_is_infinite_on_the_boundary():
    """Σ w √x peaks on a simplex at x ∝ w², over the channels with w > 0.

    A share below 1e-4 can be taken for 0, which loses up to 1e-4.
    """
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros((0, 5))), pm.Data("y", np.zeros(0))
        pm.Normal("sales", pm.math.sqrt(x) @ pm.Normal("w", 0.5, 1, shape=5), 1, observed=y)

    def best(w):
        return 2 * np.linalg.norm(np.maximum(w, 0)) if w.max() > 0 else 2 * w.max()

    rng, truth, earned = np.random.default_rng(0), np.array([1, -1, 0.5, 2, 0.01]), []
    bandit = pb.Bandit(model, pb.Simplex("x", 5, total=4), random_seed=rng)
    for _ in range(30):
        decision = bandit.ask()
        assert decision.value == pytest.approx(best(decision.theta["w"]), abs=1e-4)
        earned.append(np.sqrt(decision.action["x"]) @ truth)
        bandit.tell(decision, rng.normal(earned[-1]))
    regret = bandit.regret({"w": truth})
    np.testing.assert_allclose(regret, best(truth) - np.array(earned), atol=1e-4)
    assert regret.min() >= 0


@cache
def parts():
    """A model on which to try rewards. Nothing below compiles it."""
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros((0, 3))), pm.Data("y", np.zeros(0))
        w, signed = pm.Normal("w", shape=3), pm.Normal("signed")
        positive = pm.HalfNormal("positive")
        pm.Normal("reward", x @ w + signed, positive, observed=y)
    return model, {"x": x, "w": w, "eta": x @ w + signed, "signed": signed, "positive": positive}


def is_solved_exactly(expression):
    """Say whether the engine takes a reward for a link of something linear, and check any claim."""
    compiled = compile_model(parts()[0])
    reward, columns = compiled.quantity(expression), [compiled.schema.by_name["x"]]
    predictor = reward.predictor(columns)
    outer, inner = (Interpreted(i, [o]) for i, o in (reward._graph(), predictor._graph()))
    rng = np.random.default_rng(0)
    for signed in (-1.3, 0.7):
        values = {"w": rng.normal(size=3), "signed": signed, "positive": 0.6}
        theta, x = compiled.layout.pack(values), rng.normal(size=(60, 3))
        (f,), (g,) = outer(theta, x), inner(theta, x)
        is_defined = np.isfinite(f) & np.isfinite(g)
        ordered = f[is_defined][np.argsort(g[is_defined])]
        assert np.all(np.diff(ordered) >= -1e-9 * (1 + np.abs(ordered[1:]))), "not increasing"
        if predictor.is_linear(columns):
            design = np.column_stack([np.ones(len(x)), x])
            np.testing.assert_allclose(design @ np.linalg.lstsq(design, g)[0], g, atol=1e-8)
    return predictor.is_linear(columns)


LINKS = {
    "sigmoid": lambda eta, **_: pm.math.sigmoid(eta),
    "sigmoid by hand": lambda eta, **_: 1 / (1 + pm.math.exp(-eta)),
    "probit": lambda eta, **_: pm.math.invprobit(eta),
    "probit by hand": lambda eta, **_: 0.5 + 0.5 * pm.math.erf(eta / np.sqrt(2)),
    "exp": lambda eta, **_: pm.math.exp(eta),
    "complementary log-log": lambda eta, **_: 1 - pm.math.exp(-pm.math.exp(eta)),
    "softplus": lambda eta, **_: pm.math.log1pexp(eta),
    "scaled": lambda eta, **_: 20 * pm.math.sigmoid(eta) - 15,
    "scaled by a positive variable": lambda eta, positive, **_: positive * pm.math.sigmoid(eta),
    "a cost": lambda eta, **_: -pm.math.exp(eta),
    "a falling link": lambda eta, **_: 1 - pm.math.sigmoid(eta),
    "a sum of products": lambda x, w, **_: pm.math.exp((x * w).sum(axis=1)),
    "entries": lambda x, w, signed, **_: w[0] * x[:, 0] - x[:, 2] / signed,
}
NOT_LINKS = {
    "square": lambda eta, **_: eta**2,
    "absolute value": lambda eta, **_: -abs(eta),
    "sine": lambda eta, **_: pm.math.sin(eta),
    "reciprocal": lambda eta, **_: 1 / eta,
    "revenue": lambda x, eta, **_: x[:, 0] * pm.math.sigmoid(eta),
    "a link less a cost": lambda x, eta, **_: pm.math.sigmoid(eta) - x[:, 0],
    "a scale of either sign": lambda eta, signed, **_: signed * pm.math.sigmoid(eta),
    "an interaction": lambda x, w, **_: w[0] * x[:, 0] * x[:, 1],
    "a sum of links": lambda x, w, **_: pm.math.sigmoid(x * w).sum(axis=1),
    "a kink": lambda eta, **_: pm.math.switch(eta > 0, -eta, eta),
    "rounding": lambda x, w, **_: x.astype("int64") @ w,
    "the largest entry": lambda x, w, **_: (x * w).max(axis=1),
}


@pytest.mark.parametrize("name", [*LINKS, *NOT_LINKS])
def test_links_are_seen_through_and_nothing_else_is(name):
    assert is_solved_exactly((LINKS | NOT_LINKS)[name](**parts()[1])) == (name in LINKS)


def test_a_link_that_is_wrongly_trusted_would_be_caught(monkeypatch):
    from pmbandit.model.checks import structure

    monkeypatch.setattr(structure, "_INCREASING", (type(pt.sin.scalar_op),))
    with pytest.raises(AssertionError, match="not increasing"):
        is_solved_exactly(pt.sin(parts()[1]["eta"]))


UNARY = [pt.neg, pt.exp, pt.sigmoid, pt.tanh, pt.erfc, pt.softplus, pt.log, pt.sqrt, pt.abs, pt.sin]
BINARY = [pt.add, pt.sub, pt.mul, pt.true_div, pt.maximum]
STEPS = st.tuples(st.sampled_from(UNARY)) | st.tuples(
    st.sampled_from(BINARY),
    st.sampled_from([2.0, -0.5, "signed", "positive", "eta"]),
    st.booleans(),
)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(STEPS, min_size=1, max_size=5))
def test_no_random_reward_is_wrongly_called_increasing_or_linear(steps):
    named = parts()[1]
    expression = named["eta"]
    for function, *rest in steps:
        others = [named.get(other, other) for other in rest[:1]]
        expression = function(*[expression, *others][:: -1 if rest and rest[1] else 1])
    is_solved_exactly(expression)
