"""Show a model's check: what was observed, beside what the model expects."""

import textwrap

import numpy as np
from matplotlib.axes import Axes

from pmbandit.bandit import Bandit
from pmbandit.errors import DataError
from pmbandit.plots.canvas import axes_or_new, plain
from pmbandit.reports.check.findings import Check, Finding

_MOST_LABELS, _TITLE_WIDTH = 12, 80


def plot_check(
    check: Check | Bandit,
    *,
    ax: Axes | None = None,
    test: str | None = None,
    subject: str | None = None,
) -> Axes:
    """Plot the data behind one test of a check beside the model's range, and return the axes.

    By default it shows the first fault. If there is none, it shows the outcome over time.

    Parameters
    ----------
    check
        What `Bandit.check` returns, or the bandit itself.
    ax
        The axes to draw on. The default is a new figure.
    test, subject
        Values from those columns of ``check.table``, such as ``test="action"``.
    """
    check = check.check() if isinstance(check, Bandit) else check
    if not isinstance(check, Check):
        raise DataError(f"Expected what Bandit.check() returns, but got {type(check).__name__}.")
    finding = _chosen(check, test, subject)
    profile, ax = finding.profile, axes_or_new(ax)
    x, ax.use_sticky_edges = np.arange(len(profile.labels)), False
    if np.isfinite(profile.expected).any():
        heights, label = profile.upper - profile.lower, "the model's 99% range"
        ax.bar(x, heights, 0.8, profile.lower, color="C0", alpha=0.2, label=label)
        ax.hlines(profile.expected, x - 0.4, x + 0.4, color="C0", label="expected")
    is_outside = profile.is_outside
    ax.plot(x, profile.observed, "o", color="black", markersize=4, label="observed")
    if finding.is_fault:
        ax.plot(x[is_outside], profile.observed[is_outside], "o", color="tab:red")
    ticks = x[:: -(-len(x) // _MOST_LABELS)]
    labels = [plain(textwrap.shorten(profile.labels[at], 30, placeholder="…")) for at in ticks]
    is_crowded = sum(map(len, labels)) > 60
    ax.set_xticks(ticks, labels, rotation=30 * is_crowded, ha="right" if is_crowded else "center")
    ax.set(xlabel=plain(profile.across), ylabel=plain(profile.quantity))
    title = finding.symptom if finding.is_fault else f"The {finding.test} test found no fault."
    color = "tab:red" if finding.is_fault else "black"
    ax.set_title(plain(textwrap.fill(title, _TITLE_WIDTH)), fontsize="medium", color=color)
    ax.legend(fontsize="small")
    return ax


def _chosen(check: Check, test: str | None, subject: str | None) -> Finding:
    if not check.findings:
        raise DataError("There are no rows to plot yet. Tell the bandit some outcomes first.")
    over_time = [each for each in check.findings if each.test == "trend"]
    for finding in (*check.failures, *over_time, *check.findings):
        if test in (None, finding.test) and subject in (None, finding.subject):
            return finding
    known = [(each.test, each.subject) for each in check.findings]
    raise DataError(f"The check has no test={test!r} on subject={subject!r}. It has {known}.")
