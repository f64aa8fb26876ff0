"""The density's rewrites leave its value and its gradient as they were."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings, strategies as st
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.basic import equal_computations
from pytensor.scalar import Sigmoid, Softplus
from scipy.optimize import approx_fprime
from scipy.special import expit, log_expit

from pmbandit.model.graphs.basic import Interpreted, operation, reads
from pmbandit.model.graphs.rewrites import gradient, gradient_of_rows, with_fewer_calls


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


SPEND, OUTCOME, DESIGN = pt.vector("spend"), pt.vector("outcome"), pt.matrix("design")
GROUP, POSITION = pt.lvector("group"), pt.vector("position", shape=(3,))
SCALES = pt.exp(POSITION)
HALF, POWER, NOISE = SCALES[0], SCALES[1], SCALES[2]
SINGULAR_AT_ZERO = {
    "Hill": (SPEND / HALF) ** POWER / (1 + (SPEND / HALF) ** POWER),
    "Hill, inverted": 1 / (1 + (HALF / SPEND) ** POWER),
    "Hill, as a sigmoid": pt.sigmoid(POWER * (pt.log(SPEND) - pt.log(HALF))),
    "Weibull": 1 - pt.exp(-((SPEND / HALF) ** POWER)),
    "channels": ((DESIGN / SCALES) ** POWER).sum(axis=1),
    "root of a product": pt.sqrt(DESIGN @ SCALES),
    "root by group": pt.sqrt(SCALES[GROUP] * SPEND),
}


def normal_density(mean):
    (total,) = rewrite_pregrad([pm.logp(pm.Normal.dist(mean, NOISE), OUTCOME).sum()])
    return total


@pytest.mark.parametrize("curve", SINGULAR_AT_ZERO)
def test_a_row_of_zeros_leaves_the_gradient_as_finite_differences_give_it(curve):
    total = normal_density(SINGULAR_AT_ZERO[curve])
    outputs = [total, gradient(total, POSITION), gradient_of_rows(total, POSITION)]
    function = Interpreted([POSITION, SPEND, OUTCOME, DESIGN, GROUP], outputs)
    spend, position = np.array([0, 0.5, 2]), np.array([0.2, -0.5, 0.1])
    data = spend, [0, 1, 1], np.outer(spend, [1, 2, 3]), [0, 0, 1]
    _, by_chain_rule, ours = function(position, *data)
    expected = approx_fprime(position, lambda point: function(point, *data)[0])
    assert not np.isfinite(by_chain_rule).all()
    np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_a_linear_model_pays_nothing_for_that():
    total = normal_density(DESIGN @ POSITION)
    assert equal_computations([gradient_of_rows(total, POSITION)], [gradient(total, POSITION)])
