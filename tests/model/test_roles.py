"""Columns are told from static data by the graph, never by lengths that happen to agree."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.model import compile_model


def names(model, reward=None):
    return [column.name for column in compile_model(model, reward).schema.columns]


def test_static_data_of_the_placeholders_length_stays_static():
    three = np.array([1.0, 2.0, 3.0])
    with pm.Model() as model:
        arm, x = pm.Data("arm", [0, 1, 2]), pm.Data("x", np.eye(3))
        table, scales = pm.Data("table", np.eye(3)), pm.Data("scales", three)
        beta = pm.Normal("beta", pm.Data("prior_mean", three), pm.Data("prior_sd", 2.0), shape=3)
        mu = (table @ beta)[arm] + (x / scales * beta).sum(axis=1) + pm.Data("bonus", three)[arm]
        pm.Normal("obs", mu, 1, observed=pm.Data("y", three))
    assert names(model) == ["arm", "x", "y"]


def test_labels_follow_the_indexed_dim_through_arithmetic():
    with pm.Model(coords={"ad": ["a", "b"], "site": ["x", "y", "z"]}) as model:
        ad, site = pm.Data("ad_id", np.zeros(0, int)), pm.Data("site_id", np.zeros(0, int))
        effects = pm.Normal("level") + 2 * pm.Normal("z", dims=("ad", "site"))
        pm.Normal("obs", effects[ad, site], 1, observed=pm.Data("y", np.zeros(0)))
    ad, site, _ = compile_model(model).schema.columns
    assert (ad.labels, ad.levels, site.labels, site.levels) == (("a", "b"), 2, ("x", "y", "z"), 3)


def test_only_indices_counts_and_discrete_outcomes_need_integers():
    with pm.Model() as model:
        price, trials = pm.Data("price", [1]), pm.Data("trials", [1])
        p = pm.math.sigmoid(pm.Normal("beta") * price)
        pm.Binomial("obs", trials, p, observed=pm.Data("sold", [0.0]))
    assert [c.is_integer for c in compile_model(model).schema.columns] == [False, True, True]


@pytest.mark.parametrize("total", [lambda rows: rows, pt.sum], ids=["rows", "summed"])
def test_a_potential_that_reads_a_column_is_likelihood(total):
    with pm.Model() as model:
        x, y, beta = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0)), pm.Normal("beta")
        pm.Potential("fit", total(-((y - pm.Deterministic("f", beta * x)) ** 2)))
        pm.Potential("penalty", -(beta**4))
    compiled = compile_model(model, "f")
    assert [column.name for column in compiled.schema.outcomes] == ["y"]
    assert [term.name for terms in compiled.terms.values() for term in terms] == ["fit"]


def test_only_a_plain_normals_own_outcome_is_pooled():
    def pooled(write):
        with pm.Model() as model:
            x, y, beta = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0)), pm.Normal("beta")
            write(pm.Deterministic("f", beta * x), y)
        return any(block.pooled for block in compile_model(model, "f").schema.blocks)

    assert pooled(lambda f, y: pm.Normal("obs", f, 1, observed=y))
    assert not pooled(lambda f, y: pm.Normal("obs", f, 1, observed=pt.log(y)))
    assert not pooled(lambda f, y: pm.Normal("obs", f, 1 + y**2, observed=y))
    assert not pooled(lambda f, y: pm.Laplace("obs", f, 1, observed=y))
    assert not pooled(lambda f, y: (pm.Normal("obs", f, observed=y), pm.Potential("p", f * y**3)))


def test_a_compiled_model_is_reused_until_the_model_changes():
    with pm.Model() as model:
        x, scale = pm.Data("x", np.zeros(0)), pm.Data("scale", 1.0)
        cost = pm.Normal("beta", 0, scale) * x
        pm.Normal("obs", cost, 1, observed=pm.Data("y", np.zeros(0)))
    first = compile_model(model, -cost)
    pm.set_data({"x": [1.0], "y": [1.0]}, model=model)
    assert compile_model(model, -cost) is first
    assert compile_model(model, 2 * cost) is not first
    pm.set_data({"scale": 2.0}, model=model)
    second = compile_model(model, -cost)
    assert second is not first
    with model:
        pm.Potential("penalty", -(model["beta"] ** 2))
    assert compile_model(model, -cost) is not second


def with_control(lift):
    return pt.concatenate([pt.zeros(1), lift])


@pytest.mark.parametrize(
    ("effects", "labels"),
    [
        (lambda lift: lift[:], ("B", "C")),
        (with_control, ()),
        (lambda lift: lift[::-1], ()),
        (lambda lift: lift[1:], ()),
        (lambda lift: lift[::-1, None][:, [0]][:, 0], ()),
        (lambda lift: pt.stack([lift, -lift], axis=1)[:, 1], ("B", "C")),
        (lambda lift: pm.Normal("z", dims="one") + np.arange(2), ()),
        (lambda lift: pm.Deterministic("f", with_control(lift), dims="all"), ("A", "B", "C")),
    ],
)
def test_labels_do_not_follow_an_axis_whose_positions_move(effects, labels):
    coords = {"treated": ["B", "C"], "all": ["A", "B", "C"], "one": ["Z"]}
    with pm.Model(coords=coords) as model:
        mean = effects(pm.Normal("lift", dims="treated"))[pm.Data("arm", np.zeros(0, int))]
        pm.Normal("obs", mean, 1, observed=pm.Data("y", np.zeros(0)))
    assert compile_model(model).schema.columns[0].labels == labels


@pytest.mark.parametrize("rows", [0, 4])
@pytest.mark.parametrize(
    "pick",
    [
        lambda means, arm: means[pt.arange(means.shape[0]), arm],
        lambda means, arm: pt.take_along_axis(means, arm[:, None], 1)[:, 0],
    ],
)
def test_each_row_may_pick_its_own_arm_from_a_matrix(pick, rows):
    with pm.Model() as model:
        x, arm = pm.Data("x", np.ones((rows, 2))), pm.Data("arm", np.zeros(rows, int))
        mean = pick(x @ pm.Normal("weights", shape=(2, 3)), arm)
        pm.Normal("obs", mean, 1, observed=pm.Data("y", np.zeros(rows)))
    compiled = compile_model(model)
    assert [(c.name, c.levels) for c in compiled.schema.columns[:2]] == [("x", None), ("arm", 3)]
    table = compiled.rows.read({"x": [[1, 0], [1, 2]], "arm": [2, 0], "y": [0, 0]}, "the rows")
    (found,) = compiled.likelihood.of_rows(np.arange(6.0)[None], table)
    np.testing.assert_allclose(found, stats.norm.logpdf(0, [2, 6]))


def test_a_boolean_column_stays_boolean():
    with pm.Model() as model:
        is_new, beta = pm.Data("is_new", np.zeros(0, bool)), pm.Normal("beta", shape=2)
        pm.Normal("obs", beta[0] * is_new + beta[1] * ~is_new, observed=pm.Data("y", np.zeros(0)))
    compiled = compile_model(model)
    table = compiled.rows.read({"is_new": [True, 0], "y": [0, 0]}, "the rows")
    (found,) = compiled.likelihood.of_rows(np.array([[1.0, 3.0]]), table)
    np.testing.assert_allclose(found, stats.norm.logpdf(0, [1, 3]))
    with pytest.raises(pb.DataError, match="as a boolean"):
        compiled.rows.read({"is_new": [2], "y": [0]}, "the rows")
