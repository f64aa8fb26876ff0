import numpy as np
import pymc as pm
import pytensor
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import approx_fprime

from pmbandit.errors import ModelError
from pmbandit.priors import smooth, smooth_function

GRID = np.linspace(0, 1, 101)


def build(rows=GRID, **options):
    with pm.Model() as model:
        smooth_function("f", pm.Data("x", rows), **options)
    return model


def draw(evaluate, count, *, spread=1.0, **options):
    model = build(**options)
    f = evaluate(model, model["f"], "f_weights")
    weights = np.random.default_rng(0).normal(size=(count, *model["f_weights"].type.shape))
    return np.array([f(spread * row) for row in weights])


def usage(values, ceiling, smoothness, lipschitz):
    """The share of each limit that each draw uses: the range, then each Lipschitz constant.

    A k-th divided difference is an average of the k-th derivative, so it obeys the same limit.
    Differencing magnifies rounding, for which each value is allowed 1e-8 of the ceiling.
    """
    parts = [(values - ceiling / 2, ceiling / 2)]
    parts += [(np.diff(values, k), lipschitz * GRID[1] ** k) for k in range(1, smoothness + 2)]
    return np.array(
        [
            (np.abs(part).max(axis=1) - 2**k * 1e-8 * ceiling) / limit
            for k, (part, limit) in enumerate(parts)
        ]
    )


def test_every_draw_is_in_the_class(evaluate):
    @settings(derandomize=True, deadline=None, max_examples=25, database=None)
    @given(
        ceiling=st.floats(0.1, 10),
        smoothness=st.integers(0, smooth.MOST_SMOOTHNESS),
        lipschitz=st.sampled_from([0.5, 5, 100, 1e4, 1e8]),
        pieces=st.integers(1, smooth.MOST_PIECES),
        spread=st.sampled_from([1, 1e3]),
    )
    def check(pieces, spread, **limits):
        values = draw(evaluate, 20, spread=spread, pieces=pieces, **limits)
        assert usage(values, **limits).max() <= 1

    check()


@pytest.mark.parametrize("bug", ["no range", "no last derivative"])
def test_class_check_sees_planted_bugs(evaluate, monkeypatch, bug):
    limits = {"ceiling": 1, "smoothness": 1, "lipschitz": 60}
    right = smooth._limits
    kept = {"no range": np.r_[[0.5] * 14, [1] * 25], "no last derivative": np.arange(39) < 27}[bug]
    monkeypatch.setattr(smooth, "_limits", lambda *args: right(*args) * kept[:, None])
    assert usage(draw(evaluate, 50, **limits), **limits).max() > 1.1


@pytest.mark.parametrize(("smoothness", "lipschitz"), [(0, 10), (1, 200), (2, 4000)])
def test_draws_are_rich(evaluate, smoothness, lipschitz):
    limits = {"ceiling": 1, "smoothness": smoothness, "lipschitz": lipschitz}
    values = draw(evaluate, 400, **limits)
    peaks = (np.diff(np.sign(np.diff(values))) < 0).sum(axis=1)
    assert np.mean(peaks >= 2) > 0.6
    assert np.mean(values.argmax(axis=1) % 100 > 0) > 0.5
    assert np.median(usage(values, **limits)[-1]) > 0.6
    assert np.median(np.ptp(values, axis=1)) > 0.4


@pytest.mark.parametrize("smoothness", [0, 2])
def test_gradients_match_finite_differences(evaluate, smoothness):
    # The points include both ends and a knot.
    points = np.array([0, 0.3, 0.5, 1])
    model = build(points, ceiling=1, smoothness=smoothness, lipschitz=20, pieces=4)
    total = model["f"].sum()
    f = evaluate(model, model["f"], "f_weights")
    gradients = pytensor.grad(total, [model["f_weights"], model["x"]])
    weights = np.random.default_rng(1).normal(size=5 + smoothness)
    by_weights, by_x = evaluate(model, gradients, "f_weights")(weights)
    np.testing.assert_allclose(by_weights, approx_fprime(weights, lambda w: f(w).sum()), atol=1e-5)
    before, step = f(weights), np.array([1, 1, 1, -1]) * 1e-7
    model["x"].set_value(points + step)
    np.testing.assert_allclose(by_x, (f(weights) - before) / step, atol=1e-5)


def test_rows_are_independent_and_nan_outside(evaluate):
    model = build(np.zeros(0), ceiling=1, smoothness=1, lipschitz=20, pieces=4)
    f = evaluate(model, model["f"], "f_weights")
    weights = np.arange(6.0)
    assert f(weights).shape == (0,)
    model["x"].set_value(np.array([0.4]))
    alone = f(weights)[0]
    model["x"].set_value(np.array([-0.01, 0.4, 1.01]))
    np.testing.assert_allclose(f(weights), [np.nan, alone, np.nan])


@pytest.mark.parametrize(
    "bad",
    [{"ceiling": 0}, {"lipschitz": np.inf}, {"smoothness": 1.5}, {"smoothness": 5}, {"pieces": 65}],
)
def test_bad_arguments_are_named(bad):
    with pytest.raises(ModelError, match=next(iter(bad))):
        build(**{"ceiling": 1, "smoothness": 1, "lipschitz": 1, **bad})
