import warnings
from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.reports.verdict import boundaries, periods
from pmbandit.reports.verdict.judge import Judge
from tests.log.helpers import Clock, arms
from tests.models import beta_arms, counts
from tests.reports.shops import OFFERS, segmented
from tests.reports.test_page import section
from tests.reports.worlds import daily, days_of, from_history, played

AB = ("A", "B")


def winners(rates, batch, runs, **options):
    """Return the first winner of each run that has one, with a look every day."""
    found = []
    for seed in range(runs):
        verdicts = (bandit.verdict() for bandit in days_of(rates, batch, seed, **options))
        found += next(([each.action["arm"]] for each in verdicts if each.status == "winner"), [])
    return found


@pytest.mark.parametrize(
    ("history", "status", "leader"),
    [
        ([], "undecided", None),
        (counts(A=(20, 80), B=(28, 72), C=(5, 95)), "undecided", "B"),
        (counts(A=(20, 80), B=(50, 50), C=(5, 95)), "winner", "B"),
        (counts(A=(50, 50), B=(20, 80), C=(5, 95)), "winner", "A"),
        (counts(A=(100, 900), B=(401, 600), C=(400, 600)), "winner", None),
        (counts(A=(9000, 9000), B=(9020, 8980), C=(5, 95)), "equivalent", None),
        (counts(A=(90, 10), B=(90, 10), C=(90, 10)), "undecided", None),
    ],
)
def test_the_four_answers_on_plain_counts(history, status, leader):
    verdict = arms(None, history).verdict("A")
    assert verdict.status == status and leader in (None, verdict.action["arm"])


def test_the_margin_says_what_matters():
    bandit = arms(None, counts(A=(5000, 5000), B=(5400, 4600), C=(5, 95)))
    assert bandit.verdict().status == "winner"
    assert bandit.verdict(margin=0.1).status == "equivalent"
    assert "No difference that matters" in section(bandit.report(margin=0.1), "verdict")
    with pytest.raises(pb.DataError, match="margin"):
        bandit.verdict(margin=-1)


