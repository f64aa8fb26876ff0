"""Rankings and whole paths, against brute force."""

import itertools
import json
import pickle

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit.actions import combinations, from_plain, maximize, to_plain
from pmbandit.optimizers.scores import Score
from tests.statistics import assert_shares

SEEDS = settings(derandomize=True, deadline=None, max_examples=20)


def grid(side):
    steps = itertools.product(range(side + 1), range(side + 1), [(0, 1), (1, 0)])
    edges = [((x, y), (x + a, y + b)) for x, y, (a, b) in steps if max(x + a, y + b) <= side]
    return edges, pb.Paths(edges, source=(0, 0), target=(side, side), column="x")


def every_path(edges, side):
    paths = []
    for rights in itertools.combinations(range(2 * side), side):
        nodes = [(0, 0)]
        for step in range(2 * side):
            nodes.append((nodes[-1][0] + (step in rights), nodes[-1][1] + (step not in rights)))
        paths.append([edge in set(itertools.pairwise(nodes)) for edge in edges])
    return np.array(paths, dtype=int)


@SEEDS
@given(st.integers(0, 2**32))
def test_a_small_set_is_searched_exactly_for_any_reward(seed):
    rng, (edges, paths) = np.random.default_rng(seed), grid(3)
    lists = np.array([*itertools.permutations(range(6), 3)])
    for actions, members in (pb.Rankings("x", 6, 3), lists), (paths, every_path(edges, 3)):
        weights = rng.normal(size=members.shape[1])
        f = Score(lambda columns, weights=weights: np.sin(9 * columns["x"] @ weights))
        choice, value = maximize(f, actions, rng)
        assert value == pytest.approx(f({"x": members}).max())
        assert actions.locate(choice.action).action["x"].tolist() in members.tolist()


@SEEDS
@given(st.integers(0, 2**32))
def test_a_large_ranking_finds_the_best_order_under_a_falling_discount(seed):
    rng = np.random.default_rng(seed)
    worth, discount = rng.random(200), 0.8 ** np.arange(12)
    f = Score(lambda columns: worth[columns["x"]] @ discount)
    choice, _ = maximize(f, pb.Rankings("x", 200, 12), rng)
    assert choice.action["x"].tolist() == np.argsort(-worth)[:12].tolist()


def test_detours_nearly_always_find_the_best_path(monkeypatch):
    monkeypatch.setattr(combinations, "_MOST_LISTED_CELLS", 0)
    rng, (edges, actions), found = np.random.default_rng(0), grid(5), []
    members = every_path(edges, 5)
    for means, variances in rng.random((40, 2, len(edges))):
        f = Score(lambda c, m=means, v=variances: -c["x"] @ m - np.sqrt(c["x"] @ v))
        found.append(maximize(f, actions, rng)[1] > f({"x": members}).max() - 1e-9)
    assert np.mean(found) >= 0.85


def test_a_reward_that_rises_with_a_sum_is_solved_on_a_large_grid():
    edges, actions = grid(12)
    with pm.Model() as model:
        time = pm.Data("x", np.zeros((0, len(edges)))) @ pm.Gamma("times", 2, 2, shape=len(edges))
        pm.Bernoulli("liked", logit_p=24 - time, observed=pm.Data("y", np.zeros(0, int)))
    decision = pb.thompson_step(model, actions, random_seed=1)
    least = {(0, 0): 0.0}
    for (tail, head), time in zip(edges, decision.theta["times"], strict=True):
        least[head] = min(least.get(head, np.inf), least[tail] + time)
    assert decision.action["x"] @ decision.theta["times"] == pytest.approx(least[12, 12])


@pytest.mark.parametrize("actions", [pb.Rankings("x", [*"abc"], 2), grid(2)[1]], ids=repr)
def test_members_are_drawn_uniformly_and_a_set_is_stored_whole(actions):
    rng = np.random.default_rng(0)
    draws = [str(actions.sample(rng).action["x"]) for _ in range(1200)]
    assert_shares(np.unique(draws, return_inverse=True)[1], [1 / 6] * 6)
    for copy in (
        from_plain(json.loads(json.dumps(to_plain(actions)))),
        pickle.loads(pickle.dumps(actions)),
    ):
        assert to_plain(copy) == to_plain(actions)


@pytest.mark.parametrize("items", [4, [*"abcd"]])
def test_a_stored_ranking_goes_by_labels(tmp_path, items):
    def model(labels):
        with pm.Model(coords={"item": labels}) as model:
            worth = pm.Normal("worth", dims="item")[pm.Data("x", np.zeros((0, 2), int))]
            pm.Normal("reward", worth @ np.array([1, 0.5]), 0.1, observed=pm.Data("y", np.zeros(0)))
        return model

    bandit = pb.Bandit(model([*"abcd"]), pb.Rankings("x", items, 2), storage=tmp_path / "log")
    decision = bandit.ask()
    bandit.tell(decision, 1.0)
    truth = {"worth": dict(zip("abcd", [1, 2, 3, 4], strict=True))}
    reordered = pb.Bandit.open(model([*"dcba"]), tmp_path / "log")
    assert reordered.regret(truth).values == pytest.approx(bandit.regret(truth).values)
    assert {*reordered.ask().action["x"]} < {*"abcd"}
    assert len(reordered.recommend().action["x"]) == 2 and reordered.report().html


def test_nodes_may_be_tuples_where_an_edge_is_a_row():
    edges, _ = grid(2)
    actions = pb.Paths({"edge": range(len(edges))}, edges, source=(0, 0), target=(2, 2))
    assert (
        len(
            from_plain(json.loads(json.dumps(to_plain(actions))))
            .sample(np.random.default_rng(0))
            .index
        )
        == 4
    )


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pb.Rankings("x", 3, 4), "cannot list 4 of 3"),
        (lambda: pb.Rankings("x", ["a", "a"], 1), "distinct"),
        (lambda: pb.Rankings("x", 10**6, 100), "too many to search"),
        (lambda: pb.Rankings("x", 3, 2).locate({"x": [1, 1]}), "2 different items"),
        (lambda: pb.Rankings("x", 3, 2).locate({"x": [1, 3]}), "2 different items"),
        (lambda: grid(1)[1].locate({"x": [1, 1, 0, 0]}), "edges of one path"),
        (lambda: pb.Paths({"e": [0]}, [(0, 1)], source=0, target=1, column="x"), "no table"),
        (lambda: pb.Paths([(0, 1)], source=0, target=1), "or column="),
        (lambda: grid(50), "3,000 edges"),
    ],
)
def test_bad_input_is_explained(build, message):
    with pytest.raises(pb.DataError, match=message):
        build()
