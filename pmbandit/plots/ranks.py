"""The rank plot of simulation-based calibration."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pmbandit.errors import DataError
from pmbandit.evaluation.verdict import Calibration
from pmbandit.options import require_rate
from pmbandit.plots.canvas import axes_or_new, plain

MOST_STEPS = 25
MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class RankCurves:
    """The ranks' ECDF less the uniform one, by (round, quantity, level), and the band's edges."""

    levels: np.ndarray
    differences: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def rank_curves(ranks: np.ndarray, draws: int, probability: float) -> RankCurves:
    """Compare ranks, whose last axis is the trial, with the uniform distribution on 0 to `draws`.

    Uniform ranks make the count below each cut binomial. The band shares the chance of a false
    alarm among all cuts of all curves, which is valid however the curves depend on one another.
    """
    from scipy.stats import binom

    cuts = np.unique(np.linspace(0, draws + 1, MOST_STEPS + 1).round())
    levels, trials = cuts / (draws + 1), ranks.shape[-1]
    shares = np.stack([(ranks < cut).mean(axis=-1) for cut in cuts], axis=-1)
    tail = (1 - probability) / (2 * shares[..., 1:-1].size)
    lower = binom.ppf(tail, trials, levels) / trials
    upper = binom.isf(tail, trials, levels) / trials
    return RankCurves(levels, shares - levels, lower - levels, upper - levels)


def plot_ranks(result: Calibration, *, ax: Axes | None = None, probability: float = 0.99) -> Axes:
    """Plot how far each quantity's ranks are from uniform, and return the axes.

    Each quantity has two grey curves a round: for the rank of the truth, and for that of the first
    draw after the outcome. A quantity at fault is coloured and named where it strays furthest.
    For the truth, an arch means that the draws are too high and a bowl too low; a rise and then a
    dip means too narrow, and the reverse too wide.

    Parameters
    ----------
    result
        What `calibrate` returns.
    ax
        The axes to draw on. The default is a new figure.
    probability
        The least chance that an exact sampler keeps every curve within the band.
    """
    if not isinstance(result, Calibration):
        raise DataError(f"Expected what calibrate() returns, but got {type(result).__name__}.")
    require_rate("probability", probability)
    curves = rank_curves(
        np.concatenate([result.ranks, result.first_ranks]), result.draws, probability
    )
    levels, names = curves.levels, result.ranks["quantity"].values.tolist()
    rounds = [f"round {number}" for number in result.ranks["round"].values]
    occasions = [*rounds, *(f"first draw of {name}" for name in rounds)]
    gaps = np.abs(curves.differences).max(axis=-1)
    faults = sorted(map(names.index, result.faults), key=lambda place: -gaps[:, place].max())

    ax = axes_or_new(ax)
    label = f"{100 * probability:g}% band for all curves together"
    ax.fill_between(levels, curves.lower, curves.upper, color="0.9", linewidth=0, label=label)
    ax.plot(levels, curves.differences.reshape(-1, len(levels)).T, color="0.55", linewidth=0.6)
    style: dict[str, Any]
    for order, place in reversed(list(enumerate(faults))):
        worst = int(gaps[:, place].argmax())
        if order < MOST_NAMED:
            label = f"{plain(names[place])}, {occasions[worst]}"
            # C7 is grey in the default cycle, like the curves that are not at fault.
            style = {"color": f"C{order + (order >= 7)}", "linewidth": 2, "label": label}
        else:
            label = f"{len(faults) - MOST_NAMED} more at fault" if order == MOST_NAMED else ""
            style = {"color": "black", "linewidth": 1, "label": label}
        ax.plot(levels, curves.differences[worst, place], **style)
    ax.set(xlabel="rank, as a share of the draws", ylabel="ECDF less uniform")
    low, high = ax.get_ylim()
    lines = 1 + min(len(faults), MOST_NAMED + 1)
    ax.set_ylim(top=high + 0.09 * lines * (high - low))  # The legend must not cover the curves.
    ax.legend(loc="upper right", fontsize="x-small", reverse=True)
    return ax
