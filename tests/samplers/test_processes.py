"""Gaussian processes on the columns, against closed forms, quadrature and PyMC's own fits."""

import pickle
import warnings
from functools import cache

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st
from scipy.spatial.distance import cdist

import pmbandit as pb
from pmbandit.samplers.processes import paths
from pmbandit.samplers.settings import PROCESSES
from tests.statistics import assert_independent, assert_moments, assert_shares

RNG = np.random.default_rng(0)
X = RNG.uniform(size=(12, 2))[RNG.integers(12, size=20)]  # Some inputs come again.
HISTORY = {"x": X, "y": np.sin(4 * X[:, 0]) + 0.3 * RNG.normal(size=20)}
TABLE = np.vstack([RNG.uniform(size=(5, 2)), X[:1]])
BOX = pb.Box(x=(0, [1, 1]))


def matern(a, b, lengthscale=0.4):
    r = np.sqrt(5) * cdist(a, b) / lengthscale
    return (1 + r + r**2 / 3) * np.exp(-r)


def closed_form(points, history=HISTORY):
    x, y = history["x"], history["y"]
    gain = np.linalg.solve(matern(x, x) + 0.3**2 * np.eye(len(x)), matern(x, points))
    return 0.5 + gain.T @ (y - 0.5), matern(points, points) - matern(points, x) @ gain


@cache
def fixed(form="marginal"):
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros((0, 2))), pm.Data("y", np.zeros(0))
        parts = {"mean_func": pm.gp.mean.Constant(0.5), "cov_func": pm.gp.cov.Matern52(2, 0.4)}
        if form == "marginal":
            pm.gp.Marginal(**parts).marginal_likelihood("f", x, y, sigma=0.3)
        else:
            f = pm.gp.Latent(**parts).prior("f", x, reparameterize=form == "latent")
            pm.Normal("obs", f, 0.3, observed=y)
    return model


def asked(bandit, points, count, actions=None, **options):
    """Return each decision's function at some points, as its optimiser sees it in two calls."""
    values = []

    def optimizer(f, offered, rng):
        values.append(np.r_[f({"x": points[:2]}), f({"x": points[2:]})])
        return {"x": points[values[-1].argmax()]}

    model, history = bandit
    ours = pb.Bandit(model, actions or {"x": points}, history, optimizer=optimizer, **options)
    ours.ask_batch(count)
    return np.array(values)


def assert_follows(values, mean, covariance):
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (values - mean).T).T
    first, second = np.triu_indices(len(mean), 1)
    assert_moments(np.c_[whitened, (whitened[:, first] + whitened[:, second]) / 2**0.5], 0, 1)
    oracle = np.random.default_rng(1).multivariate_normal(mean, covariance, 400_000).argmax(axis=1)
    assert_shares(values.argmax(axis=1), np.bincount(oracle, minlength=len(mean)) / 4e5, slack=3e-3)


@pytest.mark.parametrize("actions", [None, BOX], ids=["table", "box"])
@pytest.mark.parametrize(
    "form", ["marginal", *(pytest.param(f, marks=pytest.mark.slow) for f in ("latent", "centred"))]
)
def test_103_with_a_fixed_kernel_draws_match_the_closed_form(form, actions):
    values = asked((fixed(form), HISTORY), TABLE, 1000, actions, random_seed=1)
    assert_follows(values, *closed_form(TABLE))
    assert_independent(values)


def test_a_noise_that_comes_with_each_outcome_is_no_input_of_the_process():
    with pm.Model() as model:
        x, y, sd = pm.Data("x", X), pm.Data("y", np.zeros(20)), pm.Data("sd", np.ones(20))
        process = pm.gp.Marginal(
            mean_func=pm.gp.mean.Constant(0.5), cov_func=pm.gp.cov.Matern52(2, 0.4)
        )
        process.marginal_likelihood("f", x, y, sigma=sd)
    history = HISTORY | {"sd": np.full(20, 0.3)}
    assert_follows(asked((model, history), TABLE, 500, random_seed=1), *closed_form(TABLE))


def test_before_any_row_draws_are_the_priors():
    values = asked((fixed(), None), TABLE, 500, random_seed=1)
    assert_follows(values, np.full(6, 0.5), matern(TABLE, TABLE))


