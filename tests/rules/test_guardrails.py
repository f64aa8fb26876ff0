"""Constraints, floors and distinct batches."""

import pickle
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

import pmbandit as pb
from pmbandit.rules import BayesUCB, Greedy, InformationDirected, Lookahead, Thompson, TopTwo
from tests.models import beta_arms, counts, slopes
from tests.statistics import assert_shares

ARMS = {"arm": ["A", "B", "C"]}
RULES = [Thompson(), Greedy(epsilon=0.5), BayesUCB(), TopTwo(), InformationDirected()]
each_rule = pytest.mark.parametrize(
    "rule", [*RULES, Lookahead(horizon=99)], ids=lambda r: type(r).__name__
)
HISTORY = counts(A=(10, 30), B=(20, 20), C=(27, 13))
RATES = stats.beta([11, 21, 28], [31, 21, 14])


def rate():
    return beta_arms()["p"][beta_arms()["arm"]]


def arms(history=HISTORY, actions=ARMS, **options):
    return pb.Bandit(beta_arms(), actions, history, random_seed=1, **options)


def sloped(actions, probability=0.9, upper=2, **options):
    options |= {"reward": "gain", "random_seed": 1}
    limit = pb.Constraint("harm", upper=upper, probability=probability)
    return pb.Bandit(slopes(), actions, constraints=[limit], **options)


def drawn_oracle(upper, floor=0.0):
    draws = RATES.rvs((200_000, 3), random_state=1)
    is_safe = draws <= upper
    is_safe[~is_safe.any(axis=1), 0] = True
    floors = floor * is_safe
    wins = np.eye(3)[np.where(is_safe, draws, -1).argmax(axis=1)]
    return (floors + (1 - floors.sum(axis=1, keepdims=True)) * wins).mean(axis=0)


@each_rule
@pytest.mark.parametrize(("probability", "allowed"), [(0.97, "A"), (0.7, "AB")])
def test_a_table_is_narrowed_to_what_the_closed_form_allows(rule, probability, allowed):
    assert "".join(np.array([*"ABC"])[RATES.cdf(0.58) >= probability]) == allowed
    bandit = arms(
        rule=rule, constraints=[pb.Constraint(rate(), upper=0.58, probability=probability)]
    )
    chosen = {decision.action["arm"] for decision in bandit.ask_batch(30)}
    assert allowed[-1] in chosen and chosen <= set(allowed)
    assert bandit.recommend().action == {"arm": allowed[-1]}


@pytest.mark.parametrize("rule", [None, lambda outlook, rng: outlook.maximize(outlook.draw())])
def test_choices_and_chances_under_the_drawn_theta_follow_the_oracle(rule):
    options = {
        "constraints": pb.Constraint(rate(), upper=0.6, probability="drawn"),
        "floor": 0.1,
        "rule": rule,
    }
    made, expected = arms(**options, propensities=1500).ask_batch(1000), drawn_oracle(0.6, 0.1)
    assert all(each.theta["p"][each.index] <= 0.6 for each in made)
    assert all(each.value == each.theta["p"][each.index] for each in made)
    assert_shares([each.index for each in made], expected)
    assert made[0].propensities == pytest.approx(expected, abs=0.04)
    assert all(each.propensity == each.propensities[each.index] for each in made)
    with pytest.raises(AssertionError):
        assert_shares([each.index for each in made], drawn_oracle(0.6))


def test_summaries_take_the_best_among_the_safe():
    table = arms(constraints=pb.Constraint(rate(), upper=0.6, probability="drawn")).summary(
        draws=4000
    )
    assert table["probability_safe"].tolist() == pytest.approx(RATES.cdf(0.6), abs=0.03)
    assert table["probability_best"].tolist() == pytest.approx(drawn_oracle(0.6), abs=0.03)


def test_two_bounds_must_hold_together():
    limit = pb.Constraint(rate(), lower=0.42, upper=0.58, probability=0.8)
    assert (
        min(RATES.sf(0.42)[1], RATES.cdf(0.58)[1]) > 0.8 > RATES.cdf(0.58)[1] - RATES.cdf(0.42)[1]
    )
    with pytest.warns(pb.ConstraintWarning, match="likeliest to be safe"):
        assert arms(constraints=limit, fallback="safest").ask().action == {"arm": "B"}


def test_where_no_draw_is_safe_the_nearest_is_taken_with_a_warning():
    bandit = arms(
        constraints=pb.Constraint(rate(), upper=0.01, probability="drawn"), fallback="safest"
    )
    for call in (bandit.ask, bandit.recommend):
        with pytest.warns(pb.ConstraintWarning):
            assert call().action == {"arm": "A"}


