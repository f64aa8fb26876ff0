"""A censored likelihood is right although its tails are worked out on the censored rows alone."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import example, given, settings, strategies as st
from pytensor.scalar.math import GammaIncC
from scipy import stats

from pmbandit.model import compile_model
from pmbandit.model.graphs.basic import Interpreted, operation, reads
from pmbandit.model.graphs.branches import with_lazy_branches
from pmbandit.rows.compression import compressed
from pmbandit.samplers.target import Target

ROWS = st.lists(st.tuples(st.integers(0, 1), st.integers(1, 6)), min_size=1, max_size=8)


@pytest.fixture(scope="module")
def censored():
    with pm.Model() as model:
        arm, units = pm.Data("arm", np.zeros(0, int)), pm.Data("units", np.zeros(0, int))
        rate = pm.math.exp(pm.Normal("level", shape=2))[arm]
        pm.Censored("sales", pm.Poisson.dist(rate), lower=1, upper=6, observed=units)
        pm.Deterministic("demand", rate)
    return compile_model(model, "demand")


def log_likelihood(levels, arm, units):
    law = stats.poisson(np.exp(levels)[arm])
    tails = [law.logcdf(1), law.logsf(5)]
    return np.select([units == 1, units == 6], tails, law.logpmf(units)).sum()


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=30)
@given(ROWS, st.floats(0, 2.5), st.floats(0, 2.5))
@example([(0, 3)], 1, 1)
@example([(0, 6), (1, 6), (1, 6)], 1, 2)
def test_the_density_and_its_gradient_are_scipys(censored, rows, first, second):
    (arm, units), levels = np.transpose(rows), np.array([first, second], dtype=float)
    read = censored.rows.read({"arm": arm, "units": units}, "the rows")
    target = Target(censored, compressed(censored.schema, read, potentials=True))
    assert target.log_likelihoods(levels[None]) == pytest.approx(log_likelihood(levels, arm, units))
    steps = [[log_likelihood(levels + s * h, arm, units) for h in np.eye(2)] for s in (1e-5, -1e-5)]
    slopes = np.subtract(*steps) / 2e-5 - levels
    np.testing.assert_allclose(target.with_gradients(levels[None])[1][0], slopes, atol=1e-4)


def test_only_the_rows_that_take_a_costly_branch_reach_it():
    y, shape = pt.vector("y"), pt.scalar("shape")
    lazy = with_lazy_branches(pt.switch(y > 2, pt.gammaincc(shape, y), -y), [y])
    (costly,) = (each for each in reads([lazy]) if isinstance(operation(each), GammaIncC))
    values, tails = Interpreted([y, shape], [lazy, costly])([1.0, 3.0, 2.0], 1.0)
    np.testing.assert_allclose(values, [-1, np.exp(-3), -2])
    assert len(tails) == 1


def test_a_switch_on_a_parameter_is_left_as_it_is():
    y, shape = pt.vector("y"), pt.scalar("shape")
    graph = pt.switch(y > shape, pt.gammaincc(shape, y), -y)
    assert with_lazy_branches(graph, [y]) is graph
