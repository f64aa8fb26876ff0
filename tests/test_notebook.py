"""What results look like in a notebook."""

import warnings
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

import pmbandit as pb
from pmbandit import notebook, progress
from pmbandit.wording import interval
from tests import models

MARKUP = "<script>$5 & $9</script>"


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, text):
        self.texts.append(text)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.text("<>&\"'/$;=abc#1", min_size=1))
def test_any_text_stays_text(text):
    table = pd.DataFrame({text: [text]}, index=[text])
    parts = notebook.paragraph(text), notebook.labelled({text: text}), notebook.frame(table)
    assert Parsed(notebook.card(text, *parts)).texts.count(text) == 7


def test_results_are_tables_in_which_labels_stay_text():
    labels = ("A", MARKUP, "C")
    history = {"arm": ["A", MARKUP] * 40, "sold": [0, 1] * 38 + [1, 0] * 2}
    model = models.beta_arms(labels)
    bandit = pb.Bandit(model, {"arm": labels[:2]}, history, random_seed=1)
    game = pb.play(model, {"arm": labels})
    summary = pb.summarize(pb.simulate(model, labels, horizon=2, policies={MARKUP: "auto"}))
    results = bandit, bandit.ask(key=MARKUP), bandit.recommend(), bandit.verdict("A"), summary
    for html in [*(each._repr_html_() for each in results), game._repr_mimebundle_()["text/html"]]:
        parsed = Parsed(html)
        assert "table" in parsed.tags and "script" not in parsed.tags
        assert MARKUP in "".join(parsed.texts) and "mathjax_ignore" in html


def test_a_check_shows_its_faults_or_what_it_tested():
    def texts(history):
        bandit = pb.Bandit(models.beta_arms(), [*"ABC"], history, random_seed=1)
        return "".join(Parsed(bandit.check()._repr_html_()).texts)

    assert "no rows" in texts([])
    assert "least p-value" in texts({"arm": ["A"] * 4, "sold": [0, 1, 1, 0]})
    assert "remedy" in texts({"arm": ["A"] * 400, "sold": [0, 0, 0, 1] * 50 + [1, 1, 0, 1] * 50})


def test_an_interval_has_the_digits_that_tell_its_ends_apart():
    assert interval(0.123456, 0.051234, 0.212345) == "0.123 (0.0512 to 0.212)"
    assert interval(1000.123, 1000.012, 1000.234) == "1,000.12 (1,000.01 to 1,000.23)"
    assert interval(2.0, 2.0, 2.0) == "2 (2 to 2)"


def test_a_summary_prints_its_main_columns_first_and_hides_none():
    policies = {"Thompson sampling": "auto", "uniform": pb.policies.Uniform()}
    options = {"horizon": 3, "trials": 2, "policies": policies, "progressbar": False}
    summary = pb.summarize(pb.simulate(models.beta_arms(), [*"ABC"], **options))
    assert repr(summary).splitlines()[0].split() == ["regret", "se", "difference", "difference_se"]
    assert set(summary.columns) <= set(repr(summary).split())
    assert type(summary[["regret", "worst"]]) is pd.DataFrame


def test_an_animation_plays_and_leaves_no_still_picture():
    plt.switch_backend("agg")
    animation = pb.plots.animate_rounds(models.beta_arms(), [*"ABC"], rounds=1, draws=20)
    figure = plt.gcf()
    assert animation._repr_html_().count("data:image/png") == 4
    assert not plt.fignum_exists(figure.number)


def test_a_notebooks_progress_bar_counts_and_needs_no_widgets(monkeypatch, capsys):
    display, shown = pytest.importorskip("IPython.display"), []

    class Output:
        def __init__(self, html, display_id):
            self.update(html)

        def update(self, html):
            shown.append(html.data)

    monkeypatch.setattr(display, "display", Output)
    monkeypatch.setattr(progress, "is_in_notebook", lambda: True)
    monkeypatch.setattr(progress, "_GRACE", -1)
    with warnings.catch_warnings(action="error"):
        pb.simulate(models.beta_arms(), [*"ABC"], horizon=2, trials=2)
    assert [html[-3:] for html in shown] == ["0/2", "1/2", "2/2", ""]
    assert not capsys.readouterr().err
