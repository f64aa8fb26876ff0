import numpy as np
import pytest
from scipy import stats

import pmbandit as pb
from tests.statistics import FALSE_ALARM, assert_moments
from tests.zoo import ZOO

SHAPE = {"smoothness": 1, "lipschitz": 100, "sigma": 0.5}


def play(actions, **options):
    return pb.simulate(
        ZOO["pricing"]().model,
        actions,
        reward="revenue",
        environment=pb.hard_environment(1000, **SHAPE, **options),
        policies={"one": pb.policies.Uniform(), "two": pb.policies.Uniform()},
        horizon=100,
        trials=30,
        cores=1,
        progressbar=False,
        random_seed=0,
    )


def test_each_trial_hides_the_same_bump_somewhere_new():
    result = play(pb.Box(price=(0, 1)), column="price")
    bump = pb.theory.hard_instance(1000, **SHAPE)
    np.testing.assert_allclose(result.regret + result.reward, bump.maximum)
    assert_moments((result.outcome_sold - result.reward).values.ravel(), 0, 0.5)
    best = result.action_price.isel(result.reward.argmax(["round"])).values
    assert np.abs(best[0] - best[1]).max() < bump.half_width
    assert stats.kstest(best[0], "uniform").pvalue > FALSE_ALARM


def test_a_wrong_column_or_range_is_refused():
    with pytest.raises(pb.DataError, match="column="):
        play(pb.Box(price=(0, 1)))
    with pytest.raises(pb.DataError, match=r"\[0, 1\]"):
        play(pb.Box(price=(1, 20)), column="price")
