"""NUTS in trouble: it repairs itself, or says that it cannot."""

import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from tests import models
from tests.statistics import assert_moments
from tests.zoo import ZOO


def test_a_ruined_step_size_is_repaired():
    bandit = pb.Bandit(models.linear(), np.eye(10), random_seed=1)
    bandit.ask()
    chain, decisions = bandit._belief.chain, []
    for _ in range(200):
        bandit._belief.chain = chain._replace(step=30.0)
        decisions.append(bandit.ask())
    assert all(d.diagnostics["repairs"] and not d.diagnostics["diverging"] for d in decisions)
    assert_moments([decision.theta["theta"] for decision in decisions], 0, np.sqrt(10))


@pytest.mark.slow
def test_a_funnel_that_cannot_be_repaired_warns():
    with pm.Model() as model:
        arm = pm.Data("arm", np.zeros(0, dtype=int))
        mu = pm.Normal("mu", 0, pm.LogNormal("spread", 0, 5), shape=8)
        pm.Normal("reward", mu[arm], 1, observed=pm.Data("y", np.zeros(0)))
    bandit = pb.Bandit(model, range(8), {"arm": range(8), "y": np.zeros(8)}, random_seed=1)
    with pytest.warns(pb.SamplerWarning, match="Reparametrise") as caught:
        for _ in range(500):
            bandit.ask()
    assert caught[0].filename == __file__
    assert bandit.decisions["doubtful"].any()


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
