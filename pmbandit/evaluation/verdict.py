"""The verdict of a calibration run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # It loads each subpackage at first use.
import xarray as xr

FALSE_ALARM = 0.01
"""The chance, at most, that a right sampler fails, over all rounds and quantities together."""


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The result of `calibrate`. Print it for the verdict.

    Attributes
    ----------
    ranks
        How many of `draws` draws lay below the truth, with dims ``(round, quantity, trial)``.
        They are uniform if the sampler is right.
    first_ranks
        The same for the first draw after the outcome, among the later draws and the truth.
    doubtful_draws
        How many draws came with a `SamplerWarning`.
    """

    ranks: xr.DataArray
    first_ranks: xr.DataArray
    draws: int
    doubtful_draws: int

    @cached_property
    def p_values(self) -> xr.DataArray:
        """For each round and quantity, a p-value for both kinds of rank being uniform."""
        both = np.array([self.ranks, self.first_ranks])
        values = np.minimum(2 * _uniformity(both, self.draws).min(axis=0), 1)
        return self.ranks.isel(trial=0, drop=True).copy(data=values).rename("p_value")

    @property
    def faults(self) -> tuple[str, ...]:
        """The quantities whose ranks are not uniform, the worst first."""
        worst = self.p_values.min("round").to_series().sort_values(kind="stable")
        return tuple(worst.index[worst < FALSE_ALARM / self.p_values.size])

    @property
    def passed(self) -> bool:
        """Whether no quantity is at fault."""
        return not self.faults

    def __repr__(self) -> str:
        rounds, trials = self.ranks["round"].values.tolist(), self.ranks.sizes["trial"]
        doubts = f" {self.doubtful_draws} draws came with a warning." if self.doubtful_draws else ""
        if self.passed:
            return (
                f"Calibration passed: over {trials} trials, the draws agree with the posterior "
                f"at rounds {rounds}. More trials would show smaller faults.{doubts}"
            )
        lines = [f"Calibration FAILED: over {trials} trials, these draws are not the posterior's:"]
        for name in self.faults[:10]:
            p_values = self.p_values.sel(quantity=name).to_series()
            lines.append(f"  {name}, worst at round {p_values.idxmin()} (p = {p_values.min():.1g})")
        if len(self.faults) > 10:
            lines.append(f"  and {len(self.faults) - 10} more: see .faults")
        return "\n".join([*lines, f"Try another sampler, or reparametrise the model.{doubts}"])


def _uniformity(ranks: np.ndarray, draws: int) -> np.ndarray:
    """Test ranks along the last axis for a shift, a wrong spread and too many extremes."""
    trials, levels = ranks.shape[-1], np.arange(draws + 1)
    p_values = []
    for score in (levels, np.abs(levels - draws / 2)):
        z = (score[ranks].mean(axis=-1) - score.mean()) / score.std() * np.sqrt(trials)
        p_values.append(2 * scipy.special.ndtr(-np.abs(z)))
    extremes = np.isin(ranks, (0, draws)).sum(axis=-1)
    p_values.append(scipy.special.bdtrc(extremes - 1, trials, 2 / (draws + 1)))
    return len(p_values) * np.min(p_values, axis=0)
