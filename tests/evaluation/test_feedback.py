import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from tests.evaluation.helpers import RATES, Spy, arms
from tests.statistics import assert_shares


def arrivals(feedback, horizon=20):
    """Return pairs of a round, and the number of decisions made when its outcome came."""
    spy = Spy()
    arms(
        contexts=lambda rng, history: {"round": len(history["arm"])},
        feedback=feedback,
        policies={"spy": spy},
        horizon=horizon,
    )
    return [(seen.context["round"], decisions) for decisions, seen in spy.heard]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(delay=st.integers(0, 22), batch=st.integers(1, 7))
def test_an_outcome_comes_with_the_first_batch_after_its_delay(delay, batch):
    expected = []
    for number in range(20):
        handovers = [made for made in range(batch, 21, batch) if made >= number + 1 + delay]
        expected += [(number, made) for made in handovers[:1]]
    assert arrivals(pb.Feedback(delay=delay, batch=batch)) == expected


def test_delays_may_reorder_outcomes():
    feedback = pb.Feedback(delay=lambda rng, seen: 2 * (seen.context["round"] == 0))
    assert arrivals(feedback, 3) == [(1, 2), (0, 3), (2, 3)]


def test_outcomes_are_withheld_by_chance_or_by_rule():
    heard = dict(arrivals(pb.Feedback(withhold=0.3), 600))
    assert_shares([int(number in heard) for number in range(600)], [0.3, 0.7])
    odd = pb.Feedback(withhold=lambda rng, seen: seen.context["round"] % 2)
    assert arrivals(odd, 4) == [(0, 1), (2, 3)]


def test_thompson_sampling_without_feedback_stays_at_its_prior():
    result = arms(truth={"p": RATES}, feedback=pb.Feedback(withhold=1), horizon=1000)
    assert_shares(result["index"].values.ravel(), [0.2] * 5)


@pytest.mark.parametrize("policy", ["auto", pb.policies.IndependentUCB()])
def test_late_outcomes_are_credited_to_the_right_action_when_sets_change(policy):
    result = arms(
        lambda rng, history: rng.permutation(5),
        truth={"p": np.array([0.02, 0.02, 0.02, 0.98, 0.02])},
        feedback=pb.Feedback(delay=lambda rng, seen: rng.integers(6), batch=3),
        policies={"policy": policy},
        horizon=200,
    )
    assert (result["action_arm"].isel(round=slice(100, None)) == "large").mean() > 0.8


@pytest.mark.parametrize("options", [{"delay": -1}, {"batch": 0}, {"withhold": 1.5}])
def test_bad_feedback_is_refused(options):
    with pytest.raises(pb.DataError, match=next(iter(options))):
        pb.Feedback(**options)
