"""The default optimiser against linprog, brute force, closed forms and dense grids."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats
from scipy.optimize import linprog

from pmbandit.actions import Box, Finite, Paths, Polytope, Product, Simplex, TopK, maximize
from pmbandit.optimizers.protocol import THOROUGH
from tests.actions.sets import SETS, holds
from tests.optimizers.objectives import Function, bowl, linear, saturated, wiggly

seeded = settings(derandomize=True, deadline=None, max_examples=20)
generators = st.integers(0, 10**6).map(np.random.default_rng)


@pytest.mark.parametrize("size", [2, 10, 50, 200])
@pytest.mark.parametrize("link", [lambda f: f, saturated])
def test_polytopes_reach_linprogs_optimum(size, link):
    rng = np.random.default_rng(size)
    for scale in 1, 1e-9:
        inside, weights = rng.random(size), rng.standard_normal(size)
        A_ub = np.vstack([rng.standard_normal((size // 2, size)), np.ones(size)])
        A_eq = rng.standard_normal((size // 10, size))
        given = {"A_ub": A_ub, "b_ub": A_ub @ inside + 1, "A_eq": A_eq, "b_eq": A_eq @ inside}
        actions = Polytope("x", **given)
        action = maximize(link(linear(scale * weights)), actions, rng)[0].action
        assert holds(actions, action)
        best = -linprog(-weights, **given, method="highs-ipm").fun
        assert weights @ action["x"] == pytest.approx(best, abs=1e-6, rel=0)


@seeded
@given(generators)
def test_slates_and_paths_equal_brute_force(rng):
    edges = [
        e for e in itertools.combinations(range(6), 2) if e[1] == e[0] + 1 or rng.random() < 0.6
    ]
    edges = [edges[i] for i in rng.permutation(len(edges))]
    scores = rng.standard_normal(len(edges))
    choice, value = maximize(linear([1]), TopK({"x": scores}, 3), rng)
    best = max(map(sum, itertools.combinations(scores, 3)))
    assert value == pytest.approx(best) == scores[choice.index].sum()
    weight = dict(zip(edges, scores, strict=True))
    routes = [(0, *stops, 5) for n in range(5) for stops in itertools.combinations(range(1, 5), n)]
    best = max(sum(weight.get(e, -np.inf) for e in itertools.pairwise(r)) for r in routes)
    choice, value = maximize(linear([1]), Paths({"x": scores}, edges, source=0, target=5), rng)
    assert value == pytest.approx(best) == scores[choice.index].sum()


@seeded
@given(generators)
def test_integer_and_product_sets_equal_brute_force(rng):
    grid = np.array(list(itertools.product(range(-1, 4), repeat=3)))
    A_ub, b_ub = rng.integers(-3, 4, (2, 3)), rng.integers(0, 6, 2)
    polytope = Polytope("x", A_ub=A_ub, b_ub=b_ub, bounds=(-1, 3), integrality=1)
    product = Product(*({name: range(-1, 4)} for name in "abc"))
    box = Box(dict.fromkeys("abc", range(-1, 4)))
    frequencies = rng.normal(0, 3, 3)
    rough = Function(lambda x: np.sin(x @ frequencies))
    for f in linear(rng.standard_normal(3)), rough, bowl(rng.normal(1, 2, 3)):
        scores = f({"x": grid})
        feasible = (grid @ A_ub.T <= b_ub).all(axis=1)
        assert maximize(f, polytope, rng)[1] == pytest.approx(scores[feasible].max())
        assert maximize(f, box, rng)[1] == pytest.approx(scores.max())
        assert maximize(f, product, rng)[0].index == scores.argmax()


def test_sets_too_large_to_enumerate_are_searched():
    rng = np.random.default_rng(0)
    centre = rng.integers(0, 100, 8)
    product = Product(*({name: range(100)} for name in "abcdefgh"))
    assert list(maximize(bowl(centre), product, rng)[0].action.values()) == centre.tolist()
    budget = Polytope("x", A_eq=[[1] * 8], b_eq=[centre.sum()], integrality=1)
    assert maximize(bowl(centre), budget, rng)[0].action["x"].tolist() == centre.tolist()
    assert maximize(bowl(123456789), Box(n=range(10**12)), rng)[0].action == {"n": 123456789}
    action = maximize(bowl([700, 0.25]), Box(n=range(1000), x=(0, 1)), rng)[0].action
    assert action == {"n": 700, "x": pytest.approx(0.25, abs=1e-5)}
    mixed = Polytope("x", A_eq=[[1, 1]], b_eq=[80.5], integrality=[1, 0])
    assert maximize(bowl([40, 40.5]), mixed, rng)[0].action["x"].tolist() == [40, 40.5]


@pytest.mark.parametrize(
    "actions", [Simplex("x", 6, total=1000), Polytope("x", A_ub=[[1] * 6], b_ub=[1000])]
)
def test_a_gradient_that_is_infinite_on_the_boundary(actions):
    rng = np.random.default_rng(0)
    for _ in range(10):
        weights = rng.lognormal(0, 1.5, 6)
        f = Function(lambda x, w=weights: np.sqrt(x) @ w, lambda x, w=weights: w / 2 / np.sqrt(x))
        best = np.sqrt(1000) * np.linalg.norm(weights)
        assert maximize(f, actions, rng)[1] == pytest.approx(best, rel=1e-5)


def test_steps_have_no_useful_gradient():
    f = Function(lambda x: -np.floor(200 * np.abs(x - 0.3)).sum(axis=1))
    assert maximize(f, Box(x=(0, np.ones(4))), np.random.default_rng(0))[1] == 0


@pytest.mark.parametrize(
    ("f", "actions"),
    [
        (linear([1]), Finite({"x": [1, 1, 0, 1]})),
        (linear([1]), TopK({"x": [2, 1, 1, 1, 0]}, 2)),
        (linear([0, 0, 0]), SETS["paths"]),
        (linear([1, 1, 1]), Simplex("x", 3)),
        (linear([1, 1, 1]), Polytope("x", A_ub=[[1, 1, 1]], b_ub=[1])),
        (linear([1, 1, 1]), Polytope("x", A_ub=[[1, 1, 1]], b_ub=[1], integrality=1)),
        (linear([0, 1]), Product({"n": [0, 1, 2]}, Box(x=(0, 1)))),
    ],
)
def test_three_tied_actions_are_equally_likely(f, actions):
    rng = np.random.default_rng(0)
    counts = Counter(str(maximize(f, actions, rng)[0]) for _ in range(120))
    assert len(counts) == 3
    assert stats.chisquare(list(counts.values())).pvalue > 0.001


def misses(size, length_scale, draws, **options):
    """Count the GP draws on which the search is over 0.1% of the range short of a dense grid."""
    rng, actions = np.random.default_rng(size), Box(dict.fromkeys("xy"[:size], (0, 1)))
    count = 0
    for _ in range(draws):
        f, grid = wiggly(size, length_scale, rng)
        count += maximize(f, actions, rng, **options)[1] < grid.max() - 1e-3 * np.ptp(grid)
    return count


@pytest.mark.slow
@pytest.mark.parametrize(("size", "length_scale"), [(1, 0.05), (1, 0.01), (2, 0.1), (2, 0.05)])
def test_wiggly_draws_are_maximised(size, length_scale):
    count = misses(size, length_scale, 200)
    print(f"{count} misses in 200")
    assert count <= 2


def test_the_grid_catches_a_scan_with_no_refinement():
    def scan(f, actions, rng):
        points = {name: rng.random(1024) for name in actions.names}
        best = f(points).argmax()
        return {name: values[best] for name, values in points.items()}

    assert misses(2, 0.05, 10, optimizer=scan) > 2
    assert misses(2, 0.05, 10) == misses(2, 0.05, 3, effort=THOROUGH) == 0
