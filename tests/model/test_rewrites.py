"""The density's rewrites leave its value and its gradient as they were."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings, strategies as st
from pymc.pytensorf import rewrite_pregrad
from pytensor.scalar import Sigmoid, Softplus
from scipy.special import expit, log_expit

from pmbandit.model.graphs.basic import Interpreted, operation, reads
from pmbandit.model.graphs.rewrites import gradient, with_fewer_calls


@pytest.fixture(scope="module")
def logistic():
    logit, outcome = pt.vector("logit"), pt.lvector("outcome")
    (density,) = with_fewer_calls(
        rewrite_pregrad([pm.logp(pm.Bernoulli.dist(logit_p=logit), outcome)])
    )
    return density, Interpreted([logit, outcome], [density, gradient(density.sum(), logit)])


def test_a_logistic_row_takes_one_softplus_and_no_sigmoid(logistic):
    kinds = [type(operation(variable)) for variable in reads([logistic[0]])]
    assert (kinds.count(Softplus), kinds.count(Sigmoid)) == (1, 0)


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e4, 1e4), st.integers(0, 1))
def test_its_density_and_gradient_are_scipys(logistic, logit, outcome):
    sign = 2 * outcome - 1
    expected = [log_expit(sign * logit)], [sign * expit(-sign * logit)]
    np.testing.assert_allclose(logistic[1]([logit], [outcome]), expected, atol=1e-300)


def test_an_undefined_logit_is_still_impossible(logistic):
    assert logistic[1]([np.nan], [1])[0] == -np.inf


def test_branches_that_differ_keep_their_own_functions():
    x = pt.vector("x")
    graphs = [pt.switch(x > 0, pt.exp(x), pt.sin(x)), pt.switch(x > 0, pt.exp(-x), pt.exp(2 * x))]
    values = Interpreted([x], with_fewer_calls(graphs))([-1.0, 1.0])
    np.testing.assert_allclose(values, [[np.sin(-1), np.e], np.exp([-2, -1])])
