"""`with_columns`, `pymc.dims`, Python ops, and forms of likelihood that users write."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.compile.ops import wrap_py
from scipy import special, stats

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.graphs.basic import Interpreted
from tests.gallery import GALLERY, tables
from tests.statistics import assert_moments

DATA = tables.survey(np.random.default_rng(0), 20)
X, Y = DATA["x"].values, DATA["y"].values
AT_THE_MEAN = stats.norm.logpdf(0)
slow = pytest.mark.slow


def regression(x, y=Y):
    with pm.Model() as model:
        pm.Normal("obs", pm.Deterministic("mu", pm.Normal("slope") * x), 1, observed=y)
    return model


def likelihood(model, theta, rows, reward=None):
    compiled = compile_model(model, reward)
    rows = compiled.rows.read(rows, "the rows")
    return compiled.likelihood.of_rows(compiled.layout.pack(theta)[None], rows)[0]


def test_the_result_is_an_ordinary_model_and_the_original_is_unchanged():
    example = GALLERY["linear"]
    names, model = list(example.original.named_vars), example.model
    assert list(example.original.named_vars) == names
    assert set(model.named_vars) == {"x", "y", "Intercept", "x_", "sigma", "y_"}
    assert np.array_equal(model["x"].get_value(), example.data["x"])
    model = pb.with_columns(regression(X), DATA)
    pm.set_data({"x": [1.0, 2], "y": [0.0, 0]}, model=model)
    assert Interpreted([], [model["obs"]])()[0].shape == (2,)


def test_plain_arrays_are_refused_with_the_call():
    with pm.Model() as half:
        pm.Normal("obs", pm.Normal("slope") * X, 1, observed=pm.Data("y", Y))
    for model in (regression(X), half):
        with pytest.raises(pb.ModelError, match=r"pb\.with_columns\(model, data\)"):
            pb.Bandit(model, {"x": [0.0]}, [])


def test_a_frozen_model_is_thawed():
    model = pb.with_columns(freeze_dims_and_data(pb.with_columns(regression(X), DATA)), DATA)
    assert likelihood(model, {"slope": 2}, {"x": [1], "y": [3]}) == pytest.approx(
        stats.norm.logpdf(1)
    )


@pytest.mark.parametrize(
    ("x", "y", "data", "message"),
    [
        ((X - 2) / 4, Y, DATA, r"used in \['mu'\], with \['slope'\].*\(d\['x'\] - 2\) / 4"),
        (X**3, Y, DATA, "rises or falls with 'x'"),
        (X * Y, Y, DATA, "equals no column.*features="),
        (X, np.exp(Y), DATA, "observed by 'obs'.*rises or falls with 'y'"),
        (X.copy(), Y, DATA.assign(copy=X), r"each of the columns \['x', 'copy'\]"),
        (X, Y, DATA[:10], "very table"),
        (np.where(X > 0, np.inf, X), Y, DATA, "equals no column"),
        (np.ones(20), Y, DATA.assign(days=1), r"never varies, nor do the columns \['days'\]"),
        (np.full(20, np.log(7)), Y, DATA.assign(days=7), "never varies"),
    ],
)
def test_an_array_that_matches_no_column_or_two_is_described(x, y, data, message):
    with pytest.raises(pb.ModelError, match=message):
        pb.with_columns(regression(x, y), data)


def test_a_pm_data_may_not_hide_other_values_under_a_columns_name():
    with pm.Model() as model:
        pm.Normal("obs", pm.Normal("slope") * pm.Data("x", (X - 2) / 4), 1, observed=Y)
    with pytest.raises(pb.ModelError, match="called 'x', but is not that column"):
        pb.with_columns(model, DATA)
    assert "x" not in pb.with_columns(model, DATA.assign(scaled=(X - 2) / 4)).named_vars


def test_a_column_with_gaps_is_matched():
    data = DATA.assign(x=DATA["x"].mask(X > 0))
    assert "x" in pb.with_columns(regression(data["x"].values), data).named_vars


def test_a_matrix_that_matches_in_part_leaves_no_idle_column():
    with pm.Model() as model:
        mean = pm.Data("design", np.c_[X, X**2]) @ pm.Normal("b", shape=2)
        pm.Normal("obs", mean, 1, observed=Y)
    assert [v.name for v in pb.with_columns(model, DATA).data_vars] == ["y", "design"]


def test_a_pm_data_settles_whether_ones_are_a_column():
    with pm.Model() as original:
        mean = pm.Normal("b") * np.ones(20) + pm.Data("days", np.ones(20))
        pm.Normal("obs", mean, 1, observed=Y)
    model = pb.with_columns(original, DATA.assign(days=1), features={"b": lambda d: 1})
    assert likelihood(model, {"b": 2}, {"days": [3], "y": [5]}) == pytest.approx(AT_THE_MEAN)


@pytest.mark.parametrize("dtype", ["int8", "int32", "float32"])
def test_narrow_types_match_and_do_not_cut_a_new_value(dtype):
    data = DATA.assign(price=np.arange(20) % 7 + (0.1 if dtype == "float32" else 0))
    model = pb.with_columns(regression(data["price"].to_numpy(dtype), Y.astype("float32")), data)
    rows = {"price": [300.5], "y": [601]}
    assert likelihood(model, {"slope": 2}, rows) == pytest.approx(AT_THE_MEAN)


@pytest.mark.parametrize(
    ("column", "codes", "coords", "label"),
    [
        (["A", "C"], [0, 2], ["A", "B", "C"], "B"),
        (["A"], [0], ["A", "B", "C"], "B"),
        (pd.Categorical(["C", "A"], ["C", "B", "A"]), [0, 2], range(3), "B"),
        ([1, 3], [0, 2], range(3), 2),
        ([2, 0], [0, 1], range(3), 0),  # The third level has no label, and the others keep theirs.
    ],
)
def test_a_level_may_have_no_rows(column, codes, coords, label):
    rows = np.arange(20) % len(codes)
    with pm.Model(coords={"level": coords}) as original:
        pm.Normal("obs", pm.Normal("mu", dims="level")[np.array(codes)[rows]], 1, observed=Y)
    model = pb.with_columns(original, {"arm": pd.Series(column)[rows].values, "y": Y})
    found = likelihood(model, {"mu": [0, 5, 0]}, {"arm": [label], "y": [5]})
    assert found == pytest.approx(AT_THE_MEAN)


def test_a_rating_may_take_a_value_that_no_row_has_and_a_count_is_no_label():
    data = DATA.assign(stars=np.resize([1, 2, 4], 20))
    with pm.Model() as rating:
        pm.Categorical("obs", pm.Dirichlet("p", np.ones(5)), observed=data["stars"] - 1)
    theta, rows = {"p": [0.1, 0.1, 0.3, 0.1, 0.4]}, {"stars": [3, 5]}
    assert np.exp(likelihood(pb.with_columns(rating, data), theta, rows)) == pytest.approx(
        [0.3, 0.4]
    )
    with pm.Model() as count:
        pm.Poisson("obs", pm.Exponential("rate", 1), observed=data["stars"] - 1)
    with pytest.raises(pb.ModelError, match=r"\(d\['stars'\] - 1\)"):
        pb.with_columns(count, data)


def test_a_column_may_be_both_codes_and_numbers_but_not_dates():
    data = DATA.assign(dose=np.resize([30, 10], 20))
    with pm.Model() as original:
        mean = pm.Normal("b") * data["dose"].values
        mean += pm.Normal("a", shape=2)[data["dose"].factorize()[0]]
        pm.Normal("obs", mean, 1, observed=Y)
    model, rows = pb.with_columns(original, data), {"dose": [10], "y": [25]}
    assert likelihood(model, {"a": [0, 5], "b": 2}, rows) == pytest.approx(AT_THE_MEAN)
    with pytest.raises(pb.ModelError, match=r"data.astype\({'day': str}\)"):
        pb.with_columns(original, {"day": pd.to_datetime(data["dose"]), "y": Y})


def test_a_truncated_outcome_takes_any_number_of_rows():
    data = pd.DataFrame({"seats": [4, 5, 6], "taken": [1, 3, 2]})
    with pm.Model() as original:
        base = pm.Poisson.dist(pm.Exponential("rate", 1))
        pm.Truncated("obs", base, upper=data["seats"].values, observed=data["taken"])
    found = likelihood(pb.with_columns(original, data), {"rate": 1}, {"seats": [1], "taken": [0]})
    assert found == pytest.approx(np.log(0.5))


def test_as_many_arms_as_rows_stay_arms():
    data = pd.DataFrame({"arm": [2, 0, 1], "y": [0.5, 1, 2], "size": [3.0, 4, 5]})
    with pm.Model() as original:
        means = pm.Normal("mu", shape=3) + np.array([3.0, 4, 5])
        pm.Normal("obs", means[data["arm"].values], 1, observed=data["y"].values)
    model, rows = pb.with_columns(original, data), {"arm": [1] * 5, "y": [5.0] * 5}
    assert likelihood(model, {"mu": [0, 1, 0]}, rows) == pytest.approx(AT_THE_MEAN)


def test_ids_that_were_recoded_are_labels_and_row_numbers_are_free():
    data = DATA.assign(shop=np.resize([101, 7, 55], 20))
    with pm.Model() as original:
        effects = pm.Normal("effects", shape=(3, 2))[
            np.unique(data["shop"], return_inverse=True)[1]
        ]
        mean = effects[np.arange(20), data["bought"].to_numpy(int)]
        pm.Normal("obs", mean, 1, observed=Y)
    model = pickle.loads(pickle.dumps(compile_model(pb.with_columns(original, data))))
    rows, theta = {"shop": [101, 7], "bought": [1, 0], "y": [5, 0]}, np.arange(6).reshape(3, 2)
    assert likelihood(model, {"effects": theta}, rows) == pytest.approx(AT_THE_MEAN)


def test_a_logp_may_index_by_a_column_that_it_closes_over():
    with pm.Model() as model:
        arm, mu = pm.Data("arm", [0, 1]), pm.Normal("mu", shape=3)
        pm.CustomDist(
            "obs", mu, logp=lambda y, mu: -((y - mu[arm]) ** 2), observed=pm.Data("y", Y[:2])
        )
    rows = {"arm": [2, 0, 0], "y": [1, 1, 3]}
    assert likelihood(model, {"mu": [0, 0, 4]}, rows, mu[arm]).tolist() == [-9, -1, -9]


def test_a_potential_may_add_sums():
    with pm.Model() as model:
        x, y, b, sd = pm.Data("x", X), pm.Data("y", Y), pm.Normal("b"), pm.HalfNormal("sd")
        pm.Potential(
            "rows", -((y - b * x) ** 2).sum() / sd**2 / 2 - y.shape[0] * pt.log(sd) + y.sum()
        )
    found = likelihood(model, {"b": 1, "sd": 2}, {"x": [1, 1], "y": [3, 1]}, b * x)
    assert found == pytest.approx([2.5 - np.log(2), 1 - np.log(2)])


@slow
def test_a_latent_a_row_may_have_an_initval():
    with pm.Model() as model:
        x, y, b = pm.Data("x", X), pm.Data("y", Y), pm.Normal("b")
        pm.Normal("obs", b * x + pm.Normal("z", shape=x.shape, initval=Y), 1, observed=y)
    bandit = pb.Bandit(model, [1.0], {"x": [1] * 8, "y": [2] * 8}, reward=b * x, random_seed=1)
    assert bandit.summary(draws=400)["mean"].item() == pytest.approx(1.6, abs=0.15)


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_a_dims_model_has_its_labels_and_its_density():
    dims = pytest.importorskip("pymc.dims")
    with pm.Model(coords={"row": range(20), "town": tables.TOWNS, "term": ["x", "z"]}) as model:
        town = dims.Data("place", np.zeros(20, int), dims="row")
        design = dims.Data("design", DATA[["x", "z"]].values, dims=("row", "term"))
        mean = dims.ZeroSumNormal("a", core_dims="town").isel(town=town)
        mean += design.dot(dims.Normal("b", dims="term"))
        dims.Normal("obs", mean, dims.HalfNormal("sd"), observed=dims.Data("y", Y, dims="row"))
    theta = {"a": [1, -1, 2, -2], "b": [1, 10], "sd": 2}
    rows = {"place": ["Riga"], "x": [1], "z": [2], "y": [25]}
    for reward in (None, -mean):
        assert likelihood(model, theta, rows, reward) == pytest.approx(stats.norm.logpdf(2, 0, 2))


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("hold", [pt.as_tensor, lambda days: pm.Data("days", days)])
def test_a_python_op_may_take_whole_numbers(dtype, hold):
    data = DATA.assign(days=np.arange(20, dtype=dtype) % 4)
    with pm.Model() as model:
        days = hold(data["days"].values)

        @wrap_py(itypes=[pt.dscalar, pt.TensorType(days.dtype, (None,))], otypes=[pt.dvector])
        def total(rate, days):
            return np.array([sum(rate**day for day in range(count)) for count in days], float)

        pm.Normal("obs", total(pm.Normal("rate"), days), 1, observed=pm.Data("y", Y))
    for each in [pb.with_columns(model, data), *[model] * (days in model.data_vars)]:
        assert likelihood(each, {"rate": 2}, {"days": [5], "y": [31]}) == pytest.approx(AT_THE_MEAN)
        with pytest.raises(pb.DataError, match="whole"):
            likelihood(each, {"rate": 2}, {"days": [0.5], "y": [0]})


def simulated(failure=None):
    @wrap_py(itypes=[pt.dscalar, pt.dvector], otypes=[pt.dvector])
    def simulator(rate, x):
        if failure and rate > 0.8:
            raise failure
        return np.tanh(rate * x)

    with pm.Model() as model:
        mean = simulator(pm.Normal("rate"), pm.Data("x", X))
        pm.Normal("obs", mean, 1, observed=pm.Data("y", Y))
    return model


@slow
def test_a_python_simulator_without_a_gradient_gives_right_draws():
    bandit = pb.Bandit(simulated(), pb.Box(x=(-1, 1)), "model", random_seed=1)
    assert "simulator can only run at Python's speed" in bandit.sampler_reason
    grid = np.linspace(-5, 5, 2001)
    errors = Y - np.tanh(grid[:, None] * X)
    weights = special.softmax(-(grid**2) / 2 - (errors**2).sum(axis=1) / 2)
    mean = weights @ grid
    draws = [decision.theta["rate"] for decision in bandit.ask_batch(300, actions=[1.0])]
    assert_moments(draws, mean, np.sqrt(weights @ (grid - mean) ** 2))
    assert abs(bandit.ask().action["x"]) == pytest.approx(1, abs=1e-4)


@slow
def test_what_a_simulator_raises_is_not_lost():
    with pytest.warns(pb.SamplerWarning, match="raised ZeroDivisionError"):
        bandit = pb.Bandit(simulated(ZeroDivisionError), [1.0], "model", random_seed=1)
    with pytest.warns(pb.SamplerWarning, match="raised ZeroDivisionError"):
        bandit.ask_batch(20, draws=10)
    with pytest.raises(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
        pb.Bandit(simulated(KeyboardInterrupt), [1.0], "model", random_seed=1)