@each_rule
def test_a_line_is_searched_up_to_the_limit(rule):
    found = [
        each.action["x"] for each in sloped(pb.Box(x=(0, 5)), rule=rule).ask_batch([{"z": 0.5}] * 3)
    ]
    edge = 2 / stats.norm.ppf(0.9, 1, 0.1) - 1
    assert max(found) < edge + 0.05
    assert getattr(rule, "epsilon", 0) or max(found) > edge - 0.05


@pytest.mark.parametrize(
    "actions",
    [
        pb.Box(x=(0, 5), z=(0, 5)),
        pb.Polytope(["x", "z"], A_ub=[[1, 1]], b_ub=[50]),
        pb.Product(pb.Box(x=(0, 5)), {"z": [0.1, 0.44, 0.8]}),
    ],
    ids=lambda actions: type(actions).__name__,
)
def test_a_plane_is_searched_along_the_limit(actions):
    room = 2 / stats.norm.ppf(0.9, 1, 0.1)
    bandit = sloped(actions)
    for found in (bandit.ask(), bandit.recommend(draws=400)):
        assert found.action == pytest.approx({"x": room / 2, "z": room / 4}, rel=0.05)
    drawn = sloped(actions, "drawn").ask()
    assert drawn.theta["w"] * (drawn.action["x"] + 2 * drawn.action["z"]) == pytest.approx(2, 1e-3)


def test_a_set_without_a_safe_action_gives_its_safest():
    with pytest.warns(pb.ConstraintWarning, match="harm ≤ 0.1"):
        found = sloped(pb.Box(x=(1, 5), z=(1, 5)), upper=0.1, fallback="safest").ask()
    assert found.action == pytest.approx({"x": 1, "z": 1}, abs=1e-3)


def test_a_rule_cannot_pass_the_guardrail():
    bandit = sloped(pb.Box(x=(0, 5)), rule=lambda outlook, rng: {"x": 5})
    with pytest.warns(pb.ConstraintWarning, match="not allowed"):
        assert bandit.ask({"z": 0.5}).action["x"] < 1


def test_each_row_of_a_slate_keeps_the_limit():
    bandit = arms(
        actions=pb.TopK(ARMS, 2), constraints=pb.Constraint(rate(), upper=0.58, probability=0.7)
    )
    assert sorted(bandit.ask().index) == [0, 1]


def test_a_constraint_on_an_expression_outlasts_a_pickle():
    bandit = arms(constraints=pb.Constraint(rate(), upper=0.58, probability=0.97))
    assert pickle.loads(pickle.dumps(bandit)).ask().index == 0


@pytest.mark.parametrize(
    "actions", [pb.Box(x=(0, 2)), {"x": np.linspace(0, 2, 9)}], ids=["box", "table"]
)
def test_a_simulation_scores_against_the_best_that_is_truly_safe(actions):
    limit = pb.Constraint("harm", upper=2, probability=0.9)
    policies = {"kept": pb.policies.Thompson(constraints=limit), "free": "auto"}
    options = {
        "truth": {"w": 1, "scale": 2},
        "contexts": {"z": [0.5]},
        "reward": "gain",
        "random_seed": 1,
    }
    result = pb.simulate(slopes(), actions, horizon=6, policies=policies, **options)
    np.testing.assert_allclose(result["regret"] + result["reward"], 2 * 0.5**0.5, 1e-6)
    np.testing.assert_equal(result["violation"].values, result["action_x"].values > 1)
    assert pb.summarize(result)["violations"].tolist() == [0, 1]
    inherited = pb.simulate(slopes(), actions, horizon=6, constraints=[limit], **options)
    assert not inherited["violation"].any()


@pytest.mark.parametrize(
    "floor",
    [[0.3, 0.1, 0], {"B": 0.1, "A": 0.3}, pd.Series({"C": 0, "B": 0.1, "A": 0.3})],
    ids=type,
)
def test_a_floor_gives_each_action_its_share(floor):
    bandit = arms(counts(A=(0, 60), B=(0, 60), C=(60, 0)), floor=floor)
    assert_shares([decision.index for decision in bandit.ask_batch(600)], [0.3, 0.1, 0.6])
    np.testing.assert_allclose(bandit.propensities, [[0.3, 0.1, 0.6]] * 600)
    assert list(bandit.propensities) == [*"ABC"]


def test_a_guardrail_outranks_the_floor():
    bandit = arms(floor=0.2, constraints=pb.Constraint(rate(), upper=0.58, probability=0.7))
    assert bandit.ask().propensities == pytest.approx([0.2, 0.8, 0], abs=0.03)


