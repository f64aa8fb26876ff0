"""A Bambi model means to pmbandit what it means to Bambi."""

import pickle
import subprocess
import sys
import warnings

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from hypothesis import Phase, given, settings, strategies as st
from scipy import stats

import pmbandit as pb
from pmbandit.model import compile_model
from pmbandit.model.adopt import formula_columns
from pmbandit.model.adopt.formula import pymc_form
from pmbandit.model.graphs import compat
from pmbandit.model.graphs.basic import Interpreted, without_c
from pmbandit.model.results import inference_data
from tests.gallery.formulas import FORMULAS, shops
from tests.statistics import assert_moments, limit

pytestmark = pytest.mark.filterwarnings("ignore:The intercept is omitted in ordinal families")

QUICK = ["interactions", "multilevel", "spline", "hsgp"]
DATA = FORMULAS["spline"].data
TOWNS = {"town": ["Oslo", "Bern", "Riga", "Cork"]}


def bambis_own(function, *arguments, **options):
    """Run Bambi without a compiler, and without failing on warnings that are its own affair."""
    interpreted = pytensor.config.change_flags(mode="FAST_COMPILE")
    with warnings.catch_warnings(action="ignore"), interpreted, without_c():
        return function(*arguments, **options)


def bambis_likelihood(model, draws, new, predicted):
    """Bambi cannot score new rows of a text or truncated response, so there its predictions do."""
    term = model.backend.response_component.component
    term = term if hasattr(term, "success") else term.term
    if term.is_truncated:
        return stats.expon.logpdf(new["error"], loc=0.5, scale=predicted)
    if not term.categorical:
        bambis_own(model.compute_log_likelihood, draws, data=new)
        return draws["log_likelihood"][term.name].values[0, 0]
    labels = new[term.term.components[0].name]
    if predicted.ndim == 1:
        return np.log(np.where(labels == term.success, predicted, 1 - predicted))
    return np.log(predicted[np.arange(len(new)), [term.levels.index(each) for each in labels]])


def assert_agrees(model, seed):
    """Compare the reward and the log likelihood with Bambi's, on new rows at a random θ."""
    rng, parent = np.random.default_rng(seed), model.family.likelihood.parent
    new = shops(rng, 12)
    new["x"] *= 1.1  # Beyond the model's own data.
    quantity = pymc_form(model)[parent]
    compiled = compile_model(model, quantity[:, 1] if quantity.ndim == 2 else parent)
    parameters, expressions = compiled.parameters, compiled.expressions
    position = parameters.start + rng.uniform(-0.3, 0.3, len(parameters.start))
    values = Interpreted([parameters.position], [*parameters.natural_values.values()])(position)
    theta, rows = np.concatenate([v.ravel() for v in values]), compiled.rows.read(new, "new rows")
    inputs = [*parameters.natural_values, *expressions.inputs.values()]
    reward = Interpreted(inputs, [compiled.reward.expression])

    posterior = inference_data(compiled, rows, theta[None, None], {})["posterior"]
    posterior = getattr(posterior, "dataset", posterior).drop_dims("__obs__")
    groups = [dim for dim in posterior.dims if dim.endswith("__factor_dim")]
    posterior = posterior.transpose(..., *groups)  # As `fit` orders them.
    draws = compat.inference_data({"posterior": posterior})
    if not model.built:
        bambis_own(model.build)
    bambis_own(model.predict, draws, data=new)
    predicted = draws["posterior"][parent].values[0, 0]
    np.testing.assert_allclose(
        reward(*values, *compiled.schema.split(rows))[0],
        predicted[:, 1] if predicted.ndim == 2 else predicted,
        rtol=1e-8,
    )
    (found,) = compiled.likelihood.of_rows(theta[None], rows)
    np.testing.assert_allclose(found, bambis_likelihood(model, draws, new, predicted), rtol=1e-7)


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in FORMULAS]
)
@settings(max_examples=3, deadline=None, derandomize=True, phases=[Phase.generate], database=None)
@given(seed=st.integers(0, 2**32))
def test_new_rows_have_bambis_reward_and_likelihood(name, seed):
    assert_agrees(FORMULAS[name].model, seed)


def test_a_spline_that_stops_at_the_edge_of_the_data_is_caught(monkeypatch):
    right = formula_columns.piecewise

    def clipped(basis, edges, degree, x):
        return right(basis, edges, degree, x.clip(edges[0], edges[-1]))

    monkeypatch.setattr(formula_columns, "piecewise", clipped)
    with pytest.raises(AssertionError, match="Not equal to tolerance"):
        assert_agrees(FORMULAS["spline"].build(), 0)


