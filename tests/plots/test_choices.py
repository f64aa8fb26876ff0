import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.plots.choices_data import Choices, heat_of
from tests import models
from tests.zoo import ZOO

DIMS = ("policy", "trial", "round")


def cells(ax):
    return ax.collections[0].get_array().filled(np.nan)


def test_shares_are_those_of_the_simulation():
    result = pb.simulate(
        models.beta_arms(), {"arm": [0, 1, 2]}, horizon=12, trials=5, progressbar=False, cores=1
    )
    ax = pb.plots.plot_actions(result)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    expected = [(result.action_arm == label).mean("trial").values[0] for label in labels]
    np.testing.assert_allclose(cells(ax), expected)
    np.testing.assert_allclose(cells(ax).sum(axis=0), 1)


def test_one_run_of_a_continuous_action_is_a_dot_a_round():
    problem = ZOO["pricing"]()
    bandit = pb.Bandit(problem.model, problem.actions, reward="revenue", random_seed=0)
    with pytest.raises(pb.DataError, match="no decision"):
        pb.plots.plot_actions(bandit)
    prices = [bandit.ask().action["price"] for _ in range(6)]
    np.testing.assert_allclose(pb.plots.plot_actions(bandit).lines[0].get_ydata(), prices)


def test_vectors_show_their_position_or_else_their_mean():
    bandit = pb.Bandit(models.linear(), pb.TopK({"x": np.eye(10)}, 2), random_seed=0)
    chosen = bandit.ask().index
    ax = pb.plots.plot_actions(bandit)
    assert [int(label.get_text()) for label in ax.get_yticklabels()] == sorted(chosen)
    means = cells(pb.plots.plot_actions(bandit, column="x"))
    np.testing.assert_allclose(means[:, 0], np.eye(10)[chosen].mean(axis=0))


@pytest.mark.parametrize("values", [[[[[1, 2], [1, np.nan]]]], [[[["$a", "$_$"], ["$a", ""]]]]])
def test_the_spare_slots_of_a_short_path_are_not_choices(values):
    ax = pb.plots.plot_actions(xr.Dataset({"action_edge": ((*DIMS, "slot"), values)}))
    ax.figure.canvas.draw()
    assert sorted(cells(ax).tolist()) == [[0.5, 0], [0.5, 1]]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(1, 400), st.integers(1, 1000), st.sampled_from([1, 0.37]))
def test_every_choice_is_counted_once(horizon, levels, step):
    values = np.random.default_rng(0).integers(levels, size=3 * horizon) * step
    heat = heat_of(Choices("x", np.repeat(np.arange(horizon), 3), values, 3))
    np.testing.assert_allclose(heat.cells.sum(axis=0), 1)


@pytest.mark.parametrize(
    ("variables", "shape", "options", "message"),
    [
        (["action_x"], (2, 1, 3), {}, "sel"),
        (["regret"], (1, 1, 3), {}, "record="),
        (["action_x", "action_z"], (1, 1, 3), {}, "column='x'"),
        (["action_price"], (1, 1, 3), {"column": "prices"}, "nearest match is 'price'"),
    ],
)
def test_what_is_ambiguous_is_refused(variables, shape, options, message):
    result = xr.Dataset({name: (DIMS, np.ones(shape)) for name in variables})
    with pytest.raises(pb.DataError, match=message):
        pb.plots.plot_actions(result, **options)