def test_an_action_that_is_listed_twice_has_one_propensity():
    made = arms([], ["A", "A", "B"], propensities=True).ask_batch(20)
    assert [decision.propensity for decision in made] == pytest.approx([0.5] * 20, abs=0.06)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.integers(0, 3), max_size=4), st.sampled_from(RULES[:2]))
def test_a_distinct_batch_repeats_no_open_action_or_is_refused_whole(sizes, rule):
    bandit, taken = arms(actions=[*"ABCC"], rule=rule), []
    for size in sizes:
        if len(taken) + size > 3:
            with pytest.raises(pb.DataError, match="no room"):
                bandit.ask_batch(size, distinct=True)
            if taken:
                bandit.tell(taken.pop(), 1)
        else:
            taken += bandit.ask_batch(size, distinct=True)
        assert len({decision.action["arm"] for decision in taken}) == len(taken)


def test_a_distinct_batch_leaves_a_corner_and_keeps_the_limit():
    corner = pb.Bandit(slopes(), pb.Box(x=(0, 1), z=(0, 1)), reward="gain", random_seed=1)
    assert len({tuple(each.action.values()) for each in corner.ask_batch(3)}) == 1
    for bandit in (corner, sloped(pb.Box(x=(0, 2), z=(0, 2)))):
        points = np.array([[*each.action.values()] for each in bandit.ask_batch(4, distinct=True)])
        gaps = np.abs(points[:, None] - points).max(axis=2)[np.triu_indices(4, 1)]
        assert gaps.min() > 0.03 and [1, 1] not in points.tolist()
    assert (points @ [1, 2]).max() < 1.85


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pb.Constraint("p", probability=0.9), "bounds"),
        (lambda: pb.Constraint("p", lower=2, upper=1, probability=0.9), "in order"),
        (lambda: pb.Constraint("p", upper=np.nan, probability=0.9), "finite"),
        (lambda: pb.Constraint("p", upper=1, probability=90), "between 0 and 1"),
        (lambda: pb.Constraint("p", upper=1, probability=None), "or be 'drawn'"),
        (lambda: arms(constraints={"p": 0.3}), "list such as"),
        (
            lambda: arms(constraints=pb.Constraint("q", upper=1, probability=0.9)),
            "constraint's quantity",
        ),
        (
            lambda: arms(constraints=pb.Constraint("sold", upper=1, probability=0.9)),
            "reads the outcome",
        ),
        (lambda: arms(floor=0.4), "sum to 1.2"),
        (lambda: arms(floor=[0.1, 0.1]), "2 entries"),
        (lambda: arms(floor={"D": 0.1}), "'D'"),
        (lambda: arms(floor=-0.1), "floor"),
        (lambda: sloped(pb.Box(x=(0, 1)), floor=0.1), "floor= needs a table"),
        (lambda: arms(actions=pb.TopK(ARMS, 2)).ask_batch(2, distinct=True), "one action"),
    ],
)
def test_bad_guardrails_are_refused(call, message):
    with warnings.catch_warnings(action="error"), pytest.raises(pb.PMBanditError, match=message):
        call()


@pytest.mark.parametrize("rule", [None, lambda outlook, rng: outlook.maximize(outlook.draw())])
def test_a_batch_that_shares_its_draws_keeps_the_oracles_shares(rule, tmp_path):
    options = {
        "constraints": pb.Constraint(rate(), upper=0.6, probability="drawn"),
        "floor": 0.1,
        "rule": rule,
    }
    bandit = arms(storage=tmp_path / "run.db", fallback="safest", **options)
    made = bandit.ask_batch(3000, draws=1000)
    assert 800 < len({each.theta["p"].tobytes() for each in made}) <= 1000
    assert made[0].propensities == pytest.approx(drawn_oracle(0.6, 0.1), abs=0.05)
    assert_shares([each.index for each in made], made[0].propensities, slack=0.03 * bool(rule))
    last = arms(storage=tmp_path / "run.db", **options).recall(2999)
    assert last.theta["p"].tolist() == made[-1].theta["p"].tolist()
    assert last.propensities.tolist() == made[-1].propensities.tolist()


def test_a_slow_batch_shows_progress_and_can_be_interrupted(monkeypatch, capsys):
    def rule(outlook, rng):
        if outlook.round == 5:
            raise KeyboardInterrupt
        return 0

    monkeypatch.setattr("pmbandit.progress._PATIENCE", -1)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    bandit = arms(rule=rule)
    with pytest.raises(KeyboardInterrupt):
        bandit.ask_batch(9)
    assert bandit.decisions.empty and "Decisions" in capsys.readouterr().err
    assert [each.id for each in bandit.ask_batch(4)] == [0, 1, 2, 3]


