"""Each policy's choices are checked against its formula, computed afresh from the whole history."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import optimize, stats
from scipy.special import expit

import pmbandit as pb
from pmbandit import policies
from pmbandit.policies.gaussian import Gaussian
from tests.evaluation.helpers import FEATURES, RATES, arms, counts, pricing, run
from tests.models import linear
from tests.statistics import assert_shares


def assert_maximises(result, outcome, scores, tolerance=1e-8):
    result = result.squeeze()
    chosen, payoffs = result["index"].values, result[outcome].values
    for number, index in enumerate(chosen):
        values = scores(chosen[:number], payoffs[:number], number + 1)
        assert values[index] >= values.max() - tolerance, f"round {number}"


def regression(chosen, payoffs, precision, noise=1.0):
    x = FEATURES[chosen]
    covariance = np.linalg.inv(precision * np.eye(10) + x.T @ x / noise**2)
    sds = np.sqrt(np.diag(FEATURES @ covariance @ FEATURES.T))
    return FEATURES @ covariance @ x.T @ payoffs / noise**2, sds, covariance


@settings(derandomize=True, deadline=None, max_examples=30)
@given(size=st.integers(1, 6), rows=st.integers(0, 30), noise=st.floats(0.05, 20))
def test_the_sequential_update_equals_the_batch_posterior(size, rows, noise):
    rng = np.random.default_rng(rows)
    mean, factor = rng.normal(size=size), rng.normal(size=(size, size))
    x, y = rng.normal(size=(rows, size)), rng.normal(size=rows)
    belief = Gaussian(mean.copy(), factor.copy(), noise)
    for features, payoff in zip(x, y, strict=True):
        belief.update(features, payoff)
    prior = factor @ factor.T
    marginal = x @ prior @ x.T + noise**2 * np.eye(rows)
    gain = prior @ x.T @ np.linalg.inv(marginal)
    np.testing.assert_allclose(belief.mean, mean + gain @ (y - x @ mean), atol=1e-6)
    np.testing.assert_allclose(belief.factor @ belief.factor.T, prior - gain @ x @ prior, atol=1e-6)
    assert belief.log_determinant == pytest.approx(np.linalg.slogdet(marginal / noise**2)[1])


PRIOR = {"prior_covariance": 10, "noise_sd": 2}


@pytest.mark.parametrize(
    ("policy", "width"),
    [
        (policies.TunedUCB(beta=6, **PRIOR), lambda t: np.sqrt(6)),
        (policies.LinearGaussianUCB(beta=0.7, **PRIOR), lambda t: 0.7 * np.log(t)),
        (
            policies.GaussianUCB(delta=0.1, **PRIOR),
            lambda t: np.sqrt(2 * np.log(20 * t**2 * np.pi**2 / 0.6)),
        ),
    ],
)
def test_gaussian_upper_bounds(policy, width):
    def scores(chosen, payoffs, t, error=1.0):
        means, sds, _ = regression(chosen, payoffs, 0.1, 2)
        return means + error * width(t) * sds

    result = run(linear(), FEATURES, policies={"p": policy}, horizon=150)
    assert_maximises(result, "outcome_y", scores)
    with pytest.raises(AssertionError):  # A width that is a tenth off would be noticed.
        assert_maximises(result, "outcome_y", lambda *past: scores(*past, error=1.1))


def test_linear_ucb():
    policy = policies.LinearUCB(
        norm=lambda truth: np.linalg.norm(truth["theta"]), regularization=0.3, delta=0.2, noise_sd=2
    )
    result = run(linear(), FEATURES, policies={"p": policy}, horizon=150)

    def scores(chosen, payoffs, t):
        means, sds, covariance = regression(chosen, payoffs, 0.3)
        radius = 2 * np.sqrt(np.log(1 / np.linalg.det(covariance) / 0.3**10 / 0.2**2))
        return means + (radius + np.sqrt(0.3) * np.linalg.norm(result["truth_theta"])) * sds

    assert_maximises(result, "outcome_y", scores)


def test_gp_ucb_takes_a_singular_kernel_over_an_index():
    kernel = np.cos(np.subtract.outer(range(5), range(5)))  # Of rank 2.
    policy = policies.GaussianUCB(prior_covariance=kernel, prior_mean=0.5)

    def scores(chosen, payoffs, t):
        gain = kernel[:, chosen] @ np.linalg.inv(kernel[np.ix_(chosen, chosen)] + np.eye(t - 1))
        sds = np.sqrt(np.diag(kernel - gain @ kernel[chosen]))
        return gain @ (payoffs - 0.5) + np.sqrt(2 * np.log(5 * t**2 * np.pi**2 / 6)) * sds

    assert_maximises(arms(policies={"p": policy}, horizon=60), "outcome_converted", scores)


def test_independent_ucb():
    def scores(chosen, payoffs, t):
        pulls = np.bincount(chosen, minlength=5)
        if not pulls.all():
            return 1.0 * (pulls == 0)
        return np.bincount(chosen, payoffs) / pulls + 0.8 * np.sqrt(np.log(t) / pulls)

    result = arms(policies={"p": policies.IndependentUCB(beta=0.8)}, horizon=200)
    assert_maximises(result, "outcome_converted", scores)


@pytest.mark.parametrize(
    "policy",
    [
        policies.IndependentThompson(prior_mean=0.2, prior_sd=0.5, noise_sd=0.7),
        policies.LinearThompson(prior_mean=0.2, prior_covariance=0.25, noise_sd=0.7),
    ],
)
def test_conjugate_thompson_sampling_matches_probabilities(policy):
    precisions = 4 + np.array([10, 2]) / 0.49
    means = (0.8 + np.array([8, 1]) / 0.49) / precisions
    share = stats.norm.cdf((means[1] - means[0]) / np.sqrt((1 / precisions).sum()))
    result = arms(
        [0, 1],
        history=counts((8, 2), (1, 1)),
        truth={"p": RATES},
        feedback=pb.Feedback(withhold=1),
        policies={"p": policy},
        horizon=5000,
    )
    assert_shares(result["index"].values.ravel(), [1 - share, share])


@pytest.mark.parametrize(
    ("link", "mean", "cumulant"),
    [("logit", expit, lambda z: np.logaddexp(0, z)), ("log", np.exp, np.exp)],
)
def test_glm_ucb(link, mean, cumulant):
    def environment(columns, rng):
        means = mean(columns["x"] @ np.linspace(-2, 2, 10))
        return means, rng.poisson(means) if link == "log" else rng.binomial(1, means)

    def scores(chosen, payoffs, t):
        x = FEATURES[chosen]
        fit = optimize.minimize(
            lambda w: (cumulant(x @ w) - payoffs * (x @ w)).sum() + w @ w / 4, np.zeros(10)
        )
        _, sds, _ = regression(chosen, payoffs, 0.5)
        return mean(FEATURES @ fit.x) + 0.6 * np.sqrt(np.log(t)) * sds

    policy = policies.GLMUCB(link=link, scale=0.6, regularization=0.5)
    result = run(linear(), FEATURES, environment=environment, policies={"p": policy}, horizon=40)
    assert_maximises(result, "outcome_y", scores, 1e-4)


def test_zooming_activates_only_uncovered_arms_and_plays_the_best_index():
    grid = np.linspace(1, 20, 77)
    policy = policies.Zooming(lipschitz=0.3, scale=0.2, payoff="sold")
    result = pricing(grid, policies={"p": policy}, horizon=300).squeeze()
    chosen, payoffs = result["index"].values, result["outcome_sold"].values
    for number, index in enumerate(chosen):
        active = np.unique(chosen[:number])
        pulls = np.bincount(chosen[:number], minlength=77)
        radii = 0.2 * np.sqrt(2 * np.log(300) / (pulls + 1))
        is_covered = (0.3 * np.abs(grid[:, None] - grid[active]) <= radii[active]).any(axis=1)
        bounds = np.bincount(chosen[:number], payoffs[:number], 77) / np.maximum(pulls, 1)
        bounds += 2 * radii
        assert bounds[index] >= bounds[active].max(initial=0) - 1e-12
        assert index in active or not is_covered[index]
        # An uncovered action means an active arm that is yet to be played.
        assert is_covered.all() or bounds[index] >= 2 * radii.max() - 1e-12
    assert len(set(chosen)) > 10


def test_zooming_and_linear_policies_learn_on_a_box():
    def revenue(columns):
        return columns["price"] * columns["sold"]

    def bumps(columns):
        return np.exp(-(((columns["price"][:, None] - np.linspace(1, 20, 8)) / 3) ** 2))

    compared = {
        "uniform": policies.Uniform(),
        "zooming": policies.Zooming(payoff=revenue, lipschitz=2),
        "linear": policies.LinearThompson(
            payoff=revenue, features=bumps, prior_covariance=25, noise_sd=3
        ),
    }
    result = pricing(truth={"appeal": 9.0, "sensitivity": 0.6}, policies=compared, horizon=300)
    uniform, *others = result["regret"].sel(round=slice(150, None)).mean(["trial", "round"])
    assert max(others) < uniform / 2


@pytest.mark.parametrize("policy", [policies.IndependentUCB(beta=0.5), policies.TunedUCB(beta=1)])
def test_closed_forms_learn_a_slate(policy):
    truth = {"p": np.array([0.9, 0.05, 0.05, 0.9, 0.05])}
    result = arms(pb.TopK({"arm": range(5)}, 2), truth=truth, policies={"p": policy}, horizon=100)
    assert result["regret"].sel(round=slice(50, None)).mean() < 0.1


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (policies.LinearThompson(), "payoff="),
        (policies.LinearThompson(payoff="sales"), "not a column"),
        (policies.LinearThompson(payoff=lambda columns: 1.0), "one number a row"),
        (policies.LinearThompson(payoff="sold", prior_mean=[0, 0]), "1 features"),
        (policies.LinearThompson(payoff="sold", prior_covariance=-1), "semi-definite"),
        (policies.LinearThompson(payoff="sold", features=lambda c: c["price"]), "finite matrix"),
        (policies.GaussianUCB(payoff="sold"), "finite set"),
        (policies.IndependentUCB(payoff="sold"), "finite set"),
        (policies.GLMUCB(payoff="price"), r"payoffs in \[0, 1\]"),
    ],
)
def test_misuse_is_refused(policy, message):
    with pytest.raises(pb.DataError, match=message):
        pricing(pb.Box(price=(2, 20)), policies={"p": policy})


def test_zooming_refuses_a_changing_set():
    with pytest.raises(pb.DataError, match="whole trial"):
        arms(lambda rng, history: [0, 1], policies={"p": policies.Zooming()})
