import json
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

from pmbandit.actions import (
    ActionSet,
    Box,
    Ellipsoid,
    Finite,
    Paths,
    Polytope,
    Product,
    Simplex,
    TopK,
    as_action_set,
    from_plain,
    to_plain,
)
from pmbandit.errors import DataError
from tests.actions.sets import EDGES, SETS, TABLE, holds


@pytest.mark.parametrize("kind", SETS)
def test_every_set_keeps_the_contract(kind):
    actions, rng = SETS[kind], np.random.default_rng(0)
    assert isinstance(actions, ActionSet)
    assert repr(actions).startswith(type(actions).__name__)
    assert set(actions.examples()) == set(actions.names)
    for _ in range(5):
        choice = actions.sample(rng)
        assert holds(actions, choice.action)
        found = actions.locate(choice.action)
        np.testing.assert_equal(found.index, choice.index)
        for name, value in found.action.items():
            np.testing.assert_allclose(value, choice.action[name], atol=1e-12)
            assert type(value) in (bool, int, float) or not value.flags.writeable
    plain = to_plain(actions)
    stored = json.loads(json.dumps(plain, allow_nan=False, sort_keys=True))
    assert to_plain(from_plain(stored)) == to_plain(pickle.loads(pickle.dumps(actions))) == plain
    with pytest.raises(AttributeError):
        actions.names = ()


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.floats(-1e300, 1e300), min_size=1)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1)
    | st.lists(st.booleans(), min_size=1)
    | st.lists(st.text("ab 1é"), min_size=1)
)
def test_any_column_is_stored_and_found_exactly(values):
    actions = from_plain(json.loads(json.dumps(to_plain(Finite({"x": values})))))
    for value in values:
        action, index = actions.locate({"x": value})
        assert (action["x"], type(action["x"]), index) == (value, type(value), values.index(value))


def test_pandas_columns_give_plain_values_and_are_copied():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, 2], dtype="Int64"),
            "label": pd.Categorical(["a", "b"]),
            "flag": pd.array([True, False], dtype="boolean"),
            "x": [np.array([1.0, 2.0]), np.array([3.0, 4.0])],
        },
        index=[7, 7],
    )
    actions = Finite(frame)
    frame["x"].iloc[1][0] = 0
    np.testing.assert_equal(
        actions.row(1).action, {"n": 2, "label": "b", "flag": False, "x": [3, 4]}
    )
    assert [column.dtype.kind for column in actions.columns.values()] == list("iUbf")
    assert actions.take([False, True]).row(0).action["n"] == 2


@pytest.mark.parametrize("value", [range(3), [0, 1, 2], np.arange(3), [{"a": i} for i in range(3)]])
def test_shorthands_mean_a_finite_set(value):
    assert as_action_set(value, lambda: "a").columns["a"].tolist() == [0, 1, 2]


REFUSALS = [
    (lambda: Finite({"x": []}), "empty"),
    (lambda: Finite({"x": [1, 2], "y": [1]}), "differ in length"),
    (lambda: Finite({"x": [1, np.nan]}), "nan in row 1"),
    (lambda: Finite({"x": ["a", None]}), "None in row 1"),
    (lambda: Finite({"x": ["a", np.nan]}), "nan in row 1"),
    (lambda: Finite({"x": pd.array([1, None], dtype="Int64")}), "row 1"),
    (lambda: Finite({"x": [1, "a"]}), "only strings or only numbers"),
    (lambda: Finite({"x": [[1], [1, 2]]}), "different shapes"),
    (lambda: Finite({"x": "abc"}), "single value"),
    (lambda: Finite({"x": [1]}).take([]), "empty"),
    (lambda: as_action_set({"x": (1, 20)}, str), "bounds or two actions"),
    (lambda: as_action_set(3, str), "Cannot read"),
    (lambda: Box(), "empty"),
    (lambda: Box(x=(2, 1)), "above its upper"),
    (lambda: Box(x=(0, np.inf)), "finite"),
    (lambda: Box(x=([0, 0], [1, 1, 1])), "shapes"),
    (lambda: Box(n=range(3, 3)), "empty"),
    (lambda: Simplex("x", 0), "at least 1"),
    (lambda: Simplex("x", 2, total=0), "positive"),
    (lambda: Ellipsoid("x", [0, 0], shape=np.eye(3)), "shape"),
    (lambda: Ellipsoid("x", [0, 0], shape=[[1, 2], [2, 1]]), "positive definite"),
    (lambda: Polytope("x", A_ub=[[1, 1]], b_ub=[-1]), "infeasible"),
    (lambda: Polytope("x", A_eq=[[2, 2]], b_eq=[3], integrality=1), "no integer point"),
    (lambda: Polytope("x", A_ub=[[1, -1]], b_ub=[1]), "unbounded"),
    (lambda: Polytope("x", A_eq=[[1, 1]], b_eq=[1], bounds=(None, None)), "unbounded"),
    (lambda: Polytope("x", bounds=[(0, 1), (2, 1)]), "variable 1"),
    (lambda: Polytope("x", A_ub=[[1, 1]], b_ub=[1], bounds=[(0, 1)] * 3), "number of variables"),
    (lambda: Polytope("x", A_ub=[[1, 1]], b_ub=[1, 2]), "a row for each"),
    (lambda: Product(Box(x=(0, 1)), {"x": [1]}), "column 'x'"),
    (lambda: Product(SETS["top"]), "several rows"),
    (lambda: TopK(TABLE, 6), "6 of 5"),
    (lambda: Paths({"e": [0, 1]}, [(0, 1), (1, 0)], source=0, target=1), "cycle"),
    (lambda: Paths(TABLE, EDGES, source="t", target="s"), "no path"),
    (lambda: Paths(TABLE, EDGES[:2], source="s", target="a"), "2 edges and 5 rows"),
    (lambda: from_plain({"kind": "Torus"}), "stored action set"),
]


