import pickle
import warnings

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

import pmbandit as pb
from pmbandit.reports.check.scores import Scores
from tests.log.helpers import Clock, arms
from tests.models import beta_arms, contextual, counts, flat_line, normal_mean, poisson_rate
from tests.reports import check_rates
from tests.reports.worlds import daily, from_history, played


def failed(bandit):
    return [each.test for each in bandit.check().failures]


def one_mean(values, prior_sd=1.0):
    history = {"arm": np.zeros(len(values), int), "y": values}
    return pb.Bandit(normal_mean(prior_sd), {"arm": [0]}, history, random_seed=1)


@pytest.mark.parametrize(("rate", "rows"), [(0.002, 500), (0.02, 1000), (0.3, 60), (0.97, 200)])
def test_a_sum_of_rare_events_has_about_the_binomial_tail(rate, rows):
    """A Normal approximation would be wrong by many orders of magnitude at the rarest."""
    events, variance = np.arange(rows + 1), rate * (1 - rate)
    cumulants = rows * variance * np.array([1, 1 - 2 * rate, 1 - 6 * variance])
    z = Scores(np.array([events - rows * rate, *np.outer(cumulants, events * 0 + 1)])).z()
    chances = stats.binom.pmf(events, rows, rate)
    for level in (1e-2, 1e-4, 1e-6):
        assert chances[2 * stats.norm.sf(np.abs(z)) < level].sum() <= 1.5 * level
        assert chances[2 * stats.norm.sf(np.abs(z)) < 100 * level].sum() >= level


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(2, 12))
def test_the_cumulants_are_those_of_a_random_line(seed, lines):
    values = np.random.default_rng(seed).poisson(2, (lines, 3)).astype(float)
    weights = np.array([0.5, -1, 2])
    sums = np.add.outer(np.add.outer(*(values * weights).T[:2]), values[:, 2] * weights[2]).ravel()
    second, third, fourth = stats.moment(sums, [2, 3, 4]) if np.ptp(sums) else (0, 0, 0)
    expected = [values[0] @ weights - sums.mean(), second, third, fourth - 3 * second**2]
    assert Scores.among(values).weighted(weights).values == pytest.approx(expected, abs=1e-8)


def alarms_on_adaptive_data(runs=40):
    streams = (np.random.default_rng([5, run]) for run in range(runs))
    return sum(not check_rates.beta_world(rng, batches=6).check().passed for rng in streams)


def test_a_right_model_passes_on_adaptive_data():
    assert alarms_on_adaptive_data() <= 2  # At a rate of 1%, more has a chance of 0.8%.


def test_scores_whose_variance_is_understated_are_seen_to_fail(monkeypatch):
    z = Scores.z
    monkeypatch.setattr(Scores, "z", lambda self: 2 * z(self))
    assert alarms_on_adaptive_data(10) > 2


def test_61_a_prior_far_from_the_data_is_named_first():
    with pm.Model(coords={"variant": ["A", "B"]}) as model:
        p = pm.Beta("p", [3000, 1], [7000, 1], dims="variant")[pm.Data("arm", np.zeros(0, int))]
        pm.Bernoulli("purchase", p, observed=pm.Data("sold", np.zeros(0, int)))
    bandit = pb.Bandit(model, ["A", "B"], counts(A=(100, 4900), B=(1, 9)), random_seed=1)
    assert "The prior of 'p'" in bandit.check().faults[0] and "p[A]" in bandit.check().faults[0]
    by_action = bandit.check().table.set_index("test").loc["action"]
    assert (by_action["observed"], by_action["expected"]) == pytest.approx((0.02, 0.207), abs=0.01)
    assert bandit.verdict().status == "unreliable" and "prior" in bandit.verdict().reason


def test_a_vague_prior_passes_with_the_truth_at_its_edge():
    assert from_history(daily(0.001, 0.001, [1, 1, 1, 1]), 500).check().passed
    assert one_mean(np.random.default_rng(1).normal(0, 1, 50), prior_sd=1000.0).check().passed


def test_62_an_outage_is_named_by_its_days():
    rates = daily(0.08, 0.08, [1, 1.5], days=27)
    rates[20:] = 0
    bandit = played(rates, 500)
    assert "from 2030-01-21 to 2030-01-27: 'sold' averages 0," in bandit.check().faults[0]
    assert bandit.verdict().status == "unreliable" and "2030-01-21" in bandit.verdict().reason


def test_a_history_is_tested_in_the_order_of_its_rows():
    rates = daily(0.2, 0.2, [1, 1], days=20)
    rates[12:14] = 0
    assert "in rows 2,401 to 2,800" in from_history(rates, 200).check().faults[0]


