import dataclasses

import numpy as np
import pymc as pm
import pytensor
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

from pmbandit.errors import ModelError
from pmbandit.priors import fourier, gaussian_process
from pmbandit.priors.gaussian import DEFAULT_LENGTHSCALE_RANGE

CORRELATION = {
    "expquad": lambda r: np.exp(-(r**2) / 2),
    "matern52": lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r),
}
DOMAIN = np.array([(4.0, 14.0), (-1.0, 0.0), (100.0, 400.0)])
VARIABLES = ("f_weights", "f_amplitude", "f_lengthscale")


def one_dimensional(rows=(), **options):
    with pm.Model() as model:
        x = pm.Data("x", np.array(rows, dtype=float))
        gaussian_process("f", x, domain=(0, 10), **options)
    return model


def correlation_error(evaluate, kernel, dimensions):
    """The largest error over corners and inner points, and over the range of lengthscales."""
    lower, upper = DOMAIN[:dimensions].T
    unit = np.random.default_rng(0).uniform(-0.2, 1.2, (60, dimensions)).clip(0, 1)
    points = lower + unit * (upper - lower)
    with pm.Model() as model:
        x = pm.Data("x", np.zeros((0, dimensions)))
        f = gaussian_process("f", x, domain=DOMAIN[:dimensions], kernel=kernel)
    # The process is linear in its weights, so its Jacobian is a root of its covariance.
    weights = model["f_weights"]
    row_of_root = evaluate(model, pytensor.grad(f[0], weights), *VARIABLES)
    errors = []
    for share in np.geomspace(*DEFAULT_LENGTHSCALE_RANGE[dimensions], 3):
        lengthscale = share * (upper - lower)
        root = []
        for point in points:
            x.set_value(point[None])
            root.append(row_of_root(np.zeros(weights.type.shape), 3.0, lengthscale.squeeze()))
        correlation = np.inner(root, root) / 9
        np.testing.assert_allclose(np.diag(correlation), 1)
        exact = CORRELATION[kernel](cdist(points / lengthscale, points / lengthscale))
        errors.append(np.abs(correlation - exact).max())
    return max(errors)


@pytest.mark.parametrize("kernel", CORRELATION)
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_covariance_matches_the_kernel(evaluate, kernel, dimensions):
    assert correlation_error(evaluate, kernel, dimensions) < 0.03


@pytest.mark.parametrize(
    "bug",
    [{"reach": 1.0}, {"bandwidth": lambda _: 1.0}, {"log_spectrum": lambda square, _: -square}],
    ids=["short period", "few frequencies", "wrong spectrum"],
)
def test_covariance_check_sees_planted_bugs(evaluate, monkeypatch, bug):
    broken = dataclasses.replace(fourier.KERNELS["expquad"], **bug)
    monkeypatch.setitem(fourier.KERNELS, "expquad", broken)
    assert correlation_error(evaluate, "expquad", 1) > 0.05


def test_sd_is_the_amplitude_and_gradients_are_finite_at_any_lengthscale(evaluate):
    model = one_dimensional([0.0])
    gradients = pytensor.grad(model["f"][0], [model[name] for name in VARIABLES])
    gradient = evaluate(model, gradients, *VARIABLES)

    @settings(derandomize=True, deadline=None, max_examples=50, database=None)
    @given(st.floats(0, 10), st.floats(0.01, 100), st.floats(-12, 12))
    def check(point, amplitude, log_lengthscale):
        model["x"].set_value(np.array([point]))
        weights = np.ones(model["f_weights"].type.shape)
        root, *others = gradient(weights, amplitude, np.exp(log_lengthscale))
        assert np.linalg.norm(root) == pytest.approx(amplitude)
        assert np.isfinite(others).all()

    check()


def test_a_row_depends_on_neither_placeholders_nor_other_rows(evaluate):
    points = np.array([-0.01, 0.0, 3.0, 10.0, 10.01])
    results = []
    for placeholders, batches in [((), [points]), ((4, 5), [points[:0], *points[:, None]])]:
        model = one_dimensional(placeholders)
        f = evaluate(model, model["f"], *VARIABLES)
        weights = np.random.default_rng(1).normal(size=model["f_weights"].type.shape)
        values = []
        for batch in batches:
            model["x"].set_value(batch)
            values.extend(f(weights, 1.0, 2.0))
        results.append(values)
    np.testing.assert_allclose(*results)
    assert np.isnan(results[0]).tolist() == [True, False, False, False, True]


def test_columns_and_own_hyperparameters_equal_a_matrix_and_fixed_ones(evaluate):
    points = np.array([[5.0, -0.5], [13.0, -0.1], [13.0, 0.1]])
    with pm.Model() as model:
        columns = [pm.Data("a", points[:, 0]), pm.Data("b", points[:, 1])]
        own = gaussian_process(
            "own",
            columns,
            domain=DOMAIN[:2],
            amplitude=pm.HalfNormal("amplitude"),
            lengthscale=pm.LogNormal("lengthscale"),
            lengthscale_range=(2, 2 + 1e-12),
        )
        fixed = gaussian_process("fixed", points, domain=DOMAIN[:2], amplitude=3, lengthscale=2)
    names = ["amplitude", "lengthscale", "own_weights", "fixed_weights"]
    assert [variable.name for variable in model.free_RVs] == names
    weights = np.random.default_rng(2).normal(size=model["own_weights"].type.shape)
    values = evaluate(model, [own, fixed], *names)(3.0, 2.0, weights, weights)
    np.testing.assert_allclose(*values)
    assert np.isnan(values[0]).tolist() == [False, False, True]


def test_default_lengthscale_has_95_percent_in_its_range(evaluate):
    model = one_dimensional(lengthscale_range=(2, 7))
    mass = evaluate(model, pm.math.exp(pm.logcdf(model["f_lengthscale"], np.array([2.0, 7.0]))))()
    np.testing.assert_allclose(mass, stats.norm.cdf([-1.96, 1.96]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domain": (1, 1)}, "lower < upper"),
        ({"domain": (0, np.inf)}, "finite"),
        ({"domain": [(0, 1)] * 4}, "three dimensions"),
        ({"domain": [(0, 1)] * 2}, "1 column"),
        ({"kernel": "Matern52"}, "nearest match is 'matern52'"),
        ({"amplitude": -1}, "amplitude"),
        ({"lengthscale": 0}, "positive"),
        ({"lengthscale": 1e-9}, "basis functions"),
        ({"lengthscale": pm.LogNormal.dist()}, "Pass lengthscale_range"),
        ({"lengthscale": 1, "lengthscale_range": (1, 2)}, "leave out"),
        ({"lengthscale_range": (0, 2)}, "positive"),
    ],
)
def test_bad_arguments_leave_the_model_unchanged(options, message):
    with pm.Model() as model:
        x = pm.Data("x", np.zeros(0))
        with pytest.raises(ModelError, match=message):
            gaussian_process("f", x, **{"domain": (0, 1), **options})
    assert list(model.named_vars) == ["x"]


def test_matrix_of_the_wrong_width_is_refused():
    with pm.Model(), pytest.raises(ModelError, match="3 column"):
        gaussian_process("f", pm.Data("x", np.zeros((0, 3))), domain=DOMAIN[:2])
