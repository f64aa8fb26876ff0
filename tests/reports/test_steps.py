"""The check, the verdict, `evaluate` and `plan`, under a deadline with steps."""

from datetime import timedelta
from functools import cache

import numpy as np
import pymc as pm
import pytest

import pmbandit as pb
from tests.log.helpers import ARMS, Clock, delayed
from tests.models import beta_arms

DAILY = pb.Deadline("3D", {"sold": 0}, every="1D", elapsed="age")
# A sells soonest. By the deadline, A has sold to 31.6%, B to 49.6% and C to 27.1%.
SLOW_WINNER = np.array([[0.3, 0.015, 0.008], [0.04, 0.25, 0.3], [0.1, 0.1, 0.1]])
RATES = 1 - (1 - SLOW_WINNER).prod(axis=1)


@cache
def steady_hazard():
    """It is wrong for an offer that sells more on one day of the wait than on another."""
    with pm.Model(coords={"variant": list("ABC")}) as model:
        arm, age, sold = (pm.Data(name, np.zeros(0, dtype=int)) for name in ("arm", "age", "sold"))
        hazard = pm.Beta("hazard", 1, 1, dims="variant")[arm]
        pm.Deterministic("rate", 1 - (1 - hazard) ** 3)
        pm.Bernoulli("purchase", hazard + 0 * age, observed=sold)
    return model


def played(model, hazards, days, batch=300):
    clock, rng, sales = Clock(), np.random.default_rng(1), []
    options = {"deadline": DAILY, "floor": 0.2, "clock": clock, "random_seed": 1}
    bandit = pb.Bandit(model, ARMS, reward="rate", **options)
    for _ in range(days):
        for decision in bandit.ask_batch(batch, draws=100):
            for step in np.flatnonzero(rng.random(3) < hazards[decision.index])[:1].tolist():
                sales.append(
                    {"id": decision.id, "sold": 1, "at": clock.now + timedelta(step + 0.5)}
                )
        clock.advance(1)
        bandit.tell_table([sale for sale in sales if sale["at"] <= clock.now], at="at")
    return bandit


@cache
def well_modelled():
    return played(delayed(), SLOW_WINNER, 8)


def test_a_right_model_passes_and_its_verdict_is_for_the_slow_offer():
    bandit = well_modelled()
    verdict = bandit.verdict("A")
    assert bandit.check().passed and (verdict.status, verdict.action) == ("winner", {"arm": "B"})
    assert verdict.lower < RATES[1] - RATES[0] + 0.03 and verdict.upper > RATES[1] - RATES[0] - 0.03
    assert "in steps of" in bandit.report(baseline="A").html


def test_the_quick_offer_does_not_win_on_its_first_step():
    assert played(delayed(), SLOW_WINNER, 1).verdict("B").status == "undecided"


@pytest.mark.filterwarnings("ignore::pmbandit.ModelWarning")
@pytest.mark.parametrize(("days", "status"), [(2, "unreliable"), (10, "winner")])
def test_under_a_wrong_delay_only_decisions_that_have_reached_the_deadline_settle_it(days, status):
    bandit = played(steady_hazard(), SLOW_WINNER, days)
    verdict = bandit.verdict("A")
    assert "age" in bandit.check().faults[0] and verdict.status == status
    if status == "winner":
        assert verdict.action == {"arm": "B"}
        assert verdict.lift == pytest.approx(RATES[1] - RATES[0], abs=0.07)


def test_policies_are_valued_by_their_sales_at_the_deadline():
    bandit = well_modelled()
    policies = {"A": "A", "B": "B", "belief": bandit}
    table = bandit.evaluate(policies, payoff="sold", probability=0.999)
    truth = RATES[[0, 1, 1]]
    assert ((table["lower"] < truth) & (truth < table["upper"])).all()
    assert table["value"].tolist() == pytest.approx(truth, abs=0.07)


def test_a_belief_is_not_valued_on_a_copy_of_its_log_that_lacks_the_steps():
    bandit = well_modelled()
    log = bandit.decisions[:1500].fillna({"outcome_sold": 0})
    with pytest.raises(pb.DataError, match="step by step"):
        pb.evaluate(beta_arms(), ARMS, log, policies={"belief": bandit})


def test_a_plan_draws_each_outcomes_step():
    options = {"reward": "rate", "deadline": DAILY, "floor": 0.2, "progressbar": False}
    truth = {"hazard": SLOW_WINNER}
    plan = pb.plan(
        delayed(), ARMS, batch=300, periods=9, truth=truth, trials=3, **options, random_seed=1
    )
    assert plan.table["action"].tolist() == [{"arm": "B"}] * 3
    assert plan.decided == 1 and plan.table["periods"].min() >= 2
