"""Calibration passes on right samplers, and fails on each planted bug."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytest
import xarray as xr

import pmbandit as pb
from pmbandit.evaluation.verdict import Calibration
from tests import models
from tests.zoo import ZOO

ARMS = {"arm": ["A", "B", "C"]}
QUICK = {"rounds": (1, 10), "trials": 120, "progressbar": False, "random_seed": 1}


class BuggyChain(NamedTuple):
    """NUTS, which is shown the wrong rows or never moves."""

    bug: str
    chain: object
    table: object
    withheld: object

    def condition(self, before, change, rng):
        nothing = self.chain.model.no_rows
        newest = nothing.joined(change)
        shown = {"ignored data": nothing, "dropped newest row": self.withheld}.get(self.bug, newest)
        shown = nothing.joined(shown, 2.0 if self.bug == "doubled row" else 1.0)
        chain = self.chain.condition(self.table, shown, rng)
        return BuggyChain(self.bug, chain, self.table.joined(shown), newest)

    def draw(self, table, rng):
        if self.bug == "stuck chain":
            return self, self.chain.draw(self.table, np.random.default_rng(0))[1]
        chain, draw = self.chain.draw(self.table, rng)
        return self._replace(chain=chain), draw


@dataclass
class Buggy:
    bug: str

    def start(self, model, table, rng):
        chain = pb.NUTS().start(model, model.no_rows, rng)
        return BuggyChain(self.bug, chain, model.no_rows, model.no_rows).condition(None, table, rng)


def test_a_right_sampler_passes_and_says_so():
    result = pb.calibrate(models.beta_arms(), ARMS, sampler=Buggy("none"), **QUICK)
    assert result.passed
    assert "passed" in repr(result)
    assert result.ranks.shape == (2, 5, 120)


@pytest.mark.parametrize(
    ("bug", "named"),
    [
        ("stuck chain", "theta[0]"),
        ("ignored data", "log likelihood of the history"),
        ("dropped newest row", "log likelihood of the newest row"),
        ("doubled row", "log likelihood of the history"),
    ],
)
def test_a_planted_bug_fails_and_is_named(bug, named):
    result = pb.calibrate(models.linear(), np.eye(10), sampler=Buggy(bug), **QUICK)
    assert named in result.faults
    assert "FAILED" in repr(result)


@pytest.mark.slow
def test_a_missing_jacobian_names_its_variable(monkeypatch):
    problem = ZOO["pricing"].__wrapped__()
    logp = pm.Model.logp
    monkeypatch.setattr(pm.Model, "logp", lambda self, vars: logp(self, vars, jacobian=False))
    result = pb.calibrate(problem.model, {"price": [2, 5, 9]}, **QUICK)
    assert result.faults[0] == "sensitivity"


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["logistic", "hierarchical", "horseshoe", "spike_and_slab", "bump"]
)
def test_the_default_sampler_is_calibrated(name):
    problem = ZOO[name]()
    options = QUICK | {"rounds": (1, 10, 200), "trials": 100, "contexts": problem.contexts}
    result = pb.calibrate(problem.model, problem.actions, reward=problem.reward, **options)
    assert result.passed, result


def test_uniform_ranks_rarely_fail():
    rng = np.random.default_rng(0)
    coords = {"round": [1, 2], "quantity": list("abc"), "trial": range(50)}
    ranks = [xr.DataArray(r, coords) for r in rng.integers(20, size=(600, 2, 3, 50))]
    results = [Calibration(*ranks[i : i + 2], 19, 0) for i in range(0, 600, 2)]
    assert sum(not result.passed for result in results) <= 9


@pytest.mark.parametrize(
    "options", [{"rounds": ()}, {"rounds": [0]}, {"trials": 5}, {"trials": 10**8}]
)
def test_bad_sizes_are_refused(options):
    with pytest.raises(pb.DataError):
        pb.calibrate(models.beta_arms(), ARMS, **options)
