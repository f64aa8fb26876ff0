"""The numbers behind a regret plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import xarray as xr
from scipy import special

from pmbandit.errors import DataError
from pmbandit.theory import Rate, RegretBound

Band = Literal["mean", "spread"]
MOST_POINTS = 250


@dataclass(frozen=True, eq=False)
class RegretCurve:
    """One policy's mean regret after each count of `rounds`, and the limits of its band."""

    label: str
    rounds: np.ndarray
    mean: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None


def read_regret(result: Any, simple: bool = False) -> xr.DataArray:
    """Return the per-round regret that a result holds."""
    name = "simple_regret" if simple else "regret"
    if simple and isinstance(result, xr.Dataset) and name not in result:
        raise DataError("This result has no simple regret. Pass simple_regret=True to simulate().")
    regret = result.get(name) if isinstance(result, xr.Dataset) else result
    forms = [{"policy", "trial", "round"}, {"draw", "round"}]
    dims = set(regret.dims) if isinstance(regret, xr.DataArray) else set()
    if "round" not in dims or not any(dims <= form for form in forms):
        raise DataError(
            "Expected what simulate() or pb.regret() returns: regret with the dim 'round', and "
            f"at most 'policy' and 'trial', or 'draw'. Got {type(result).__name__}"
            + (f" with dims {sorted(map(str, dims))}." if dims else ".")
        )
    assert regret is not None
    if not regret.size:
        raise DataError("There is no regret to plot yet. Play at least one round.")
    if not np.array_equal(regret["round"], np.arange(regret.sizes["round"])):
        raise DataError(
            "The rounds must run from 0 with no gap, since regret adds up over all of them. Plot "
            "the whole result, and zoom in with ax.set_xlim()."
        )
    return regret


def regret_curves(
    regret: xr.DataArray, *, cumulative: bool, band: Band | None, probability: float, log: bool
) -> list[RegretCurve]:
    """Summarise each policy at up to `MOST_POINTS` rounds.

    Per-round regret is averaged over the rounds since the point before.
    """
    regret = regret.rename(draw="trial") if "draw" in regret.dims else regret
    if "policy" not in regret.coords and "policy" not in regret.dims:
        regret = regret.assign_coords(policy="")
    regret = regret.expand_dims([dim for dim in ("policy", "trial") if dim not in regret.dims])
    rounds = _checkpoints(regret.sizes["round"], log)
    widths, curves = np.diff(rounds, prepend=0), []
    for one in regret.transpose("policy", "trial", "round"):
        label = str(one["policy"].item())
        sums = np.add.reduceat(one.values, rounds - widths, axis=1, dtype=float)
        values = sums[np.isfinite(sums).all(axis=1)]
        if len(values) < len(sums):
            label = f"{label} ({len(values)} of {len(sums)} trials)".strip()
        if len(values):
            values = values.cumsum(axis=1) if cumulative else values / widths
            limits = _limits(values, band, probability)
            curves.append(RegretCurve(label, rounds, values.mean(axis=0), limits))
        else:
            curves.append(RegretCurve(label, rounds, np.full(len(rounds), np.nan), None))
    return curves


def overlay_curves(
    overlay: Any, anchor: RegretCurve, *, cumulative: bool
) -> list[tuple[str, RegretCurve]]:
    """Return each overlay's kind and curve. A rate passes through the end of `anchor`."""
    found = []
    for item in overlay if isinstance(overlay, Sequence) else [overlay]:
        if not isinstance(item, RegretBound | Rate):
            raise DataError(
                f"overlay takes bounds and rates from pmbandit.theory, not {item!r}. Draw any "
                "other curve on the axes that plot_regret returns."
            )
        if not cumulative:
            raise DataError("Bounds and rates describe cumulative regret. Use cumulative=True.")
        label = item.label
        if isinstance(item, Rate):
            if item.quantity != "regret":
                raise DataError(
                    f"{label!r} is a rate of {item.quantity}, not of regret. Leave it out."
                )
            if np.isnan(anchor.mean[-1]):
                raise DataError(
                    f"A rate is drawn through the first policy's regret, but {anchor.label!r} has "
                    "none. Select the policies that finished, with result.sel(policy=[...])."
                )
            item = item.through(int(anchor.rounds[-1]), float(anchor.mean[-1]))
            label += " (height arbitrary)"
        found.append((item.kind, RegretCurve(label, anchor.rounds, item(anchor.rounds), None)))
    return found


def _checkpoints(horizon: int, log: bool) -> np.ndarray:
    if horizon <= MOST_POINTS:
        return np.arange(1, horizon + 1)
    spaced = (np.geomspace if log else np.linspace)(1, horizon, MOST_POINTS)
    return np.unique(np.rint(spaced).astype(int))


def _limits(
    values: np.ndarray, band: Band | None, probability: float
) -> tuple[np.ndarray, np.ndarray] | None:
    count, tail = len(values), (1 - probability) / 2
    if band is None or count < 2:
        return None
    if band == "spread":
        lower, upper = np.quantile(values, [tail, 1 - tail], axis=0)
        return lower, upper
    mean = values.mean(axis=0)
    margin = special.stdtrit(count - 1, 1 - tail) * values.std(axis=0, ddof=1) / np.sqrt(count)
    return np.maximum(mean - margin, np.minimum(values.min(axis=0), 0)), mean + margin
