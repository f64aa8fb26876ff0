"""A table of what a simulation found."""

import numpy as np
import pandas as pd
import xarray as xr

from pmbandit.errors import DataError, near_match
from pmbandit.notebook import card, frame
from pmbandit.wording import number

_MAIN_COLUMNS = (
    *("regret", "se", "difference", "difference_se"),
    *("simple_regret", "simple_se", "violations", "violations_se"),
)


class Summary(pd.DataFrame):
    """A DataFrame that shows its main columns first, and the rest in a table of their own.

    pandas would hide the middle columns of so wide a table. What is derived from this one is a
    plain DataFrame.
    """

    def _parts(self) -> list[pd.DataFrame]:
        is_main = self.columns.isin(_MAIN_COLUMNS)
        return [self.loc[:, chosen] for chosen in (is_main, ~is_main) if chosen.any()]

    def __repr__(self) -> str:
        return "\n\n".join(part.to_string(float_format=number) for part in self._parts())

    def _repr_html_(self) -> str:
        return card("Cumulative regret", *map(frame, self._parts()))


def summarize(result: xr.Dataset, *, baseline: str | None = None) -> pd.DataFrame:
    """Tabulate each policy's cumulative regret at the last round of `result`.

    Parameters
    ----------
    result
        What `simulate` returned, or a selection of its policies, trials or rounds.
    baseline
        The policy that differences are taken from. The default is the first.

    Returns
    -------
    pandas.DataFrame
        A row for each policy. ``regret`` is the mean over trials and ``se`` its standard error.
        ``difference`` and ``difference_se`` are against the baseline, paired by trial.
        ``q95`` and ``worst`` describe the bad trials, and ``worst_trial`` names the worst.
        ``ms_per_decision`` is the median over trials, which leaves compiling out.
        ``doubtful_draws`` is a total. ``trials`` counts those that finished, on which every other
        figure rests, and ``failed`` the rest. Where it was recorded, ``simple_regret`` is the last
        round's, with its standard error ``simple_se``. With constraints, ``violations`` is the
        share of rounds that broke one, with its standard error ``violations_se``.
    """
    if not isinstance(result, xr.Dataset) or "regret" not in result or "round" not in result.dims:
        raise DataError("summarize takes the Dataset that simulate returns, with its dim 'round'.")
    result = result.expand_dims([dim for dim in ("policy", "trial") if dim not in result.dims])
    # NetCDF backends differ in the type of string that they load.
    result = result.assign_coords(policy=result["policy"].values.tolist())

    def by_trial(values: xr.DataArray) -> pd.DataFrame:
        return values.transpose("trial", "policy").to_pandas()

    totals = by_trial(result["regret"].sum("round", skipna=False))
    baseline = totals.columns[0] if baseline is None else baseline
    if baseline not in totals:
        names = list(totals.columns)
        raise DataError(
            f"baseline {baseline!r} is not one of {names}.{near_match(baseline, names)}"
        )
    differences = totals.sub(totals[baseline], axis=0)
    worst_trial = totals.fillna(-np.inf).idxmax().astype("Int64").where(totals.count() > 0)
    further = {}
    if "simple_regret" in result:
        last = by_trial(result["simple_regret"].isel(round=-1))
        further = {"simple_regret": last.mean(), "simple_se": last.sem()}
    if "violation" in result:
        shares = by_trial(result["violation"].mean("round"))
        further |= {"violations": shares.mean(), "violations_se": shares.sem()}
    return Summary(
        {
            "regret": totals.mean(),
            "se": totals.sem(),
            "difference": differences.mean(),
            "difference_se": differences.sem(),
            **further,
            "q95": totals.quantile(0.95),
            "worst": totals.max(),
            "worst_trial": worst_trial,
            "ms_per_decision": 1e3 * by_trial(result["seconds"]).median(),
            "doubtful_draws": by_trial(result["doubtful_draws"]).sum(),
            "trials": totals.count(),
            "failed": totals.isna().sum(),
        }
    )
