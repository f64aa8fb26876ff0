import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image
from scipy import special, stats

import pmbandit as pb
from tests import models
from tests.statistics import limit
from tests.zoo import ZOO

HISTORY = {"price": [3.0, 5.0, 15.0], "sold": [1, 1, 0]}


def line(ax, label):
    (found,) = (each for each in ax.lines if each.get_label() == label)
    return np.array(found.get_data(), dtype=float)


def pricing(function, **options):
    problem = ZOO["pricing"]()
    return function(problem.model, problem.actions, HISTORY, reward="revenue", **options)


def test_intervals_are_the_closed_form_quantiles_under_the_right_labels():
    history = models.counts(A=(1, 9), C=(30, 10))
    bandit = pb.Bandit(models.beta_arms(), {"arm": ["C", "A", "B"]}, history, random_seed=0)
    ax = pb.plots.plot_posterior(bandit, draws=2000, probability=0.8, random_seed=0)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["A", "B", "C"]
    ends = np.array([[bar.get_y(), bar.get_y() + bar.get_height()] for bar in ax.patches])
    tolerance = limit(6) * np.sqrt(0.1 * 0.9 / 2000)
    exact = stats.beta([[2], [1], [31]], [[10], [1], [11]])
    assert np.abs(exact.cdf(ends) - [0.1, 0.9]).max() < tolerance
    # The planted bug: a posterior that misses one of A's rows.
    assert np.abs(stats.beta(1, 10).cdf(ends[0]) - [0.1, 0.9]).max() > tolerance


def test_the_truth_and_the_rows_are_drawn_where_they_are():
    bandit, truth = pricing(pb.Bandit), {"appeal": 2, "sensitivity": 0.3}
    ax = pb.plots.plot_posterior(bandit, truth=truth, draws=20)
    price, revenue = line(ax, "truth")
    assert (price[0], price[-1]) == (1, 20)
    np.testing.assert_allclose(revenue, price * special.expit(2 - 0.3 * price))
    assert line(ax, "actions played")[0].tolist() == HISTORY["price"]
    ax = pb.plots.plot_posterior(
        bandit, actions=pb.Box(price=range(2, 9)), outcome="sold", draws=20
    )
    assert line(ax, "outcomes").tolist() == list(HISTORY.values())
    assert ax.get_xlim()[1] < 10


def test_a_table_of_vectors_is_laid_out_by_position():
    table = np.eye(10)[:4]
    history = {"x": [table[2], np.ones(10)], "y": [1.5, 0.0]}
    ax = pb.plots.plot_posterior(pb.Bandit(models.linear(), {"x": table}, history), outcome="y")
    np.testing.assert_array_equal(line(ax, "outcomes"), [[2], [1.5]])


def test_a_slice_follows_its_context():
    bandit = pb.Bandit(models.contextual(), {"arm": [0, 1]}, history=[])
    truth = {"mu": np.arange(6.0).reshape(2, 3), "slope": [2.0]}
    ax = pb.plots.plot_posterior(
        bandit, actions=pb.Box(price=([0], [1])), context={"arm": 1, "segment": 2}, truth=truth
    )
    price, reward = line(ax, "truth")
    np.testing.assert_allclose(reward, 5 + 2 * price)


def test_plotting_changes_no_decision():
    plotted, other = pricing(pb.Bandit, random_seed=3), pricing(pb.Bandit, random_seed=3)
    pb.plots.plot_posterior(plotted, draws=20)
    assert plotted.ask().action == other.ask().action


def test_a_round_chooses_the_peak_of_its_draw_and_learns_the_outcome():
    decisions = []

    def respond(decision):
        decisions.append(decision)
        return 0

    options = {"respond": respond, "outcome": "sold", "draws": 50, "random_seed": 2}
    belief, draw, choice, update = pricing(pb.plots.plot_round, **options)
    ((theta, chosen),) = [(each.theta, each.action["price"]) for each in decisions]
    price, drawn = line(draw, "drawn function")
    expected = price * special.expit(theta["appeal"] - theta["sensitivity"] * price)
    np.testing.assert_allclose(drawn, expected)
    assert line(choice, "choice")[0, 0] == chosen == pytest.approx(price[drawn.argmax()], abs=0.1)
    assert line(belief, "outcomes").T.tolist() == [[3, 1], [5, 1], [15, 0]]
    assert line(update, "outcomes").T.tolist() == [[3, 1], [5, 1], [15, 0], [chosen, 0]]


@pytest.mark.parametrize("p", [1e-9, 1 - 1e-9])
def test_a_round_simulates_its_outcome_under_the_truth(p):
    _, panels = plt.subplots(2, 2)
    drawn = pb.plots.plot_round(
        models.beta_arms(),
        {"arm": [0, 1]},
        ax=panels,
        truth={"p": [p] * 3},
        outcome="sold",
        draws=9,
    )
    assert list(drawn) == list(panels.ravel())
    assert line(drawn[3], "new outcome")[1] == round(p)


