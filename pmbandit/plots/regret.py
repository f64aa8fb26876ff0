"""Draw regret against rounds."""

from collections.abc import Sequence
from typing import Literal

import xarray as xr
from matplotlib.axes import Axes

from pmbandit.errors import DataError
from pmbandit.options import require_rate
from pmbandit.plots.canvas import axes_or_new, name_ticks, plain
from pmbandit.plots.regret_data import Band, overlay_curves, read_regret, regret_curves
from pmbandit.theory import Rate, RegretBound

_OVERLAY_LINES = {"bound": "--", "rate": ":"}
_OVERLAY_SHADES = ("0.1", "0.45", "0.7")


def plot_regret(
    result: xr.Dataset | xr.DataArray,
    *,
    ax: Axes | None = None,
    cumulative: bool = True,
    simple: bool = False,
    band: Band | Literal["auto"] | None = "auto",
    probability: float = 0.95,
    log: bool = False,
    overlay: RegretBound | Rate | Sequence[RegretBound | Rate] = (),
) -> Axes:
    """Plot each policy's mean regret against the number of rounds played, and return the axes.

    A trial with missing regret is left out, and the legend counts those that remain.

    Parameters
    ----------
    result
        What `simulate`, `regret` or `Bandit.regret` returns, or a selection of its trials.
    ax
        The axes to draw on. The default is a new figure.
    cumulative
        Whether to plot the running total, or the regret of each round. Beyond 250 rounds,
        neighbouring rounds are averaged.
    simple
        Whether to plot each round's simple regret instead, which `simulate` must have recorded.
    band
        ``"mean"`` shades a confidence interval for the mean, ``"spread"`` the central share of the
        trials or draws, and None nothing. ``"auto"`` is the first for trials and the second for
        posterior draws.
    probability
        The band's coverage at each round.
    log
        Whether both axes are logarithmic, so that a power of T is a straight line.
    overlay
        Bounds and rates from `pmbandit.theory`. A bound is dashed. A rate is dotted, and since its
        height means nothing, it is moved to meet the first policy's last point.
    """
    regret, cumulative = read_regret(result, simple), cumulative and not simple
    require_rate("probability", probability)
    if band not in ("auto", "mean", "spread", None):
        raise DataError(f"band must be 'auto', 'mean', 'spread' or None, not {band!r}.")
    sample = "draws" if "draw" in regret.dims else "trials"
    if band == "auto":
        band = "spread" if sample == "draws" else "mean"
    curves = regret_curves(
        regret, cumulative=cumulative, band=band, probability=probability, log=log
    )
    overlays = overlay_curves(overlay, curves[0], cumulative=cumulative)

    ax = axes_or_new(ax)
    for curve in curves:
        marker = "o" if len(curve.rounds) == 1 else None
        (line,) = ax.plot(curve.rounds, curve.mean, marker=marker, label=plain(curve.label))
        if curve.band is not None:
            ax.fill_between(curve.rounds, *curve.band, color=line.get_color(), alpha=0.2, lw=0)
    for place, (kind, curve) in enumerate(overlays):
        shade = _OVERLAY_SHADES[place % len(_OVERLAY_SHADES)]
        ax.plot(curve.rounds, curve.mean, _OVERLAY_LINES[kind], c=shade, label=plain(curve.label))

    name = "simple regret" if simple else "cumulative regret" if cumulative else "regret per round"
    if any(curve.band is not None for curve in curves):
        shown = "interval for the mean" if band == "mean" else f"of {sample}"
        name += f"\n(band: {100 * probability:g}% {shown})"
    ax.set(xlabel="rounds played", ylabel=name)
    if log:
        ax.set_xscale("log")
        # A log axis cannot show regret that is 0 throughout.
        if any((curve.mean > 0).any() for curve in curves):
            ax.set_yscale("log")
    else:
        name_ticks(ax.xaxis, ())
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax
