"""Draw which actions were chosen when."""

import xarray as xr
from matplotlib.axes import Axes

from pmbandit.bandit import Bandit
from pmbandit.plots.canvas import axes_or_new, name_ticks, plain
from pmbandit.plots.choices_data import heat_of, read_choices


def plot_actions(
    result: xr.Dataset | xr.DataArray | Bandit, *, ax: Axes | None = None, column: str | None = None
) -> Axes:
    """Plot the actions chosen against the round, and return the axes.

    One run of a continuous action is a dot a round. Otherwise colour gives each action's share of
    the choices in a period, over all trials, or for a vector the mean of each entry.

    Parameters
    ----------
    result
        A `Bandit`, what `regret` returns, or what `simulate` returns for one policy, as in
        ``result.sel(policy="a")``.
    ax
        The axes to draw on. The default is a new figure.
    column
        The action column to show. The default is the only one or, where a finite set's actions
        are several numbers each, the position in that set.
    """
    choices = read_choices(result, column)
    ax = axes_or_new(ax)
    name, is_vector = plain(choices.name), choices.values.ndim > 1
    if choices.is_continuous and choices.trials == 1:
        ax.plot(choices.rounds, choices.values, ".", markersize=4)
    else:
        heat = heat_of(choices)
        mesh = ax.pcolormesh(
            heat.round_edges,
            heat.level_edges,
            heat.cells,
            cmap="viridis" if is_vector else "Blues",
            vmin=None if is_vector else 0,
        )
        ax.figure.colorbar(
            mesh, ax=ax, label=f"mean of {name}" if is_vector else "share of choices"
        )
        if not choices.is_continuous:
            name_ticks(ax.yaxis, heat.labels)
    name_ticks(ax.xaxis, ())
    ax.set(xlabel="round", ylabel=f"entry of {name}" if is_vector else name)
    return ax
