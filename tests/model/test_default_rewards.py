"""A default reward exists only where more of the outcome is plainly better."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy.special import expit

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.graphs.basic import Interpreted

pytestmark = pytest.mark.filterwarnings("ignore:The intercept is omitted in ordinal families")

RNG = np.random.default_rng(0)
FLAGS = np.r_[1, 0, RNG.integers(2, size=38)]
PLANS = np.resize(["none", "basic", "gold"], 40)
DATA = pd.DataFrame(
    {
        "a": RNG.random(40),
        "b": RNG.random(40),
        "y": RNG.exponential(size=40),
        "answer": np.where(FLAGS, "yes", "no"),
        "digit": FLAGS.astype(str),
        "bought": pd.Categorical(FLAGS),
        "flag": pd.Categorical(FLAGS == 1),
        "plan": PLANS,
        "tier": pd.Categorical(PLANS, ["none", "basic", "gold"], ordered=True),
        "stars": pd.Categorical(np.resize([1, 2, 5], 40)),
    }
)


def reward_at(model, theta, row, reward=None):
    compiled = compile_model(model, reward)
    inputs, output = compiled.reward._graph()
    arrays = [np.array([row.get(column.name, 0.0)]) for column in compiled.reward.columns]
    return Interpreted(inputs, [output])(compiled.layout.pack(theta), *arrays)[0].item()


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("answer", "bernoulli"),
        ("digit", "bernoulli"),
        ("plan", "categorical"),
        ("stars", "categorical"),
        ("plan", "cumulative"),
    ],
)
def test_87_labels_that_nobody_has_ranked_have_no_default_reward(response, family):
    with pytest.raises(pb.ModelError, match=r"which of the labels.*is better"):
        compile_model(bmb.Model(f"{response} ~ a", DATA, family=family))


@pytest.mark.parametrize(
    ("response", "family", "reward"),
    [
        ("answer['no']", "bernoulli", None),
        ("answer", "bernoulli", "1 - p"),
        ("tier", "cumulative", None),
        ("stars", "cumulative", None),
        ("plan", "categorical", "p[:, 1]"),
    ],
)
def test_87_the_users_word_is_enough(response, family, reward):
    compiled = compile_model(bmb.Model(f"{response} ~ a", DATA, family=family), reward)
    assert [column.name for column in compiled.reward.read] == ["a"]


@pytest.mark.parametrize(
    ("response", "success"),
    [("bought", 1), ("bought['1']", 1), ("bought['0']", 0), ("flag", 1), ("flag['True']", 1)],
)
def test_88_one_is_the_success_of_a_category_of_numbers(response, success):
    model = bmb.Model(f"{response} ~ a", DATA, family="bernoulli")
    compiled, name = compile_model(model), response.partition("[")[0]
    theta = {"Intercept": 1.0, "a": 0.0}
    rows = compiled.rows.read({"a": [0.0], name: [success]}, "the rows")
    (found,) = compiled.likelihood.of_rows(compiled.layout.pack(theta)[None], rows)[0]
    assert np.exp(found) == pytest.approx(expit(1)) == reward_at(model, theta, {})
    own = compiled.schema.by_name[name].of(compiled.rows.read_history("model"))
    assert np.array_equal(own, success == FLAGS)


def test_89_a_truncated_sample_earns_the_whole_mean_and_a_constrained_outcome_does_not():
    theta = {"Intercept": -1.0, "a": 0.0, "sigma": 1.0}
    truncated, constrained = (
        bmb.Model(f"{kind}(y, lb=0, ub=50) ~ a", DATA) for kind in ("truncated", "constrained")
    )
    assert reward_at(truncated, theta, {}) == pytest.approx(-1)
    assert reward_at(constrained, theta, {}) == pytest.approx(0.525, abs=1e-3)


def test_89_flags_add_as_numpy_adds_them():
    data, term = DATA[(DATA["a"] <= 0.5) | (DATA["b"] <= 0.5)], "I((a > 0.5) + (b > 0.5))"
    model = bmb.Model(f"y ~ {term}", data)
    (name,) = {slot.name for slot in compile_model(model).layout.slots} - {"Intercept", "sigma"}
    assert reward_at(model, {"Intercept": 0.0, name: 1.0, "sigma": 1.0}, {"a": 1, "b": 1}) == 1


def coded(family, codes):
    with pm.Model() as model:
        eta = pm.Normal("slope") * DATA["a"].values
        if family is pm.Bernoulli:
            pm.Bernoulli("obs", logit_p=eta, observed=codes)
        elif family is pm.Categorical:
            pm.Categorical("obs", logit_p=eta[:, None] * np.arange(3), observed=codes)
        else:
            family("obs", eta=eta, cutpoints=[-1, 1], observed=codes)
    return model


@pytest.mark.parametrize(
    ("family", "column", "codes", "is_plain"),
    [
        (pm.Bernoulli, "answer", DATA["answer"].factorize()[0], False),
        (pm.Bernoulli, "answer", DATA["answer"] == "yes", True),
        (pm.Categorical, "plan", DATA["plan"].factorize()[0], False),
        (pm.Categorical, "tier", DATA["tier"].cat.codes, True),
        (pm.OrderedLogistic, "plan", DATA["plan"].factorize()[0], True),
    ],
)
def test_the_codes_of_a_finished_model_need_an_order_too(family, column, codes, is_plain):
    model = pb.with_columns(coded(family, codes), DATA[["a", column]])
    if is_plain:
        assert compile_model(model).reward.read
    else:
        with pytest.raises(pb.ModelError, match="is better"):
            compile_model(model)


def test_so_do_the_coords_of_a_categorical():
    with pm.Model(coords={"offer": ["A", "B"], "plan": ["basic", "gold", "none"]}) as model:
        arm, chosen = (pm.Data(name, np.zeros(0, int)) for name in ("arm", "chosen"))
        chances = pm.Dirichlet("chances", np.ones((2, 3)), dims=("offer", "plan"))
        pm.Categorical("obs", chances[arm], observed=chosen)
    with pytest.raises(pb.ModelError, match=r"\['basic', 'gold', 'none'\]"):
        compile_model(model)
