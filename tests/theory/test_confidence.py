import numpy as np
import pytest

from pmbandit import theory
from pmbandit.errors import DataError
from tests.theory.oracles import laplace_thompson, normal_thompson

LINE = theory.LinearClass(1, parameter_norm=0.5, feature_norm=1)  # C = 1, N = 1 + 1/α


def test_radii_by_hand():
    # 8 × 4 × ln(2/0.1)
    radius = theory.sub_gaussian_radius(np.eye(2), 9, sigma=2, delta=0.1)
    assert radius == pytest.approx(95.8634, rel=1e-5)
    # 8 ln 30 + 2 × 0.5 × 5 × (8 + √(8 ln 1000)) = 27.2096 + 77.1692
    radius = theory.sub_gaussian_radius(LINE, 5, sigma=1, delta=0.1, alpha=0.5)
    assert radius == pytest.approx(104.3788, rel=1e-5)
    # n₀ = √(0.025 e^(1/0.245)) = 1.22, so each sum has one term:
    # 2 × [4 ln 30 + 2 × 4.5 × 0.75 + √(2 ln 40) + 0.7 ln 160]
    radius = theory.sub_exponential_radius(
        LINE, 2, sigma=1, b=0.35, delta=0.1, alpha=0.5, lambda_=0.25
    )
    assert radius == pytest.approx(2 * (13.60479 + 6.75 + 2.71620 + 3.55262), rel=1e-5)


@pytest.mark.parametrize("b", [0.001, 0.18, 0.25, 3])
def test_equation_3_matches_a_direct_sum_and_lambda_is_best(b):
    logs = np.log(4 * np.arange(1, 5001) ** 2 / 0.1)
    sums = np.maximum(np.sqrt(2 * logs), 2 * b * logs).sum()
    lambdas = np.linspace(0, min(0.499, 1 / (2 * b)), 20001)[1:]
    bracket = np.log(101 / 0.1) / (0.02 * lambdas) + 5000 * 4.01 * (1 - lambdas) + sums
    direct = 0.02 / (1 - 2 * lambdas) * bracket
    radius = theory.sub_exponential_radius(LINE, 5000, sigma=1, b=b, delta=0.1, alpha=0.01)
    assert radius == pytest.approx(direct.min(), rel=1e-6)


def test_set_by_hand():
    # Squared errors 1.45, 0.05, 7.25; squared distances from the fit 2, 0, 8.
    found = theory.confidence_set([[0, 5], [1, 2], [3, 9]], [0, 0], [0.8, 0.9], beta=2)
    assert found.estimate == 1
    assert found.members.tolist() == [True, True, False]
    assert found.widths.tolist() == [1, 3]
    assert theory.confidence_set(np.eye(2), [], [], beta=0).members.all()


@pytest.mark.parametrize("noise", ["normal", "laplace"])
def test_sets_hold_the_truth_in_every_round(noise):
    rng, delta, trials, horizon = np.random.default_rng(0), 0.05, 150, 60
    table = rng.random((20, 5))
    if noise == "normal":
        run = normal_thompson(table, 0.2, horizon, trials, rng)
        beta = theory.sub_gaussian_radius(table, horizon, sigma=0.2, delta=delta)
    else:
        run = laplace_thompson(table, 0.15, horizon, trials, rng)
        beta = theory.sub_exponential_radius(table, horizon, sigma=0.3, b=0.22, delta=delta)

    def coverage(beta):
        return np.mean(
            [
                all(
                    theory.confidence_set(table, actions[:t], rewards[:t], beta=beta).members[truth]
                    for t in range(horizon + 1)
                )
                for truth, actions, rewards, _ in zip(*run, strict=True)
            ]
        )

    print(noise, coverage(beta), coverage(beta / 100))
    assert coverage(beta) >= 1 - 2 * delta
    assert coverage(beta / 100) < 1 - 2 * delta  # a planted bug
    assert not theory.confidence_set(table, run[1][0], run[2][0], beta=beta).members.all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"delta": 1}, "delta"),
        ({"alpha": 0}, "infinite class"),
        ({"lambda_": 0.5, "b": 0.1}, "lambda_"),
        ({"lambda_": 0.3, "b": 2}, "lambda_"),
        ({"lambda_": -0.1}, "lambda_"),
    ],
)
def test_bad_radius(change, message):
    with pytest.raises(DataError, match=message):
        theory.sub_exponential_radius(
            LINE, 5, **{"sigma": 1, "b": 1, "delta": 0.1, "alpha": 0.1, **change}
        )


def test_bad_history():
    with pytest.raises(DataError, match="positions"):
        theory.confidence_set(np.eye(2), [-1], [0], beta=1)
    with pytest.raises(DataError, match="2 actions and 1 rewards"):
        theory.confidence_set(np.eye(2), [0, 1], [0], beta=1)
