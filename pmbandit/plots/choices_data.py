"""The numbers behind a plot of which actions were chosen when."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.bandit import Bandit
from pmbandit.errors import DataError, near_match

MOST_PERIODS = 50
MOST_LEVELS = 30
"""Numbers with more distinct values than this are binned."""

_PREFIX = "action_"


@dataclass(frozen=True, eq=False)
class Choices:
    """Every chosen value of one column, with the round in which it was chosen."""

    name: str
    rounds: np.ndarray
    values: np.ndarray
    trials: int

    @property
    def is_continuous(self) -> bool:
        if self.values.ndim > 1 or self.values.dtype.kind not in "iuf":
            return False
        levels = np.unique(self.values)
        is_repeated = len(levels) <= len(self.values) / 2 or not np.any(levels % 1)
        return len(levels) > MOST_LEVELS or not is_repeated


@dataclass(frozen=True, eq=False)
class Heat:
    """A (level × period) table, with the edges of its cells and any names of its levels."""

    cells: np.ndarray
    round_edges: np.ndarray
    level_edges: np.ndarray
    labels: list[str]


def read_choices(result: Any, column: str | None) -> Choices:
    """Read a column's chosen values from a simulation or a bandit."""
    if isinstance(result, Bandit):
        table = result.decisions
        if table.empty:
            raise DataError("The bandit has made no decision yet. Call ask() first.")
        filled = table.dropna(axis=1, how="all").items()
        shapes = {str(name): np.shape(values.dropna().iloc[0]) for name, values in filled}
        name = _pick(shapes, column)
        chosen = table[name].dropna()
        return Choices(_title(name), chosen.index.to_numpy(), np.array(chosen.tolist()), 1)
    if isinstance(result, xr.DataArray):  # `pb.regret` keeps the actions among its coords.
        result = result.isel(draw=0, drop=True, missing_dims="ignore").to_dataset(name="regret")
        result = result.reset_coords()
    if not isinstance(result, xr.Dataset) or "round" not in result.dims:
        raise DataError(
            "Expected a Bandit, or what simulate() or pb.regret() returns, but got "
            f"{type(result).__name__}."
        )
    if result.sizes.get("policy", 1) > 1:
        names = result["policy"].values.tolist()
        raise DataError(f"The result has {names}. Pick one, as in result.sel(policy={names[0]!r}).")
    ours = ("round", "policy", "trial", "slot")
    shapes = {
        str(name): tuple(size for dim, size in array.sizes.items() if dim not in ours)
        for name, array in result.data_vars.items()
    }
    name = _pick(shapes, column)
    array = result[name].transpose(*ours, ..., missing_dims="ignore")
    values = array.values.reshape(-1, *shapes[name])
    rounds = np.repeat(array["round"].values, len(values) // array.sizes["round"])
    # Failed trials, and the spare slots of a short path, are NaN or "".
    is_gap = (pd.isna(values) | (values == "")).reshape(len(values), -1).any(axis=1)
    if is_gap.all():
        raise DataError(f"There is no {_title(name)!r} to plot. See result.error.")
    return Choices(_title(name), rounds[~is_gap], values[~is_gap], result.sizes.get("trial", 1))


def heat_of(choices: Choices) -> Heat:
    """Give each level's share of a period's choices or, for a vector, each entry's mean."""
    rounds, values = choices.rounds, choices.values
    span = np.linspace(rounds.min(), rounds.max() + 1, MOST_PERIODS + 1)
    round_edges = np.unique(span.round()) - 0.5
    totals, labels = np.histogram(rounds, round_edges)[0], []
    if values.ndim > 1:
        entries = values.reshape(len(values), -1).T.astype(float)
        sums = np.array([np.histogram(rounds, round_edges, weights=e)[0] for e in entries])
        level_edges = np.arange(len(entries) + 1) - 0.5
    else:
        if choices.is_continuous:
            level_edges = _level_edges(values)
        else:
            levels, values = np.unique(values, return_inverse=True)
            labels = [f"{v:.6g}" if isinstance(v, float) else str(v) for v in levels.tolist()]
            level_edges = np.arange(len(levels) + 1) - 0.5
        sums = np.histogram2d(values, rounds, [level_edges, round_edges])[0]
    return Heat(sums / np.where(totals, totals, np.nan), round_edges, level_edges, labels)


def _level_edges(values: np.ndarray) -> np.ndarray:
    if np.any(values % 1):
        return np.histogram_bin_edges(values, MOST_LEVELS)
    # Bins that held unequal counts of whole numbers would show as stripes.
    width = np.ceil((np.ptp(values) + 1) / 100)
    return np.arange(values.min() - 0.5, values.max() + width, width)


def _pick(shapes: dict[str, tuple[int, ...]], column: str | None) -> str:
    names = [name.removeprefix(_PREFIX) for name in shapes if name.startswith(_PREFIX)]
    if not names and "index" not in shapes:
        raise DataError(
            "The result holds no actions. Include 'actions' in simulate's record=. For a choice of "
            "several rows, or a bandit's own regret, plot the Bandit."
        )
    if column is not None:
        if column not in names:
            raise DataError(
                f"{column!r} is not among the actions' {names}.{near_match(column, names)}"
            )
        return _PREFIX + column
    is_single = len(names) == 1
    if "index" in shapes and (not is_single or shapes[_PREFIX + names[0]]):
        return "index"
    if not is_single:
        raise DataError(f"The actions have the columns {names}. Pass one, as column={names[0]!r}.")
    return _PREFIX + names[0]


def _title(name: str) -> str:
    return "position in the action set" if name == "index" else name.removeprefix(_PREFIX)
