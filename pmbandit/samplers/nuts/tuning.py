"""The slowly changing part of a chain: its moves, and how many of them make one draw.

Nothing adapts within a draw or to a single draw, which would bias the chain against the places that
are hard for it. On a steady target the fits grow rare.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbandit.rows.table import Table
from pmbandit.samplers.checks import doubts
from pmbandit.samplers.checks.mixing import Mixing, autocorrelations
from pmbandit.samplers.checks.thresholds import (
    DIVERGENT_SHARE,
    FEWEST_TRANSITIONS,
    MILD_SHOCK,
    MISFIT_FREE,
    MOST_EVALUATIONS,
    QUIET,
    SLOW,
    TAME,
)
from pmbandit.samplers.geometry import fisher, metric
from pmbandit.samplers.kernels.sweep import ACCEPTANCE, DIVERGING, EVALUATIONS, LP, REGION
from pmbandit.samplers.moves import Moves
from pmbandit.samplers.nuts.recent import KEPT_DRAWS, RecentDraws

_ROWS_A_DRAW = 4
"""A draw leaves up to twice this many rows in the trace, however many transitions it takes."""
_FEWEST_ROWS = 24
_FIRST_INTERVAL = 16
_ROUND_UP = 0.7
_MISFIT_GAIN = 0.25
_STEP_GAIN, _MOST_STEP_GAIN = 1 / 30, 1.5
"""The log step follows the excess acceptance rate by so much a transition seen, and at most."""
_ROWS_A_LAG = 32
_FLAGGED_WORK_DIVISOR = 10
"""A draw that is flagged anyway gets only one part in this many of the most work."""


def diverging(share: float, trace: np.ndarray, stride: int = 1) -> float:
    """Return a running share of divergent trajectories, after those of `trace`."""
    memory = 10 / DIVERGENT_SHARE  # One stay in a neck makes several in a row.
    return float(
        (share * memory + stride * trace[:, DIVERGING].sum()) / (memory + stride * len(trace))
    )


class Tuning(NamedTuple):
    moves: Moves
    mixing: Mixing
    trace_length: int
    stride: int
    """A draw leaves `trace_length` rows in the trace, one for every `stride` transitions."""
    divergent_share: float
    doubt: str | None
    interval: int
    """How many draws may pass before the next fit, if no rows bring it forward."""

    @classmethod
    def of(
        cls,
        moves: Moves,
        mixing: Mixing,
        trace: np.ndarray,
        divergent_share: float,
        interval: int = _FIRST_INTERVAL,
    ) -> "Tuning":
        """Plan the draws, at the cost that `trace` shows."""
        most = max(MOST_EVALUATIONS * len(trace) / max(trace[:, EVALUATIONS].sum(), 1.0), SLOW)
        count, doubt = min(mixing.with_margin(), most), None
        if mixing.needed() > most:
            count, doubt = max(most / _FLAGGED_WORK_DIVISOR, FEWEST_TRANSITIONS), doubts.SLOW_MIXING
        elif divergent_share > DIVERGENT_SHARE and not moves.model.hierarchy.depth:
            doubt = doubts.DIVERGENCES
        stride = 2 ** max(int(math.log2(count / _ROWS_A_DRAW)), 0)
        return cls(
            moves, mixing, int(count / stride + _ROUND_UP), stride, divergent_share, doubt, interval
        )

    @property
    def transitions_a_draw(self) -> int:
        return self.trace_length * self.stride

    def after(self, table: Table, recent: RecentDraws, age: int, drift: float) -> "Tuning":
        """Fit to the `age` draws since the last fit, over which the shocks added up to `drift`."""
        moves, mixing, interval = self.moves, self.mixing, self.interval
        wanted = fisher.points_needed(len(moves.prior_range.centre))
        trace = recent.of_draws(age) if age else recent.last[:0]
        points = (
            trace[:: len(trace) // wanted][-wanted:] if len(trace) > wanted else recent.rows(wanted)
        )
        moves, fit = moves.refitted(table, points, 1.0)
        mixing = Mixing(mixing.lags, mixing.misfit + _MISFIT_GAIN * (fit.misfit - mixing.misfit))
        if len(trace) >= _FEWEST_ROWS:
            mixing = self._measured(mixing, moves, trace, drift)
        seen, count = len(trace) * self.stride, max(len(trace), 1)
        excess = trace[:, ACCEPTANCE].sum() / count - moves.target_accept
        moves = moves.with_step_size(
            moves.step_size * math.exp(excess * min(seen * _STEP_GAIN, _MOST_STEP_GAIN))
        )
        is_hard = moves.wants_slices(trace, mixing.needed())
        is_tame = len(moves.regions) == 1 and mixing.misfit < TAME
        if is_hard != moves.uses_slices and (is_hard or is_tame):
            moves = replace(moves, uses_slices=is_hard)
        if age >= interval:
            interval = min((2 if mixing.misfit > MISFIT_FREE else 4) * interval, KEPT_DRAWS)
        share = diverging(self.divergent_share, trace, self.stride)
        return Tuning.of(moves, mixing, points, share, interval)

    def _measured(self, mixing: Mixing, moves: Moves, trace: np.ndarray, drift: float) -> Mixing:
        size, continuous = len(moves.prior_range.centre), len(moves.prior_range.scales)
        series = trace[:, [LP, *range(size), REGION]]
        if drift:  # New rows shift the log density, and the distance from the centre stands in.
            whitened = metric.whiten(
                moves.covariance_root, trace[:, :continuous] - moves.regions[0].centre[:continuous]
            )
            series[:, 0] = np.vecdot(whitened, whitened)
        longest = (
            min(4 * self.trace_length, max(len(trace) // _ROWS_A_LAG, self.trace_length // 2))
            if drift < QUIET
            else self.trace_length // 2
        )
        lags = autocorrelations(series[None], continuous, self.stride, longest)
        return mixing.aged(math.exp(-drift / (MILD_SHOCK + size))).including(lags)
