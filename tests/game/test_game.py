import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy import special

import pmbandit as pb
from pmbandit.game import game as game_module
from tests import models
from tests.statistics import assert_shares
from tests.zoo import ZOO

ARMS, RATES = {"arm": [*"ABC"]}, {"A": 0.213, "B": 0.457, "C": 0.871}
TRUTH = {"p": [*RATES.values()]}


@pytest.fixture(autouse=True)
def close_figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def arms_game(pulls="", truth=TRUTH, seed=1):
    game = pb.play(models.beta_arms(), ARMS, truth, random_seed=seed)
    return game, [game.pull(arm) for arm in pulls]


def pricing_game():
    problem, truth = ZOO["pricing"](), {"appeal": 2, "sensitivity": 0.3}
    return pb.play(problem.model, problem.actions, truth, reward="revenue", random_seed=1)


def scripted(pulls):
    class Player:
        def __init__(self, setting, rng):
            self.pulls = iter(pulls)

        def choose(self, actions, context):
            return {"arm": next(self.pulls)}

        def learn(self, observation):
            pass

    return Player


def test_outcomes_follow_the_truth():
    _, outcomes = arms_game("B" * 600)
    assert_shares(np.array(outcomes), [1 - RATES["B"], RATES["B"]])
    with pytest.raises(AssertionError):  # The planted bug: another arm's rate.
        assert_shares(np.array(outcomes), [1 - RATES["A"], RATES["A"]])


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.text("ABC", min_size=1, max_size=12), st.integers(0, 2**32))
def test_the_result_is_that_of_a_simulation_of_the_same_pulls(pulls, seed):
    game, outcomes = arms_game(pulls, truth=None, seed=seed)
    policies = {"you": scripted(pulls), "Thompson sampling": "auto"}
    options = {"horizon": len(pulls), "progressbar": False, "random_seed": seed}
    expected = pb.simulate(models.beta_arms(), ARMS, policies=policies, **options)
    result = game.reveal()
    assert result.drop_vars("seconds").identical(expected.drop_vars("seconds"))
    yours, rates = result.sel(policy="you", trial=0), result["truth_p"].sel(trial=0)
    assert yours["outcome_sold"].values.tolist() == outcomes == game.history["sold"].tolist()
    np.testing.assert_allclose(yours["regret"], rates.max() - rates.sel(variant=[*pulls]))


def test_the_truth_is_hidden_until_it_is_revealed():
    game, _ = arms_game("ABBA")
    assert not any(str(rate) in str(game._repr_mimebundle_()) for rate in RATES.values())
    assert len(game.plot()) == 1
    assert game.reveal() is game.reveal()
    assert all(str(rate) in repr(game) for rate in RATES.values())
    assert "Your regret is 2.14," in repr(game) and "The best action is C" in repr(game)
    assert pb.summarize(game.reveal()).loc["you", "regret"] == pytest.approx(2.144)
    titles = ["What you saw, the latest in red", "The truth", "What it cost"]
    assert [ax.get_title() for ax in game.plot()] == titles
    with pytest.raises(pb.DataError, match="Start another game"):
        game.pull("C")


def test_a_box_takes_any_of_its_numbers_and_its_history_starts_a_bandit():
    game, prices = pricing_game(), np.array([3.0, 7.25, 20.0])
    for price in prices:
        game.pull(price)
    with pytest.raises(pb.DataError, match="price"):
        game.pull(21)
    problem = ZOO["pricing"]()
    bandit = pb.Bandit(problem.model, problem.actions, game.history, reward="revenue")
    assert bandit.history["price"].tolist() == prices.tolist()
    earned = game.reveal()["reward"].sel(policy="you", trial=0)
    np.testing.assert_allclose(earned, prices * special.expit(2 - 0.3 * prices))
    price, revenue = game.plot()[1].lines[0].get_data()
    np.testing.assert_allclose(revenue, price * special.expit(2 - 0.3 * price))


def test_a_table_is_printed_and_plotted_in_its_own_order():
    table, truth = {"x": [4.0, 1.0], "z": [1.0, 1.0]}, {"scale": 1.0, "w": 1.0}
    game = pb.play(models.slopes(), table, truth, reward="gain")
    game.pull({"x": 1, "z": 1})
    assert game.reveal()["regret"].sel(policy="you").item() == 1
    assert "for the highest 'gain'" in repr(game)
    names = [label.get_text() for label in game.plot()[1].get_xticklabels()]
    assert names == ["x 4, z 1", "x 1, z 1"] == [line[:8] for line in repr(game).splitlines()[-2:]]


def test_each_round_shows_its_context_first():
    truth = {"mu": [[0, 1, 2], [2, 1, 0]], "slope": [0.0]}
    contexts = {"segment": [0, 2], "price": [[1.0], [1.0]]}
    game = pb.play(models.contextual(), {"arm": [0, 1]}, truth, contexts=contexts, random_seed=0)
    for _ in range(12):
        assert f"segment = {game.context['segment']}" in repr(game)
        game.pull(1 if game.context["segment"] == 0 else 0)
    assert set(game.history["segment"]) == {0, 2}
    assert game.reveal()["regret"].sel(policy="you").sum() == 0
    assert sum(len(line.get_xdata()) for line in game.plot()[0].lines) == 12


def test_bad_input_is_refused_and_costs_no_round():
    game, _ = arms_game()
    for call, message in [
        (lambda: game.pull("D"), "'D'"),
        (lambda: game.pull(0), r"as in pull\('A'\)"),
        (game.reveal, "Call pull"),
        (lambda: pb.play(models.slopes(), {"x": [1], "z": [1]}, len, reward="gain"), "truth"),
        (lambda: pb.play(models.linear(), pb.Simplex("x", 10)), "Box of one number"),
        (lambda: pb.play(models.linear(), pb.TopK({"x": np.eye(10)}, 2)), "table of actions"),
        (lambda: pb.play(models.contextual(), {"arm": [0, 1]}), "contexts="),
        (lambda: arms_game(truth=[TRUTH] * 3), "cannot be a list"),
    ]:
        with pytest.raises(pb.DataError, match=message):
            call()
    assert game.history.empty
    assert [game.pull(arm) for arm in "ABCABC"] == arms_game("ABCABC")[1]


def controls_of(game, monkeypatch):
    pytest.importorskip("ipywidgets")
    monkeypatch.setattr(game_module, "is_in_notebook", lambda: True)
    assert "application/vnd.jupyter.widget-view+json" in game._repr_mimebundle_()
    controls, text, _ = game._buttons.widget.children
    return controls.children, text


def test_buttons_play_the_same_game_as_calls(monkeypatch):
    game, _ = arms_game()
    (a, b, c, reveal), text = controls_of(game, monkeypatch)
    assert [a.description, c.description, reveal.disabled] == ["A", "C", True]
    c.click(), b.click(), game.pull("B")
    assert "3 rounds" in text.value
    pd.testing.assert_frame_equal(game.history, arms_game("CBB")[0].history)
    reveal.click()
    assert "Your regret is 0.828" in text.value and a.disabled


def test_a_box_has_a_slider(monkeypatch):
    game = pricing_game()
    (slider, pull, _), _ = controls_of(game, monkeypatch)
    slider.index = 100
    pull.click()
    assert game.history["price"].tolist() == [10.5]
