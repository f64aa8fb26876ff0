import numpy as np
import pytest

import pmbandit as pb
from tests import models
from tests.statistics import assert_moments
from tests.zoo import ZOO


def test_the_table_holds_prior_draws_in_the_order_of_the_actions():
    features = np.eye(10)[:3] * [[1], [2], [3]]
    table = pb.tabulate_prior(models.linear(), {"x": features}, draws=2000, random_seed=0)
    assert table.values.shape == (2000, 3)
    assert_moments(table.values, 0, np.sqrt(10) * np.array([1, 2, 3]))


def test_its_dimension_is_a_lower_bound_that_no_regret_bound_takes():
    table = pb.tabulate_prior(models.beta_arms(), {"arm": [0, 1, 2]}, draws=12, random_seed=0)
    assert pb.theory.eluder_dimension(table, 0.3).is_lower_bound
    with pytest.raises(pb.DataError, match="lower bound"):
        pb.theory.finite_class_bound(table, sigma=1)


@pytest.mark.slow
def test_a_potential_is_part_of_the_prior():
    problem = ZOO["prior_potential"]()
    values = pb.tabulate_prior(problem.model, problem.actions, draws=2000, random_seed=0).values
    steps = np.diff(np.eye(6), axis=0)
    covariance = np.linalg.inv(np.eye(6) / 1.5**2 + 4 * steps.T @ steps)
    assert_moments(values, 0, np.sqrt(np.diag(covariance)))
    assert_moments(values @ steps.T, 0, np.sqrt(np.diag(steps @ covariance @ steps.T)))
    with pytest.raises(AssertionError):  # What forward draws would give.
        assert_moments(values, 0, 1.5)


def test_what_cannot_be_tabulated_is_refused():
    with pytest.raises(pb.DataError, match="one action a row"):
        pb.tabulate_prior(models.linear(), pb.Simplex("x", 10))
    with pytest.raises(pb.DataError, match="limit"):
        pb.tabulate_prior(models.beta_arms(), {"arm": [0, 1]}, draws=10**8)
