"""Draw the posterior over f_θ."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import scipy  # It loads each subpackage at first use.
from matplotlib.axes import Axes

from pmbandit.bandit import Bandit
from pmbandit.errors import DataError
from pmbandit.options import require_count
from pmbandit.plots.belief_data import ActionAxis, BeliefData, belief_data
from pmbandit.plots.canvas import axes_or_new, name_ticks, plain
from pmbandit.reports.experiment import snapshot
from pmbandit.seeds import RandomSeed, seed_sequence

BELIEF_COLOR = "tab:green"
MOST_DENSITIES = 20
MOST_COUNTS = 10


def plot_posterior(
    bandit: Bandit,
    *,
    ax: Axes | None = None,
    actions: Any = None,
    context: Any = None,
    quantity: Any = None,
    kind: Literal["interval", "density"] = "interval",
    truth: Mapping[str, Any] | None = None,
    outcome: str | None = None,
    draws: int = 1000,
    probability: float = 0.9,
    random_seed: RandomSeed = None,
) -> Axes:
    """Plot the posterior of each action's expected reward, and return the axes.

    Plotting changes none of the bandit's later decisions.

    Parameters
    ----------
    bandit
        Whose posterior to show.
    ax
        The axes to draw on. The default is a new figure.
    actions
        A table of actions or a Box of one number. The default is the bandit's own set.
    context
        A value for every other column that the reward reads.
    quantity
        What to show in place of the reward, in any form that ``reward=`` takes.
    kind
        Intervals along the actions, or for a few actions a density each.
    truth
        A value for every free variable, whose reward is drawn in black.
    outcome
        An outcome column on the reward's scale, to draw as dots. Without it, counts or
        ticks mark the actions played. Only rows from this context are shown.
    draws, probability
        How many posterior draws to take, and the central share of them to shade at each action.
    random_seed
        An int, a SeedSequence, a Generator (which is advanced) or None.
    """
    if not isinstance(bandit, Bandit):
        raise DataError(
            f"Expected a Bandit, but got {type(bandit).__name__}. Build one with "
            "Bandit(model, actions, history)."
        )
    if kind not in ("interval", "density"):
        raise DataError(f"kind must be 'interval' or 'density', not {kind!r}.")
    rng = np.random.default_rng(seed_sequence(random_seed))
    experiment = bandit._summarized()
    if actions is None and experiment.problems.default is None:
        raise DataError("The bandit has no action set of its own. Pass actions=.")
    axis = ActionAxis(experiment.problems, actions, context, quantity)
    seen = snapshot(experiment, axis.scope, require_count("draws", draws, 2), rng)
    true = None if truth is None else axis.rewards(seen.problems.model.layout.pack(truth))
    belief = belief_data(seen, axis, outcome=outcome, probability=probability)

    name = quantity if isinstance(quantity, str) else getattr(quantity, "name", None)
    label = "expected reward" if quantity is None else plain(name or "quantity")
    if kind == "density" and len(axis.x) > MOST_DENSITIES:
        raise DataError(
            f"Densities suit {MOST_DENSITIES} actions at most, not {len(axis.x)}. Pass fewer "
            "as actions=."
        )

    ax = axes_or_new(ax)
    if kind == "density":
        _draw_densities(ax, axis, axis.rewards(seen.thetas), true)
        ax.set(xlabel=label, ylabel="posterior density")
    else:
        draw_belief(ax, axis, belief, true)
        ax.set_ylabel(label)
    ax.legend()
    return ax


def _draw_densities(ax: Axes, axis: ActionAxis, draws: np.ndarray, true: np.ndarray | None) -> None:
    """A kernel estimate, reflected at the draws' ends so that a rate stays between 0 and 1."""
    for place, values in enumerate(draws.T):
        values, style = values[np.isfinite(values)], dict[str, Any](color=f"C{place}")
        label = plain(axis.name_of(place))
        if len(values) and np.ptp(values) > 1e-12 * np.abs(values).max():
            low, high = values.min(), values.max()
            first, last = np.quantile(values, [0.001, 0.999])
            x, kernel = np.linspace(first, last, 200), scipy.stats.gaussian_kde(values)
            heights = kernel(x) + kernel(2 * low - x) + kernel(2 * high - x)
            ax.plot(x, heights, "-" if place < 10 else "--", label=label, **style)
            ax.fill_between(x, heights, alpha=0.15, linewidth=0, **style)
        elif len(values):
            ax.axvline(values[0], label=label, **style)
        if true is not None:
            ax.axvline(true[place], linestyle=":", **style)
    ax.set_ylim(bottom=0)


def draw_belief(ax: Axes, axis: ActionAxis, belief: BeliefData, true: np.ndarray | None) -> None:
    """Draw the credible band, the rows seen and the true reward."""
    label = f"{100 * belief.probability:g}% credible interval"
    style: dict[str, Any] = {"color": BELIEF_COLOR, "alpha": 0.3, "label": label}
    if axis.is_curve:
        ax.fill_between(axis.x, belief.lower, belief.upper, linewidth=0, **style)
    else:
        bars = ax.bar(axis.x, belief.upper - belief.lower, 0.6, belief.lower, **style)
        for bar in bars:
            bar.sticky_edges.y.clear()
        name_ticks(ax.xaxis, axis.labels)
    draw_function(ax, axis, belief.median, color=BELIEF_COLOR, label="posterior median")
    if true is not None:
        draw_function(ax, axis, true, color="black", label="truth")

    # Rows outside the plotted actions must not stretch the axis.
    ax.set_xlim(ax.get_xlim())
    has_counts = not axis.is_curve and len(axis.x) <= MOST_COUNTS
    if has_counts:
        draw_counts(ax, axis, belief.played)
    if len(belief.played) and belief.outcomes is not None:
        places = belief.played if axis.is_curve else side_by_side(belief.played)
        ax.plot(places, belief.outcomes, ".", color="0.35", alpha=0.6, label="outcomes")
    elif len(belief.played) and not has_counts:
        played = np.unique(belief.played)
        floor, frame = np.full(len(played), 0.02), ax.get_xaxis_transform()
        ax.plot(played, floor, "^", ms=4, color="0.35", transform=frame, label="actions played")
    ax.set_xlabel(plain(axis.name))


def draw_counts(ax: Axes, axis: ActionAxis, played: np.ndarray) -> None:
    """Write along the bottom how many rows each action has."""
    style: dict[str, Any] = {"ha": "center", "color": "0.35", "fontsize": "small"}
    for place in axis.x:
        count = np.count_nonzero(played == place)
        ax.text(place, 0.02, f"n={count:,}", transform=ax.get_xaxis_transform(), **style)
    ax.margins(y=0.12)


def side_by_side(played: np.ndarray) -> np.ndarray:
    """Spread each action's rows across its width, in their order, so that none hides another."""
    places = played.astype(float)
    for place in np.unique(played):
        is_here = played == place
        places[is_here] += np.linspace(-0.3, 0.3, is_here.sum() + 2)[1:-1]
    return places


def draw_function(ax: Axes, axis: ActionAxis, values: np.ndarray, **style: Any) -> None:
    """Draw a reward for each action: a curve, or a level for each where they have no order."""
    if axis.is_curve:
        ax.plot(axis.x, values, **style)
    else:
        ax.hlines(values, axis.x - 0.3, axis.x + 0.3, **style)
