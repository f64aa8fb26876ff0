"""A sampler that is a function: what it is given, where it works, and how it is marked."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from tests import models
from tests.statistics import assert_moments

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 10))[RNG.integers(4, size=30)]  # Equal rows, which must stay apart.
ROWS = {"x": X, "y": RNG.normal(size=30)}
HISTORY = models.counts(A=(3, 1), B=(1, 5))


def langevin(step_size):
    def step(target, position, rng):
        for _ in range(40):
            _, gradient = target.logp_and_grad(position)
            noise = rng.normal(size=target.size)
            position = position + step_size * gradient + np.sqrt(2 * step_size) * noise
        return position

    return step


def still(target, position, rng):
    return np.zeros(target.size)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.integers(0, 2**32), st.integers(0, 30), st.sampled_from([{}, {"window": 40}]))
def test_the_target_is_the_weighted_log_posterior(seed, loaded, options):
    rng = np.random.default_rng(seed)
    at, weights, found = rng.normal(size=10), rng.exponential(size=30), []

    def step(target, position, rng):
        assert (target.size, target.rows) == (10, 30)
        found.extend(target.logp_and_grad(at, each) for each in (weights, None, 0 * weights))
        return position

    history = {name: values[:loaded] for name, values in ROWS.items()}
    bandit = pb.Bandit(models.linear(), X[:2], history, sampler=step, **options)
    for row in range(loaded, 30):
        bandit.observe({"x": X[row], "y": ROWS["y"][row]})
    bandit.ask()
    errors, (prior, _) = ROWS["y"] - X @ at, found[2]
    for (value, gradient), each in zip(found, (weights, 1 + 0 * weights), strict=False):
        assert value - prior == pytest.approx(-each @ (errors**2 + np.log(2 * np.pi)) / 2)
        np.testing.assert_allclose(gradient, (each * errors) @ X - at / 10)


@pytest.mark.parametrize("options", [{}, {"window": 2}, {"half_life": 1}])
def test_the_position_is_a_prior_draw_and_then_the_last_one_returned(options):
    given = []

    def step(target, position, rng):
        given.append(position.copy())
        position += 1  # It may work in place.
        return position

    for seed in range(100):
        bandit = pb.Bandit(models.linear(), X[:2], sampler=step, random_seed=seed, **options)
        for _ in range(5):
            bandit.tell(bandit.ask(), 0.0)
    by_seed = np.reshape(given, (100, 5, 10))
    np.testing.assert_allclose(np.diff(by_seed, axis=1), 1)
    assert_moments(by_seed[:, 0].ravel(), 0, np.sqrt(10))


def test_decisions_are_marked_and_stay_so_in_storage(tmp_path):
    arguments = models.beta_arms(), [*"ABC"]
    bandit = pb.Bandit(*arguments, HISTORY, sampler=still, storage=tmp_path / "log")
    decision = bandit.ask()
    assert decision.approximate and decision.diagnostics["approximate"]
    assert "approximate" in repr(decision) and "approximate" in bandit.sampler_reason
    assert bandit.sampler is still
    exact = pb.Bandit(*arguments, storage=tmp_path / "log", history=[])
    assert not exact.ask().approximate and exact.recall(0).approximate
    assert exact.decisions["approximate"].tolist() == [True, False]
    assert not exact.decisions["doubtful"].any()
    exact.tell_table(exact.sheet().assign(outcome_sold=1))
    assert pb.thompson_step(*arguments, HISTORY, sampler=still).approximate
    assert pickle.loads(pickle.dumps(pb.Bandit(*arguments, sampler=still))).ask().approximate


def test_reports_and_the_check_rest_on_the_exact_posterior():
    history = models.counts(A=(300, 100), B=(100, 300))
    bandit = pb.Bandit(models.beta_arms(), [*"ABC"], history, sampler=still, random_seed=1)
    np.testing.assert_allclose(bandit.ask().theta["p"], 0.5)
    assert bandit.check().passed
    assert bandit.rewards().mean("draw").values == pytest.approx([0.75, 0.25, 0.5], abs=0.04)
    assert "approximate sampler" in bandit.report().html


@pytest.mark.parametrize(
    "options",
    [
        {"rule": pb.rules.Greedy()},
        {"rule": pb.rules.Lookahead(horizon=100)},
        {"rule": pb.rules.TopTwo(), "propensities": 20},
        {"caution": 0.1, "floor": 0.05},
        {"constraints": pb.Constraint("p[arm]", lower=0.2, probability=0.9)},
    ],
    ids=lambda options: "-".join(options),
)
def test_rules_and_guardrails_take_its_draws(options):
    history = models.counts(A=(300, 100), B=(10, 300), C=(10, 300))
    if "constraints" in options:
        model = models.beta_arms()
        options = {
            "constraints": pb.Constraint(model["p"][model["arm"]], lower=0.2, probability=0.9)
        }
    sampler = pb.approximate.Laplace()
    bandit = pb.Bandit(models.beta_arms(), [*"ABC"], history, sampler=sampler, **options)
    decisions = [*bandit.ask_batch(20), *bandit.ask_batch(20, draws=5)]
    assert all(decision.approximate for decision in decisions)
    assert sum(decision.index == 0 for decision in decisions) > 8


def test_a_simulation_takes_it_as_a_policy_and_marks_it():
    policies = {"own": langevin(0.1), "exact": "auto", "uniform": pb.policies.Uniform()}
    options = {"horizon": 60, "trials": 3, "cores": 1, "random_seed": 1}
    result = pb.simulate(
        models.beta_arms(), [*"ABC"], truth={"p": [0.1, 0.9, 0.1]}, policies=policies, **options
    )
    assert result["approximate"].all("trial").values.tolist() == [True, False, False]
    own, _, uniform = result["regret"].sum("round").mean("trial").values
    assert own < uniform / 3


@pytest.mark.parametrize(("step_size", "is_good"), [(0.04, True), (0.45, False), (1e-4, False)])
def test_calibrate_tells_a_good_step_size_from_a_bad_one(step_size, is_good):
    options = {"rounds": [3], "trials": 150, "progressbar": False, "random_seed": 1}
    result = pb.calibrate(
        models.normal_mean(), models.ONE_ARM, sampler=langevin(step_size), **options
    )
    assert result.passed == is_good


@pytest.mark.parametrize(
    ("step", "error", "message"),
    [
        (lambda target, position, rng: None, pb.DataError, "vector of 10 numbers"),
        (lambda target, position, rng: (position, 0.0), pb.DataError, "vector of 10 numbers"),
        (lambda target, position, rng: position * np.nan, pb.SamplerError, "make them smaller"),
        (lambda target, position, rng: target.logp_and_grad([1]), pb.DataError, r"shape \(10,\)"),
        (lambda t, position, rng: t.logp_and_grad(position, [1]), pb.DataError, "the 30 rows"),
        (lambda position, rng: position, pb.DataError, r"\(target, position, rng\)"),
    ],
)
def test_a_bad_function_is_explained(step, error, message):
    with pytest.raises(error, match=message):
        pb.thompson_step(models.linear(), X[:2], ROWS, sampler=step)


def test_an_impossible_row_is_refused():
    bandit = pb.Bandit(models.beta_arms(), [*"ABC"], HISTORY, sampler=still)
    with pytest.raises(pb.DataError, match="impossible"):
        bandit.tell(bandit.ask(), 7)
