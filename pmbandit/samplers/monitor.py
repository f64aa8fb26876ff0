"""Watch new rows, and say what they call for: nothing, a refit, or another search for modes.

The rows' likelihood gives importance weights to the chain's latest states. The more those weights
differ, the further the posterior has moved. Weights cannot show a mode in which no state lies, so
the rows are also scored at rival modes, and the search is repeated as the history grows.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.modes.regions import Region
from pmbandit.samplers.modes.search import SearchResult
from pmbandit.samplers.settings import BUDGET, MONITORING
from pmbandit.samplers.target import Target


class NewRows(Protocol):
    """Some rows, and what they add to the log likelihood. As a rule this is a `Target` on them."""

    @property
    def table(self) -> Table: ...

    def log_likelihoods(self, positions: np.ndarray) -> np.ndarray: ...


class Rivals(NamedTuple):
    """Places that could gain mass: each region if there are several, and then lesser peaks."""

    positions: np.ndarray
    gains: np.ndarray
    """Each one's log likelihood of the rows since the last fit, less the chain's."""
    runs: np.ndarray
    """The largest such gain over any latest rows, which is Page's CUSUM."""
    headrooms: np.ndarray
    """A run beyond its headroom calls for a search."""

    @classmethod
    def of(cls, target: Target, found: SearchResult, regions: Sequence[Region]) -> "Rivals":
        main, continuous = regions[0], target.continuous_size
        scales = metric.marginal_scales(main.covariance_root)
        cells = (found.likelihood_peaks[:, :continuous] / scales).round().tolist()
        firsts = [number for number, cell in enumerate(cells) if cell not in cells[:number]]
        peaks = found.peaks.positions[
            : 0 if target.model.is_log_concave else MONITORING.most_rivals
        ]
        others = np.concatenate([peaks, found.likelihood_peaks[firsts]])

        offsets, level_gaps = np.split(others - main.centre, [continuous], axis=1)
        whitened = metric.whiten(main.covariance_root, offsets)
        is_far = np.vecdot(whitened, whitened) > MONITORING.own_distance**2 * continuous
        centres = [region.centre for region in regions] if len(regions) > 1 else []
        positions = np.vstack([*centres, others[is_far | level_gaps.any(axis=1)]])

        with np.errstate(invalid="ignore"):
            deficits = target.log_densities(main.starts[:1]) - target.log_densities(positions)
        headrooms = np.fmax(MONITORING.headroom_share * deficits, MONITORING.least_headroom)
        return cls(positions, np.zeros(len(positions)), np.zeros(len(positions)), headrooms)

    def after(self, new_rows: NewRows, at_chain: float) -> "Rivals":
        """Score new rows, whose log likelihood at the chain's position is `at_chain`."""
        gains = new_rows.log_likelihoods(self.positions) - at_chain
        return self._replace(gains=self.gains + gains, runs=np.maximum(self.runs + gains, 0.0))

    @property
    def is_overtaking(self) -> bool:
        return len(self.runs) > 0 and bool((self.runs > self.headrooms).any())


class SearchSchedule(NamedTuple):
    """When to search again. A model that is proved to have one mode has no schedule."""

    row_count: float
    due_at: float
    """The number of rows at which the next search is due."""
    last_surprise: float
    """The number of rows at the latest sharp shift, or 0."""
    is_cheap: bool
    """Whether follow-up searches are within the budget."""
    scales: np.ndarray
    """The posterior's sds at the last search."""
    cost: int
    """The evaluations that the last search took, with its warm-up."""

    @classmethod
    def after_search(
        cls, target: Target, found: SearchResult, main: Region, cost: int, last_surprise: float
    ) -> "SearchSchedule":
        row_count = target.table.weight()
        schedule = cls(
            row_count=row_count,
            due_at=max(MONITORING.growth * row_count, 1),
            last_surprise=0.0,
            is_cheap=found.evaluations * target.size <= BUDGET.spare_search_work,
            scales=metric.marginal_scales(main.covariance_root),
            cost=cost,
        )
        return schedule.following_up(last_surprise) if last_surprise else schedule

    def following_up(self, surprise: float) -> "SearchSchedule":
        """Count the rows since a surprise as a history of their own, as those of a new arm are."""
        if not self.is_cheap:
            return self
        wait = max(MONITORING.growth * (self.row_count - surprise), MONITORING.follow_up_rows)
        return self._replace(last_surprise=surprise, due_at=min(self.due_at, surprise + wait))

    def after_refit(self, covariance_root: np.ndarray, evaluations: int) -> "SearchSchedule":
        """Make the search due if an sd has changed, and the draws' `evaluations` pay for it."""
        changes = np.abs(np.log(metric.marginal_scales(covariance_root) / self.scales))
        has_changed = changes.max(initial=0.0) > math.log(MONITORING.narrowing)
        is_affordable = self.cost <= MONITORING.search_share * evaluations
        return self._replace(due_at=0.0) if has_changed and is_affordable else self


