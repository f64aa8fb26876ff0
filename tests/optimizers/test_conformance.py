"""Every optimiser, on every kind of set."""

from functools import cache

import numpy as np
import pytest

import pmbandit as pb
from pmbandit import optimizers
from pmbandit.actions import maximize
from pmbandit.errors import DataError, ModelError
from tests.actions.sets import SETS, holds
from tests.optimizers.objectives import Function, bowl, linear, saturated

NAMES = ["auto", "thorough", "linear_program", "gradient_search", "global_search"]


def value_of(f, actions, action):
    return f(action if actions.several else {k: np.array([v]) for k, v in action.items()}).sum()


@cache
def members(kind):
    rng = np.random.default_rng(0)
    return [SETS[kind].sample(rng).action for _ in range(30)]


def random_search(f, actions, rng):
    tries = [actions.sample(rng).action for _ in range(3)]
    return max(tries, key=lambda action: value_of(f, actions, action))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("kind", SETS)
def test_answers_are_members_and_no_worse_than_any_rival(name, kind):
    actions, optimizer = SETS[kind], getattr(optimizers, name)
    line = linear([0.7, -1.1, 0.4, 0.2])
    for f in [line] if name == "linear_program" else [line, bowl(0.3)]:
        choice, value = maximize(f, actions, np.random.default_rng(1), optimizer=optimizer)
        default, best = maximize(f, actions, np.random.default_rng(2))
        assert holds(actions, choice.action)
        assert holds(actions, default.action)
        np.testing.assert_equal(default.index, actions.locate(default.action).index)
        assert value == pytest.approx(value_of(f, actions, choice.action))
        assert value == pytest.approx(best, abs=1e-5)
        assert value >= max(value_of(f, actions, rival) for rival in members(kind)) - 1e-5


@pytest.mark.parametrize("kind", SETS)
def test_a_users_optimizer_is_followed_and_seeds_repeat(kind):
    actions, f = SETS[kind], bowl(0.3)
    _, value = maximize(f, actions, np.random.default_rng(1), optimizer=random_search)
    expected = random_search(f, actions, np.random.default_rng(1))
    assert value == pytest.approx(value_of(f, actions, expected))
    first, second = (maximize(f, actions, np.random.default_rng(3)) for _ in range(2))
    np.testing.assert_equal(first, second)


@pytest.mark.parametrize("kind", [kind for kind in SETS if kind != "paths"])
def test_a_saturating_link_changes_nothing(kind):
    actions, rng = SETS[kind], np.random.default_rng(0)
    for inner in linear([0.7, -1.1, 0.4, 0.2]), bowl(0.3):
        choice, _ = maximize(saturated(inner), actions, rng)
        best = maximize(inner, actions, rng)[1]
        assert value_of(inner, actions, choice.action) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("kind", [kind for kind in SETS if kind != "point"])
@pytest.mark.parametrize("level", [0.0, np.inf, -np.inf])
def test_a_constant_gives_varied_members(kind, level):
    f, rng = Function(lambda x: np.full(len(x), level)), np.random.default_rng(0)
    seen = set()
    for _ in range(10):
        choice, value = maximize(f, SETS[kind], rng)
        assert value == level
        assert holds(SETS[kind], choice.action)
        seen.add(str(choice.action))
        if len(seen) > 1:
            break
    assert len(seen) > 1


def test_misuse_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(DataError, match="outside the action set"):
        maximize(bowl(0), SETS["line"], rng, optimizer=lambda *_: {"x": 5})
    with pytest.raises(DataError, match="must be a function"):
        pb.policies.Laplace(optimizer="highs")
    with pytest.raises(ModelError, match="linear"):
        optimizers.linear_program(bowl(0), SETS["polytope"], rng)
