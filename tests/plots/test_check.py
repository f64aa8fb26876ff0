import numpy as np
import pytest

import pmbandit as pb
from tests.log.helpers import arms
from tests.reports.worlds import daily, even_history, from_history


def observed(ax):
    return next(line for line in ax.lines if line.get_label() == "observed").get_ydata()


def test_it_shows_the_first_fault_with_the_datas_own_means():
    rates = daily(0.05, 0.5, [1, 1], days=40)
    ax = pb.plots.plot_check(from_history(rates, 50).check())
    assert "rising trend" in ax.get_title()
    assert observed(ax) == pytest.approx(even_history(rates, 50)["sold"].reshape(40, 50).mean(1))


def test_any_test_can_be_shown_and_labels_stay_text():
    labels = ("$a$", "_b")
    bandit = arms(None, {"arm": [0, 1] * 10, "sold": [0, 1, 1, 0, 0] * 4}, labels=labels)
    ax = pb.plots.plot_check(bandit, test="action")
    assert "no fault" in ax.get_title() and np.allclose(observed(ax), 0.4)
    assert [each.get_text() for each in ax.get_xticklabels()] == ["“\\$a\\$”", "“_b”"]
    for test in bandit.check().table["test"]:
        pb.plots.plot_check(bandit, test=test, ax=ax).figure.canvas.draw()


def test_what_cannot_be_shown_is_refused():
    with pytest.raises(pb.DataError, match="no rows"):
        pb.plots.plot_check(arms())
    with pytest.raises(pb.DataError, match="'trend'"):
        pb.plots.plot_check(from_history(daily(0.1, 0.1, [1, 1]), 5), test="trends")