def test_rows_that_were_sorted_show_nothing_of_time():
    check = arms(None, counts(A=(200, 800), B=(300, 700), C=(50, 950))).check()
    assert check.passed and "sorted" in check.untested[0]
    assert one_mean(np.sort(np.random.default_rng(1).normal(size=300))).check().passed


def test_a_batch_that_is_sorted_by_its_customers_is_no_cycle():
    bandit, rng = arms(clock=(clock := Clock())), np.random.default_rng(1)
    for _ in range(10):
        bandit.tell_batch(bandit.ask_batch(300, draws=100), np.sort(rng.binomial(1, 0.3, 300)))
        clock.advance(1)
    assert bandit.check().passed


def test_trends_cycles_and_a_changed_arm_are_told_apart():
    weekly = daily(0.1, 0.1, [1, 1]) * (1 + 0.8 * (np.arange(28) % 7 == 4))[:, None]
    changed = daily(0.2, 0.2, [1, 1])
    changed[14:, 1] = 0.1
    assert "rising trend" in played(daily(0.05, 0.25, [1, 1]), 200).check().faults[0]
    assert "weekly cycle: on Saturdays" in played(weekly, 300).check().faults[0]
    waves = daily(0.1, 0.1, [1, 1]) + 0.04 * np.sin(np.arange(28) * 2 * np.pi / 7)[:, None]
    assert "cycle that repeats about every 2," in from_history(waves, 300).check().faults[0]
    fault = played(changed, 200, floor=0.5).check().faults[0]
    assert "For action “B”, from 2030-01-1" in fault and "half_life=" in fault


@pytest.mark.parametrize(
    ("test", "noise"),
    [
        ("spread", lambda rng: rng.normal(0, 1.4, 300)),
        ("spread", lambda rng: rng.normal(0, 0.7, 300)),
        ("tails", lambda rng: rng.standard_t(2.5, 600) / 2),
        ("skew", lambda rng: rng.exponential(1, 600) - 1),
    ],
)
def test_the_shape_of_the_noise_is_tested(test, noise):
    assert test in failed(one_mean(noise(np.random.default_rng(1))))


def test_the_spread_is_reported_on_the_outcomes_scale():
    line = one_mean(np.random.default_rng(1).normal(0, 2, 2000)).check().table.set_index("test")
    assert [*line.loc["spread", ["observed", "expected"]]] == pytest.approx([2, 1], rel=0.06)


def test_extra_zeros_and_a_missing_slope_are_found():
    rng = np.random.default_rng(1)
    x = rng.random(500)

    def with_visits(visits):
        return pb.Bandit(poisson_rate(), {"x": [0, 1]}, {"x": x, "visits": visits}, random_seed=1)

    assert with_visits(rng.poisson(4, 500)).check().passed
    assert "zeros" in failed(with_visits(rng.poisson(4, 500) * (rng.random(500) > 0.1)))
    assert "bend along x" in with_visits(rng.poisson(3 + 2 * x)).check().faults[0]


def test_a_missing_interaction_is_named():
    rng = np.random.default_rng(1)
    rows = {"arm": rng.integers(2, size=600), "segment": rng.integers(3, size=600)}
    rows["price"] = rng.normal(size=(600, 1))
    rows["y"] = rng.normal((rows["arm"] - 0.5) * rows["price"][:, 0])
    check = pb.Bandit(contextual(), {"arm": [0, 1]}, rows, random_seed=1).check()
    assert any("interaction between action and price" in fault for fault in check.faults)


def test_flat_priors_are_said_to_be_untested():
    rng = np.random.default_rng(1)
    x = rng.random(50)
    check = pb.Bandit(flat_line(), {"x": [0, 1]}, {"x": x, "y": rng.normal(50 * x)}).check()
    assert "['intercept', 'slope']" in check.untested[0]


@pytest.mark.slow
def test_a_likelihood_that_cannot_be_simulated_is_tested_by_its_score():
    with pm.Model() as model:
        arm, y = pm.Data("arm", np.zeros(0, int)), pm.Data("y", np.zeros(0))
        mean = pm.Flat("base") + pm.Normal("effect", 0, 0.1, shape=2)[arm]
        pm.Potential("fit", -pt.sqr(y - pm.Deterministic("mean", mean)) / 2)
    rng, arm = np.random.default_rng(1), np.arange(400) % 2

    def with_means(means):
        history = {"arm": arm, "y": rng.normal(means, size=400)}
        return pb.Bandit(model, {"arm": [0, 1]}, history, reward="mean", random_seed=1)

    assert all(with_means(3).check().passed for _ in range(5))
    assert "cannot be simulated" in with_means(3).check().untested[1]
    assert "rising trend" in with_means(np.linspace(0, 1.5, 400)).check().faults[0]
    assert failed(with_means(3 * arm))[0] == "prior"