@pytest.mark.slow
def test_an_animation_has_three_frames_a_round_after_the_first(tmp_path):
    animation = pricing(pb.plots.animate_rounds, rounds=2, draws=20, random_seed=0)
    animation.save(tmp_path / "rounds.gif", writer="pillow", dpi=30)
    with Image.open(tmp_path / "rounds.gif") as image:
        assert image.n_frames == 7


def test_bad_input_is_refused_before_a_figure_is_made():
    plots, model, bandit = pb.plots, models.linear(), pricing(pb.Bandit)
    for call, message in [
        (lambda: plots.plot_posterior(model), "Expected a Bandit"),
        (lambda: plots.plot_posterior(pb.Bandit(model)), "actions="),
        (lambda: plots.plot_posterior(pb.Bandit(model, pb.Simplex("x", 10))), "For a slice"),
        (lambda: plots.plot_posterior(bandit, actions=np.arange(1, 6000)), "at most 5000"),
        (lambda: plots.plot_posterior(bandit, outcome="price"), "must name an outcome"),
        (lambda: plots.plot_posterior(bandit, outcome="purchase"), "use 'sold'"),
        (lambda: plots.plot_round(model, pb.TopK({"x": np.eye(10)}, 2)), "single actions"),
        (lambda: pricing(plots.plot_round, ax=[None]), "four axes"),
        (lambda: pricing(plots.plot_round, respond=1), "respond must be"),
        (lambda: pricing(plots.animate_rounds, rounds=0), "at least 1"),
    ]:
        with pytest.raises(pb.DataError, match=message):
            call()
    assert not plt.get_fignums()


def test_densities_are_the_closed_forms_of_any_quantity():
    model, history = models.beta_arms(), models.counts(A=(3, 9), C=(30, 10))
    bandit = pb.Bandit(model, [*"ABC"], history, random_seed=0)
    options = {"kind": "density", "quantity": 1 - model["p"][model["arm"]], "draws": 4000}
    ax = pb.plots.plot_posterior(bandit, random_seed=0, **options)
    for label, exact in {
        "A": stats.beta(10, 4),
        "B": stats.beta(1, 1),
        "C": stats.beta(11, 31),
    }.items():
        x, heights = line(ax, label)
        assert np.abs(heights - exact.pdf(x)).mean() < 0.06 * heights.max()
    with pytest.raises(pb.DataError, match="Densities suit"):
        pb.plots.plot_posterior(pricing(pb.Bandit), kind="density")


def test_a_slice_shows_only_the_rows_that_lie_on_it():
    history = {"x": [0.1, 0.2, 0.3], "z": np.float32([0.3, 0.9, 0.3]), "y": [1.0, 2.0, 3.0]}
    bandit = pb.Bandit(models.slopes(), pb.Box(x=(0, 1), z=(0, 1)), history, reward="gain")
    options = {"actions": pb.Box(x=(0, 1)), "context": {"z": 0.3}, "quantity": "harm"}
    ax = pb.plots.plot_posterior(bandit, outcome="y", **options)
    assert line(ax, "outcomes").tolist() == [[0.1, 0.3], [1, 3]]
    assert ax.get_ylabel() == "harm"


def test_a_round_follows_any_rule():
    panels = pricing(pb.plots.plot_round, rule=lambda outlook, rng: {"price": 7.0}, draws=100)
    assert line(panels[2], "choice")[0].tolist() == [7, 7]
    assert "drawn function" not in [each.get_label() for each in panels[2].lines]
    assert pricing(pb.plots.animate_rounds, rule=pb.rules.Greedy(), rounds=1, draws=100).to_jshtml()


def test_each_arm_shows_its_number_of_rows_and_no_outcome_hides_another():
    bandit = pb.Bandit(models.beta_arms(), [*"ABC"], models.counts(A=(11, 9), C=(0, 2)))
    ax = pb.plots.plot_posterior(bandit, outcome="sold", draws=20)
    assert [text.get_text() for text in ax.texts] == ["n=20", "n=0", "n=2"]
    places, outcomes = line(ax, "outcomes")
    assert len(set(places)) == 22 and outcomes[places.round() == 0].sum() == 11


def test_the_update_names_its_outcome_and_outlines_the_belief_before_it():
    options = {"respond": lambda decision: 1, "rule": lambda outlook, rng: {"price": 7.0}}
    belief, _, choice, update = pricing(pb.plots.plot_round, draws=100, **options)
    assert [choice.get_title(), update.get_title()] == [
        "3. choice: price = 7",
        "4. update: sold = 1",
    ]
    band = belief.collections[0].get_paths()[0].vertices[:, 1]
    assert np.isin(line(update, "interval before")[1], band).all()
