"""Caution, propensities, batches and reports."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import pmbandit as pb
from tests.models import beta_arms, contextual, counts, normal_mean
from tests.statistics import assert_moments, assert_shares, lag_one, limit
from tests.zoo import ZOO

ARMS = {"arm": ["A", "B", "C"]}
WIDE_C = counts(A=(600, 400), B=(400, 600), C=(1, 2))
POSTERIORS = stats.beta([601, 401, 2], [401, 601, 3])
SAMPLERS = pytest.mark.parametrize("sampler", ["nuts", "smc"])
CASES = {
    "ties": (normal_mean, {"arm": [0, 1, 2]}, [], [1 / 3] * 3),
    "one success": (beta_arms, {"arm": ["A", "B"]}, counts(A=(1, 0)), [2 / 3, 1 / 3]),
    "wide arm": (beta_arms, ARMS, WIDE_C, [0.82, 0, 0.18]),
}


def arms(history=None, **options):
    return pb.Bandit(beta_arms(), ARMS, history, random_seed=1, **options)


def check_propensities(case, sampler):
    model, actions, history, chances = CASES[case]
    bandit = pb.Bandit(model(), actions, history, sampler=sampler, propensities=3000, random_seed=1)
    bandit.ask_batch(2000)
    made = bandit.decisions
    chosen, tolerance = made["index"].to_numpy(int), limit(3) * 0.5 / np.sqrt(3000) + 0.002
    assert_shares(chosen, chances, slack=0.002)
    assert made["propensity"].to_numpy() == pytest.approx(np.take(chances, chosen), abs=tolerance)
    assert bandit.probability_best(draws=3000).to_numpy() == pytest.approx(chances, abs=tolerance)


@pytest.mark.parametrize("sampler", ["nuts", pytest.param("smc", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", CASES)
def test_propensities_match_the_closed_form_and_the_frequencies(case, sampler):
    check_propensities(case, sampler)


def test_propensities_that_give_a_tie_to_the_first_action_are_caught(monkeypatch):
    def first_wins(problem, thetas, sign=1):
        return np.bincount(problem.rewards(thetas).argmax(axis=1), None, problem.actions.count)

    monkeypatch.setattr("pmbandit.problem.Problem.wins", first_wins)
    with pytest.raises(AssertionError):
        check_propensities("ties", "nuts")


def test_a_propensity_is_never_zero():
    bandit = arms(WIDE_C, propensities=1)
    assert {bandit.ask().propensity for _ in range(30)} == {0.5, 1.0}


def test_propensities_follow_a_users_optimizer():
    def worst(f, actions, rng):
        return actions.row(f(actions.columns).argmin()).action

    decisions = arms(WIDE_C, propensities=True, optimizer=worst).ask_batch(50)
    worst_is_c = POSTERIORS.cdf(0.4)[2]
    for decision in decisions:
        expected = worst_is_c if decision.index == 2 else 1 - worst_is_c
        assert decision.propensity == pytest.approx(expected, abs=0.06)


@SAMPLERS
def test_the_draws_of_a_batch_are_right_and_uncorrelated(sampler):
    decisions = arms(WIDE_C, sampler=sampler).ask_batch(2000)
    assert [decision.id for decision in decisions] == list(range(2000))
    draws = np.array([decision.theta["p"] for decision in decisions])
    assert_moments(draws, POSTERIORS.mean(), POSTERIORS.std())
    assert max(abs(lag_one(series)) for series in draws.T) < limit(3) / np.sqrt(2000)


@pytest.mark.parametrize("form", [pd.DataFrame, dict, lambda c: pd.DataFrame(c).to_dict("records")])
def test_a_batch_takes_a_table_of_contexts(form):
    history = {"arm": [0, 1] * 100, "segment": [0, 0, 1, 1] * 50, "price": np.zeros((200, 1))}
    history["y"] = [3.0, 0.0, 0.0, 3.0] * 50
    bandit = pb.Bandit(contextual(), {"arm": [0, 1]}, history, propensities=20, random_seed=1)
    table = {"segment": [0, 1, 0], "price": [[1.0], [1.0], [2.0]], "name": list("abc")}
    decisions = bandit.ask_batch(form(table))
    assert [decision.action["arm"] for decision in decisions] == [0, 1, 0]
    assert decisions[2].context == {"segment": 0, "price": [2.0]}
    with pytest.raises(pb.DataError, match="segment"):
        bandit.ask_batch(form({"segment": [0, 7], "price": [[1.0], [1.0]]}))
    assert len(bandit.decisions) == 3
    assert bandit.ask_batch(0) == []


@pytest.mark.parametrize("contexts", [-1, 2.0, None, 10**9, "ab", {"segment": 1}])
def test_a_bad_batch_is_refused(contexts):
    with pytest.raises(pb.DataError):
        arms().ask_batch(contexts)


@pytest.mark.parametrize(
    "outcomes",
    [[1, 0, 1], np.array([1, 0, 1]), {"sold": [1, 0, 1]}, pd.DataFrame({"sold": [1, 0, 1]})],
)
def test_a_batch_of_outcomes_goes_by_position(outcomes):
    bandit = arms()
    bandit.ask_batch(4)
    bandit.tell_batch(np.array([3, 0, 1]), outcomes)
    assert bandit.decisions["outcome_sold"].fillna(-1).tolist() == [0, 1, -1, 1]
    assert bandit._learnt().posterior.rows.table.weight() == 3


@pytest.mark.parametrize(
    ("ids", "outcomes", "message"),
    [
        ([0, 1], [1, np.nan], "Entry 1"),
        ([0, 1], [1, 2], "impossible"),
        ([0, 0], [1, 1], "already told"),
        ([0, 9], [{}, 1], "no decision 9"),
        ([0, 1], [1], "2 decisions and 1 outcomes"),
        ([0, 1], 1, "one entry a decision"),
        ([0, 1], pd.Series([1, 0], pd.Index([1, 0], name="id")), "by label or by position"),
        (pd.Series([0, 1]), pd.Series([1, 0], [1, 0]), "by label or by position"),
    ],
)
def test_a_batch_of_outcomes_is_all_or_nothing(ids, outcomes, message):
    bandit, twin = arms(), arms()
    bandit.ask_batch(2), twin.ask_batch(2)
    with pytest.raises(pb.DataError, match=message):
        bandit.tell_batch(ids, outcomes)
    assert bandit.decisions.equals(twin.decisions)
    assert bandit.history.empty
    assert bandit.ask().value == twin.ask().value


def test_caution_keeps_the_actions_with_a_good_lower_bound():
    lower = POSTERIORS.ppf(0.05)
    assert lower[0] - lower[1] < 0.25 < lower[0] - lower[2] < 0.6
    bandit = pb.Bandit(
        beta_arms(), {"arm": ["C", "B", "A"]}, WIDE_C, caution=0.25, propensities=9, random_seed=1
    )
    made = {(d.action["arm"], d.index, d.propensity) for d in bandit.ask_batch(100)}
    assert made == {("A", 2, 1.0)}
    assert bandit.regret({"p": [0.5, 0.6, 0.9]}).values == pytest.approx(0.4)
    assert_shares([d.index for d in arms(WIDE_C, caution=0.6).ask_batch(500)], [0.82, 0, 0.18])
    bold = arms(WIDE_C, caution=pb.Caution(0.3, quantile=0.5))
    assert 2 in {decision.index for decision in bold.ask_batch(100)}


@pytest.mark.parametrize(
    "option", [{"caution": -1}, {"caution": True}, {"caution": np.nan}, {"propensities": 0.5}]
)
def test_bad_options_are_refused(option):
    with pytest.raises(pb.DataError, match=next(iter(option))):
        arms(**option)


def test_what_needs_a_table_refuses_a_box():
    problem = ZOO["pricing"]()
    for option in ({"caution": 1.0}, {"propensities": True}):
        with pytest.raises(pb.DataError, match="grid"):
            pb.Bandit(problem.model, problem.actions, reward="revenue", **option)
    with pytest.raises(pb.DataError, match="grid"):
        pb.Bandit(problem.model, problem.actions, reward="revenue").summary()


def test_the_summary_matches_the_closed_form():
    bandit = arms(WIDE_C)
    assert bandit.summary(draws=5)["last_draw"].isna().all()
    decision, table = bandit.ask(), bandit.summary(draws=4000, probability=0.8)
    best, _ = integrate.quad(lambda p: 1 - POSTERIORS.cdf(p).prod(), 0, 1, points=[0.6])
    assert table.index.tolist() == ARMS["arm"]
    expected = {
        "mean": POSTERIORS.mean(),
        "lower": POSTERIORS.ppf(0.1),
        "upper": POSTERIORS.ppf(0.9),
        "expected_loss": best - POSTERIORS.mean(),
        "probability_best": [0.82, 0, 0.18],
        "last_draw": decision.theta["p"],
    }
    for name, values in expected.items():
        assert table[name].to_numpy() == pytest.approx(values, abs=0.025), name
    advice = bandit.recommend(draws=4000)
    assert (advice.action, advice.index) == ({"arm": "A"}, 0)
    assert advice.expected_loss == pytest.approx(best - POSTERIORS.mean()[0], abs=0.004)
    assert advice.probability_best == pytest.approx(0.82, abs=0.025)


def test_the_least_of_another_quantity():
    model, bandit = beta_arms(), arms(counts(A=(80, 20), B=(20, 80), C=(50, 50)))
    failure = 1 - model["p"][model["arm"]]
    advice = bandit.recommend(quantity=failure, minimize=True)
    assert advice.action == {"arm": "A"}
    assert advice.lower < 21 / 102 < advice.upper
    assert advice.mean == pytest.approx(21 / 102, abs=0.01)
    assert bandit.probability_best(quantity=failure).idxmax() == "B"
    with pytest.raises(pb.ModelError, match="no variable called 'toxicity'"):
        bandit.summary(quantity="toxicity")


def test_a_recommendation_in_a_box_maximises_the_mean_reward():
    problem, rng = ZOO["pricing"](), np.random.default_rng(0)
    bandit = pb.Bandit(problem.model, problem.actions, reward="revenue", random_seed=1)
    advice, prices = bandit.recommend(draws=500), np.linspace(1, 20, 77)
    appeal, sensitivity = rng.normal(3, 2, (20_000, 1)), rng.lognormal(-1, 1, (20_000, 1))
    revenue = prices * special.expit(appeal - sensitivity * prices)
    earned = np.interp(advice.action["price"], prices, revenue.mean(axis=0))
    assert earned > 0.97 * revenue.mean(axis=0).max()
    assert advice.expected_loss == pytest.approx(revenue.max(axis=1).mean() - earned, abs=0.4)
    assert advice.probability_best is None


def test_looking_changes_no_decision():
    bandit, twin = arms(WIDE_C), arms(WIDE_C)
    bandit.summary(draws=10), bandit.recommend(draws=10), bandit.probability_best(draws=10)
    assert bandit.ask().value == twin.ask().value


def test_a_slate_reports_spend_for_its_clicked_rows_alone(tmp_path):
    problem = ZOO["click_and_spend"]()
    options = {"reward": problem.reward, "storage": tmp_path / "run.db", "random_seed": 1}
    bandit = pb.Bandit(problem.model, pb.TopK(problem.actions, 2), **options)
    click, spend = (column.name for column in bandit._model.schema.outcomes)
    first, second = bandit.ask_batch(2)
    bandit.tell(first, {click: [0, 1], spend: [np.nan, 2.0]})
    bandit.tell(second, {click: [0, 1]})
    bandit.tell(second, {spend: [None, 3.0]})
    for each in (bandit, pb.Bandit(problem.model, **options)):
        assert set(each.decisions["status"]) == {"told"}
        np.testing.assert_array_equal(each.history[spend], [np.nan, 2, np.nan, 3])
        assert [block[0].sum() for block in each._learnt().posterior.rows.table.used()[:-1]] == [
            4,
            2,
        ]
