import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pmbandit as pb
from tests.models import beta_arms, counts
from tests.reports.shops import CUSTOMERS, OFFERS, SOLD, UNSOLD, shop


def expected(shares):
    rates = stats.beta(SOLD + 1, UNSOLD + 1).rvs((100_000, 2, 2), random_state=1)
    values = np.column_stack([rates @ shares, rates[:, [1, 0], [0, 1]] @ shares])
    lifts = values - values[:, :1]
    return {
        "mean": values.mean(axis=0),
        "lift": lifts.mean(axis=0),
        "lower": np.quantile(lifts, 0.05, axis=0),
        "upper": np.quantile(lifts, 0.95, axis=0),
        "relative_lift": np.median(lifts / values[:, :1], axis=0),
        "probability_better": (lifts > 0).mean(axis=0),
        "expected_loss": (rates.max(axis=1) @ shares).mean() - values.mean(axis=0),
    }


def assert_agrees(table, shares):
    assert table.index.tolist() == [*OFFERS, "personalized"]
    for name, values in expected(np.array(shares)).items():
        slack = 0.04 if name in ("relative_lift", "probability_better") else 0.008
        assert table[name].tolist() == pytest.approx(values, abs=slack), name


def test_lifts_over_a_table_of_contexts_follow_the_closed_form():
    table = shop().compare("control", CUSTOMERS, draws=4000)
    assert_agrees(table, [0.75, 0.25])
    with pytest.raises(AssertionError):  # As if each distinct context counted once.
        assert_agrees(table, [0.5, 0.5])


def test_segments_may_be_columns_that_the_model_lacks():
    table = shop().compare({"offer": "control"}, CUSTOMERS, by="region", draws=4000)
    assert table.index.names == ["region", "offer"]
    assert_agrees(table.loc["N"], [1, 0])
    assert_agrees(table.loc["S"], [0.5, 0.5])


def test_the_default_contexts_are_those_of_the_decisions_or_else_of_the_history():
    bandit = shop()
    assert_agrees(bandit.compare("control", draws=4000), [0.5, 0.5])
    bandit.ask_batch(CUSTOMERS)
    assert_agrees(bandit.compare("control", draws=4000), [0.75, 0.25])
    assert_agrees(bandit.compare("control", by="segment", draws=4000).loc["loyal"], [0, 1])
    assert_agrees(bandit.compare("control", {"segment": "new"}, draws=4000), [1, 0])


def test_each_context_gets_its_best_allowed_action():
    bandit = shop(constraints=pb.Constraint("rate", upper=0.37, probability=0.8))
    table = bandit.compare("control", CUSTOMERS, by="segment")
    assert table["mean"][:, "personalized"].to_dict() == pytest.approx(
        {"new": 0.21, "loyal": 0.3}, abs=0.02
    )


def test_without_contexts_it_agrees_with_the_summary_and_can_minimize():
    bandit = pb.Bandit(beta_arms(), [*"ABC"], counts(A=(9, 1), B=(1, 9)), random_seed=1)
    table, summary = bandit.compare("A", minimize=True), bandit.summary(minimize=True)
    shared = ["mean", "expected_loss", "probability_best"]
    pd.testing.assert_frame_equal(table[shared], summary[shared], atol=0.02)
    assert table["probability_better"]["B"] > 0.99 and table["lift"]["B"] < -0.6


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("contrl",), {}, "contrl"),
        (({"arm": "control"},), {}, "offer"),
        (("control", CUSTOMERS[["region"]]), {}, "segment"),
        (("control", CUSTOMERS[:0]), {}, "empty"),
        (("control", CUSTOMERS), {"by": "regoin"}, "'region'"),
        (("control", CUSTOMERS), {"actions": pb.Box(offer=range(2))}, "needs a table"),
    ],
)
def test_bad_arguments_are_refused(arguments, options, message):
    with pytest.raises(pb.DataError, match=message):
        shop().compare(*arguments, **options)
