"""Discounting, and windows of time."""

import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from tests.log.helpers import Clock, arms
from tests.models import ONE_ARM, counts, normal_mean, squared_mean
from tests.statistics import assert_moments, assert_shares, moment_scores

SAMPLERS = pytest.mark.parametrize("sampler", ["nuts", pb.SMC(particles=300)], ids=["nuts", "smc"])
WEIGHTS = {
    ("half_life", 6): lambda days, later: 0.5 ** (later / 6),
    ("half_life", "5D"): lambda days, later: 0.5 ** (days / 5),
    ("window", "9D"): lambda days, later: 1.0 * (days <= 9),
}


def standardised_draws(sampler, span, weigh, rounds=200):
    """The first draw after each row and an uneven wait, while the mean jumps about."""
    rng, clock = np.random.default_rng(1), Clock()
    outcomes = rng.normal(8 * (np.arange(rounds) // 25 % 2), 3)
    days = np.cumsum(rng.choice([0, 0.25, 1, 12], rounds, p=[0.2, 0.3, 0.45, 0.05]))
    options = {"sampler": sampler, "clock": clock, "random_seed": 1, span[0]: span[1]}
    bandit, draws = pb.Bandit(normal_mean(10.0), ONE_ARM, **options), []
    for number, wait in enumerate(np.diff(days, prepend=0)):
        clock.advance(wait)
        weights = weigh(days[number] - days[:number], np.arange(number)[::-1])
        precision, decision = weights.sum() + 0.01, bandit.ask()
        mean = weights @ outcomes[:number] / precision
        draws.append((decision.theta["mu"] - mean) * np.sqrt(precision))
        bandit.tell(decision, outcomes[number])
    return draws


@SAMPLERS
@pytest.mark.parametrize("span", WEIGHTS, ids=str)
def test_draws_follow_the_closed_form(sampler, span):
    assert_moments(standardised_draws(sampler, span, WEIGHTS[span]), 0, 1)


def test_a_mean_life_in_place_of_a_half_life_is_seen():
    draws = standardised_draws("nuts", ("half_life", 6), lambda _, later: np.exp(-later / 6))
    assert np.abs(moment_scores(draws, 0, 1)).max() > 3.5


@pytest.mark.slow
def test_a_mode_that_old_rows_ruled_out_comes_back():
    clock, options = Clock(), {"half_life": "1D", "random_seed": 1}
    bandit = pb.Bandit(squared_mean(), {"x": [0.0]}, clock=clock, **options)
    bandit.observe({"x": [2.0] * 4, "y": [8.0] * 4})
    for _ in range(80):
        clock.advance(0.25)
        bandit.observe({"x": [0.0] * 4, "y": [4.0] * 4})
        bandit.ask()
    assert_shares([int(made.theta["w"] > 0) for made in bandit.ask_batch(400)], [0.5, 0.5])


@pytest.mark.parametrize("span", WEIGHTS, ids=str)
def test_equal_rows_stay_merged(span):
    clock = Clock()
    bandit = arms(clock=clock, **dict([span]))
    for _ in range(60):
        clock.advance(0.25)
        bandit.observe(counts(A=(9, 9), B=(9, 9), C=(9, 9)))
    assert len(bandit._learnt().posterior.rows.table) <= 16


def test_a_late_outcome_is_as_old_as_its_decision():
    clock = Clock()
    bandit = arms(window="7D", clock=clock)
    decision = bandit.ask()
    clock.advance(8)
    bandit.tell(decision, 1)
    assert bandit.history.empty


@pytest.mark.parametrize(
    "options",
    [{"half_life": 0}, {"half_life": "soon"}, {"window": "60"}, {"window": 5, "half_life": 5}],
)
def test_a_bad_span_is_refused(options):
    with pytest.raises(pb.DataError, match=next(iter(options))):
        arms(**options)


@pytest.mark.slow
def test_a_latent_value_a_row_cannot_be_discounted():
    with pm.Model() as model:
        x, y = pm.Data("x", np.zeros(0)), pm.Data("y", np.zeros(0))
        mean = pm.Deterministic("mean", pm.Normal("slope") * x)
        pm.Normal("reward", pm.Normal("latent", mean, shape=x.shape), 1, observed=y)
    with pytest.raises(pb.ModelError, match="'latent' has one value a row"):
        pb.Bandit(model, {"x": [0, 1]}, reward="mean", half_life=10)