def test_draws_that_ignore_the_points_are_caught(monkeypatch):
    made = paths.Basis.of
    monkeypatch.setattr(paths.Basis, "of", lambda k, inputs, p, q: made(k, inputs, p[:0], q))
    with pytest.raises(AssertionError):
        assert_follows(asked((fixed(), HISTORY), TABLE, 500, random_seed=1), *closed_form(TABLE))


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.integers(0, 2**32), st.integers(1, 30))
def test_reports_follow_rows_that_came_one_by_one_on_any_table(seed, count):
    rng = np.random.default_rng(seed)
    x, points = rng.uniform(size=(count, 2)).round(1), rng.uniform(size=(4, 2))
    history = {"x": x, "y": rng.normal(0.5, 0.5, count)}
    bandit = pb.Bandit(fixed(), {"x": TABLE}, random_seed=seed)
    for row, y in zip(*history.values(), strict=True):
        bandit.observe({"x": row, "y": y})
    with warnings.catch_warnings(action="ignore", category=pb.ModelWarning):
        bandit.rewards()
        values = bandit.rewards(actions={"x": points}, draws=2000).values
    assert_follows(values, *closed_form(points, history))


def test_the_stated_error_is_the_true_one_and_a_large_one_is_a_doubt(override):
    override(PROCESSES, anchors=(8,), most_missing_variance=1.0)
    points = np.random.default_rng(3).uniform(size=(300, 2))
    values = asked((fixed(), HISTORY), points, 1000, BOX, random_seed=1)
    true = 1 - values.var(axis=0).sum() / closed_form(points)[1].trace()
    stated = pb.Bandit(fixed(), BOX, HISTORY).ask().diagnostics["missing_variance"]
    assert 0.15 < true == pytest.approx(stated, abs=0.1)
    override(PROCESSES, most_missing_variance=0.1)
    with pytest.warns(pb.SamplerWarning, match="varies too quickly"):
        pb.Bandit(fixed(), BOX, HISTORY).ask()


def test_too_many_rows_are_refused_and_nothing_is_lost():
    bandit = pb.Bandit(fixed(), BOX, HISTORY)
    with pytest.raises(pb.DataError, match=r"limit is 1,000.*HSGP"):
        bandit.observe({"x": np.random.default_rng(0).uniform(size=(5000, 2)), "y": np.zeros(5000)})
    assert len(bandit.history) == 20 and bandit.ask()
    with pytest.raises(pb.DataError, match="needs sampler='auto'"):
        pb.Bandit(fixed(), BOX, sampler="smc")


def test_a_stored_draw_is_the_same_function_after_a_restart(tmp_path):
    bandit = pb.Bandit(fixed(), {"x": TABLE}, HISTORY, storage=tmp_path / "log", random_seed=1)
    decision = bandit.ask()
    again = pb.Bandit.open(fixed(), tmp_path / "log")
    assert again.summary()["last_draw"].max() == pytest.approx(decision.value)
    assert again.regret(decision.theta).item() == pytest.approx(0)
    assert pickle.loads(pickle.dumps(pb.Bandit(fixed(), BOX, HISTORY))).ask()


@pytest.mark.parametrize("options", [{"window": 8}, {"half_life": 5}], ids=str)
def test_old_rows_are_forgotten(options):
    bandit = pb.Bandit(fixed(), {"x": TABLE[:2]}, random_seed=1, **options)
    for best in [0] * 20 + [1] * 25:
        for number in (0, 1):
            bandit.observe({"x": TABLE[number], "y": float(number == best)})
    with warnings.catch_warnings(action="ignore", category=pb.ModelWarning):
        assert bandit.probability_best()[1] > 0.99


def test_a_first_distinct_batch_covers_the_set():
    bandit = pb.Bandit(fixed(), BOX, random_seed=1)
    runs = np.array([each.action["x"] for each in bandit.ask_batch(8, distinct=True)])
    assert 0 < runs.min() < runs.max() < 1
    assert all(len(set(quarters)) == 4 for quarters in (4 * runs).astype(int).T)
    grid = np.random.default_rng(0).uniform(size=(2000, 2))
    assert cdist(grid, runs).min(axis=1).max() < 0.4


@cache
def guarded():
    """Two processes, over an action and a context."""
    with pm.Model() as model:
        dose, age, gain, harm = (pm.Data(n, np.zeros(0)) for n in ("dose", "age", "gain", "harm"))
        both, kernel = pm.math.stack([dose, age], axis=1), pm.gp.cov.ExpQuad(2, 0.5)
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood("benefit", both, gain, sigma=0.1)
        kernel = pm.gp.cov.Matern32(1, 1.0)
        pm.gp.Marginal(cov_func=kernel).marginal_likelihood(
            "damage", dose[:, None], harm, sigma=0.1
        )
    return model


