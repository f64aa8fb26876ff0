"""`with_columns` takes an array for a column only on proof, or on enough evidence."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st
from scipy.interpolate import BSpline

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.adopt import matching
from pmbandit.model.graphs.basic import Interpreted
from tests.gallery import tables

DATA = tables.survey(np.random.default_rng(0), 30)
PILOT = pd.DataFrame({"x": [0.0, 1, 0, 1], "y": [4.4, 3.5, 4.3, 3.6]})


def regression(data, *pipelines):
    """Each array gets a slope: b0, b1 and so on."""
    with pm.Model() as model:
        mean = 0
        for place, pipeline in enumerate(pipelines):
            array = np.asarray(pipeline(data), float)
            slopes = pm.Normal(f"b{place}", 0, 10, shape=array.shape[1:])
            mean += slopes * array if array.ndim == 1 else array @ slopes
        pm.Normal("obs", mean, 0.1, observed=data["y"])
    return model


def assert_follows(model, pipelines, new, own=None):
    """The reward on new rows is what the pipelines give there, with slopes 1, 2 and so on."""
    compiled = compile_model(model)
    features = np.column_stack([np.asarray(each(new), float) for each in own or pipelines])
    theta, rows = 1.0 + np.arange(features.shape[1]), compiled.rows.read(new, "the rows")
    inputs, output = compiled.reward._graph()
    (found,) = Interpreted(inputs, [output])(theta, *(c.of(rows) for c in compiled.reward.columns))
    np.testing.assert_allclose(found, features @ theta, rtol=1e-6, atol=1e-9)


def x_itself(table):
    return table["x"]


def square(table):
    return table["x"] ** 2


@pytest.mark.parametrize("dtype", [float, int])
def test_85_a_square_is_not_taken_for_its_column(dtype):
    pilot = PILOT.astype({"x": dtype})
    with pytest.raises(pb.ModelError, match=r"so does another array.*features=\{'b\d'"):
        pb.with_columns(regression(pilot, x_itself, square), pilot)


def test_85_the_users_word_gives_the_right_peak():
    with pm.Model() as original:
        b0, b1, b2 = (pm.Normal(name, 0, 10) for name in ("b0", "b1", "b2"))
        x = PILOT["x"].to_numpy()
        pm.Normal("obs", b0 + b1 * x + b2 * x**2, 0.01, observed=PILOT["y"])
    model, x = pb.with_columns(original, PILOT, features={"b2": square}), np.linspace(0, 1, 50)
    history = {"x": x, "y": 5 - 4 * (x - 0.4) ** 2}
    decision = pb.thompson_step(model, pb.Box(x=(0, 1)), history, random_seed=1)
    assert decision.action["x"] == pytest.approx(0.4, abs=0.01)


def test_a_lone_function_of_few_values_is_refused_at_once_or_at_its_first_new_value():
    with pytest.raises(pb.ModelError, match=r"only the values \[0.0, 1.0\]"):
        pb.with_columns(regression(PILOT, square), PILOT)
    flags = PILOT.astype({"x": int})
    model = pb.with_columns(regression(flags, square), flags)
    assert_follows(model, [square], flags[::-1])
    with pytest.raises(pb.DataError, match="must be 0 or 1"):
        pb.Bandit(model, pb.Box(x=(0, 1)), [])


def test_the_tables_own_array_needs_no_evidence():
    model = pb.with_columns(regression(PILOT, x_itself), PILOT)
    assert_follows(model, [x_itself], PILOT.assign(x=0.4))


def patients(count=6):
    who = np.arange(4 * count) % count
    table = pd.DataFrame({"patient": [f"p{each}" for each in who], "dose": 1.0 * (who // 2)})
    return table.assign(y=np.linspace(0, 1, len(table)) ** 3 % 0.1)


def test_86_a_flag_does_not_follow_whichever_column_agrees():
    data = patients()
    with pm.Model(coords={"who": data["patient"].unique()}) as original:
        mean = pm.Normal("a", dims="who")[data["patient"].factorize()[0]]
        mean += pm.Normal("slope") * data["dose"].values
        mean += pm.Normal("any") * (data["dose"] > 0).values
        pm.Normal("obs", mean, 1, observed=data["y"])
    with pytest.raises(pb.ModelError, match=r"any of the columns \['patient', 'dose'\]"):
        pb.with_columns(original, data)
    theta = {"a": np.zeros(6), "slope": 0, "any": 1}
    for feature, expected in [(lambda d: d["dose"] > 0, [0, 1]), ("patient", [0, 0])]:
        compiled = compile_model(pb.with_columns(original, data, features={"any": feature}))
        rows = compiled.rows.read({"patient": ["p0"] * 2, "dose": [0, 2], "y": [0, 0]}, "the rows")
        inputs, output = compiled.reward._graph()
        arrays = (column.of(rows) for column in compiled.reward.columns)
        (found,) = Interpreted(inputs, [output])(compiled.layout.pack(theta), *arrays)
        assert found.tolist() == expected


def test_codes_that_two_columns_give_are_refused():
    data = patients().assign(dose=lambda d: d["patient"].str[1].astype(int) ** 2 + 0.5)
    with pm.Model() as model:
        mean = pm.Normal("a", shape=6)[data["dose"].factorize()[0]]
        pm.Normal("obs", mean, 1, observed=data["y"])
    with pytest.raises(pb.ModelError, match="any of the columns"):
        pb.with_columns(model, data)
    adopted = pb.with_columns(model, data, features={"a": "dose"})
    assert [each.name for each in adopted.data_vars] == ["y", "dose"]


def test_a_hinge_beyond_the_data_is_not_taken_for_zero():
    pipelines = [x_itself, lambda d: np.maximum(d["x"] - 5, 0)]
    with pytest.raises(pb.ModelError, match="never varies"):
        pb.with_columns(regression(DATA, *pipelines), DATA)
    model = pb.with_columns(regression(DATA, *pipelines), DATA, features={"b1": pipelines[1]})
    assert_follows(model, pipelines, DATA.assign(x=DATA["x"] + 5))


SPLINE = BSpline(np.r_[[-9] * 3, np.linspace(-9, 9, 4), [9] * 3], np.eye(6), 3)
MEAN, SD = DATA["x"].mean(), DATA["x"].std()
FEATURES = {
    "standardised": (lambda d: (d.x - d.x.mean()) / d.x.std(), lambda d: (d.x - MEAN) / SD),
    "by NumPy": (lambda d: d["x"].values / np.std(d["x"].values, ddof=1), lambda d: d.x / SD),
    "a frame": (
        lambda d: d[["x", "z"]] - d[["x", "z"]].mean(),
        lambda d: d[["x", "z"]] - DATA[["x", "z"]].mean(),
    ),
    "bumps": (lambda d: np.exp(-((d["x"].to_numpy()[:, None] - np.arange(3)) ** 2)), None),
    "powers": (lambda d: np.column_stack([d["x"] ** n for n in (2, 3)]), None),
    "an interaction": (lambda d: (d["town"] == "Oslo") * d["x"], None),
    "either flag": (lambda d: (d["x"] > 0) + (d["z"] > 0), None),
    "a mapping": (lambda d: d["town"].map({"Oslo": 1.5, "Bern": 2, "Riga": 4, "Cork": 8}), None),
    "dummies": (lambda d: pd.get_dummies(d["town"]), None),
    "a spline in SciPy": (lambda d: SPLINE(d["x"]), None),
}


@pytest.mark.parametrize("name", FEATURES)
def test_a_function_of_the_table_serves_new_rows(name):
    function, fixed = FEATURES[name]
    model = pb.with_columns(regression(DATA, function), DATA, features={"feature": function})
    compiled = pickle.loads(pickle.dumps(compile_model(model)))
    assert bool(compiled.python_ops) == ("SciPy" in name)
    assert_follows(compiled, [fixed or function], tables.survey(np.random.default_rng(1), 7))


@pytest.mark.slow
def test_a_basis_that_stays_in_python_finds_its_peak():
    def basis(table):
        return BSpline.design_matrix(table["x"], SPLINE.t, 3).toarray()  # It raises beyond ±9.

    data = pd.DataFrame({"x": np.linspace(-9, 9, 60)}).assign(y=lambda d: -((d.x - 2) ** 2) / 10)
    model = pb.with_columns(regression(data, basis), data, features={"b0": basis})
    bandit = pb.Bandit(model, pb.Box(x=(-9, 9)), "model", random_seed=1)
    assert bandit.ask().action["x"] == pytest.approx(2, abs=0.3)
    with pytest.raises(pb.ModelError, match="NaN"):
        bandit.ask(actions={"x": [10.0]})


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"b0": lambda d: d["x"].rank()}, "other values when it is alone"),
        ({"b0": lambda d: DATA["x"].rank()}, "other values when it is alone"),
        ({"b0": lambda d: d["x"].rank(), "other": square}, "when it is alone"),
        ({"b0": lambda d: d["w"]}, "must give numbers for each row"),
        ({"b0": "w"}, "'w' is not one of"),
        ({"b9": "x"}, "must name the variable"),
        ([square], "is a mapping"),
    ],
)
def test_a_bad_feature_is_refused(features, message):
    with pytest.raises(pb.PMBanditError, match=message):
        pb.with_columns(regression(DATA, lambda d: d["x"].rank()), DATA, features=features)


def test_a_feature_that_no_array_has_is_refused():
    with pytest.raises(pb.ModelError, match="gives the values of no array"):
        pb.with_columns(regression(DATA, x_itself), DATA, features={"b0": square})


STEPS = {
    "x": x_itself,
    "a copy of x": lambda d: d["x"] * 1.0,
    "z": lambda d: d["z"] + 0.0,
    "square": square,
    "cube": lambda d: d["x"] ** 3,
    "sign": lambda d: np.sign(d["x"]),
    "positive": lambda d: d["x"] > 0,
    "both positive": lambda d: (d["x"] > 0) & (d["z"] > 0),
    "product": lambda d: d["x"] * d["z"],
    "hinge": lambda d: np.maximum(d["x"] - 2, 0),
    "below nine": lambda d: d["z"] < 9,
    "dummy": lambda d: d["group"] == "a",
    "logarithm": lambda d: np.log1p(np.abs(d["z"])),
}
LEVELS = [[0, 1], [0.0, 1.0], [-1, 1], [-1.0, 0.0, 1.0], [1], [0.0], [0, 1, 2], [-2.0, 0.5, 3.0]]


def check_pipeline(seed, count, levels, names):
    """Return whether the model was taken. If so it must be right, with or without features=."""
    rng, pipelines = np.random.default_rng(seed), [STEPS[name] for name in names]
    data = pd.DataFrame(
        {n: rng.choice(LEVELS[at], count) for n, at in zip("xz", levels, strict=True)}
    )
    is_confounded = rng.random() < 0.5
    groups = np.where(data["x"] > 0 if is_confounded else rng.random(count) < 0.5, "a", "b")
    data = data.assign(group=groups, y=rng.normal(size=count))
    new = pd.DataFrame({name: rng.uniform(-5, 12, 9) for name in "xzy"})
    new["group"] = rng.choice(groups, 9)
    original = regression(data, *pipelines)
    stated = {f"b{place}": pipeline for place, pipeline in enumerate(pipelines)}
    assert_follows(pb.with_columns(original, data, features=stated), pipelines, new)
    try:
        assert_follows(pb.with_columns(original, data), pipelines, new)
    except pb.PMBanditError:
        return False
    return True


@settings(derandomize=True, deadline=None, max_examples=25)
@given(
    st.integers(0, 2**32),
    st.integers(3, 24),
    st.tuples(*[st.integers(0, len(LEVELS) - 1)] * 2),
    st.lists(st.sampled_from(sorted(STEPS)), min_size=1, max_size=3, unique=True),
)
def test_a_random_pipeline_is_refused_or_followed(seed, count, levels, names):
    check_pipeline(seed, count, levels, names)


def test_a_plain_pipeline_is_taken_and_a_trusting_matcher_is_caught(monkeypatch):
    assert check_pipeline(1, 24, (7, 7), ["a copy of x", "z"])
    monkeypatch.setattr(matching, "_FIXED_POINTS", ())
    with pytest.raises(AssertionError):
        check_pipeline(1, 24, (3, 7), ["cube"])