def test_the_least_of_a_quantity_can_win():
    verdict = arms(None, counts(A=(50, 50), B=(50, 50), C=(5, 95))).verdict(minimize=True)
    assert (verdict.status, verdict.action) == ("winner", {"arm": "C"})
    assert verdict.lift == pytest.approx(-0.44, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_58_identical_arms_under_a_trend_have_no_winner(seed):
    bandit = played(daily(0.03, 0.07, [1] * 4), 500, seed)
    assert bandit.verdict().status == "unreliable" and "trend" in bandit.verdict().reason


@pytest.mark.slow
def test_58_nor_under_a_slight_trend_with_much_traffic():
    assert played(daily(0.05, 0.06, [1] * 4), 5000).verdict().status != "winner"


@pytest.mark.slow
def test_59_daily_looks_at_identical_arms_seldom_name_a_winner():
    assert len(winners(daily(0.1, 0.1, [1, 1], 30), 200, 12)) <= 3  # At 5%, more has 0.2%.


@pytest.mark.slow
def test_a_fixed_threshold_is_seen_to_fail(monkeypatch):
    monkeypatch.setattr(boundaries, "by_model", lambda *_: 1.28)
    monkeypatch.setattr(
        "pmbandit.reports.verdict.evidence.Evidence.model_lead",
        lambda s, a, b: (
            (gaps := s.contest.scores[:, a] - s.contest.scores[:, b]).mean() / gaps.std()
        ),
    )
    assert len(winners(daily(0.1, 0.1, [1, 1], 30), 200, 12)) > 3


@pytest.mark.slow
def test_60_a_trend_does_not_crown_the_worse_arm():
    assert winners(daily(0.05, 0.15, [1, 1.1], 30), 200, 8).count("A") <= 2


@pytest.mark.parametrize("has_bug", [False, True])
def test_the_allowance_for_drift_is_what_a_regression_on_time_takes_off(has_bug, monkeypatch):
    """B takes over the traffic as both rise, so the residuals show only part of the trend."""
    monkeypatch.setattr("pmbandit.reports.verdict.evidence._HINT_OF_TREND", np.inf)  # No margin.
    if has_bug:
        monkeypatch.setattr("pmbandit.reports.verdict.evidence._LEAST_VISIBLE_SHARE", 1.0)
    times, rng = np.linspace(0, 1, 20_000), np.random.default_rng(0)
    arms = (rng.random(len(times)) < np.clip(4 * times - 1.5, 0.05, 0.95)).astype(int)
    sold = np.zeros(len(times), dtype=int)
    for arm in (0, 1):  # Each arm sells just as often as its rates lead one to expect.
        sold[arms == arm] = np.diff(
            np.floor(np.cumsum(0.5 + 0.018 * times[arms == arm])), prepend=0
        )
    history = {"arm": arms, "sold": sold}
    bandits = (pb.Bandit(beta_arms(("A", "B")), [*"AB"], history, random_seed=s) for s in range(12))
    judges = (Judge.of(each._experiment(), each.check(), "A") for each in bandits)
    allowance = np.mean([judge.evidence.drift_allowance(1, 0) for judge in judges])

    design = np.column_stack([np.ones(len(times)), arms, times])
    plain, adjusted = (np.linalg.lstsq(design[:, :n], sold)[0][1] for n in (2, 3))
    expected = (plain - adjusted) / (sold.std() * np.sqrt(np.sum(1 / np.bincount(arms))))
    assert (allowance == pytest.approx(expected, rel=0.25)) != has_bug


def test_the_mixture_boundary_holds_for_a_brownian_path():
    rng, information = np.random.default_rng(1), np.arange(1, 301) / 2
    z = rng.normal(size=(4000, 300)).cumsum(axis=1) / np.sqrt(np.arange(1, 301))
    limits = [boundaries.within_periods(each, 1) for each in information]
    assert (z > limits).any(axis=1).mean() < 0.05 < (z > 1.96).any(axis=1).mean()


def test_with_a_floor_the_periods_settle_what_the_model_cannot():
    bandit = played(daily(0.05, 0.15, [1, 1.5]), 500, floor=0.1)
    verdict = bandit.verdict("A")
    assert (verdict.status, verdict.action) == ("winner", {"arm": "B"})
    assert not bandit.check().passed and "trend" in verdict.reason
    page = bandit.report()
    assert "lift within periods" in section(page, "verdict") and 'class="sure"' not in page.html


def confounded(rate_of_b):
    """B gets most of the rows on the days when everything sells."""
    bandit = pb.Bandit(beta_arms(AB), AB, clock=(clock := Clock()), random_seed=1)
    rng, tables = np.random.default_rng(1), []
    for level, share in zip(np.linspace(0.05, 0.4, 20), np.linspace(0.1, 0.9, 20), strict=True):
        is_b = rng.random(500) < share
        rows = {"arm": is_b * 1, "sold": rng.binomial(1, level * np.where(is_b, rate_of_b, 1))}
        bandit.observe(rows)
        tables.append(pd.crosstab(rows["arm"], rows["sold"]).to_numpy())
        clock.advance(1)
    return bandit, np.array(tables)


def test_the_lift_under_a_trend_is_mantel_and_haenszels():
    bandit, tables = confounded(0.75)
    sizes, verdict = tables.sum(axis=2), bandit.verdict("B")
    gaps = -np.diff(tables[:, :, 1] / sizes).ravel()
    expected = np.average(gaps, weights=sizes.prod(axis=1) / sizes.sum(axis=1))
    assert bandit.recommend().action == {"arm": "B"}
    assert (verdict.status, verdict.action) == ("winner", {"arm": "A"})
    assert verdict.lift == pytest.approx(expected, abs=0.004)
    assert verdict.upper - verdict.lift == pytest.approx(1.645 * 0.009, rel=0.2)


def test_one_long_period_is_seen_to_fail(monkeypatch):
    assert confounded(1)[0].verdict().status != "winner"
    monkeypatch.setattr(periods, "_blocks", lambda _, contexts, *rest, **options: 0 * contexts)
    judge = Judge.of((bandit := confounded(1)[0])._experiment(), bandit.check(), "A")
    assert judge.evidence.periods.difference(1, 0).z > 5


def test_a_lead_that_has_gone_is_no_win():
    rates = daily(0.1, 0.1, [1, 2])
    rates[20:, 1] = 0.08
    assert played(rates, 400, floor=0.3).verdict().status == "unreliable"


def test_a_starved_rival_calls_for_a_floor():
    bandit = arms(None, counts(A=(5, 45), B=(30, 70), C=(0, 90)))
    made = bandit.ask_batch(2000, draws=200)
    bandit.tell_batch(made, np.random.default_rng(1).binomial(1, 0.17, 2000))
    assert "floor=0.1" in bandit.verdict().reason
    assert "floor" not in from_history(daily(0.1, 0.1, [1, 1]), 20).verdict().reason


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.permutations("ABC"), st.sampled_from("ABC"))
def test_a_clear_winner_depends_on_no_order_and_no_baseline(order, baseline):
    history = counts(**dict(zip(order, [(80, 20), (30, 70), (30, 70)], strict=True)))
    verdict = arms(None, history).verdict(baseline)
    assert (verdict.status, verdict.action) == ("winner", {"arm": order[0]})


