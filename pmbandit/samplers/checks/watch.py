"""Between searches, keep an eye on the places where another mode could come from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pmbandit.model import CompiledModel
from pmbandit.rows.table import Table
from pmbandit.samplers.checks.search import Peaks, SearchResult
from pmbandit.samplers.checks.thresholds import (
    FOLLOW_UP,
    GROWTH,
    HEADROOM_SHARE,
    LEAST_HEADROOM,
    MOST_REGIONS,
    NARROWING,
    SOME_PARAMETERS,
)
from pmbandit.samplers.geometry import metric
from pmbandit.samplers.geometry.regions import Region
from pmbandit.samplers.kernels.shock import HEADROOM
from pmbandit.samplers.support import densities

_MOST_WATCHED = 32
_INSIDE = 3.0
"""A place within this many times a draw's usual distance from the centre is the chain's own."""


class ModeWatch(NamedTuple):
    places: np.ndarray
    """The centres of the regions, if there are several; then lesser peaks, and the likelihood's."""
    tallies: np.ndarray
    """As `kernels.shock` keeps them."""
    peaks: Peaks
    next_search: float
    """The number of rows at which it is due."""
    scales: np.ndarray
    """The posterior's sds at the last search."""
    cost: float
    """The evaluations that the last search took, with its warm-up."""
    surprise: float = 0.0
    """The number of rows at the last large shock, or sudden narrowing."""

    @classmethod
    def after(
        cls,
        model: CompiledModel,
        table: Table,
        survey: SearchResult,
        regions: Sequence[Region],
        cost: float,
    ) -> "ModeWatch":
        main, peaks = regions[0], survey.peaks.taken(slice(2 * MOST_REGIONS))
        scales = metric.marginal_scales(main.covariance_root)
        centres = np.array([region.centre for region in regions])
        if len(regions) == 1:
            centres = centres[:0]
        if model.is_log_concave:
            tallies = np.zeros((3, len(centres)))
            tallies[HEADROOM] = math.inf
            return cls(centres, tallies, peaks, math.inf, scales, math.inf)
        cells = (survey.likelihood_peaks[:, : len(scales)] / scales).round().tolist()
        likelihood_peaks = [
            number for number, cell in enumerate(cells) if cell not in cells[:number]
        ]
        others = np.concatenate(
            [peaks.positions[:_MOST_WATCHED], survey.likelihood_peaks[likelihood_peaks]]
        )
        whitened = metric.whiten(main.covariance_root, (others - main.centre)[:, : len(scales)])
        is_apart = np.vecdot(whitened, whitened) > _INSIDE**2 * len(scales)
        is_apart |= (others != main.centre)[:, len(scales) :].any(axis=1)
        places = np.concatenate([centres, others[is_apart]])
        log_densities, _ = densities(model, table, np.concatenate([places, main.starts[:1]]))
        tallies = np.zeros((3, len(places)))
        with np.errstate(invalid="ignore"):
            tallies[HEADROOM] = np.fmax(
                HEADROOM_SHARE * (log_densities[-1] - log_densities[:-1]), LEAST_HEADROOM
            )
        return cls(places, tallies, peaks, max(GROWTH * table.weight(), 1), scales, cost)

    def following(self, surprise: float, row_count: float) -> "ModeWatch":
        """Count the rows since a surprise as a history of their own, as those of a new arm are."""
        if not surprise or self.next_search == math.inf or len(self.scales) > SOME_PARAMETERS:
            return self
        due = surprise + max(GROWTH * (row_count - surprise), FOLLOW_UP)
        return self._replace(surprise=surprise, next_search=min(self.next_search, due))

    def noting(
        self, covariance_root: np.ndarray, row_count: float, evaluations: float
    ) -> "ModeWatch":
        """Bring the next search forward if the metric has changed.

        It is due at once if the draws since the last one have cost twice as much as that did.
        """
        if self.next_search == math.inf:
            return self
        changes = np.log(metric.marginal_scales(covariance_root) / self.scales) / math.log(
            NARROWING
        )
        watch = self.following(row_count, row_count) if changes.min(initial=0.0) < -2 else self
        is_due = evaluations >= 2 * self.cost and np.abs(changes).max(initial=0.0) > 1
        return watch._replace(next_search=0.0) if is_due else watch
