"""Case 103: an A/B model on totals, with one row a variant and no index, runs as it is written."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.model import compile_model
from tests.statistics import assert_moments

TOTALS = pd.DataFrame({"variant": [*"ABC"], "sent": [100, 120, 80], "sold": [9, 20, 11]})


def with_arrays(**shape):
    with pm.Model(coords={"variant": TOTALS["variant"]}) as model:
        p = pm.Beta("p", 2, 10, **shape)
        pm.Deterministic("lift", p[1] / p[0] - 1)
        pm.Binomial("obs", TOTALS["sent"].values, p, observed=TOTALS["sold"].values, **shape)
    return pb.with_columns(model, TOTALS)


def with_data(**shape):
    with pm.Model(coords={"variant": TOTALS["variant"]}) as model:
        sent, sold = (pm.Data(n, TOTALS[n].values, dims="variant") for n in ("sent", "sold"))
        p = pm.Beta("p", 2, 10, **shape)
        pm.Deterministic("lift", p[1] / p[0] - 1)
        pm.Binomial("obs", sent, p, observed=sold, dims="variant")
    return model


@pytest.mark.parametrize("build", [with_arrays, with_data])
@pytest.mark.parametrize(("shape", "reward"), [({"dims": "variant"}, None), ({"shape": 3}, "p")])
def test_103_each_rows_label_is_an_action(build, shape, reward):
    model = build(**shape)
    bandit = pb.Bandit(model, {"variant": [*"ABC"]}, "model", reward=reward, random_seed=1)
    bandit.observe({"variant": "C", "sent": 50, "sold": 2})
    decisions = bandit.ask_batch(1000)
    exact = stats.beta(2 + np.array([9, 20, 13]), 10 + np.array([91, 100, 117]))
    assert_moments([each.theta["p"] for each in decisions], exact.mean(), exact.std())
    last = decisions[-1]
    assert last.action == {"variant": "ABC"[last.theta["p"].argmax()]}
    assert last.value == pytest.approx(last.theta["p"].max())
    assert last.variables()["lift"] == pytest.approx(last.theta["p"][1] / last.theta["p"][0] - 1)
    assert compile_model(model, reward) is compile_model(model, reward)


def test_a_hierarchy_and_stacked_rates_are_read_alike():
    with pm.Model() as pooled:
        logits = pm.Normal("mean", -2) + pm.HalfNormal("spread") * pm.Normal("offsets", shape=3)
        pm.Binomial("obs", TOTALS["sent"].values, logit_p=logits, observed=TOTALS["sold"].values)
    with pm.Model() as stacked:
        rates = pm.math.stack([pm.Beta(name, 2, 10) for name in "abc"])
        pm.Binomial("obs", TOTALS["sent"].values, rates, observed=TOTALS["sold"].values)
    thetas = {"mean": -2, "spread": 2, "offsets": [1, 0, 0.5]}, {"a": 0.5, "b": 0.1, "c": 0.2}
    for model, theta in zip((pooled, stacked), thetas, strict=True):
        ours = compile_model(pb.with_columns(model, TOTALS))
        rows = ours.rows.read(TOTALS.iloc[[2, 0, 0, 1]], "the rows")
        found = ours.likelihood.of_rows(ours.layout.pack(theta)[None], rows)[0]
        assert found[1] == found[2] == pytest.approx(stats.binom.logpmf(9, 100, 0.5))


def test_a_regression_with_a_latent_variable_for_each_row_is_left_alone():
    data = TOTALS.assign(x=[0.1, 0.7, 0.4])
    with pm.Model() as model:
        trend = pm.Deterministic("trend", pm.Normal("b") * data["x"].values)
        pm.Poisson("obs", pm.math.exp(trend + pm.Normal("e", shape=3)), observed=data["sold"])
    assert compile_model(pb.with_columns(model, data), "trend").parameters.per_row
    with pm.Model() as model:
        noise = pm.HalfNormal("noise", shape=3)
        pm.Normal("obs", pm.Normal("b") * data["x"].values, noise, observed=data["sold"])
    ours = compile_model(pb.with_columns(model, data))
    assert ours.parameters.per_row and ours.reward.function(np.array([2.0]), np.ones(1)) == ([2],)


@pytest.mark.parametrize("sent", [[1000, 1200], [1000, 1000]])
def test_two_variants_need_no_more_evidence_of_their_sizes(sent):
    data = pd.DataFrame({"variant": ["A", "B"], "sent": sent, "sold": [31, 52]})
    with pm.Model() as model:
        pm.Binomial("obs", sent, pm.Beta("p", 2, 50, shape=2), observed=data["sold"])
    columns = compile_model(pb.with_columns(model, data)).schema.columns
    assert {column.name for column in columns} == {"variant", "sent", "sold"}
