import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings, strategies as st
from scipy import stats

import pmbandit as pb
from pmbandit import theory
from pmbandit.plots.regret_data import regret_curves
from tests import models


def result(trials=8, horizon=20, policies=("a", "b")):
    values = np.random.default_rng(0).exponential(size=(len(policies), trials, horizon))
    coords = {"policy": list(policies), "round": np.arange(horizon)}
    return xr.Dataset({"regret": (("policy", "trial", "round"), values)}, coords)


def band_at_end(ax):
    x, y = ax.collections[0].get_paths()[0].vertices.T
    return y[x == x.max()].min(), y[x == x.max()].max()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 3000), st.booleans())
def test_thinning_loses_no_regret(horizon, log):
    regret = result(3, horizon, ["a"]).regret
    options = {"band": None, "probability": 0.9, "log": log}
    (total,) = regret_curves(regret, cumulative=True, **options)
    (each,) = regret_curves(regret, cumulative=False, **options)
    assert (total.rounds[0], total.rounds[-1]) == (1, horizon)
    np.testing.assert_allclose(total.mean, regret.values[0].mean(0).cumsum()[total.rounds - 1])
    np.testing.assert_allclose((each.mean * np.diff(each.rounds, prepend=0)).cumsum(), total.mean)


def test_the_bands_are_a_t_interval_and_quantiles():
    data = result()
    totals = data.regret.values[0].sum(axis=1)
    interval = stats.ttest_1samp(totals, 0).confidence_interval(0.8)
    np.testing.assert_allclose(band_at_end(pb.plot_regret(data, probability=0.8)), interval)
    spread = band_at_end(pb.plot_regret(data, band="spread", probability=0.5))
    np.testing.assert_allclose(spread, np.quantile(totals, [0.25, 0.75]))


def test_posterior_draws_get_a_credible_band():
    bandit = pb.Bandit(models.beta_arms(), {"arm": [0, 1, 2]}, random_seed=0)
    with pytest.raises(pb.DataError, match="at least one round"):
        pb.plot_regret(bandit.regret())
    for _ in range(4):
        bandit.tell(bandit.ask(), 1)
    regret = bandit.regret()
    expected = np.quantile(regret.sum("round"), [0.025, 0.975])
    np.testing.assert_allclose(band_at_end(pb.plot_regret(regret)), expected)
    assert not pb.plot_regret(bandit.regret({"p": [0.1, 0.2, 0.3]})).collections


def test_selections_are_drawn_on_the_given_axes():
    data, (_, ax) = result(), plt.subplots()
    assert pb.plot_regret(data.isel(policy=1, trial=2), ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), data.regret.values[1, 2].cumsum())
    assert legend(ax) == ["b"]


def test_failed_trials_are_counted_in_the_legend():
    data = result()
    data.regret[0, 3, 5:] = data.regret[1] = np.nan
    ax = pb.plot_regret(data)
    assert legend(ax) == ["a (7 of 8 trials)", "b (0 of 8 trials)"]
    kept = np.delete(data.regret.values[0], 3, axis=0)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), kept.mean(axis=0).cumsum())


def test_names_stay_text():
    ax = pb.plot_regret(result(policies=[r"$\oops$", "_hidden"]))
    ax.figure.canvas.draw()
    assert legend(ax) == [r"\$\oops\$", " _hidden"]


def test_zero_regret_on_log_axes_draws_without_a_warning():
    ax = pb.plot_regret(result() * 0, log=True)
    ax.figure.canvas.draw()
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "linear")


def test_a_bound_keeps_its_height_and_a_rate_is_anchored():
    bound, rate = theory.finite_action_bound(3), theory.smooth_lower_rate(0)
    ax = pb.plot_regret(result(), log=True, overlay=[bound, rate])
    first, _, drawn_bound, drawn_rate = ax.lines
    rounds = np.arange(1, 21)
    np.testing.assert_allclose(drawn_bound.get_ydata(), bound(rounds))
    expected = first.get_ydata()[-1] * (rounds / 20) ** (2 / 3)
    np.testing.assert_allclose(drawn_rate.get_ydata(), expected)
    assert drawn_rate.get_linestyle() != drawn_bound.get_linestyle()
    assert "height arbitrary" in drawn_rate.get_label()


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([1, 2], {}, "simulate"),
        (result().sum("round"), {}, "'round'"),
        (result().isel(round=slice(5, None)), {}, "from 0 with no gap"),
        (result(), {"band": "sd"}, "band must be"),
        (result(), {"probability": 95}, "between 0 and 1"),
        (result(), {"overlay": np.sqrt}, "pmbandit.theory"),
        (result(), {"overlay": theory.smooth_eluder_rate(1)}, "not of regret"),
        (result(), {"overlay": theory.linear_rate(2), "cumulative": False}, "cumulative"),
        (result() * np.nan, {"overlay": theory.linear_rate(2)}, "has none"),
    ],
)
def test_bad_input_is_refused_before_a_figure_is_made(data, options, message):
    with pytest.raises(pb.DataError, match=message):
        pb.plot_regret(data, **options)
    assert not plt.get_fignums()
