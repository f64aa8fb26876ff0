"""A kernel that is read from a graph agrees with PyMC's own, whatever its class."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings, strategies as st
from pymc.gp import cov
from scipy import stats

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.graphs.basic import Interpreted

KERNELS = {
    "ExpQuad": lambda: cov.ExpQuad(2, ls=[0.5, 2.0]),
    "RatQuad": lambda: cov.RatQuad(2, alpha=1.5, ls=0.7),
    "Matern": lambda: cov.Matern52(2, 0.7) + cov.Matern32(2, 1.0) * cov.Matern12(2, 3.0),
    "Exponential": lambda: 2.5 * cov.Exponential(2, ls_inv=2.0) + 0.3,
    "Cosine": lambda: cov.Cosine(2, 1.3, active_dims=[0]),
    "Periodic": lambda: cov.Periodic(2, period=1.7, ls=0.8),
    "WrappedPeriodic": lambda: cov.WrappedPeriodic(cov.Matern52(2, 0.8), period=1.7),
    "Circular": lambda: cov.Circular(2, period=4.0, active_dims=[0]),
    "Linear": lambda: cov.Linear(2, c=0.5) * cov.Constant(0.5),
    "Polynomial": lambda: cov.Polynomial(2, c=0.1, d=3, offset=1.0),
    "power": lambda: cov.Matern32(2, 1.0) ** 2,
    "Coregion": lambda: cov.Coregion(2, W=np.c_[[1, 0.5, -1]], kappa=np.ones(3), active_dims=[1]),
    "Gibbs": lambda: cov.Gibbs(2, lambda x, *_: 0.5 + x**2, active_dims=[0]),
    "WarpedInput": lambda: cov.WarpedInput(2, cov.ExpQuad(2, 0.5), lambda x, *_: pt.tanh(x)),
    "ScaledCov": lambda: cov.ScaledCov(2, cov.ExpQuad(2, 0.5), lambda x, *_: 1 + x[:, 0]),
}
NOISES = {
    "plain": lambda: 0.3,
    "two": lambda: cov.Linear(2, c=0.0) * cov.WhiteNoise(0.2) + cov.WhiteNoise(0.3),
    "scaled": lambda: KERNELS["ScaledCov"]() * cov.WhiteNoise(0.3),
    "by group": lambda: KERNELS["Coregion"]() * cov.WhiteNoise(0.3),
}


def marginal(kernel, sigma=0.3):
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros((0, 2))), pm.Data("y", np.zeros(0))
        mean = pm.gp.mean.Linear(np.array([0.5, -1.0]), 2.0)
        pm.gp.Marginal(mean_func=mean, cov_func=kernel).marginal_likelihood("f", x, y, sigma=sigma)
    return model


def assert_agrees(kernel, sigma, seed):
    rng, model = np.random.default_rng(seed), compile_model(marginal(kernel, sigma))
    x, anchors = (np.c_[rng.uniform(0, 2, n), rng.integers(3, size=n)] for n in (5, 3))
    weights, y = rng.normal(size=3), rng.normal(size=5)
    noise = sigma if callable(sigma) else cov.WhiteNoise(sigma)
    between, white = Interpreted([], [kernel(x, anchors), noise(x)])()
    means = x @ [0.5, -1.0] + 2.0 + between @ weights
    theta = model.layout.pack({"f_anchors": np.c_[weights, anchors]})
    np.testing.assert_allclose(
        model.likelihood.of_rows(theta[None], model.rows.read({"x": x, "y": y}, "rows"))[0],
        stats.norm.logpdf(y, means, np.sqrt(white.diagonal() + 1e-6)),
        rtol=1e-7,
    )


@pytest.mark.parametrize("name", KERNELS)
def test_each_kernel(name):
    assert_agrees(KERNELS[name](), 0.3, seed=1)


@pytest.mark.parametrize("name", NOISES)
def test_each_kind_of_noise(name):
    assert_agrees(KERNELS["ExpQuad"](), NOISES[name](), seed=2)


@settings(derandomize=True, deadline=None, max_examples=6)
@given(st.lists(st.sampled_from([*KERNELS]), min_size=3, max_size=3), st.integers(0, 2**32))
def test_sums_and_products(names, seed):
    first, second, third = (KERNELS[name]() for name in names)
    assert_agrees(first * second + third, 0.3, seed)


def test_a_planted_swap_of_the_two_sides_is_caught(monkeypatch):
    from pmbandit.model.processes import rewriting

    def squared(covariance, down, across, kernel=rewriting.kernel):
        return kernel(covariance, down, {name: value**2 for name, value in across.items()})

    monkeypatch.setattr(rewriting, "kernel", squared)
    with pytest.raises(AssertionError):
        assert_agrees(KERNELS["ExpQuad"](), 0.3, seed=1)


def latent(kernel, x, **options):
    return pm.gp.Latent(cov_func=kernel).prior("f", x, **options)


@pytest.mark.parametrize(
    ("process", "message"),
    [
        (lambda x: latent(cov.ExpQuad(1, 1.0) + cov.WhiteNoise(0.5), x), "white noise.*likelihood"),
        (lambda x: latent(cov.ExpQuad(1, 1.0), x) * pm.Bernoulli("on", 0.5), "'on' is discrete"),
        (lambda x: latent(cov.ExpQuad(1, 1.0), x - x.mean()), "couples the rows"),
        (lambda x: pm.Normal("each", latent(cov.ExpQuad(1, 1.0), x)), "'each' reads the Gaussian"),
        (lambda x: pm.gp.TP(scale_func=cov.ExpQuad(1, 1.0), nu=4).prior("f", x), "gp.Latent"),
    ],
)
def test_what_has_no_value_at_a_new_row_is_refused(process, message):
    with pm.Model() as model:
        x, y = pm.Data("x", np.linspace(0, 1, 4)), pm.Data("y", np.zeros(4))
        pm.Normal("obs", process(x[:, None]), 1, observed=y)
    with pytest.raises(pb.ModelError, match=message):
        compile_model(model)
