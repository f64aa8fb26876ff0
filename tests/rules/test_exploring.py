"""`Lookahead`, `InformationDirected` and `TopTwo`."""

import pickle
from functools import cache

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st
from scipy import stats

import pmbandit as pb
from pmbandit.rules import InformationDirected, Lookahead, TopTwo, gains
from pmbandit.rules.information import _least_ratio
from tests.models import beta_arms, contextual, counts, probes
from tests.statistics import assert_shares, chances_of_being_best
from tests.zoo import ZOO

ARMS = {"arm": ["A", "B", "C"]}
QUIET = {"progressbar": False, "cores": 1, "random_seed": 1}
each_rule = pytest.mark.parametrize(
    "rule",
    [Lookahead(horizon=500), InformationDirected(), TopTwo()],
    ids=lambda r: type(r).__name__,
)


def arms(rule, history=(), actions=ARMS, **options):
    return pb.Bandit(beta_arms(), actions, [*history], rule=rule, random_seed=1, **options)


@cache
def best_total(left, *beliefs):
    """The exact value of Bernoulli arms with Beta beliefs, by dynamic programming."""
    return max(play_value(left, beliefs, arm) for arm in range(len(beliefs))) if left else 0.0


def play_value(left, beliefs, arm):
    (a, b), others = beliefs[arm], beliefs[:arm] + beliefs[arm + 1 :]
    won, lost = (best_total(left - 1, *sorted([new, *others])) for new in [(a + 1, b), (a, b + 1)])
    return (a * (1 + won) + b * lost) / (a + b)


@pytest.mark.parametrize(("horizon", "best"), [(1, 0), (2, 0), (30, 1)])
def test_lookahead_tries_the_unknown_arm_when_the_exact_plan_does(horizon, best):
    assert np.argmax([play_value(horizon, ((76, 26), (1, 1)), arm) for arm in (0, 1)]) == best
    bandit = arms(Lookahead(horizon=horizon), counts(A=(75, 25)), ["A", "B"])
    assert bandit.ask().index == best


@pytest.mark.slow
def test_lookahead_comes_near_the_least_possible_regret_and_thompson_does_not():
    policies = {"lookahead": Lookahead(), "thompson": "auto"}
    result = pb.simulate(beta_arms(), ARMS, horizon=20, trials=100, policies=policies, **QUIET)
    # What each play forfeits against the exact plan sums to the excess regret, with less noise.
    excess = dict.fromkeys(policies, 0.0)
    for name in policies:
        one = result.sel(policy=name)
        for chosen, outcomes in zip(one["index"].values, one["outcome_sold"].values, strict=True):
            beliefs = [(1, 1)] * 3
            for left, arm, sold in zip(range(20, 0, -1), chosen, outcomes, strict=True):
                values = [play_value(left, tuple(beliefs), each) for each in range(3)]
                excess[name] += (max(values) - values[arm]) / 100
                beliefs[arm] = beliefs[arm][0] + int(sold), beliefs[arm][1] + 1 - int(sold)
    least = 20 * 3 / 4 - best_total(20, (1, 1), (1, 1), (1, 1))
    assert excess["lookahead"] < 0.1 * least < 0.3 * least < excess["thompson"], (least, excess)


def test_lookahead_explores_past_its_horizon():
    bandit = arms(Lookahead(horizon=1), counts(A=(650, 350)), ["A", "B"])
    for round in range(40):
        bandit.tell(bandit.ask(actions=["A"]), int(round % 3 > 0))
    assert bandit.ask().index == 1


@pytest.mark.parametrize("rule", [Lookahead(horizon=1000), InformationDirected()])
def test_a_poor_action_that_reveals_much_is_played_and_then_dropped(rule):
    actions = {"x": [[1, 0, 0], [-1, 0, 0], [1, 0, 0]], "sd": [100, 100, 0.01], "pays": [1, 1, 0]}
    actions["cost"] = [0, 0, 1]
    policies = {"rule": rule, "thompson": "auto"}
    truth = {"theta": [1, 0, 0]}
    result = pb.simulate(
        probes(), actions, reward="value", truth=truth, horizon=20, policies=policies, **QUIET
    )
    ours, thompsons = result["index"].values[:, 0]
    assert 2 in ours[:8] and not ours[10:].any()
    assert 2 not in thompsons


