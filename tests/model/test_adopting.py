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
        ((X - 2) / 4, Y, DATA, r"used in \['mu'\], with \['slope'\].*is \(x - 2\) / 4.*assign"),
        (X**3, Y, DATA, "rises or falls with 'x'"),
        (X * Y, Y, DATA, "equals no column.*basis"),
        (X, np.exp(Y), DATA, "observed by 'obs'.*rises or falls with 'y'"),
        (X, Y, DATA.assign(copy=X), r"each of the columns \['x', 'copy'\]"),
        (X, Y, DATA[:10], "very table"),
    ],
)
def test_an_array_that_matches_no_column_or_two_is_described(x, y, data, message):
    with pytest.raises(pb.ModelError, match=message):
        pb.with_columns(regression(x, y), data)


def test_as_many_arms_as_rows_stay_arms():
    data = pd.DataFrame({"arm": [2, 0, 1], "y": [0.5, 1, 2], "size": [3.0, 4, 5]})
    with pm.Model() as original:
        means = pm.Normal("mu", shape=3) + np.array([3.0, 4, 5])
        pm.Normal("obs", means[data["arm"].values], 1, observed=data["y"].values)
    model, rows = pb.with_columns(original, data), {"arm": [1] * 5, "y": [5.0] * 5}
    assert likelihood(model, {"mu": [0, 1, 0]}, rows) == pytest.approx(stats.norm.logpdf(0))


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
    assert likelihood(model, {"effects": theta}, rows) == pytest.approx(stats.norm.logpdf(0))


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
        pb.Bandit(simulated(ZeroDivisionError), [1.0], "model", random_seed=1)
    with pytest.raises(KeyboardInterrupt), warnings.catch_warnings(action="ignore"):
        pb.Bandit(simulated(KeyboardInterrupt), [1.0], "model", random_seed=1)
