import numpy as np
import pytest

import pmbandit as pb
from pmbandit.reports.verdict import boundaries
from tests.models import beta_arms
from tests.reports.shops import OFFERS, segmented

AB = ("A", "B")


def plan(rates, **options):
    options = {"batch": 100, "periods": 6, "trials": 5, "random_seed": 1} | options
    return pb.plan(beta_arms(AB), AB, truth=rates and {"p": rates}, **options)


def test_an_even_split_loses_half_the_gap_and_stops_when_the_closed_form_says():
    found = plan([0.3, 0.5], floor=0.5, periods=12, trials=12)
    assert found.decided == 1 and found.wrong == 0
    # The lead grows as 0.2 / sqrt(0.92 / n) with n rows, and reaches 3.1 at 221.
    assert 2 <= found.periods <= 4
    assert found.regret == pytest.approx(10 * found.table["periods"].mean(), rel=0.1)
    assert found.table["action"].tolist() == [{"arm": "B"}] * 12


def test_a_winner_among_equals_counts_as_wrong(monkeypatch):
    assert plan([0.3, 0.3]).periods == np.inf
    monkeypatch.setattr(boundaries, "within_periods", lambda *_: 0.1)
    found = plan([0.3, 0.3])
    assert found.wrong == found.decided > 0.5 and found.regret == 0


def test_a_deadline_delays_the_verdict_and_a_seed_repeats_it():
    found = plan([0.1, 0.9], deadline=pb.Deadline("3D", {"sold": 0}), trials=2)
    assert found.table["periods"].tolist() == [3, 3] and "by period 3" in repr(found)
    assert plan(None, trials=2).table.equals(plan(None, trials=2).table)


def test_contexts_are_drawn_from_a_table():
    options = {"contexts": {"segment": ["new", "loyal"]}, "truth": {"p": [[0.1, 0.6], [0.6, 0.1]]}}
    found = pb.plan(
        segmented(), {"offer": OFFERS}, batch=300, periods=3, trials=2, random_seed=1, **options
    )
    assert found.decided == 1 and found.wrong == 0 and found.table["action"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"storage": "run.db"}, "stores nothing"),
        ({"batch": 0}, "batch"),
        ({"batch": 10**6, "periods": 1000}, "limit"),
        ({"baseline": "Z"}, "'Z'"),
    ],
)
def test_bad_plans_are_refused(options, message):
    with pytest.raises(pb.DataError, match=message):
        plan([0.3, 0.5], **options)
