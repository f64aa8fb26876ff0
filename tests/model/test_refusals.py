"""Models that would silently mean something else are refused, with the rewrite."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data

import pmbandit as pb
from pmbandit.model import compile_model

ROWS = np.array([0.1, 0.5, 0.9])


def regression(write, **data):
    """Build a model from `write(x, y, beta)`, which may return a reward."""
    with pm.Model() as model:
        x, y = pm.Data("x", data.get("x", ROWS)), pm.Data("y", data.get("y", ROWS))
        reward = write(x, y, pm.Normal("beta"))
    return model, None if reward in model.observed_RVs else reward


def observe(mu, y, **options):
    return pm.Normal("obs", mu, 1, observed=y, **options)


REFUSED = {
    "reward reads the observed variable": (
        lambda x, y, b: x * observe(b * x, y),
        "reads the outcome 'obs'.*price \\* p",
    ),
    "reward reads the outcome column": (
        lambda x, y, b: (observe(b * x, y), x * y)[1],
        "reads the outcome 'y'",
    ),
    "scalar reward": (lambda x, y, b: (observe(b * x, y), b)[1], "one value a row"),
    "vector reward": (
        lambda x, y, b: (observe(b * x, y), pt.stack([b * x, x], axis=1))[1],
        "one number a row",
    ),
    "foreign reward": (
        lambda x, y, b: (observe(b * x, y), x * pm.Normal.dist())[1],
        "not part of this model",
    ),
    "centred": (lambda x, y, b: observe(b * (x - x.mean()), y), "couples the rows.*fixed numbers"),
    "scaled by the maximum": (lambda x, y, b: observe(b * x / x.max(), y), "couples the rows"),
    "cumulative": (lambda x, y, b: observe(b * pt.cumsum(x), y), "couples the rows"),
    "reversed": (lambda x, y, b: observe(b * x[::-1], y), "couples the rows"),
    "row number": (lambda x, y, b: observe(b * x + pt.arange(x.shape[0]), y), "couples the rows"),
    "row count": (lambda x, y, b: observe(b * x / x.shape[0], y), "couples the rows"),
    "minibatch scaling": (
        lambda x, y, b: (observe(b * x, y, total_size=100), b * x)[1],
        "couples the rows",
    ),
    "data in the prior": (
        lambda x, y, b: observe(pm.Normal("mu", y.mean()) + b * x, y),
        "prior of 'mu' reads 'y'",
    ),
    "row count in the prior": (
        lambda x, y, b: observe(pm.Normal("mu", 0, x.shape[0]) + b * x, y),
        "depends on the number of rows",
    ),
    "plain observed array": (
        lambda x, y, b: observe(b * x, ROWS),
        "observes fixed values.*pm.Data",
    ),
    "plain predictor array": (lambda x, y, b: observe(b * ROWS, y), "every per-row array"),
    "fixed shape": (lambda x, y, b: observe(b * x, y, shape=3), r"shape=len\(y\)"),
    "no outcome": (lambda x, y, b: b * x, "no outcome"),
    "two observed variables": (
        lambda x, y, b: (observe(b * x, y), pm.Normal("other", b, observed=x))[0],
        "2 observed variables.*reward=",
    ),
    "transformed outcome": (lambda x, y, b: observe(b * x, pt.log(y)), "not the mean outcome"),
    "mean known to be wrong": (
        lambda x, y, b: pm.Rice("obs", nu=pt.exp(b * x), sigma=1, observed=y),
        "no formula.*reward=",
    ),
    "no mean": (
        lambda x, y, b: pm.Censored(
            "obs", pm.Cauchy.dist(b * x, 1), lower=0, upper=None, observed=y
        ),
        "no formula",
    ),
}


@pytest.mark.parametrize(("write", "message"), REFUSED.values(), ids=REFUSED)
def test_refused_with_the_rewrite(write, message):
    with pytest.raises(pb.ModelError, match=message):
        compile_model(*regression(write))


def test_frozen_data_is_refused():
    model, _ = regression(lambda x, y, b: observe(b * x, y))
    with pytest.raises(pb.ModelError, match="with_columns"):
        compile_model(freeze_dims_and_data(model))


def test_an_outcome_column_never_broadcasts_against_a_flat_predictor():
    model, _ = regression(lambda x, y, b: observe(b * x, y), x=np.zeros(1), y=np.zeros((1, 1)))
    with pytest.raises(pb.ModelError, match="same shape"):
        compile_model(model)


def test_wrong_arguments_are_named():
    model, _ = regression(lambda x, y, b: observe(pm.Deterministic("mean", b * x), y))
    with pytest.raises(pb.ModelError, match="nearest match is 'mean'"):
        compile_model(model, "Mean")
    with pytest.raises(pb.ModelError, match="name or a tensor"):
        compile_model(model, lambda theta: theta)
    with pytest.raises(pb.ModelError, match=r"Expected a pm\.Model"):
        compile_model({"model": model})


def hsgp_regression(inputs, is_linearised=False):
    def write(x, y, beta):
        width = inputs(x).eval(mode="FAST_COMPILE").shape[1]
        gp = pm.gp.HSGP(m=[3] * width, c=1.5, cov_func=pm.gp.cov.ExpQuad(width, 1.0))
        if not is_linearised:
            return observe(beta + gp.prior("f", X=inputs(x)), y)
        basis, scales = gp.prior_linearized(inputs(x))
        return observe(beta + basis @ (scales * pm.Normal("weights", shape=3)), y)

    return regression(write, x=np.array([4.0, 4.5, 5.0]))[0]


@pytest.mark.parametrize(
    ("inputs", "is_linearised"),
    [
        (lambda x: x[:, None], False),
        (lambda x: x[:, None], True),
        (lambda x: (x[:, None] - np.ones(1)) / 2, False),
        (lambda x: pt.stack([x, pt.log(x)], axis=1), False),
    ],
)
def test_hsgp_is_refused_outside_the_rows_that_it_was_built_on(inputs, is_linearised):
    model = hsgp_regression(inputs, is_linearised)
    pb.Bandit(model, pb.Box(x=(4, 5)), [])
    with pytest.raises(pb.ModelError, match="span the whole domain"):
        pb.Bandit(model, pb.Box(x=(0, 10)), [])


def test_hsgp_is_refused_if_rows_within_the_range_give_an_input_beyond_its_own():
    model = hsgp_regression(lambda x: (x + 5 * pt.sin(2 * np.pi * x))[:, None])
    with pytest.raises(pb.ModelError, match="other rows of"):
        compile_model(model)


def test_hsgp_is_refused_once_its_rows_were_replaced():
    model = hsgp_regression(lambda x: x[:, None])
    pm.set_data({"x": [0.0, 5.0, 10.0]}, model=model)
    with pytest.raises(pb.ModelError, match="other rows than 'x' now holds"):
        pb.Bandit(model, pb.Box(x=(0, 10)), [])


def test_other_waves_have_no_domain():
    def write(x, y, beta):
        return observe(pt.sin((x[:, None] - np.full(1, 0.5)) * np.arange(3)).sum(1) * beta, y)

    assert compile_model(regression(write)[0]).schema.columns[0].domain is None


def test_a_computed_index_is_checked_in_rows():
    with pm.Model() as model:
        arm, segment = pm.Data("arm", np.zeros(0, int)), pm.Data("segment", np.zeros(0, int))
        observe(pm.Normal("mu", shape=6)[2 * arm + segment], pm.Data("y", np.zeros(0)))
    for arm, segment, index in [(2, 2, 6), (0, -1, -1), (10**9, 0, 2 * 10**9)]:
        with pytest.raises(pb.DataError, match=f"row 1 of the history.*the index {index}"):
            pb.Bandit(model, history={"arm": [0, arm], "segment": [0, segment], "y": [0, 0]})
