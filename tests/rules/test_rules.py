"""Rules, the shipped ones and a user's, live and simulated."""

import pickle

import numpy as np
import pytest
from scipy import stats

import pmbandit as pb
from pmbandit.seeds import generator
from tests.models import beta_arms, contextual, counts, linear
from tests.statistics import assert_moments, assert_shares, chances_of_being_best
from tests.zoo import ZOO

ARMS = {"arm": ["A", "B", "C"]}
HISTORY = counts(A=(60, 40), B=(55, 45), C=(1, 2))
POSTERIORS = stats.beta([61, 56, 2], [41, 46, 3])
QUIET = {"progressbar": False, "cores": 1, "random_seed": 1}


def top_two(outlook, rng):
    leaders = outlook.rewards(200).argmax(axis=1)
    others = leaders[leaders != leaders[0]]
    return others[0] if len(others) and rng.random() < 0.5 else leaders[0]


def arms(rule, history=HISTORY, **options):
    return pb.Bandit(beta_arms(), ARMS, history, rule=rule, random_seed=1, **options)


def test_a_users_top_two_rule_and_its_propensities_follow_the_formula():
    best = chances_of_being_best(POSTERIORS)
    expected = best * (1 + (best / (1 - best)).sum() - best / (1 - best)) / 2
    decisions = arms(top_two, propensities=2000).ask_batch(2000)
    chosen = np.array([decision.index for decision in decisions])
    assert_shares(chosen, expected, slack=0.02)
    assert [d.propensity for d in decisions] == pytest.approx(expected[chosen], abs=0.05)
    with pytest.raises(AssertionError):
        assert_shares(chosen, best, slack=0.02)


def test_one_draw_from_the_pool_is_thompson_sampling():
    decisions = arms(lambda outlook, rng: outlook.rewards(1).argmax()).ask_batch(3000)
    assert_shares([d.index for d in decisions], chances_of_being_best(POSTERIORS), slack=0.01)


def test_a_rule_that_draws_until_it_is_satisfied_gets_new_draws():
    def patient(outlook, rng):
        assert len({outlook.rewards(1)[0, 0] for _ in range(2000)}) > 700
        return 0

    bandit = arms(patient)
    bandit.ask()
    assert len({bandit.rewards(draws=10).values[0, 0] for _ in range(400)}) > 300


def test_the_shipped_rules_take_the_best_mean_and_the_best_quantile():
    assert (POSTERIORS.mean().argmax(), POSTERIORS.ppf(0.99).argmax()) == (0, 2)
    for rule, best in [(pb.rules.Greedy(), 0), (pb.rules.BayesUCB(draws=500, quantile=0.99), 2)]:
        decisions = arms(rule, propensities=True).ask_batch(20)
        assert {(d.index, d.propensity) for d in decisions} == {(best, 1.0)}
        assert all(d.value == d.theta["p"][best] for d in decisions)


def test_a_decisions_theta_is_a_fresh_draw_under_any_rule():
    draws = [decision.theta["p"] for decision in arms(pb.rules.Greedy()).ask_batch(1000)]
    assert_moments(draws, POSTERIORS.mean(), POSTERIORS.std())


def test_propensities_follow_epsilon_and_the_round():
    decisions = arms(pb.rules.Greedy(epsilon=0.3), propensities=2000).ask_batch(100)
    for decision in decisions:
        assert decision.propensity == pytest.approx(0.1 if decision.index else 0.8, abs=0.04)
    decisions = arms(lambda outlook, rng: outlook.round % 3, propensities=True).ask_batch(5)
    assert [(d.index, d.propensity) for d in decisions] == [(n % 3, 1.0) for n in range(5)]


def test_caution_narrows_what_any_rule_sees():
    def last(outlook, rng):
        assert outlook.rewards(7).shape == (7, len(outlook.actions)) == (7, 2)
        return 1

    bandit = pb.Bandit(beta_arms(), ["C", "A", "B"], HISTORY, rule=last, caution=0.2)
    decision = bandit.ask()
    assert (decision.action, decision.index) == ({"arm": "B"}, 2)