@cache
def with_harm():
    with pm.Model(coords={"variant": AB}) as model:
        arm, sold, hurt = (pm.Data(name, np.zeros(0, int)) for name in ("arm", "sold", "hurt"))
        for name, column in (("rate", sold), ("harm", hurt)):
            chance = pm.Deterministic(name, pm.Beta(f"{name}s", 1, 1, dims="variant")[arm])
            pm.Bernoulli(f"{name}_seen", chance, observed=column)
    return model


@pytest.mark.parametrize(
    ("harms", "probability", "status", "leader"),
    [
        (19, "drawn", "undecided", None),
        (19, 0.9, "undecided", "A"),
        (14, 0.8, "undecided", "B"),
        (4, 0.9, "winner", "B"),
        (60, 0.9, "winner", "A"),
    ],
)
def test_64_no_winner_may_break_a_guardrail(harms, probability, status, leader):
    places = np.random.default_rng(1).permutation(800)
    rows = {"arm": places // 400, "sold": places % 400 < np.where(places < 400, 40, 120)}
    rows["hurt"] = places * 7 % 400 < np.where(places < 400, 2, harms)
    limit = pb.Constraint("harm", upper=0.05, probability=probability)
    bandit = pb.Bandit(with_harm(), AB, rows, reward="rate", constraints=limit, random_seed=1)
    verdict = bandit.verdict("A")
    assert verdict.status == status and leader in (None, verdict.action["arm"])
    assert "guardrails" in verdict.reason


def with_delays(rates, median_delays, days, batch, **options):
    """Sales are told as they come, and nothing else is."""
    bandit = pb.Bandit(beta_arms(AB), AB, clock=(clock := Clock()), random_seed=1, **options)
    rng, due = np.random.default_rng(1), {}
    for day in range(days):
        for each in bandit.ask_batch(batch, draws=100):
            if rng.random() < rates[each.index]:
                delay = rng.exponential(median_delays[each.index] / np.log(2))
                due.setdefault(day + int(delay), []).append(each.id)
        clock.advance(1)
        bandit.tell_batch(sold := due.get(day, []), [1] * len(sold))
    return bandit


@pytest.mark.filterwarnings("ignore::pmbandit.DataWarning")
def test_65_late_sales_that_reverse_the_order_are_reported():
    options = {"deadline": pb.Deadline("3D", {"sold": 0}), "floor": 0.2}
    bandit = with_delays([0.06, 0.08], [1, 4], 30, 600, **options)
    page = bandit.report()
    assert bandit.verdict().status == "unreliable" and "3 days" in section(page, "terms")
    assert "for 3 days" in section(page, "verdict")
    assert "The late outcomes reverse the order" in section(page, "verdict")
    verdict = with_delays([0.06, 0.1], [2, 2], 30, 600, **options).verdict()
    assert (verdict.status, verdict.action) == ("winner", {"arm": "B"})


@pytest.mark.filterwarnings("ignore::pmbandit.DataWarning")
def test_66_there_is_no_winner_while_zeros_are_outstanding():
    bandit, rng, unsold = arms(clock=(clock := Clock())), np.random.default_rng(1), []
    for day in range(18):
        made = bandit.ask_batch(200, actions=[*"ABC"[: 2 + (day >= 12)]], draws=100)
        is_sold = rng.random(200) < np.array([0.1, 0.1, 0.05])[[each.index for each in made]]
        ids = np.array([each.id for each in made])
        unsold.append(ids[~is_sold])
        bandit.tell_batch(ids[is_sold], [1] * is_sold.sum())
        if day >= 7:
            bandit.tell_batch(unsold[day - 7], [0] * len(unsold[day - 7]))
        clock.advance(1)
        if day in (3, 9, 12, 17):
            verdict = bandit.verdict()
            assert verdict.status == "unreliable" and "no outcome yet" in verdict.reason
    assert "no outcome yet" in section(bandit.report(), "health")


def test_a_pending_batch_or_outcomes_lost_at_random_do_not_bar_a_winner():
    bandit, rng = arms(floor=0.2), np.random.default_rng(1)
    for _ in range(5):
        made = [each for each in bandit.ask_batch(300, draws=100) if rng.random() < 0.85]
        bandit.tell_batch(made, rng.binomial(1, [[0.2, 0.5, 0.2][each.index] for each in made]))
    bandit.ask_batch(1000, draws=100)
    assert bandit.verdict().status == "winner"


def segments(rates, trend=0.0, rows=4000):
    rng = np.random.default_rng(1)
    offer, segment = rng.integers(2, size=(2, rows))
    sold = rng.binomial(1, np.array(rates)[offer, segment] + np.linspace(0, trend, rows))
    history = {"offer": offer, "segment": segment, "sold": sold}
    return pb.Bandit(segmented(), {"offer": OFFERS}, history, random_seed=1)


@pytest.mark.parametrize("trend", [0, 0.3])
def test_contexts_may_each_need_their_own_action(trend):
    verdict = segments([[0.2, 0.4], [0.4, 0.2]], trend).verdict(by="segment")
    assert (verdict.status, verdict.action) == ("winner", None)
    found = {name: (each.status, each.action["offer"]) for name, each in verdict.segments.items()}
    assert found == {"new": ("winner", "coupon"), "loyal": ("winner", "control")}
    shared = segments([[0.2, 0.4], [0.3, 0.5]], trend).verdict()
    assert (shared.status, shared.action) == ("winner", {"offer": "coupon"})
    assert segments([[0.2, 0.4], [0.2, 0.4]], trend).verdict().status != "winner"


@cache
def surface():
    with pm.Model() as model:
        x, b = pm.Data("x", np.zeros(0)), pm.Normal("b", 0, 30, shape=3)
        mean = 70 + b[0] + b[1] * x + b[2] * x**2
        pm.Normal("yield", mean, 0.5, observed=pm.Data("y", np.zeros(0)))
    return model


def on_a_box(curve, rows=40):
    rng = np.random.default_rng(1)
    history = {"x": (x := rng.random(rows)), "y": rng.normal(curve(x), 0.5)}
    return pb.Bandit(surface(), pb.Box(x=(0, 1)), history, random_seed=1)


def test_a_continuous_set_gets_every_answer():
    verdict = on_a_box(lambda x: 80 - 20 * (x - 0.7) ** 2).verdict({"x": 0.1})
    assert verdict.status == "winner" and verdict.action["x"] == pytest.approx(0.7, abs=0.05)
    assert verdict.lower < 7.2 < verdict.upper
    assert on_a_box(lambda x: 80 + 0 * x).verdict({"x": 0.1}).status == "undecided"
    assert on_a_box(lambda x: 80 + 0 * x).verdict({"x": 0.1}, margin=2).status == "equivalent"


def test_63_a_surface_that_does_not_fit_gives_no_firm_advice():
    bandit = on_a_box(lambda x: 72 + 12 * np.exp(-(((x - 0.8) / 0.1) ** 2)))
    assert bandit.verdict({"x": 0.1}).status == "unreliable"
    assert section(bandit.report(), "verdict").startswith("Do not act")


@pytest.mark.slow
def test_a_reward_that_is_not_the_outcome_is_compared_within_periods():
    with pm.Model() as model:
        arm, sends, sales = (pm.Data(name, np.zeros(0, int)) for name in ("arm", "sends", "sales"))
        rate = pm.Beta("p", 1, 1, shape=2)[arm]
        pm.Binomial("bought", sends, rate, observed=sales)
        pm.Deterministic("profit", (10 + 10 * arm) * rate - 0.1)
    rng, days, arm = np.random.default_rng(1), np.arange(60) // 2, np.arange(60) % 2
    sends = np.where(arm, 3000 - 95 * days, 150 + 95 * days)
    rates = (0.03 + 0.005 * days) * np.where(arm, 0.6, 1)
    history = {"arm": arm, "sends": sends, "sales": rng.binomial(sends, rates)}
    bandit = pb.Bandit(model, {"arm": [0, 1]}, history, reward="profit", random_seed=1)
    verdict = bandit.verdict(0)
    assert bandit.recommend().action == {"arm": 0}
    assert (verdict.status, verdict.action) == ("winner", {"arm": 1})
    assert verdict.lift == pytest.approx(0.2, abs=0.05)
    with warnings.catch_warnings(action="ignore"):  # No outcome shows a rate's square.
        assert bandit.verdict(0, quantity=model["profit"] ** 2).status == "unreliable"


@pytest.mark.parametrize(("rising", "status"), [("sold", "winner"), ("hurt", "unreliable")])
def test_a_trend_bars_a_winner_only_in_the_outcome_that_a_guardrail_is_on(rising, status):
    rng, arm = np.random.default_rng(1), np.arange(6000) % 2
    rates = {"sold": 0.1 + 0.1 * arm, "hurt": np.full(6000, 0.02)}
    rates[rising] = rates[rising] * np.linspace(0, 2, 6000)
    rows = {"arm": arm} | {name: rng.binomial(1, each) for name, each in rates.items()}
    limit = pb.Constraint("harm", upper=0.035, probability=0.9)
    bandit = pb.Bandit(with_harm(), AB, rows, reward="rate", constraints=limit, random_seed=1)
    assert bandit.verdict().status == status


@pytest.mark.parametrize(("merit", "status"), [(1, "undecided"), (1.6, "winner")])
def test_an_action_that_joins_as_all_rise_must_win_within_periods(merit, status):
    bandit, rng = arms(clock=(clock := Clock())), np.random.default_rng(1)
    for day in range(20):
        played = rng.choice(3, 500, p=[0.5, 0.5, 0] if day < 10 else [0.04, 0.04, 0.92])
        rates = (0.1 if day < 10 else 0.13) * np.where(played == 2, merit, 1)
        bandit.observe({"arm": played, "sold": rng.binomial(1, rates)})
        clock.advance(1)
    assert bandit.probability_best()["C"] > 0.99
    assert bandit.verdict().status == status


def test_a_history_that_lists_one_action_after_another_can_have_a_winner():
    sold = np.random.default_rng(1).binomial(1, np.repeat([0.1, 0.2, 0.1], 1010))
    verdict = arms(None, {"arm": np.repeat([0, 1, 2], 1010), "sold": sold}).verdict()
    assert (verdict.status, verdict.action) == ("winner", {"arm": "B"})


@cache
def totals():
    with pm.Model() as model:
        arm, sends, sales = (pm.Data(name, np.zeros(0, int)) for name in ("arm", "sends", "sales"))
        rate = pm.Deterministic("rate", pm.Beta("p", 1, 1, shape=2)[arm])
        pm.Binomial("bought", sends, rate, observed=sales)
    return model


@pytest.mark.parametrize(
    ("sales", "status"), [([0, 0, 120, 138], "undecided"), ([0, 0, 120, 220], "winner")]
)
def test_a_few_totals_get_a_margin_on_the_scale_of_their_rate(sales, status):
    history = {"arm": [0, 1, 0, 1], "sends": [3, 3, 3000, 3000], "sales": sales}
    bandit = pb.Bandit(totals(), {"arm": [0, 1]}, history, reward="rate", random_seed=1)
    assert bandit.verdict().status == status
    assert Judge.of(bandit._experiment(), bandit.check(), 0).evidence.margin <= 0.05 * 0.041


@pytest.mark.slow
def test_contexts_that_cannot_change_the_choice_need_not_repeat():
    with pm.Model() as model:
        arm, age = pm.Data("arm", np.zeros(0, int)), pm.Data("age", np.zeros(0))
        mean = pm.Normal("effect", 0, 2, shape=2)[arm] + pm.Normal("slope") * age
        pm.Normal("seen", mean, 1, observed=pm.Data("y", np.zeros(0)))
    rng = np.random.default_rng(1)
    rows = {"arm": rng.integers(2, size=500), "age": rng.normal(size=500)}
    rows["y"] = rng.normal(rows["arm"] + rows["age"] ** 2)
    verdict = pb.Bandit(model, {"arm": [0, 1]}, rows, random_seed=1).verdict()
    assert verdict.status == "winner" and "bend along age" in verdict.reason