def test_lookahead_does_not_stall_on_a_safe_action_that_reveals_nothing():
    actions = {"x": np.eye(3)[:2], "sd": [1e6, 1], "pays": [0, 1], "cost": [0, 0.5]}
    options = {"reward": "value", "truth": {"theta": [0, 2, 0]}, "horizon": 60, "trials": 3}
    result = pb.simulate(probes(), actions, policies={"rule": Lookahead()}, **options, **QUIET)
    assert result["index"].mean() > 0.9


positive = st.floats(0.01, 10)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(positive, positive), min_size=1, max_size=5))
def test_no_mixture_has_a_smaller_information_ratio(pairs):
    class Quantile(float):
        def random(self):
            return self

    regrets, learnt = np.transpose(pairs)
    picks = [_least_ratio(regrets, learnt, Quantile(u)) for u in np.arange(0.5, 200) / 200]
    others = np.random.default_rng(0).dirichlet(np.full(len(pairs), 0.3), 2000)
    least = np.min((others @ regrets) ** 2 / (others @ learnt))
    assert regrets[picks].mean() ** 2 / learnt[picks].mean() <= 1.1 * least


def test_top_two_and_its_propensities_follow_russos_formula():
    best = chances_of_being_best(stats.beta([61, 56, 2], [41, 46, 3]))
    expected = best * (0.3 + 0.7 * ((best / (1 - best)).sum() - best / (1 - best)))
    history, rule = counts(A=(60, 40), B=(55, 45), C=(1, 2)), TopTwo(leader_share=0.3, draws=1000)
    bandit, chosen = arms(rule, history), []
    for _ in range(800):
        chosen.append((decision := bandit.ask()).index)
        bandit.tell(decision, {})
    assert_shares(chosen, expected, slack=0.02)
    with pytest.raises(AssertionError):
        assert_shares(chosen, best, slack=0.02)
    decision = arms(rule, history, propensities=True).ask()
    assert decision.propensity == pytest.approx(expected[decision.index], abs=0.06)


@each_rule
def test_a_batch_is_not_one_action_repeated(rule):
    chosen = [decision.index for decision in arms(rule).ask_batch(30)]
    assert np.bincount(chosen, minlength=3).min() >= 3


@each_rule
def test_a_large_batch_after_a_long_history_is_spread_too(rule):
    history = counts(A=(32, 968), B=(35, 965), C=(10, 990))
    rule = Lookahead(horizon=10**6) if isinstance(rule, Lookahead) else rule
    chosen = [decision.index for decision in arms(rule, history).ask_batch(3000)]
    assert np.bincount(chosen, minlength=3)[:2].min() > 200


@pytest.mark.parametrize("size", [1, 25])
def test_lookahead_leaves_an_action_that_should_reveal_much_but_is_never_told(size):
    actions = {"x": np.eye(3)[[0, 0]], "sd": [0.3, 1], "pays": [0, 1], "cost": [0, 1]}
    options = {"reward": "value", "rule": Lookahead(horizon=1000), "random_seed": 1}
    bandit, rng = pb.Bandit(probes(), actions, [], **options), np.random.default_rng(0)
    for _ in range(100 // size):
        latest = bandit.ask_batch(size)
        for decision in (each for each in latest if each.index):
            bandit.tell(decision, rng.normal(3))
    assert all(decision.index for decision in latest)


@each_rule
def test_a_box_is_searched(rule):
    problem, prices = ZOO["pricing"](), np.repeat([4.0, 8, 12], 200)
    history = {"price": prices, "sold": np.tile(np.arange(200), 3) < np.repeat([160, 90, 28], 200)}
    options = {"reward": "revenue", "rule": rule, "random_seed": 1}
    bandit = pb.Bandit(problem.model, problem.actions, history, **options)
    found = [decision.action["price"] for decision in bandit.ask_batch(9)]
    assert np.median(found) == pytest.approx(bandit.recommend().action["price"], rel=0.15)


@each_rule
def test_a_slate_keeps_what_is_surely_good(rule):
    bandit = arms(rule, counts(A=(5, 5), B=(5, 5), C=(300, 2)), pb.TopK(ARMS, 2))
    slates = [{*decision.index.tolist()} for decision in bandit.ask_batch(20)]
    assert {0, 2} in slates and {1, 2} in slates
    assert slates.count({0, 1}) < 10


@each_rule
def test_a_copy_goes_on_alike_with_contexts_and_pending_decisions(rule):
    def contexts(count):
        return [{"segment": place % 3, "price": [place / 4]} for place in range(count)]

    bandit = pb.Bandit(contextual(), {"arm": [0, 1]}, [], rule=rule, caution=0.01, random_seed=1)
    for decision in bandit.ask_batch(contexts=contexts(8))[:5]:
        bandit.tell(decision, float(decision.index))
    twin = pickle.loads(pickle.dumps(bandit))
    assert [twin.ask(c).index for c in contexts(6)] == [bandit.ask(c).index for c in contexts(6)]


@each_rule
def test_a_replay_values_the_rule_above_the_logs_own_policy(rule):
    rng = np.random.default_rng(0)
    arm = rng.integers(3, size=600)
    log = {
        "arm": np.array(ARMS["arm"])[arm],
        "sold": rng.random(600) < np.take([0.1, 0.8, 0.9], arm),
    }
    log["propensity"] = np.full(600, 1 / 3)
    table = pb.replay(beta_arms(), ARMS, log, policies={"rule": rule}, random_seed=1)
    assert table.loc["rule", "value"] > 0.7


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: arms(Lookahead()).ask(), r"Lookahead\(horizon=5000\)"),
        (lambda: Lookahead(horizon=0), "horizon"),
        (lambda: Lookahead(horizon=2.5), "horizon"),
        (lambda: InformationDirected(draws=1), "draws"),
        (lambda: TopTwo(leader_share=2), "leader_share"),
    ],
)
def test_a_bad_option_is_named(make, message):
    with pytest.raises(pb.DataError, match=message):
        make()