def test_columns_are_raw_variables_and_theta_has_bambis_names():
    example = FORMULAS["multilevel"]
    compiled = compile_model(example.model, "p")
    labels = {column.name: column.labels for column in compiled.schema.columns}
    assert labels == {
        "answer": ("no", "yes"),
        "shop": (1, 2, 7, 30, 101),
        "town": ("Bern", "Cork", "Oslo", "Riga"),
        "x": (),
    }
    assert {"Intercept", "x", "x|shop_sigma"} < {v.name for v in compiled.parameters.variables}
    own = compiled.rows.read_history("model")
    np.testing.assert_array_equal(own, compiled.rows.read_history(example.data))
    with pytest.raises(pb.DataError, match="not one of its labels"):
        compiled.rows.read_history(example.data.assign(shop=3))


def test_the_intercept_keeps_the_prior_exact_and_the_density_concave():
    compiled = compile_model(FORMULAS["spline"].model, "mu")
    assert compiled.prior.is_exact and compiled.is_log_concave and not compiled.hierarchy.depth
    thetas, _ = compiled.prior.exact(2000, np.random.default_rng(0))
    theta, name = compiled.layout.unpack(thetas), "bs(x, df=5)"
    model = FORMULAS["spline"].build()
    bambis_own(model.build)
    part = model.backend.distributional_components["mu"]
    centred = theta["Intercept"] + theta[name] @ part.design_matrix_without_intercept.mean(axis=0)
    prior = part.component.intercept_term.prior.args
    assert_moments(centred, prior["mu"], prior["sigma"])


def test_the_users_model_is_left_alone_and_its_changes_are_seen():
    model = bmb.Model("y ~ x", DATA)
    before = str(model)
    with pm.Model() as outer:
        first = compile_model(model)
    assert (str(model), model.built, model.backend) == (before, False, None)
    assert not outer.named_vars and compile_model(model) is first
    model.set_priors({"x": bmb.Prior("Laplace", mu=0, b=1)})
    model.set_alias({"x": "slope"})
    assert "laplace" in str(compile_model(model).source["slope"].owner.op)


def test_rows_that_bambi_dropped_are_not_the_models():
    model = bmb.Model("y ~ x", DATA.assign(x=DATA["x"].mask(DATA.index < 7)), dropna=True)
    assert len(compile_model(model).rows.read_history("model")) == len(DATA) - 7


def rewards(compiled, theta, rows):
    inputs, output = compiled.reward._graph()
    rows = compiled.rows.read(rows, "the rows")
    columns = [column.of(rows) for column in compiled.reward.columns]
    return Interpreted(inputs, [output])(compiled.layout.pack(theta), *columns)[0]


def test_a_reward_may_be_arithmetic_on_columns_and_parameters():
    model, text = bmb.Model("y ~ 0 + x + (1|shop)", DATA), "(shop - x) * exp(mu + sigma**2 / 2)"
    compiled = compile_model(model, text)
    theta = {"x": 0.5, "sigma": 2, "1|shop_sigma": 1, "1|shop_offset": np.zeros(5)}
    found = rewards(compiled, theta, {"x": [4], "shop": [30], "y": [0]})
    assert found == pytest.approx(26 * np.exp(4)) and compile_model(model, text) is compiled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x * nu", r"no variable called 'nu'.*It has \[.*'mu'"),
        ("town * mu", "holds labels"),
        ("mu * (x == 1)", "it has 'x == 1'"),
        ("mu.sum()", "nor can that be computed"),
        ("mu[:, 1]", "nor can that be computed"),
        ("mu *", "nor can that be computed"),
        ("x * y", "reads the outcome"),
    ],
)
def test_a_reward_that_cannot_be_computed_is_refused(plain, text, message):
    with pytest.raises(pb.ModelError, match=message):
        compile_model(plain, text)


@pytest.fixture(scope="module")
def plain():
    return bmb.Model("y ~ x + town", DATA)


def test_a_censored_response_takes_every_status():
    data = DATA.assign(status=np.where(DATA["z"] > 0, "right", "none"))
    model = bmb.Model("censored(y, status) ~ 0 + x", data)
    with pytest.raises(pb.ModelError, match="reads its own outcome"):
        compile_model(model)
    compiled, theta = compile_model(model, "mu"), {"x": 1, "sigma": 1}
    rows = {"x": [1] * 3, "y": [2] * 3, "status": ["none", "left", "right"]}
    rows = compiled.rows.read(rows, "the rows")
    (found,) = compiled.likelihood.of_rows(compiled.layout.pack(theta)[None], rows)
    assert np.exp(found) == pytest.approx([stats.norm.pdf(1), stats.norm.cdf(1), stats.norm.sf(1)])