@pytest.mark.slow
def test_an_outcome_that_reads_another_is_simulated_given_that():
    with pm.Model() as model:
        arm, clicks = (pm.Data(name, np.zeros(0, int)) for name in ("arm", "clicks"))
        rate = pm.Deterministic("rate", pm.Gamma("rates", 2, 1, shape=2)[arm])
        clicked = pm.Poisson("clicked", rate, observed=clicks)
        pm.Normal("spend", pm.Normal("worth", 0, 3) * clicked, observed=pm.Data("y", np.zeros(0)))
    rng = np.random.default_rng(1)
    rows = {"arm": np.arange(500) % 2, "clicks": rng.poisson(1, 500)}
    rows["y"] = np.where(rows["clicks"], rng.normal(3 * rows["clicks"]), np.nan)
    assert pb.Bandit(model, {"arm": [0, 1]}, rows, reward="rate", random_seed=1).check().passed


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dirichlet", "prior_potential", "click_and_spend", "lkj"])
def test_other_kinds_of_model_pass_when_right(kind):
    check = check_rates.right_model(kind, np.random.default_rng(1), batches=8).check()
    assert check.passed and not check.untested


def test_a_live_bandit_warns_unasked_and_decides_as_if_it_had_not(monkeypatch):
    rates = daily(0.05, 0.5, [1, 1], days=10)
    with pytest.warns(pb.ModelWarning, match="rising trend"):
        watched = played(rates, 100)
    monkeypatch.setattr("pmbandit.reports.check.watch.ModelWatch.is_due", lambda *_: False)
    assert watched.decisions["value"].equals(played(rates, 100).decisions["value"])


def test_a_warning_that_is_made_an_error_stops_one_call_and_loses_nothing():
    bandit, twin = (from_history(daily(0.05, 0.5, [1, 1]), 50) for _ in range(2))
    with warnings.catch_warnings(action="error", category=pb.ModelWarning):
        with pytest.raises(pb.ModelWarning):
            bandit.ask()
        decision = bandit.ask()
    assert (decision.id, decision.value) == (0, twin.ask().value)


@pytest.mark.parametrize(
    "call",
    ["summary", "recommend", "probability_best", "rewards", "posterior", "verdict", "report"],
)
def test_every_summary_warns(call):
    with pytest.warns(pb.ModelWarning, match="trend"):
        getattr(from_history(daily(0.05, 0.5, [1, 1]), 50), call)()


def test_the_warning_ends_once_the_rows_are_mended():
    bandit = one_mean(np.random.default_rng(1).normal(size=2000))
    bandit.observe({"arm": [0] * 30, "y": [9.0] * 30}, key="slip")
    with pytest.warns(pb.ModelWarning):
        bandit.compare(0)
    bandit.observe([], key="slip")
    with warnings.catch_warnings(action="error"):
        bandit.compare(0)


def test_a_loop_of_steps_is_checked_only_as_its_history_grows():
    values = np.random.default_rng(1).normal(0, 5, 130)
    with pytest.warns(pb.ModelWarning) as caught:
        for count in range(0, 130, 10):
            history = {"arm": [0] * count, "y": values[:count]}
            pb.thompson_step(normal_mean(), {"arm": [0]}, history, random_seed=1)
    assert len(caught) == 2


def test_a_window_is_checked_on_the_rows_that_it_keeps():
    rates = np.vstack([daily(0.1, 0.1, [1, 1], 10), daily(0.4, 0.4, [1, 1], 10)])
    check = from_history(rates, 100, window=900).check()
    assert check.passed and check.row_count == 900


def test_a_check_without_rows_passes_and_one_with_rows_pickles():
    assert arms().check().passed and arms().check().table.empty
    bandit = pb.Bandit(beta_arms(), [*"ABC"], counts(A=(3, 4)), random_seed=1)
    assert bandit.check().table.equals(pickle.loads(pickle.dumps(bandit)).check().table)


def test_revenue_under_a_normal_is_faulted_for_its_zeros_and_not_for_its_level():
    rng = np.random.default_rng(1)
    revenue = rng.lognormal(0, 1, 3000) * (rng.random(3000) < 0.1)
    tests = failed(one_mean(revenue / revenue.std()))
    assert "zeros" in tests[:3] and not {"level", "action", "spread"} & {*tests}
