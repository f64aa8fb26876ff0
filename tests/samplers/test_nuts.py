"""NUTS in trouble: it copes, or says that it cannot."""

from dataclasses import replace

import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from pmbandit.samplers.diagnostics.mixing import Mixing
from pmbandit.samplers.settings import BUDGET
from tests import models
from tests.samplers import hard
from tests.statistics import assert_independent, assert_moments
from tests.zoo import ZOO


def with_step(step):
    """Return 200 draws, each from the same state but for a ruined step size."""
    bandit = pb.Bandit(
        models.linear(), np.eye(10), {"x": np.zeros((1, 10)), "y": [0]}, random_seed=1
    )
    posterior, decisions = bandit._state.posterior, []
    chain = posterior.state
    tuning = chain.tuning._replace(moves=replace(chain.tuning.moves, step_size=step))
    for _ in range(200):
        ruined = posterior._replace(state=chain._replace(tuning=tuning))
        bandit._core.state = bandit._state._replace(posterior=ruined)
        decisions.append(bandit.ask())
    return decisions


def test_a_chain_that_cannot_move_is_flagged_at_once_and_not_drawn_again():
    with pytest.warns(pb.SamplerWarning, match="diverged even with its smallest steps") as caught:
        decisions = with_step(1e5)
    assert sum(each.category is pb.SamplerWarning for each in caught) == len(decisions)
    assert len({decision.theta["theta"][0] for decision in decisions}) == 1


@pytest.mark.slow
def test_a_funnel_that_spans_twenty_powers_of_ten():
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        mu = pm.Normal("mu", 0, pm.LogNormal("spread", 0, 5), shape=8)
        pm.Normal("reward", mu[arm], 1, observed=pm.Data("y", np.zeros(0)))
    bandit = pb.Bandit(model, range(8), {"arm": range(8), "y": np.zeros(8)}, random_seed=1)
    grid = np.linspace(-30, 10, 4001)
    exact = hard.moments(grid, -(grid**2) / 50 - 4 * np.log1p(np.exp(2 * grid)))
    found = np.log(hard.draws(bandit, "spread", 1500))
    assert_moments(found, *exact)
    assert_independent(found)


def test_draws_that_would_cost_too_much_are_flagged(monkeypatch, override):
    monkeypatch.setattr(Mixing, "needed", lambda self: 1e6)
    override(BUDGET, evaluations_a_draw=100)
    bandit = pb.Bandit(models.beta_arms(), range(3), {"arm": [0], "sold": [1]}, random_seed=1)
    with pytest.warns(pb.SamplerWarning, match="too slowly.*Reparametrise"):
        bandit.ask()


def test_the_reason_says_whether_one_mode_is_proved_or_checked():
    assert "proves" in pb.Bandit(models.linear(), np.eye(10)).sampler_reason
    assert "check" in pb.Bandit(hard.unknown_noise(), range(2)).sampler_reason


def test_a_discrete_variable_is_refused():
    problem = ZOO["noiseless"]()
    with pytest.raises(pb.ModelError, match=r"'winner' is discrete.*sampler='smc'"):
        pb.thompson_step(problem.model, problem.actions, reward="pays", sampler="nuts")


@pytest.mark.parametrize(
    "build",
    [
        lambda: pb.NUTS(target_accept=1.0),
        lambda: pb.NUTS(max_treedepth=0),
        lambda: pb.NUTS(max_treedepth=99),
        lambda: pb.SMC(particles=2.5),
        lambda: pb.SMC(particles=10**12),
        lambda: pb.Refit(method="nuts"),
        lambda: pb.Refit(step="slice"),
        lambda: pb.Bandit(models.linear(), sampler="hmc"),
        lambda: pb.Bandit(models.linear(), sampler=pb.NUTS),
    ],
)
def test_bad_settings_are_refused(build):
    with pytest.raises(pb.DataError):
        build()