def test_a_rule_may_read_the_context_and_name_its_action():
    def rule(outlook, rng):
        return {"arm": outlook.context["segment"] % 2}

    bandit = pb.Bandit(contextual(), {"arm": [1, 0]}, [], rule=rule)
    assert [bandit.ask({"segment": s, "price": [1]}).index for s in range(3)] == [1, 0, 1]


def test_greedy_searches_a_box_and_a_slate():
    problem, prices = ZOO["pricing"](), np.repeat([4.0, 8, 12], 200)
    history = {"price": prices, "sold": np.tile(np.arange(200), 3) < np.repeat([160, 90, 28], 200)}
    options = {"reward": "revenue", "rule": pb.rules.Greedy(), "random_seed": 1}
    bandit = pb.Bandit(problem.model, problem.actions, history, **options)
    assert bandit.ask().action["price"] == pytest.approx(bandit.recommend().action["price"], 0.03)
    slate = arms(pb.rules.Greedy()).ask(actions=pb.TopK(ARMS, 2))
    assert slate.index.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda outlook, rng: 3, "A rule chose 3"),
        (lambda outlook, rng: None, "A rule chose None"),
        (lambda outlook, rng: {"arm": "D"}, "outside the action set"),
        (lambda outlook, rng: outlook.rewards(0), "draws"),
        (lambda outlook, rng: outlook.maximize(lambda columns: [1.0]), "one for each"),
        (pb.rules.Greedy, "instance"),
        (pb.policies.Greedy(), r"pb\.rules"),
        ("greedy", "function"),
    ],
)
def test_a_bad_rule_is_refused(rule, message):
    with pytest.raises(pb.DataError, match=message):
        arms(rule).ask()


def test_a_bare_function_among_the_policies_names_the_wrapper():
    with pytest.raises(AttributeError, match="WithRule"):
        pb.simulate(beta_arms(), ARMS, horizon=1, policies={"mine": top_two}, **QUIET)


def test_a_pickle_keeps_its_pool():
    bandit = arms(top_two)
    bandit.tell(bandit.ask(), 1)
    copy = pickle.loads(pickle.dumps(bandit))
    bandit.rewards()
    assert [d.index for d in bandit.ask_batch(30)] == [d.index for d in copy.ask_batch(30)]


@pytest.mark.parametrize(
    "options",
    [
        {"rule": top_two},
        {"rule": pb.rules.BayesUCB(), "caution": 0.3, "propensities": 30},
        {"rule": pb.rules.Thompson(), "window": 6},
    ],
)
def test_a_simulated_policy_makes_a_live_bandits_decisions(options):
    def policy(setting, rng):
        same = generator(np.random.SeedSequence(1).spawn(2)[0])
        return pb.policies.WithRule(**options)(setting, same)

    run = pb.simulate(beta_arms(), ARMS, horizon=30, policies={"it": policy}, **QUIET).squeeze()
    bandit = pb.Bandit(beta_arms(), ARMS, random_seed=1, **options)
    for outcome in run["outcome_sold"].values:
        bandit.tell(bandit.ask(), outcome)
    assert bandit.decisions["index"].tolist() == run["index"].values.tolist()
    assert bandit.regret({"p": run["truth_p"].values}).values == pytest.approx(run["regret"].values)
    if "propensities" in options:
        assert bandit.decisions["propensity"].tolist() == run["propensity"].values.tolist()


def test_a_shipped_rule_stands_for_a_policy():
    policies = {"rule": pb.rules.Greedy(), "policy": pb.policies.Greedy()}
    result = pb.simulate(beta_arms(), ARMS, horizon=20, policies=policies, **QUIET)
    assert np.array_equal(*result["index"].values)


def test_rewards_are_draws_by_action():
    rewards = arms(None).rewards(draws=3000)
    assert (rewards.dims, rewards["action"].values.tolist()) == (("draw", "action"), ARMS["arm"])
    assert_moments(rewards.values, POSTERIORS.mean(), POSTERIORS.std())
    both = pb.Bandit(contextual(), {"arm": [0, 1], "segment": [2, 1]}, []).rewards({"price": [1]})
    assert both.sel(action=(1, 1)).shape == (1000,)
    assert pb.Bandit(linear(), np.eye(10)).rewards(draws=3).shape == (3, 10)
