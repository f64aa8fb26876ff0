import numpy as np
import pytest
import xarray as xr
from scipy import stats

import pmbandit as pb
from pmbandit.evaluation.verdict import Calibration
from pmbandit.plots.ranks import rank_curves


def leaves_band(ranks, draws, probability):
    curves = rank_curves(ranks, draws, probability)
    return np.any((curves.differences < curves.lower) | (curves.differences > curves.upper))


def test_curves_are_the_ecdf_less_the_uniform():
    curves = rank_curves(np.array([[[0, 0, 1, 3]]]), 3, 0.9)
    np.testing.assert_allclose(curves.levels, [0, 0.25, 0.5, 0.75, 1])
    np.testing.assert_allclose(curves.differences[0, 0], [0, 0.25, 0.25, 0, 0])


@pytest.mark.parametrize("draws", [3, 99])
def test_the_band_holds_all_uniform_curves_at_once_and_not_a_shifted_one(draws):
    rng = np.random.default_rng(0)
    alarms = sum(
        leaves_band(rng.integers(draws + 1, size=(2, 5, 200)), draws, 0.9) for _ in range(200)
    )
    assert alarms <= stats.binom.isf(1e-3, 200, 0.1)
    shifted = rng.binomial(draws, stats.norm.cdf(rng.normal(0.7, 1, size=(1, 1, 200))))
    assert leaves_band(shifted, draws, 0.99)


@pytest.mark.parametrize(("kind", "occasion"), [(0, "round 10"), (1, "first draw of round 10")])
def test_a_fault_is_named_where_it_is_worst(kind, occasion):
    values = np.random.default_rng(0).integers(20, size=(2, 2, 2, 100))
    values[kind, 1, 1] //= 2
    coords = {"round": [1, 10], "quantity": ["a", r"$\b$"], "trial": range(100)}
    ax = pb.plots.plot_ranks(Calibration(*(xr.DataArray(v, coords) for v in values), 19, 0))
    ax.figure.canvas.draw()
    assert len(ax.get_legend().get_texts()) == 2
    assert ax.lines[-1].get_label() == rf"\$\b\$, {occasion}"
    assert ax.lines[-1].get_ydata().max() == pytest.approx(0.5)
    with pytest.raises(pb.DataError, match="calibrate"):
        pb.plots.plot_ranks(values)
