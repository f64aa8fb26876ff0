"""Simulated outcomes follow the model, or are refused."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.model import compile_model
from tests.statistics import assert_moments


def drawn(model, reward, truth, **inputs):
    compiled = compile_model(model, reward)
    rows = np.full((4000, compiled.schema.width), np.nan)
    for name, value in inputs.items():
        rows[:, compiled.schema.by_name[name].span] = value
    rows = compiled.draw_outcomes(compiled.layout.pack(truth), rows, np.random.default_rng(1))
    return {column.name: column.of(rows) for column in compiled.schema.outcomes}


def test_an_outcome_is_drawn_after_the_column_that_it_reads():
    with pm.Model() as model:
        shown, clicks, sales = (pm.Data(n, np.zeros(0, int)) for n in ("shown", "clicks", "sales"))
        p = pm.Beta("p", 1, 1)
        pm.Binomial("sold", clicks, p, observed=sales)
        pm.Binomial("clicked", shown, p, observed=clicks)
    outcomes = drawn(model, shown * p**2, {"p": 0.5}, shown=100)
    assert_moments(outcomes["sales"], 25, stats.binom.std(100, 0.25))


def test_an_outcome_that_sets_its_own_total_is_refused():
    with pm.Model() as model:
        arm, counts = pm.Data("arm", np.zeros(0, int)), pm.Data("counts", np.zeros((0, 3), int))
        p = pm.Dirichlet("p", np.ones((2, 3)))
        pm.Multinomial("obs", counts.sum(-1), p[arm], observed=counts)
    with pytest.raises(pb.ModelError, match=r"'counts' depends on 'counts'.*pm.Data of its own"):
        drawn(model, p[arm, 0], {"p": np.full((2, 3), 1 / 3)}, arm=0)


@pytest.mark.parametrize("dtype", [int, float])
@pytest.mark.parametrize(
    ("family", "chances"),
    [
        (pm.Censored, np.append(stats.poisson.pmf(range(4), 3), stats.poisson.sf(3, 3))),
        (pm.Truncated, stats.poisson.pmf(range(5), 3)),
    ],
)
def test_a_limit_may_be_a_column_of_any_dtype(family, chances, dtype):
    with pm.Model() as model:
        stock, rate = pm.Data("stock", np.zeros(0, dtype)), pm.Gamma("rate", 5, 1)
        sold = pm.Data("sold", np.zeros(0, int))
        family("obs", pm.Poisson.dist(rate), lower=None, upper=stock, observed=sold)
    exact = stats.rv_discrete(values=(range(5), chances / chances.sum()))
    outcomes = drawn(model, rate * stock, {"rate": 3}, stock=4)
    assert_moments(outcomes["sold"], exact.mean(), exact.std())


def test_a_custom_distribution_never_rounds_to_fit_an_integer_placeholder():
    with pm.Model() as model:
        x, slope = pm.Data("x", np.zeros(0, int)), pm.Normal("slope")
        pm.CustomDist(
            "obs",
            slope,
            x,
            dist=lambda slope, x, size: 2 * pm.Normal.dist(slope * x, 1, size=size),
            observed=pm.Data("y", np.zeros(0)),
        )
    assert_moments(drawn(model, slope * x, {"slope": 1.0}, x=3)["y"], 6, 2)
    with pytest.raises(pb.ModelError, match="float placeholder"):
        drawn(model, slope * x, {"slope": 1.0}, x=0.5)


def test_categories_and_mixtures_have_their_chances_and_are_independent():
    with pm.Model() as model:
        x, kind, count = pm.Data("x", np.zeros(0)), *(pm.Data(n, np.zeros(0, int)) for n in "kc")
        share = pm.Beta("share", 1, 1) * x
        p = pm.math.stack([share, 0 * share, 1 - share], axis=-1)
        pm.Categorical("category", p, observed=kind)
        pm.ZeroInflatedPoisson("visits", share, 20, observed=count)
    outcomes = drawn(model, share, {"share": 0.6}, x=0.5)
    assert set(outcomes["k"]) == {0, 2}
    assert_moments((outcomes["k"] == 0) * 1.0, 0.3, np.sqrt(0.21))
    assert_moments((outcomes["c"] > 0) * 1.0, 0.3, np.sqrt(0.21))
    assert_moments((outcomes["k"] == 0) * (outcomes["c"] > 0) * 1.0, 0.09, np.sqrt(0.0819))