@pytest.mark.parametrize(("build", "message"), REFUSALS)
def test_a_bad_set_is_refused(build, message):
    with pytest.raises(DataError, match=message):
        build()


@pytest.mark.parametrize(
    ("kind", "action", "message"),
    [
        ("finite", {"x": [0.1, 0.2], "n": 1}, "no row"),
        ("finite", {"x": [0.1, 0.2], "n": "a"}, "no row"),
        ("finite", {"x": [0.1, 0.2]}, "lacks"),
        ("line", 1.0, "mapping"),
        ("line", {"x": 2.001}, "not between"),
        ("line", {"x": np.nan}, "finite"),
        ("line", {"x": [1.0]}, "shape"),
        ("ranges", {"n": 0, "x": 0}, "not in range"),
        ("simplex", {"x": [1, 1, 1]}, "sums to"),
        ("ellipsoid", {"x": [0, 0]}, "radii"),
        ("polytope", {"x": [1, 1, 0]}, "row 0 of A_ub"),
        ("integer", {"x": [0.5, 0, 0]}, "not an integer"),
        ("top", {"x": [[0.1, 0.2]] * 2, "n": [0, 0]}, "repeats"),
        ("paths", {"x": [[0.1, 0.2]], "n": [0]}, "not a path"),
    ],
)
def test_an_answer_outside_the_set_is_refused(kind, action, message):
    with pytest.raises(DataError, match=message):
        SETS[kind].locate(action)


@pytest.mark.parametrize(
    ("kind", "x"),
    [("line", 2 + 1e-8), ("simplex", [2 + 1e-7, -1e-8, 0]), ("polytope", [1 + 1e-7, -1e-8, 1])],
)
def test_round_off_is_snapped_into_the_set(kind, x):
    assert not holds(SETS[kind], {"x": np.array(x)})
    assert holds(SETS[kind], SETS[kind].locate({"x": x}).action)


def test_equal_rows_are_told_apart():
    assert TopK({"x": [1, 1, 2]}, 2).locate({"x": [1, 1]}).index.tolist() == [0, 1]
    paths = Paths({"x": [1, 1, 1, 2, 3]}, EDGES, source="s", target="t")
    assert paths.locate({"x": [1, 3]}).index.tolist() == [1, 4]


def test_samples_are_uniform():
    rng = np.random.default_rng(1)
    routes = Counter(tuple(SETS["paths"].sample(rng).index) for _ in range(900))
    assert len(routes) == 3
    assert stats.chisquare(list(routes.values())).pvalue > 0.003
    for actions, law in [
        (Polytope("x", A_ub=[[1, 1e4]], b_ub=[1]), stats.beta(1, 2)),
        (Ellipsoid("x", [0, 0]), stats.semicircular()),
    ]:
        first = [actions.sample(rng).action["x"][0] for _ in range(300)]
        assert stats.kstest(first, law.cdf).pvalue > 0.003
