"""The four steps of a round, after Figure 1 of Grant and Leslie (2020)."""

from collections.abc import Callable, Mapping, Sequence
from textwrap import shorten
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pmbandit.bandit import Bandit
from pmbandit.decision import Decision
from pmbandit.errors import DataError
from pmbandit.plots.belief import draw_belief, draw_function
from pmbandit.plots.belief_data import ActionAxis, BeliefData
from pmbandit.plots.canvas import axes_or_new, plain
from pmbandit.plots.rounds_data import RoundData, Story, play
from pmbandit.samplers.protocol import SamplerOption
from pmbandit.seeds import RandomSeed, seed_sequence
from pmbandit.wording import listing

STEPS = ("belief", "draw", "choice", "update")


class Playable(FuncAnimation):
    """An animation that a notebook shows with its controls."""

    _fig: Figure

    def _repr_html_(self) -> str:
        plt.close(self._fig)  # The notebook would show it as a still picture too.
        return self.to_jshtml()


def plot_round(
    model: Any,
    actions: Any,
    history: Any = None,
    *,
    ax: Sequence[Axes] | np.ndarray | None = None,
    context: Any = None,
    reward: Any = None,
    rule: Any = None,
    sampler: SamplerOption = "auto",
    truth: Mapping[str, Any] | None = None,
    respond: Callable[[Decision], Any] | None = None,
    outcome: str | None = None,
    draws: int = 1000,
    probability: float = 0.9,
    random_seed: RandomSeed = None,
) -> np.ndarray:
    """Play one round after `history`, and plot its belief, draw, choice and update.

    Parameters
    ----------
    model, actions, history, context, reward, sampler, random_seed
        As in `thompson_step`. The actions are a table, or a Box of one number.
    rule
        As for `Bandit`. Thompson sampling shows its one draw, and other rules several.
    ax
        Four axes to draw on. The default is a new figure.
    truth
        A value for every free variable, under which the outcome is simulated. With neither this
        nor `respond`, it is drawn from the model given `history`.
    respond
        A function from the `Decision` to its outcome, to use instead of simulating one.
    outcome, draws, probability
        As in `plot_posterior`. Under the default reward, the outcome is drawn without being named.

    Returns
    -------
    ndarray
        The four axes.
    """
    if ax is not None and np.size(np.asarray(ax)) != len(STEPS):
        raise DataError("ax must be four axes, one for each step, as from plt.subplots(1, 4).")
    rng = np.random.default_rng(seed_sequence(random_seed))
    bandit = Bandit(
        model, actions, history, reward=reward, rule=rule, sampler=sampler, random_seed=rng
    )
    story = play(bandit, 1, rng, context, truth, respond, outcome, draws, probability)
    is_new = ax is None
    if ax is None:
        _, ax = plt.subplots(1, 4, figsize=(12, 3.4), sharey=True, layout="constrained")
    panels = np.ravel(np.asarray(ax))
    for step, panel in enumerate(panels):
        _draw_step(panel, story, 0, step)
        panel.set_title(f"{step + 1}. {_title(story.rounds[0], step)}")
    panels[0].set_ylabel("expected reward")
    entries = _legend_entries(panels[2:])
    if is_new:
        place = {"loc": "outside lower center", "ncols": len(entries[0])}
        panels[0].figure.legend(*entries, fontsize="small", **place)
    else:
        panels[0].legend(*entries, fontsize="small")
    return panels


def animate_rounds(
    model: Any,
    actions: Any,
    history: Any = None,
    *,
    rounds: int = 10,
    ax: Axes | None = None,
    context: Any = None,
    reward: Any = None,
    rule: Any = None,
    sampler: SamplerOption = "auto",
    truth: Mapping[str, Any] | None = None,
    respond: Callable[[Decision], Any] | None = None,
    outcome: str | None = None,
    draws: int = 1000,
    probability: float = 0.9,
    random_seed: RandomSeed = None,
) -> FuncAnimation:
    """Play `rounds` rounds, and animate the steps of `plot_round` on one axes.

    The other arguments are those of `plot_round`. The rounds are played here, once, so every
    showing is the same. The first frame is the belief, and each round adds three.

    Returns
    -------
    matplotlib.animation.FuncAnimation
        A notebook plays it. Write it to a file with ``.save("rounds.gif", writer="pillow")``.
    """
    rng = np.random.default_rng(seed_sequence(random_seed))
    bandit = Bandit(
        model, actions, history, reward=reward, rule=rule, sampler=sampler, random_seed=rng
    )
    story = play(bandit, rounds, rng, context, truth, respond, outcome, draws, probability)
    panel = axes_or_new(ax)
    _draw_step(panel, story, rounds - 1, 2)
    _draw_step(panel, story, rounds - 1, 3)
    entries = _legend_entries([panel])

    def show(frame: tuple[int, int]) -> list[Any]:
        number, step = frame
        panel.clear()
        _draw_step(panel, story, number, step)
        panel.set_title(f"round {number + 1}: {_title(story.rounds[number], step)}", loc="left")
        panel.set_ylabel("expected reward")
        panel.legend(*entries, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
        return []

    frames = [(0, 0)] + [(number, step) for number in range(rounds) for step in (1, 2, 3)]
    show(frames[0])
    figure: Any = panel.figure
    return Playable(figure, show, frames, interval=600)


def _draw_step(ax: Axes, story: Story, number: int, step: int) -> None:
    one, name = story.rounds[number], STEPS[step]
    draw_belief(ax, story.axis, one.after if name == "update" else one.before, story.true)
    if name in ("draw", "choice") and story.follows_draw:
        draw_function(ax, story.axis, one.drawn, color="tab:blue", label="drawn function")
    if name == "draw" and not story.follows_draw:
        for values in one.others:
            draw_function(ax, story.axis, values, color="tab:blue", alpha=0.3, linewidth=0.8)
    if name == "update":
        _outline(ax, story.axis, one.before)
    if name in ("choice", "update"):
        ax.axvline(one.chosen, color="tab:red", linestyle="--", label="choice")
    if name == "update" and one.outcome is not None:
        ax.plot(one.chosen, one.outcome, "o", color="tab:red", label="new outcome")
    low, high = story.limits
    margin = 0.06 * (high - low) or 1.0
    ax.set_ylim(low - 2 * margin, high + margin)


def _outline(ax: Axes, axis: ActionAxis, belief: BeliefData) -> None:
    """Draw the edges of an earlier credible band, to show what an outcome changed."""
    style: dict[str, Any] = {"color": "0.3", "linestyle": ":", "linewidth": 1.2}
    draw_function(ax, axis, belief.lower, label="interval before", **style)
    draw_function(ax, axis, belief.upper, **style)


def _title(one: RoundData, step: int) -> str:
    name = STEPS[step]
    values = {"choice": one.action, "update": one.outcomes}.get(name)
    if values is None:
        return name
    return plain(f"{name}: {shorten(listing(values), 28, placeholder='…')}")


def _legend_entries(panels: Any) -> tuple[list[Any], list[str]]:
    found = {
        label: handle
        for panel in panels
        for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    return list(found.values()), list(found)