class Monitor(NamedTuple):
    rivals: Rivals
    schedule: SearchSchedule | None
    log_weights: np.ndarray | None = None
    """The log likelihood of the rows since the last draw, at the chain's latest states."""
    shift: float = 0.0
    """About how many posterior sds those rows have moved the posterior."""
    drift: float = 0.0
    """The sum of the squared shifts before the draws since the last fit."""
    draws_since_fit: int = 0
    evaluations_since_search: int = 0

    def after_rows(self, new_rows: NewRows, probes: np.ndarray) -> "Monitor":
        """Take in rows. `probes` are the chain's latest positions, with its present one last."""
        log_likelihoods = new_rows.log_likelihoods(probes)
        log_weights = log_likelihoods
        if self.log_weights is not None:
            log_weights = self.log_weights + log_likelihoods
        shift, rivals, schedule = _shift(log_weights.tolist()), self.rivals, self.schedule
        if len(rivals.positions) and shift < math.inf:
            rivals = rivals.after(new_rows, log_likelihoods[-1])
        if schedule:
            schedule = schedule._replace(row_count=schedule.row_count + new_rows.table.weight())
            if self.shift <= MONITORING.refit_above < shift:
                schedule = schedule.following_up(schedule.row_count)
        return self._replace(rivals=rivals, schedule=schedule, log_weights=log_weights, shift=shift)

    def after_draw(self, evaluations: int) -> "Monitor":
        return Monitor(
            self.rivals,
            self.schedule,
            drift=self.drift + self.shift**2,
            draws_since_fit=self.draws_since_fit + 1,
            evaluations_since_search=self.evaluations_since_search + evaluations,
        )

    def after_refit(self, covariance_root: np.ndarray) -> "Monitor":
        rivals = self.rivals._replace(gains=np.zeros(len(self.rivals.gains)))
        evaluations = self.evaluations_since_search
        schedule = self.schedule and self.schedule.after_refit(covariance_root, evaluations)
        return Monitor(rivals, schedule, evaluations_since_search=evaluations)

    @property
    def calls_for_warm_up(self) -> bool:
        return self.shift > MONITORING.rediscover_above

    @property
    def calls_for_search(self) -> bool:
        is_due = self.schedule is not None and self.schedule.row_count >= self.schedule.due_at
        return is_due or self.calls_for_warm_up or self.rivals.is_overtaking

    def calls_for_refit(self, size: int, interval: int) -> bool:
        most_drift = MONITORING.drift + MONITORING.drift_a_parameter * size
        return (
            self.shift > MONITORING.refit_above
            or self.drift + self.shift**2 > most_drift
            or self.draws_since_fit >= interval
        )

    @property
    def calls_for_longer_draw(self) -> bool:
        return self.shift > MONITORING.lengthen_above


def _shift(log_weights: list[float]) -> float:
    """Read a shift from log weights, of which the chain's own is the last.

    An effective sample size could not tell two sds from twenty, and a variance would be ruled by
    the one state that fits worst. The gap from the best to the lower quartile does neither.
    """
    ordered = sorted(log_weights)
    best = ordered[-1]
    if not best - log_weights[-1] <= MONITORING.largest_deficit:
        return math.inf
    return (best - ordered[len(ordered) // 4]) / MONITORING.nats_a_sd
