"""A model's form says whether its posterior may have several modes."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from pmbandit.model import compile_model
from pmbandit.model.modes import Modes
from tests.zoo import ZOO


@pytest.mark.parametrize(
    ("name", "modes"),
    [
        ("hierarchical", Modes.ONE),
        ("horseshoe", Modes.ONE),
        ("negative_binomial", Modes.ONE),
        ("zero_inflated", Modes.ONE),
        ("student_t", Modes.DOUBTFUL),
        ("bump", Modes.SEVERAL),
        ("mixture", Modes.SEVERAL),
    ],
)
def test_the_zoo_is_judged(name, modes):
    assert compile_model(ZOO[name]().model, ZOO[name]().reward).modes is modes


@pytest.mark.parametrize(
    ("curve", "modes"),
    [
        (lambda x, c: c + c * x, Modes.ONE),
        (lambda x, c: x / (c + x), Modes.ONE),
        (lambda x, c: 1 - pt.exp(-c * x), Modes.ONE),
        (lambda x, c: x * pt.exp(-x / c) / c, Modes.DOUBTFUL),
        (lambda x, c: x / c * pt.exp(1 - x / c), Modes.SEVERAL),
        (lambda x, c: pt.sigmoid(x - c) * (1 - pt.sigmoid(x - c)), Modes.SEVERAL),
        (lambda x, c: pt.tanh(x - c) - pt.tanh(x - c - 1), Modes.SEVERAL),
    ],
)
def test_a_curve_that_may_rise_and_fall_in_one_variable_is_noticed(curve, modes):
    with pm.Model() as model:
        mean = curve(pm.Data("x", np.zeros(0)), pm.LogNormal("c"))
        pm.Normal("obs", mean, 1, observed=pm.Data("y", np.zeros(0)))
    assert compile_model(model).modes is modes