def test_a_value_beyond_the_hsgp_boundary_is_refused():
    rows = compile_model(FORMULAS["hsgp"].model, "mu").rows
    with pytest.raises(pb.ModelError, match="larger c= or L="):
        rows.read(DATA.assign(x=100.0), "the rows")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ I(x - np.mean(x))", "it calls mean"),
        ("y ~ ranked(x)", "cannot be computed for one new row"),
        ("y ~ outside(x)", "not in the data"),
        ("y ~ C(np.floor(x))", "makes categories from numbers"),
        ("y ~ C(shop) + I(shop - np.mean(shop))", "depends on more than the row"),
        ("y ~ hsgp(x, m=4, L=1, scale=False)", "larger c= or L="),
        ("weighted(y, exposure) ~ x", "several values a row"),
        ("c(y, exposure) ~ x", "several values a row"),
    ],
)
def test_what_cannot_take_a_new_row_is_refused(formula, message):
    names = {"np": np, "ranked": pd.Series.rank, "outside": lambda x: x * DATA["z"].to_numpy()}
    with pytest.raises(pb.ModelError, match=message):
        compile_model(bmb.Model(formula, DATA, extra_namespace=names))


@pytest.mark.slow
def test_bambi_is_not_imported_for_other_models():
    code = "import sys, pmbandit as pb; pb.Bandit, pb.simulate; assert 'bambi' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(scope="module")
def curved():
    return bmb.Model("y ~ poly(x, 2) + exposure + (1 | town)", DATA, noncentered=False)


@pytest.mark.slow
def test_draws_agree_with_bambis_fit(curved):
    with warnings.catch_warnings(action="ignore"):
        options = {"chains": 2, "cores": 1, "random_seed": 0, "progressbar": False}
        reference = curved.fit(draws=2500, target_accept=0.95, **options)["posterior"]
    bandit = pb.Bandit(curved, TOWNS, history="model", random_seed=0)
    found = bandit.posterior(2000)["posterior"]
    scores = []
    for name in ["Intercept", "poly(x, 2)", "exposure", "sigma", "1|town", "1|town_sigma"]:
        pair = [d[name].values.reshape(*d[name].shape[:2], -1) for d in (found, reference)]
        for ours, theirs in zip(*(np.moveaxis(each, -1, 0) for each in pair), strict=True):
            for power in (1, 2):
                moments = [(each - theirs.mean()) ** power for each in (ours, theirs)]
                error = np.hypot(*(np.asarray(az.mcse(each)).item() for each in moments))
                assert error < 0.2 * moments[1].std()
                scores.append((moments[0].mean() - moments[1].mean()) / error)
    assert np.abs(scores).max() < limit(len(scores))


@pytest.mark.slow
def test_a_box_is_searched_stored_and_pickled(curved, tmp_path):
    box, context = pb.Box(x=(-3, 3)), {"town": "Riga", "exposure": 1.0}
    peaked = DATA.assign(y=DATA["y"] - 3 * DATA["x"] ** 2)
    bandit = pb.Bandit(curved, box, history=peaked, storage=tmp_path / "log.db", random_seed=0)
    decision = bandit.ask(context)
    grid, theta = np.linspace(-3, 3, 6001), decision.theta
    bambis_own(curved.build)
    design = curved.backend.distributional_components["mu"].component.design.common.terms
    basis = design["poly(x, 2)"].eval_new_data(pd.DataFrame({"x": grid}))
    best = grid[np.argmax(basis @ theta["poly(x, 2)"])]
    assert abs(best) < 2 and decision.action["x"] == pytest.approx(best, abs=2e-3)
    bandit.tell(decision, 0.5)

    reopened = pb.Bandit(curved, box, history=[], storage=tmp_path / "log.db")
    pd.testing.assert_frame_equal(reopened.history, bandit.history)
    assert reopened.history.iloc[-1].to_dict() == context | {"y": 0.5, **decision.action}

    original = pb.Bandit(curved, box, history=peaked, random_seed=0)
    code = f"import pickle, sys; print(pickle.load(sys.stdin.buffer).ask({context}).action['x'])"
    run = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(original), capture_output=True, check=True
    )
    assert float(run.stdout) == pytest.approx(original.ask(context).action["x"])


@pytest.mark.slow
def test_simulations_take_formulas_in_every_place():
    model, world = (bmb.Model(f"y ~ {terms}", DATA) for terms in ("0 + town", "town"))
    truth = {"Intercept": 5.0, "town": [0.0, 0.0, 3.0], "sigma": 0.1}
    policies = {"own": "auto", "other": pb.policies.Thompson(model=world)}
    options = {"horizon": 20, "trials": 2, "history": [], "progressbar": False, "random_seed": 0}
    result = pb.simulate(
        model, TOWNS, environment=world, truth=truth, policies=policies, cores=2, **options
    )
    assert set(np.unique(result["regret"].round(9))) == {0.0, 3.0}
    assert result["regret"].isel(round=slice(10, None)).mean() < 1
    rewards = result["outcome_y"] + result["regret"]
    assert abs(rewards.mean() - 8) < limit() * 0.1 / np.sqrt(rewards.size)
