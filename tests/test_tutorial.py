"""The tutorial's problems, against Thompson sampling written for each in NumPy, and a duel."""

import importlib
import itertools
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy.special import expit

import pmbandit as pb
from tests.statistics import assert_shares

ROUNDS, ASKS, MANY = 12, 1500, 200_000


@pytest.fixture
def tutorial(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    return importlib.import_module("tutorial_problems")


def played(problem, action, outcome, **options):
    """Simulate some rounds at random. Return their rows, and the next decisions given those."""
    policies = {"uniform": pb.policies.Uniform()}
    result = pb.simulate(**problem | {"policies": policies}, horizon=ROUNDS, random_seed=2)
    actions, outcomes = (
        result[name].values[0, 0] for name in (f"action_{action}", f"outcome_{outcome}")
    )
    bandit = pb.Bandit(
        problem["model"], problem["actions"], reward=problem.get("reward"), random_seed=1, **options
    )
    for row in zip(actions, outcomes, strict=True):
        bandit.observe({action: [row[0]], outcome: [row[1]]})
    return actions, outcomes, [decision.action[action] for decision in bandit.ask_batch(ASKS)]


def assert_same_choices(chosen, members, scores, weights=None):
    """`scores` are by NumPy's draw and member. Members that are seldom chosen are pooled."""
    shares = np.bincount(scores.argmax(axis=1), weights, len(members))
    groups = np.unique(
        np.where(shares > 0.01 * shares.sum(), np.arange(len(shares)), shares.argmax()),
        return_inverse=True,
    )[1]
    assert groups.max() > 0
    places = [members.index(tuple(each)) for each in chosen]
    assert_shares(groups[places], np.bincount(groups, shares) / shares.sum())


def assert_cascade(slates, clicks, chosen):
    wins, losses = (np.bincount(slates[clicks == value], minlength=4) for value in (1, 0))
    draws = np.random.default_rng(0).beta(1 + wins, 10 + losses, (MANY, 4))
    members = [*itertools.combinations(range(4), 2)]
    assert_same_choices(map(sorted, chosen), members, 1 - (1 - draws[:, members]).prod(axis=2))


@pytest.mark.slow
def test_the_cascade(tutorial):
    slates, clicks, chosen = played(tutorial.cascade(4, 2), "slate", "clicks")
    assert np.isnan(clicks).any()
    assert_cascade(slates, clicks, chosen)
    with pytest.raises(AssertionError):  # As if the last item shown had never been seen.
        assert_cascade(slates, np.where([True, False], clicks, np.nan), chosen)


@pytest.mark.slow
def test_the_assortment(tutorial):
    offered, demands, chosen = played(tutorial.assortment(3, noise=2.0), "offered", "demands")
    rng, effects = np.random.default_rng(0), []
    for item, prior_variances in enumerate(np.where(np.eye(3), 1, 0.2)):
        x, logs = offered[offered[:, item] == 1], np.log(demands[offered[:, item] == 1, item])
        covariance = np.linalg.inv(np.diag(1 / prior_variances) + x.T @ x / 4)
        effects.append(rng.multivariate_normal(covariance @ x.T @ logs / 4, covariance, MANY))
    members = [*itertools.product([0, 1], repeat=3)][1:]
    sales = np.exp(np.array(effects) @ np.transpose(members)) * np.transpose(members)[:, None]
    assert_same_choices(chosen, members, sales.sum(axis=0))


@pytest.mark.slow
def test_the_path_with_binary_feedback(tutorial):
    problem = tutorial.binary_path(2)
    paths, ratings, chosen = played(problem, "path", "rating")
    members = []
    for edges in itertools.combinations(problem["actions"].edges, 4):
        if all(first[1] == second[0] for first, second in itertools.pairwise(edges)):
            members.append(tuple(int(edge in edges) for edge in problem["actions"].edges))
    times = np.random.default_rng(0).gamma(2, 1 / 2, (MANY, 12))
    weights = expit((2 * ratings - 1) * (4 - times @ paths.T)).prod(axis=1)
    assert_same_choices(chosen, members, -times @ np.transpose(members), weights)


@pytest.mark.slow
def test_the_drifting_bandit(tutorial):
    problem = tutorial.drifting(fading=0.15, horizon=ROUNDS)
    half_life = problem["policies"]["thompson"].half_life
    arms, wins, chosen = played(problem, "arm", "won", half_life=half_life)
    counts = np.ones((2, 3))
    for arm, has_won in zip(arms, wins, strict=True):
        counts = 0.85 * counts + 0.15
        counts[1 - int(has_won), arm] += 1
    draws = np.random.default_rng(0).beta(*counts, (MANY, 3))
    assert_same_choices(np.reshape(chosen, (-1, 1)), [(0,), (1,), (2,)], draws)


def duel():
    with pm.Model() as model:
        first, second, won = (pm.Data(name, np.zeros(0, int)) for name in ("i", "j", "won"))
        skill = pm.Normal("skill", shape=5)
        pm.Bernoulli("win", logit_p=skill[first] - skill[second], observed=won)
        pm.Deterministic("pair", (skill[first] + skill[second]) / 2)
    return model, pb.Product({"i": range(5)}, {"j": range(5)})


def two_draws(outlook, rng):
    first, second = (outlook.maximize(outlook.draw()) for _ in range(2))
    return {"i": first["i"], "j": second["j"]}


def test_102_the_check_says_that_a_duel_with_oneself_teaches_nothing():
    (model, pairs), rng, skill = duel(), np.random.default_rng(0), np.arange(5.0)
    regrets = []
    for rule in (None, two_draws):
        bandit = pb.Bandit(model, pairs, reward="pair", rule=rule, random_seed=1)
        for _ in range(100):
            decision = bandit.ask()
            bandit.tell(decision, rng.random() < expit(decision.action["i"] - decision.action["j"]))
        check = bandit.check()
        assert check.passed == (rule is not None)
        regrets.append(bandit.regret({"skill": skill}).sum())
        if rule is None:
            assert "The rows cannot inform θ" in check.faults[0] and "'skill'" in check.faults[0]
            assert bandit.report().html
    assert regrets[1] < regrets[0] / 3