@pytest.mark.slow
@pytest.mark.parametrize(
    "actions", [{"dose": np.linspace(0, 1, 11)}, pb.Box(dose=(0, 1))], ids=type
)
def test_contexts_guardrails_batches_and_reports(actions):
    rng, limit = np.random.default_rng(0), pb.Constraint("damage_mean", upper=0.6, probability=0.9)
    dose, age = rng.uniform(size=(2, 40))
    noise = 0.1 * rng.normal(size=(2, 40))
    history = {"dose": dose, "age": age, "harm": dose + noise[0]}
    history["gain"] = -2 * (dose - age) ** 2 + noise[1]
    options = {"reward": "benefit_mean", "constraints": limit, "random_seed": 1}
    bandit = pb.Bandit(guarded(), actions, history, **options)
    young, old = bandit.ask_batch({"age": [0.2, 0.9]}, draws=10)
    assert abs(young.action["dose"] - 0.2) < 0.25 and 0.4 <= old.action["dose"] <= 0.65
    assert 0.4 <= bandit.recommend({"age": 0.9}).action["dose"] <= 0.65
    assert bandit.check().passed and bandit.verdict({"dose": 0.0}).status != "unreliable"
    assert bandit.report().html


@pytest.mark.slow
def test_rules_learn_in_a_simulation_and_calibration_passes():
    table = {"x": np.random.default_rng(1).uniform(size=(20, 2))}
    rules = pb.rules.Lookahead(), pb.rules.TopTwo(), pb.rules.BayesUCB()
    policies = {"thompson": "auto", "uniform": pb.policies.Uniform()} | {str(r): r for r in rules}
    options = {"progressbar": False, "random_seed": 1}
    result = pb.simulate(
        fixed(), table, horizon=30, trials=4, policies=policies, cores=1, **options
    )
    regrets = result["regret"].sum("round").mean("trial").values
    assert (np.delete(regrets, 1) < 0.75 * regrets[1]).all()
    assert pb.calibrate(fixed(), table, rounds=[1, 6], trials=100, **options).passed


def with_priors(form, x, y):
    """Return the model and its process. The latent one has counts, and an intercept."""
    with pm.Model() as model:
        x, y = pm.Data("x", x), pm.Data("y", y)
        amplitude, lengthscale = pm.LogNormal("amplitude", 0, 0.5), pm.LogNormal("scale", -1, 0.5)
        parts = {"cov_func": amplitude**2 * pm.gp.cov.Matern52(2, lengthscale)}
        if form == "marginal":
            process = pm.gp.Marginal(mean_func=pm.gp.mean.Constant(pm.Normal("level")), **parts)
            process.marginal_likelihood("obs", x, y, sigma=pm.LogNormal("sigma", -1, 0.5))
        else:
            process = pm.gp.Latent(mean_func=pm.gp.mean.Constant(pm.Normal("level", 1)), **parts)
            pm.Poisson("obs", pm.math.exp(process.prior("f", x)), observed=y)
    return model, process


@pytest.mark.slow
@pytest.mark.parametrize("form", ["marginal", "latent"])
def test_with_priors_draws_match_pymcs_fit_and_conditional(form):
    from tests.zoo.compare import largest_score

    y = HISTORY["y"] if form == "marginal" else RNG.poisson(np.exp(1 + HISTORY["y"]))
    (model, process), values = with_priors(form, X, y), []

    def optimizer(f, actions, rng):
        values.append(f({"x": TABLE[:5]}))
        return {"x": TABLE[0]}

    history = {"x": X[:12], "y": y[:12]}
    bandit = pb.Bandit(model, {"x": TABLE}, history, optimizer=optimizer, random_seed=1)
    for row in range(12, 20):
        bandit.ask()
        bandit.observe({"x": X[row], "y": y[row]})
    thetas = [decision.theta for decision in bandit.ask_batch(2000)]
    names = [name for name in thetas[0] if "anchors" not in name]
    ours = {name: np.array([[theta[name] for theta in thetas]]) for name in names}
    ours["new"] = (np.log if form == "latent" else np.array)([values[-2000:]])

    options = {"progressbar": False, "random_seed": 1}
    with model, warnings.catch_warnings(action="ignore"):
        fit = pm.sample(2000, chains=2, cores=1, target_accept=0.95, **options)
        process.conditional("new", TABLE[:5])
        new = pm.sample_posterior_predictive(fit, var_names=["new"], **options)
    theirs = {name: fit.posterior[name].values for name in names}
    worst, limit, where = largest_score(
        ours, theirs | {"new": new.posterior_predictive["new"].values}
    )
    assert worst < limit, where


@pytest.mark.slow
@pytest.mark.parametrize("form", ["marginal", "latent"])
def test_with_priors_calibration_passes(form):
    model, _ = with_priors(form, X[:0], np.zeros(0, float if form == "marginal" else int))
    options = {"rounds": [2, 8], "trials": 100, "progressbar": False, "random_seed": 1}
    assert pb.calibrate(model, {"x": TABLE}, **options).passed
