"""The regret of the action that a policy would recommend."""

from functools import cache

import numpy as np
import pytest
from matplotlib.figure import Figure

import pmbandit as pb
from tests.models import beta_arms

TRUTH = np.array([0.3, 0.5, 0.6])
POLICIES = {"top two": pb.rules.TopTwo(), "thompson": "auto", "uniform": pb.policies.Uniform()}


@cache
def simulated(*names, **options):
    policies = {name: POLICIES[name] for name in names or POLICIES}
    options |= {"horizon": 40, "trials": 3, "cores": 1, "progressbar": False, "random_seed": 1}
    return pb.simulate(
        beta_arms(), ["A", "B", "C"], truth={"p": TRUTH}, policies=policies, **options
    )


def test_it_is_that_of_the_best_posterior_mean_before_each_round():
    result = simulated()
    played = result["index"].values[..., None] == np.arange(3)
    sold = played * result["outcome_sold"].values[..., None]
    means = (1 + sold.cumsum(axis=2) - sold) / (2 + played.cumsum(axis=2) - played)
    is_clear = np.diff(np.sort(means)[..., -2:])[..., 0] > 0.06
    expected = TRUTH.max() - TRUTH[means.argmax(axis=-1)]
    assert is_clear.mean() > 0.5
    assert result["simple_regret"].values[is_clear] == pytest.approx(expected[is_clear])
    assert result["regret"].values[is_clear] != pytest.approx(expected[is_clear])


def test_it_is_recorded_on_request_and_changes_no_choice():
    plain, asked = simulated("thompson"), simulated("thompson", simple_regret=True)
    assert "simple_regret" not in plain and "simple_regret" in asked
    assert plain["index"].equals(asked["index"])
    with pytest.raises(pb.DataError, match="simple_regret=True"):
        pb.plot_regret(plain, simple=True)
    with pytest.raises(pb.DataError, match="True, False or None"):
        simulated(simple_regret="yes")


def test_the_summary_and_the_plot_show_it():
    means = simulated()["simple_regret"].mean("trial").values
    assert pb.summarize(simulated())["simple_regret"].values == pytest.approx(means[:, -1])
    ax = pb.plot_regret(simulated(), simple=True, ax=Figure().subplots())
    assert np.array([line.get_ydata() for line in ax.lines]) == pytest.approx(means)
    assert ax.get_ylabel().startswith("simple regret")