def test_distinctness_never_breaks_a_constraint():
    narrow = sloped(pb.Box(x=(0, 20)), upper=1).ask_batch([{"z": 0.1}] * 6, distinct=True)
    doses = {decision.action["x"] for decision in narrow}
    assert len(doses) == 6 and max(doses) < 0.72
    bandit = arms(constraints=pb.Constraint(rate(), upper=0.58, probability=0.7))
    with pytest.raises(pb.DataError, match="no room"):
        bandit.ask_batch(3, distinct=True)


def test_a_decision_says_whether_it_met_the_constraints():
    assert sloped(pb.Box(x=(0, 1))).ask({"z": 0.1}).diagnostics["meets_constraints"]
    with pytest.warns(pb.ConstraintWarning):
        assert (
            not sloped({"x": [5, 6]}, fallback="safest")
            .ask({"z": 0.1})
            .diagnostics["meets_constraints"]
        )


def test_a_steady_rules_chances_follow_what_the_draw_allows():
    options = {
        "constraints": pb.Constraint(rate(), upper=0.6, probability="drawn"),
        "propensities": 2000,
    }
    _, b, c = RATES.cdf(0.6)
    expected = [(1 - b) * (1 - c), b * (1 - c), c]
    assert arms(rule=Greedy(), fallback="safest", **options).ask().propensities == pytest.approx(
        expected, abs=0.04
    )


@pytest.mark.parametrize(
    ("actions", "fallback"),
    [
        ({"x": [5, 6], "z": [1, 1]}, (6, 1)),
        (pb.Box(x=(5, 6), z=(1, 2)), {"x": 6, "z": 1}),
        (pb.TopK({"x": [5, 6], "z": [1, 1]}, 1), {"x": [6], "z": [1]}),
    ],
    ids=["table", "box", "slate"],
)
def test_any_set_without_a_safe_action_gives_none_or_the_named_one(actions, fallback):
    bandit = sloped(actions)
    with pytest.raises(pb.ConstraintError, match="harm ≤ 2"):
        bandit.ask()
    assert bandit.decisions.empty
    with pytest.warns(pb.ConstraintWarning, match="fallback"):
        decision = sloped(actions, fallback=fallback).ask()
    assert decision.fallback and np.ravel([*decision.action.values()]).tolist() == [6, 1]


def test_a_fallback_must_be_on_offer_and_have_one_meaning():
    with pytest.raises(pb.DataError, match="fallback="):
        arms(actions=["A", "B"], fallback="C")
    with pytest.raises(pb.DataError, match="could also mean"):
        pb.Bandit(beta_arms(("safest", "B")), ["safest", "B"], fallback="safest")
    bandit = arms(constraints=pb.Constraint(rate(), upper=0.01, probability=0.9), fallback="C")
    with pytest.raises(pb.ConstraintError, match="not among"):
        bandit.ask(actions=["A", "B"])


@pytest.mark.filterwarnings("ignore::pmbandit.ConstraintWarning")
@pytest.mark.parametrize("fallback", [None, "C"])
@pytest.mark.parametrize("rule", [None, lambda outlook, rng: outlook.maximize(outlook.draw())])
def test_chances_allow_for_the_draws_under_which_nothing_qualifies(rule, fallback):
    limit, made = pb.Constraint(rate(), upper=0.27, probability="drawn"), []
    bandit = arms(constraints=limit, rule=rule, fallback=fallback, propensities=300)
    for _ in range(60):
        with suppress(pb.ConstraintError):
            made.append(bandit.ask())
    safe = RATES.cdf(0.27)[0]  # The others are all but certain to break the limit.
    expected = [safe, 0, 1 - safe] if fallback else [1, 0, 0]
    assert np.mean([each.propensities for each in made], axis=0) == pytest.approx(
        expected, abs=0.08
    )
    assert_shares([each.index == 0 for each in made] + [0] * (60 - len(made)), [1 - safe, safe])


def test_a_simulation_records_its_fallbacks_or_fails_without_one():
    def simulated(**options):
        policies = {"guarded": pb.policies.Thompson(**options)}
        limit = pb.Constraint("harm", upper=2, probability=0.9)
        options = {"reward": "gain", "constraints": limit, "horizon": 2, "trials": 1}
        return pb.simulate(slopes(), {"x": [5], "z": [1]}, policies=policies, **options)

    assert simulated()["fallback"].all()
    with pytest.raises(pb.ConstraintError):
        simulated(fallback=None)


def test_a_constraint_has_no_default_probability():
    with pytest.raises(TypeError, match="probability"):
        pb.Constraint("harm", upper=0.05)
