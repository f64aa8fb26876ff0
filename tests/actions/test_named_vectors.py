"""Sets of vectors over named columns, and polytopes at awkward scales."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.actions import from_plain, to_plain
from pmbandit.optimizers.programs import best_vertex

NAMES = ["heat", "minutes", "stirs"]


@cache
def oven():
    with pm.Model() as model:
        heat, minutes = pm.Data("heat", np.zeros(0)), pm.Data("minutes", np.zeros(0))
        stirs, scale = pm.Data("stirs", np.zeros(0, dtype=int)), pm.LogNormal("scale")
        pm.Deterministic("flat", scale * (heat + 3 * minutes + 7 * stirs))
        distance = (heat - 8) ** 2 + (minutes - 6) ** 2 + (stirs - 1.2) ** 2
        pm.Normal("taste", -scale * distance, 1, observed=pm.Data("y", np.zeros(0)))
    return model


def best(actions, context=None, **options):
    return dict(pb.Bandit(oven(), actions, random_seed=1, **options).ask(context).action)


FORMS = [
    {"A_ub": [[1, 2, 0]], "bounds": [(0, 9), (1, None), (0, 3)], "integrality": [0, 0, 1]},
    {
        "A_ub": [{"minutes": 2, "heat": 1}],
        "bounds": {"stirs": (0, 3), "minutes": (1, None), "heat": (0, 9)},
        "integrality": {"stirs": 1},
    },
    {
        "A_ub": pd.DataFrame({"stirs": [0], "minutes": [2], "heat": [1]}),
        "bounds": pd.DataFrame([(0, 3), (0, 9), (1, 99)], ["stirs", "heat", "minutes"]),
        "integrality": pd.Series({"stirs": 1, "heat": 0, "minutes": 0}),
    },
]


@pytest.mark.parametrize("form", FORMS)
def test_a_polytope_over_named_columns_gives_the_nearest_point_or_the_vertex(form):
    actions = from_plain(to_plain(pb.Polytope(NAMES, b_ub=[15], **form)))
    assert best(actions) == pytest.approx({"heat": 7, "minutes": 4, "stirs": 1}, abs=1e-4)
    assert best(actions, reward="flat") == {"heat": 0, "minutes": 7.5, "stirs": 3}
    assert type(actions.sample(np.random.default_rng(1)).action["stirs"]) is int


def test_a_simplex_and_an_ellipsoid_take_names_too(tmp_path):
    split, ball = (
        pb.Simplex(["minutes", "heat"], total=10),
        pb.Ellipsoid(NAMES[:2], [0, 0], radius=5),
    )
    found = best(pb.Product(split, {"stirs": [0, 1, 2]}), storage=tmp_path / "run.db")
    assert found == pytest.approx({"minutes": 4, "heat": 6, "stirs": 1}, abs=1e-4)
    assert pb.Bandit(oven(), storage=tmp_path / "run.db").recall(0).action == found
    assert best(ball, {"stirs": 0}) == pytest.approx({"heat": 4, "minutes": 3}, abs=1e-4)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pb.Simplex(NAMES, 2), "one entry for each"),
        (lambda: pb.Simplex(["heat", "heat"]), "twice"),
        (lambda: pb.Simplex("x"), "size"),
        (lambda: pb.Polytope(NAMES, A_ub=[[1, 1]], b_ub=[1]), "one entry for each"),
        (lambda: pb.Polytope(NAMES, A_ub=[{"minute": 1}], b_ub=[1]), "'minutes'"),
        (lambda: pb.Simplex(NAMES).locate(dict.fromkeys(NAMES, 1)), "sums to 3"),
    ],
)
def test_names_that_do_not_fit_are_refused(build, message):
    with pytest.raises(pb.DataError, match=message):
        build()


def vertex(slope, **arguments):
    polytope = pb.Polytope("x", **arguments)
    point = best_vertex(np.array(slope) / np.abs(slope).max(), polytope, np.random.default_rng(1))
    return polytope.locate({"x": point}).action["x"]


@pytest.mark.parametrize("gate", [1e3, 1e6, 1e7, 1e9, 1e12])
@pytest.mark.parametrize(("price", "expected"), [(2, [5, 1, 0]), (4.8, [0, 0, 5])])
def test_a_huge_gate_opens_only_for_a_whole_one(gate, price, expected):
    rows, bounds = [[1, -gate, 0], [1, 0, 1]], [(0, None), (0, 1), (0, None)]
    found = vertex([1, -price, 0.1], A_ub=rows, b_ub=[0, 5], bounds=bounds, integrality=[0, 1, 0])
    assert found == pytest.approx(expected)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.integers(-14, 18), min_size=3, max_size=3), st.integers(0, 99), st.booleans())
def test_scaling_a_row_changes_nothing(powers, seed, is_whole):
    rng, scales = np.random.default_rng(seed), 10.0 ** np.array(powers)
    rows, slope = rng.uniform(0.2, 1, (3, 4)), rng.uniform(size=4)
    plain = vertex(slope, A_ub=rows, b_ub=[5] * 3, integrality=int(is_whole))
    scaled = vertex(slope, A_ub=rows * scales[:, None], b_ub=5 * scales, integrality=int(is_whole))
    assert scaled == pytest.approx(plain, abs=1e-7)


def test_bounds_may_be_a_frame_with_a_column_for_each_name():
    bounds = pd.DataFrame({"minutes": [0, 3], "heat": [100, 200]})
    assert pb.Polytope(NAMES[:2], bounds=bounds).bounds.tolist() == [[100, 200], [0, 3]]


@pytest.mark.parametrize("gate", [1e7, 1e9, 1e11])
def test_a_huge_gate_suits_a_curved_reward_too(gate):
    bounds = {"heat": (0, 20), "minutes": (0, 9), "stirs": (0, 1)}
    rows = [{"heat": 1, "stirs": -gate}]
    actions = pb.Polytope(NAMES, A_ub=rows, b_ub=[0], bounds=bounds, integrality={"stirs": 1})
    assert best(actions) == pytest.approx({"heat": 8, "minutes": 6, "stirs": 1}, abs=1e-3)