@pytest.mark.slow
def test_lookahead_bites_again_after_two_poisonous_bites(monkeypatch):
    with pm.Model() as model:
        logit = pm.Data("x", np.zeros((0, 88))) @ pm.Normal("weights", shape=88)
        pm.Bernoulli("is_edible", logit_p=logit, observed=pm.Data("edible", np.zeros(0, dtype=int)))
        pm.Deterministic("value", pm.Data("eat", np.zeros(0)) * (20 * pm.math.sigmoid(logit) - 15))
    levels = np.random.default_rng(1).choice(4, (32, 22), p=[0.65, 0.2, 0.1, 0.05])
    features = np.eye(4)[levels].reshape(32, -1)

    def bites():
        options = {"reward": "value", "rule": Lookahead(horizon=2000), "random_seed": 1}
        history = {"x": features[:2], "edible": [0, 0]}
        bandit = pb.Bandit(model, {"eat": [0, 1]}, history, **options)
        for x in features[2:20]:
            bandit.tell(bandit.ask({"x": x}, actions={"eat": [0]}), {})
        return bandit.ask_batch({"x": features[20:]})

    assert any(decision.index for decision in bites())
    monkeypatch.setattr("pmbandit.rules.lookahead.gradients", gains.gradients.py_func)
    monkeypatch.setattr(gains, "_CAMPAIGN", 0.0)
    assert not any(decision.index for decision in bites())


@pytest.mark.parametrize("rank", [3, 12, 40])
def test_more_independent_actions_leave_each_fewer_rounds(rank):
    rng = np.random.default_rng(rank)
    loadings = rng.normal(size=(rank, 60))
    rewards = rng.normal(size=(2000, rank)) @ loadings + rng.normal(0, 30, (2000, 1)) + range(60)
    spectrum = np.linalg.svd(loadings - loadings.mean(axis=1, keepdims=True), compute_uv=False) ** 2
    expected = spectrum.sum() ** 2 / (spectrum**2).sum()  # What all actions share does not count.
    assert gains._directions(rewards) == pytest.approx(expected, rel=0.1)


def test_a_long_upper_tail_raises_the_index():
    normal = stats.norm.ppf(np.arange(0.5, 200) / 200)
    rewards = stats.zscore(np.column_stack([normal, np.exp(0.3 * normal), -np.exp(0.3 * normal)]))
    signals = rewards[..., None].copy()
    plain, skewed, short = gains.bonuses(rewards, signals, gains.strengths_of(signals), 500.0)
    exact = (np.exp(0.3 * plain) - np.exp(0.045)) / stats.lognorm(0.3).std()
    assert short == pytest.approx(plain) and plain + 0.3 < skewed < exact
